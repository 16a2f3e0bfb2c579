"""The metric of a model that was fine-tuned from Euclidean distance on a few people."""

from typing import Any

import keras
from keras import ops

from keras_reid.files import Arrays


class Whitening(keras.layers.Layer):
    """Centres features [n, d], and shortens the few directions in which one person's images vary most.

    That is Σ^(−1/2) for Σ = I + U diag(v) Uᵀ. Unlike XQDA, it keeps all that its people say nothing about.

    Args:
        weights: the `mean` [d], the orthonormal `directions` U [d, k] and their `variances` v [k].
    """

    def __init__(self, weights: Arrays, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        self.mean, self.directions, self.variances = (
            self.add_weight(weights[key].shape, "zeros", trainable=False, name=key)
            for key in ("mean", "directions", "variances")
        )
        for variable in self.weights:
            variable.assign(weights[variable.name].astype("float32", copy=False))
        self.built = True

    def call(self, features: Any) -> Any:
        centred = features - self.mean
        removed = ops.matmul(centred, self.directions) * (1 - ops.rsqrt(1 + self.variances))
        return centred - ops.einsum("nk,dk->nd", removed, self.directions)
