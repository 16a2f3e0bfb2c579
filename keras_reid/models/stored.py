"""A model as it is stored: a card and named arrays in one safetensors file. No TensorFlow is imported."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from keras_reid.errors import InputError
from keras_reid.files import Arrays, digest, read_tensors, write_tensors
from keras_reid.models.backbones.registry import HEAD_TAP
from keras_reid.models.card import Card, model_file, read_card

# The format's names: network/LAYER/WEIGHT, metric/SUB_MODEL/WEIGHT, camera/NAME and cohort.
NETWORK, METRIC, CAMERA, COHORT = "network/", "metric/", "camera/", "cohort"
UNIT_PREFIX, HEAD_PREFIX = "unit_", "heads/"


def prefixed(arrays: Arrays, prefix: str) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def without(arrays: Arrays, prefix: str) -> Arrays:
    return {name: array for name, array in arrays.items() if not name.startswith(prefix)}


def holds(arrays: Arrays, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in arrays)


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A model's card, and its weights by name."""

    card: Card
    arrays: Arrays

    @classmethod
    def read(cls, model: str | Path) -> "StoredModel":
        """Read a run folder, a saved preset's folder, a model file or a preset by name."""
        path = model_file(model)
        return cls(read_card(model), read_tensors(path) if path else {})

    def save(self, path: Path) -> None:
        write_tensors(path, self.arrays, {"card": self.card.model_dump(mode="json")})

    def under(self, prefix: str) -> Arrays:
        return {name.removeprefix(prefix): x for name, x in self.arrays.items() if name.startswith(prefix)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that decides the embeddings."""
        arrays = {name: hashlib.sha256(np.ascontiguousarray(x).data).hexdigest() for name, x in self.arrays.items()}
        return digest(self.card.model_dump(include={"network", "descriptor", "gains", "normalise"}), arrays)[:16]

    @property
    def holds_features(self) -> bool:
        """Whether the model stores training people's features, as kernel landmarks or a cohort."""
        return any(name == COHORT or name.endswith("/landmarks") for name in self.arrays)

    def compact(self) -> "StoredModel":
        """Return the model as a preset: in float16, without unused heads or a base that can be downloaded."""
        if self.holds_features:
            raise InputError("A preset may hold no one's features. Train with metric.method=xqda and no cohort.")
        card = self.card
        keeps_base = card.holds_base and (card.base_changed or bool(card.network.weights))
        kept = (NETWORK,) if keeps_base else (NETWORK + UNIT_PREFIX, NETWORK + HEAD_PREFIX)
        arrays = {name: x for name, x in self.arrays.items() if name.startswith((METRIC, CAMERA, *kept))}
        arrays = arrays if HEAD_TAP in card.gains else without(arrays, NETWORK + HEAD_PREFIX)
        small = {name: x.astype(np.float16) if x.ndim > 1 else x for name, x in arrays.items()}
        return StoredModel(card.model_copy(update={"holds_base": keeps_base}), small)
