"""Part heads: a small classifier for each horizontal stripe."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

HEADS = "heads"
WIDTH = 128
Dropout = Callable[[Any, float], Any]


def unit_length(x: Any, axis: int = -1) -> Any:
    return x * ops.rsqrt(ops.sum(ops.square(x), axis, keepdims=True) + 1e-12)


def _each_stripe(x: Any, kernel: Any) -> Any:
    return ops.transpose(ops.matmul(ops.transpose(x, (1, 0, 2)), kernel), (1, 0, 2))


class Heads(keras.layers.Layer):
    """Maps stripes [n, s, c] to part features [n, s, 128], and those to logits [n, s, people].

    Dropout comes from the caller, who seeds it, so a step gives the same result whenever and wherever it runs.
    """

    def __init__(self, people: int = 0, seed: int = 0) -> None:
        super().__init__(name=HEADS, dtype="float32")
        self.people, self.seed = people, seed

    def _kernel(self, name: str, stripes: int, inputs: int, outputs: int) -> Any:
        start = keras.initializers.RandomNormal(stddev=inputs**-0.5, seed=self.seed + len(self.weights))
        return self.add_weight((stripes, inputs, outputs), start, name=name)

    def call(self, stripes: Any) -> Any:
        return self.parts(stripes, lambda x, _: x)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:2], WIDTH)


class PaperHeads(Heads):
    """fc6, fc7 and a classifier, with ReLUs and VGG's dropout."""

    def build(self, shape: tuple[int, ...]) -> None:
        _, stripes, channels = shape
        self.fc6 = self._kernel("fc6", stripes, channels, WIDTH)
        self.fc7 = self._kernel("fc7", stripes, WIDTH, WIDTH)
        self.biases = self.add_weight((2, stripes, WIDTH), "zeros", name="biases")
        if self.people:
            self.classifier = self.add_weight((stripes, WIDTH, self.people), "zeros", name="classifier")
            self.offsets = self.add_weight((stripes, self.people), "zeros", name="classifier_bias")

    def parts(self, stripes: Any, dropout: Dropout) -> Any:
        x = ops.relu(_each_stripe(stripes, self.fc6) + self.biases[0])
        return ops.relu(_each_stripe(dropout(x, 0.5), self.fc7) + self.biases[1])

    def logits(self, parts: Any, dropout: Dropout) -> Any:
        return _each_stripe(dropout(parts, 0.5), self.classifier) + self.offsets


class CosineHeads(Heads):
    """A linear map between batch normalisations, and a cosine classifier. Used in training only."""

    SCALE = 16.0

    def build(self, shape: tuple[int, ...]) -> None:
        _, stripes, channels = shape
        self.kernel = self._kernel("kernel", stripes, channels, WIDTH)
        self.classifier = self._kernel("classifier", stripes, WIDTH, self.people)

    def parts(self, stripes: Any, dropout: Dropout) -> Any:
        x = dropout(self._standardised(stripes), 0.2)
        return self._standardised(_each_stripe(x, self.kernel))

    def logits(self, parts: Any, dropout: Dropout) -> Any:
        return self.SCALE * _each_stripe(unit_length(parts), unit_length(self.classifier, axis=1))

    @staticmethod
    def _standardised(x: Any) -> Any:
        mean, variance = ops.moments(x, [0])
        return (x - mean) * ops.rsqrt(variance + 1e-5)


HEAD_KINDS: dict[str, type[PaperHeads] | type[CosineHeads]] = {"paper": PaperHeads, "cosine": CosineHeads}
