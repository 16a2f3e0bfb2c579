"""From a tracklet's pooled features to one embedding."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from keras_reid.data.records import group
from keras_reid.files import Arrays
from keras_reid.layers.ops import unit_length
from keras_reid.layers.whitening import Whitening
from keras_reid.layers.xqda import IDBTCA, XQDA


def sub_models(pooled: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Cut each tap's pooled features [n, stripes, values] into unit-length vectors, each to get its own metric.

    `stripes` is the paper's kind: every stripe, and their concatenation. `whole` gives the concatenation
    alone, of stripes that weigh the same.
    """
    vectors: dict[str, Any] = {}
    for tap, x in sorted(pooled.items()):
        _, stripes, values = x.shape
        if kind == "whole":
            x = unit_length(x)
        elif stripes > 1:
            vectors |= {f"{tap}_{stripe}": unit_length(x[:, stripe]) for stripe in range(stripes)}
        vectors[f"{tap}_whole"] = unit_length(ops.reshape(x, (-1, stripes * values)))
    return vectors


def tap_of(sub_model: str) -> str:
    return sub_model.rpartition("_")[0]


def tap_embedding(blocks: Sequence[Any], normalise: bool) -> Any:
    """Join the outputs of one tap's sub-models. Normalised, they weigh the same and the whole has unit length."""
    return ops.concatenate([unit_length(x) / len(blocks) ** 0.5 if normalise else x for x in blocks], 1)


def weights_by_sub_model(weights: Arrays) -> dict[str, Arrays]:
    """Sort weights that are named `sub_model/weight`."""
    names = group(weights, lambda key: key.partition("/")[0])
    return {name: {key.partition("/")[2]: weights[key] for key in keys} for name, keys in names.items()}


def metric_layer(weights: Arrays, name: str) -> keras.layers.Layer:
    """Return the layer that one sub-model's weights belong to."""
    if "directions" in weights:
        return Whitening(weights, name)
    return (IDBTCA(name=name) if "landmarks" in weights else XQDA(name=name)).load(weights)


class Projection(keras.layers.Layer):
    """Applies each sub-model's metric to pooled features and joins the results, so that their distances add.

    Args:
        weights: named `sub_model/weight`. A sub-model with none is compared as it is.
        gains: each tap's scale in the embedding.
        kind: how taps are cut into sub-models.
        normalise: scale each sub-model's output to unit length.
    """

    def __init__(self, weights: Arrays, gains: dict[str, float], kind: str, normalise: bool) -> None:
        super().__init__(name="projection", dtype="float32")
        self.gains, self.kind, self.normalise = gains, kind, normalise
        self.maps = {name: metric_layer(own, name) for name, own in weights_by_sub_model(weights).items()}
        self.built = True

    def blocks(self, pooled: Mapping[str, Any]) -> dict[str, Any]:
        vectors = sub_models(pooled, self.kind)
        return {name: self.maps[name](x) if name in self.maps else x for name, x in vectors.items()}

    def widths(self, shapes: Mapping[str, Sequence[int]]) -> list[int]:
        """Return the size of each sub-model's part of the embedding, given each tap's [stripes, values]."""
        blocks = self.blocks({tap: keras.Input(shape) for tap, shape in shapes.items()})
        return [block.shape[1] for block in blocks.values()]

    def call(self, pooled: dict[str, Any]) -> Any:
        blocks = self.blocks(pooled)
        shares = [
            self.gains[tap] * tap_embedding([blocks[name] for name in names], self.normalise)
            for tap, names in group(blocks, tap_of).items()
        ]
        return ops.concatenate(shares, 1)
