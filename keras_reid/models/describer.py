"""From pixels to descriptors, and from pooled descriptors to sub-models."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_reid.files import Arrays
from keras_reid.layers.lomo import LOMO
from keras_reid.models.catalogue import LOMO_TAP, network_taps
from keras_reid.models.network import build_network
from keras_reid.models.weights import assign, has_units, is_head
from keras_reid.settings.schema import Descriptor, Network

LOMO_BESIDE_A_NETWORK = (128, 48)


class Shrink(keras.layers.Layer):
    """Resizes by averaging areas. Whole-number weights make the result the same in every runtime."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__(dtype="float32")
        self.size = size

    def call(self, pixels: Any) -> Any:
        rows, columns = (_overlaps(old, new) for old, new in zip(pixels.shape[1:3], self.size, strict=True))
        planes = ops.matmul(ops.matmul(rows, ops.transpose(pixels, (0, 3, 1, 2))), columns.T)
        area = float(rows[0].sum() * columns[0].sum())
        return ops.transpose(ops.floor((planes + area // 2 + 0.5) / area), (0, 2, 3, 1))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], *self.size, shape[3])


def _overlaps(old: int, new: int) -> np.ndarray:
    fine = np.arange(np.lcm(old, new))
    overlaps = np.zeros((new, old), np.float32)
    np.add.at(overlaps, (fine * new // len(fine), fine * old // len(fine)), 1)
    return overlaps


def build_describer(network: Network, descriptor: Descriptor, weights: Arrays, dtype: str = "float32") -> keras.Model:
    """Return a model from frames [n, h, w, 3] to each tap's descriptors [n, stripes, values]."""
    if taps := network_taps(network, descriptor):
        # Nothing is trained here, so weights are held as they are used, and not cast again for every batch.
        model = build_network(network, taps, has_units(weights), dtype.removeprefix("mixed_"))
        # Before stage 1 there are no trained heads to load.
        assign((v for v in model.weights if v.path in weights or not is_head(v.path)), weights)
        pixels, outputs = model.input, dict(model.output)
    else:
        pixels, outputs = keras.Input((network.height, network.width, 3), name="pixels"), {}
    if descriptor.lomo:
        lomo = LOMO()(Shrink(LOMO_BESIDE_A_NETWORK)(pixels) if taps else pixels)
        outputs[LOMO_TAP] = keras.layers.Reshape((1, -1), dtype="float32")(lomo)
    return keras.Model(pixels, outputs, name="describer")
