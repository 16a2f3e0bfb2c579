"""Running layers as traced graphs, and keeping what is derived from their weights up to date."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

SAMPLED_VALUES = 16


def compiled(function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
    """Return a function traced once for all batch sizes, which Keras does not take for a part of a model."""
    return tf.function(function, input_signature=specs, autograph=False).__call__


def weight_sampler(weights: Sequence[Any]) -> Callable[[], bytes]:
    """Return a quick function whose result changes when the weights are trained or assigned."""

    def sample(weight: Any) -> Any:
        values = tf.reshape(weight, [-1])
        return values[:: values.shape[0] // SAMPLED_VALUES + 1]

    samples = compiled(lambda: tf.concat([sample(weight) for weight in [0.0, *weights]], 0))
    return lambda: samples().numpy().tobytes()


class HalfKernels:
    """Copies in bfloat16 of a network's kernels. Casting them at every call is a fifth of one image's time."""

    def __init__(self, layers: Sequence[Any]) -> None:
        halved = (layer for layer in layers if layer.compute_dtype == "bfloat16")
        self.kernels = [weight for layer in halved for weight in layer.weights if len(weight.shape) > 1]
        self.copies: list[tf.Variable] = []
        self._sample, self._copied = weight_sampler(self.kernels), b""

    def refresh(self) -> None:
        if self.kernels and (sample := self._sample()) != self._copied:
            self.copies = self.copies or [tf.Variable(tf.zeros(w.shape, tf.bfloat16), False) for w in self.kernels]
            for kernel, copy in zip(self.kernels, self.copies, strict=True):
                copy.assign(tf.cast(kernel, tf.bfloat16))
            self._copied = sample

    def scope(self) -> keras.StatelessScope:
        """Return a scope in which layers read the copies."""
        scope = keras.StatelessScope()
        for pair in zip(self.kernels, self.copies, strict=True):
            scope.add_update(pair)
        return scope
