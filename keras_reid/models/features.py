"""From frames to features: the backbone's stripes, the heads' output and LOMO."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_reid.files import Arrays
from keras_reid.layers.frames import Shrink
from keras_reid.layers.heads import heads_for
from keras_reid.layers.lomo import LOMO
from keras_reid.layers.pooling import stripes_of
from keras_reid.models.backbone import Backbone
from keras_reid.models.backbones.registry import BACKBONES, HEAD_TAP, LOMO_TAP, NO_BACKBONE
from keras_reid.models.stored import UNIT_PREFIX, holds
from keras_reid.models.weights import named_weights
from keras_reid.runtime import dtype_policy, require_unforked
from keras_reid.settings.schema import Network

LOMO_BESIDE_A_NETWORK = (128, 48)
# The parts that each stage trains, by `training.method`.
TRAINED_PARTS = {
    "residual": {1: {"heads"}, 2: {"units"}, 3: {"units", "heads"}, 4: {"base", "units", "heads"}},
    "finetune": {1: {"heads"}, 2: {"base"}, 3: {"base", "heads"}, 4: {"base", "units", "heads"}},
}


class FeatureExtractor(keras.layers.Layer):
    """Maps frames in 0..255 [n, h, w, 3] to each tap's features [n, stripes, values].

    Args:
        network: the backbone, the input size and the kinds of unit and head.
        taps: which of the backbone's taps, `fc7` for the heads' output, and `lomo`.
        weights: the backbone's, and those of any units and heads that are trained already.
        precision: `float32`, `bfloat16` or `auto`, for the backbone. The rest is float32.
        new_units: insert residual units even if `weights` has none.
        people: the size of the heads' classifier, for training.
        seed: seeds new units and heads.
    """

    def __init__(
        self,
        network: Network,
        taps: Sequence[str],
        weights: Arrays,
        precision: str = "float32",
        new_units: bool = False,
        people: int = 0,
        seed: int = 0,
    ) -> None:
        require_unforked()
        super().__init__(name="features", dtype="float32")
        self.network, self.taps, self.size = network, tuple(taps), (network.height, network.width)
        self.backbone = self.heads = self.lomo = self.shrink = None
        if LOMO_TAP in taps:
            self.lomo = LOMO()
            self.shrink = None if network.backbone == NO_BACKBONE else Shrink(LOMO_BESIDE_A_NETWORK)
        if network_taps := [tap for tap in taps if tap != LOMO_TAP]:
            self.top = BACKBONES[network.backbone].taps[-1]
            maps = list(dict.fromkeys(self.top if tap == HEAD_TAP else tap for tap in network_taps))
            with_units = new_units or holds(weights, UNIT_PREFIX)
            self.backbone = Backbone(network, maps, with_units, dtype_policy(precision), seed)
            self.heads = heads_for(network, people, seed) if HEAD_TAP in taps else None
        self.built = True
        self.shapes = {tap: tuple(x.shape[1:]) for tap, x in self.call(keras.Input((*self.size, 3))).items()}
        self.assign(weights)

    def call(self, frames: Any, training: bool = False) -> dict[str, Any]:
        features = self.stripes(frames, training) if self.backbone else {}
        if self.heads:
            features[HEAD_TAP] = self.heads(features[self.top])
        if self.lomo:
            features[LOMO_TAP] = self.lomo(self.shrink(frames) if self.shrink else frames)[:, None]
        return {tap: features[tap] for tap in self.taps}

    def in_batches(self, frames: Any, size: int) -> dict[str, Any]:
        """Run `call` on `size` frames at a time, in a loop within the graph."""
        batches = (tf.shape(frames)[0] + size - 1) // size

        def extract(batch: Any, so_far: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            features = self(tf.cast(frames[batch * size : (batch + 1) * size], tf.float32))
            return batch + 1, {tap: array.write(batch, features[tap]) for tap, array in so_far.items()}

        empty = {
            tap: tf.TensorArray(tf.float32, batches, infer_shape=False, element_shape=(None, *shape))
            for tap, shape in self.shapes.items()
        }
        _, arrays = tf.while_loop(lambda batch, _: batch < batches, extract, (0, empty), parallel_iterations=1)
        return {tap: array.concat() for tap, array in arrays.items()}

    def stripes(self, frames: Any, training: bool = False) -> dict[str, Any]:
        assert self.backbone
        count, keeps_columns = self.network.stripes, BACKBONES[self.network.backbone].keeps_columns
        return {tap: stripes_of(x, count, keeps_columns) for tap, x in self.backbone(frames, training=training).items()}

    def layers_of(self, *parts: str) -> list[Any]:
        """Return the layers of `heads`, `units` and `base`, or of all three. Checkpoints rely on their order."""
        found = [(self.heads, "heads")] if self.heads else []
        if self.backbone:
            units = self.backbone.builder.units
            found += [(layer, "units" if layer in units else "base") for layer in self.backbone.layers]
        return [layer for layer, part in found if part in parts or not parts]

    def named_weights(self, *parts: str) -> dict[str, Any]:
        return named_weights(self.layers_of(*parts))

    def assign(self, weights: Arrays) -> None:
        """Take the base's weights, and those of the units and heads that there are."""
        base = self.named_weights("base")
        for name, variable in self.named_weights().items():
            if name in weights or name in base:
                variable.assign(weights[name].astype(variable.dtype, copy=False))

    def set_stage(self, stage: int, method: str = "residual") -> None:
        """Freeze everything but what a stage trains."""
        trained = self.layers_of(*TRAINED_PARTS[method][stage])
        for layer in self.layers_of():
            layer.trainable = layer in trained
