"""Part heads: a small classifier for each horizontal stripe."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_reid.layers.ops import unit_length
from keras_reid.settings.schema import Network

WIDTH = 128
Dropout = Callable[[Any, float], Any]


def _each_stripe(x: Any, kernel: Any) -> Any:
    return ops.transpose(ops.matmul(ops.transpose(x, (1, 0, 2)), kernel), (1, 0, 2))


class Heads(keras.layers.Layer):
    """Maps stripes [n, s, c] to part features [n, parts, 128], and those to logits [n, parts, people].

    Neighbouring stripes are averaged where there are fewer parts. Dropout comes from the caller, who seeds
    it, so a step gives the same result whenever and wherever it runs.
    """

    def __init__(self, parts: int, people: int = 0, seed: int = 0) -> None:
        super().__init__(name="heads", dtype="float32")
        self.parts, self.people, self.seed = parts, people, seed

    def call(self, stripes: Any, dropout: Dropout | None = None) -> Any:
        _, count, channels = stripes.shape
        return self._features(
            ops.mean(ops.reshape(stripes, (-1, self.parts, count // self.parts, channels)), 2), dropout
        )

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.parts, WIDTH

    def _kernel(self, name: str, inputs: int, outputs: int) -> Any:
        start = keras.initializers.RandomNormal(stddev=inputs**-0.5, seed=self.seed + len(self.weights))
        return self.add_weight((self.parts, inputs, outputs), start, name=name)


class PaperHeads(Heads):
    """fc6, fc7 and a classifier, with ReLUs and VGG's dropout."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.fc6, self.fc7 = self._kernel("fc6", shape[2], WIDTH), self._kernel("fc7", WIDTH, WIDTH)
        self.biases = self.add_weight((2, self.parts, WIDTH), "zeros", name="biases")
        if self.people:
            self.classifier = self.add_weight((self.parts, WIDTH, self.people), "zeros", name="classifier")
            self.offsets = self.add_weight((self.parts, self.people), "zeros", name="classifier_bias")

    def _features(self, x: Any, dropout: Dropout | None) -> Any:
        x = ops.relu(_each_stripe(x, self.fc6) + self.biases[0])
        return ops.relu(_each_stripe(dropout(x, 0.5) if dropout else x, self.fc7) + self.biases[1])

    def logits(self, parts: Any, dropout: Dropout) -> Any:
        return _each_stripe(dropout(parts, 0.5), self.classifier) + self.offsets


class CosineHeads(Heads):
    """A linear map between batch normalisations, and a cosine classifier."""

    SCALE = 16.0

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel, self.norms = self._kernel("kernel", shape[2], WIDTH), []
        for name, width in (("before", shape[2]), ("after", WIDTH)):
            self.norms.append(
                keras.layers.BatchNormalization(
                    momentum=0.9, epsilon=1e-5, center=False, scale=False, name=name, dtype="float32"
                )
            )
            self.norms[-1].build((None, self.parts * width))
        if self.people:
            self.classifier = self._kernel("classifier", WIDTH, self.people)

    def _features(self, x: Any, dropout: Dropout | None) -> Any:
        def normalised(norm: Any, x: Any) -> Any:
            flat = norm(ops.reshape(x, (-1, self.parts * x.shape[2])), training=dropout is not None)
            return ops.reshape(flat, (-1, *x.shape[1:]))

        x = normalised(self.norms[0], x)
        return normalised(self.norms[1], _each_stripe(dropout(x, 0.2) if dropout else x, self.kernel))

    def logits(self, parts: Any, dropout: Dropout) -> Any:
        return self.SCALE * _each_stripe(unit_length(parts), unit_length(self.classifier, axis=1))


HEAD_KINDS: dict[str, type[PaperHeads] | type[CosineHeads]] = {"paper": PaperHeads, "cosine": CosineHeads}


def heads_for(network: Network, people: int = 0, seed: int = 0) -> Heads:
    """With no people there is no classifier, and the heads only describe."""
    parts = max(count for count in range(1, (network.parts or network.stripes) + 1) if not network.stripes % count)
    return HEAD_KINDS[network.head](parts, people, seed)
