"""A backbone as a Keras functional model, from pixels to stripes."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_reid.layers.heads import heads_for
from keras_reid.models.backbones import BACKBONES
from keras_reid.models.builder import Builder
from keras_reid.models.catalogue import CATALOGUE, HEAD_TAP
from keras_reid.settings.schema import Network


class Stripes(keras.layers.Layer):
    """Averages a feature map [n, h, w, c] into float32 horizontal stripes [n, count, c or w × c]."""

    def __init__(self, count: int, keeps_columns: bool, **kwargs: Any) -> None:
        super().__init__(autocast=False, dtype="float32", **kwargs)
        self.count, self.keeps_columns = count, keeps_columns

    def call(self, x: Any) -> Any:
        _, height, width, channels = x.shape
        rows = np.kron(np.eye(height), np.ones(self.count)).reshape(height, self.count, height).mean(2).T
        x = ops.cast(x, "float32")
        x = ops.reshape(x, (-1, height, width * channels)) if self.keeps_columns else ops.mean(x, axis=2)
        return x if height == self.count else ops.matmul(rows.astype("float32"), x)

    def compute_output_spec(self, x: Any) -> Any:
        size = x.shape[3] * (x.shape[2] if self.keeps_columns else 1)
        return keras.KerasTensor((x.shape[0], self.count, size), "float32")


def trace_backbone(builder: Builder) -> Any:
    """Lay out the backbone in `builder`, and return its input: RGB in 0..255."""
    network = builder.network
    facts = CATALOGUE[network.backbone]
    mean, deviation = np.array(facts.mean), np.array(facts.deviation)
    pixels = keras.Input((network.height, network.width, 3), name="pixels")
    scale, offset = (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
    BACKBONES[network.backbone](builder, keras.layers.Rescaling(scale, offset, dtype="float32")(pixels))
    return pixels


def build_network(
    network: Network, taps: Sequence[str], units: bool, dtype: str = "float32", seed: int = 0
) -> keras.Model:
    """Return a model from pixels [n, h, w, 3] to each tap's stripes. Nothing above the highest tap is in it."""
    builder, facts = Builder(network, units, dtype, seed), CATALOGUE[network.backbone]
    pixels = trace_backbone(builder)
    stripes = {tap: Stripes(network.stripes, facts.keeps_columns)(x) for tap, x in builder.taps.items()}
    if HEAD_TAP in taps:
        stripes[HEAD_TAP] = heads_for(network, seed=seed)(stripes[facts.taps[-1]])
    return keras.Model(pixels, {tap: stripes[tap] for tap in taps}, name=network.backbone)
