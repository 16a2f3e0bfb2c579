"""The finished model that users hold."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.images import Frame
from keras_reid.data.records import Tracklet
from keras_reid.errors import InputError
from keras_reid.files import Arrays, digest, read_tensors, write_tensors
from keras_reid.layers.embedding import Embedder
from keras_reid.layers.kernel import kernel_distance
from keras_reid.models.card import Card, model_file, read_card
from keras_reid.models.catalogue import HEAD_TAP
from keras_reid.models.describer import build_describer
from keras_reid.models.stream import Streamer
from keras_reid.models.weights import base_weights, is_base, is_unit
from keras_reid.ranking.distances import distances
from keras_reid.runtime import dtype_policy

NETWORK, METRIC, COHORT = "network/", "metric/", "cohort"
TrackletLike = Tracklet | Frame | Sequence[Frame]


class Scores(NamedTuple):
    distance: np.ndarray
    probability: np.ndarray


def frames_of(tracklets: Sequence[TrackletLike] | Frame) -> list[Sequence[Frame]]:
    """Return a list of frames for each tracklet. A lone image is a tracklet of one frame."""

    def is_frame(value: Any) -> bool:
        return isinstance(value, str | bytes | os.PathLike | Image.Image) or getattr(value, "ndim", 4) < 4

    listed: list[Sequence[Frame]] = []
    item: Any
    for position, item in enumerate([tracklets] if is_frame(tracklets) else tracklets):  # type: ignore[arg-type]
        listed.append(item.frames if isinstance(item, Tracklet) else [item] if is_frame(item) else list(item))
        if not listed[-1]:
            raise InputError(f"Tracklet {position} has no frames.")
    return listed


def prefixed(arrays: Arrays, prefix: str) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


class Model:
    """Turns tracklets into embeddings whose squared Euclidean distance is the model's distance."""

    def __init__(self, card: Card, arrays: Arrays, precision: str = "auto", name: str = "") -> None:
        if precision not in ("auto", "float32", "bfloat16"):
            raise InputError(f"precision must be auto, float32 or bfloat16, not {precision!r}.")
        self.card, self.arrays, self.precision = card, arrays, precision
        self.name = name  # the run folder or preset that it was loaded from

    def at(self, precision: str) -> "Model":
        return self if precision == self.precision else Model(self.card, self.arrays, precision, self.name)

    def _under(self, prefix: str) -> Arrays:
        return {name.removeprefix(prefix): x for name, x in self.arrays.items() if name.startswith(prefix)}

    @cached_property
    def network_weights(self) -> Arrays:
        return ({} if self.card.holds_base else base_weights(self.card.network)) | self._under(NETWORK)

    @cached_property
    def streamer(self) -> Streamer:
        card, dtype = self.card, dtype_policy(self.precision)
        return Streamer(build_describer(card.network, card.descriptor, self.network_weights, dtype), card.descriptor)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self._under(METRIC), self.card.gains, self.card.descriptor.sub_models, self.card.normalise)

    @cached_property
    def project(self) -> Any:
        """A function from each tap's pooled descriptors to embeddings."""
        specs = {tap: tf.TensorSpec(x.shape) for tap, x in self.streamer.describer.output.items()}
        embedder = self.embedder
        return tf.function(lambda pooled: embedder(pooled), input_signature=[specs], autograph=False)

    @cached_property
    def widths(self) -> list[int]:
        """The size of each sub-model's part of the embedding."""
        pooled = {tap: np.zeros((1, *x.shape[1:]), np.float32) for tap, x in self.streamer.describer.output.items()}
        return self.embedder.widths(pooled)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that decides the embeddings."""
        arrays = {name: hashlib.sha256(np.ascontiguousarray(x).data).hexdigest() for name, x in self.arrays.items()}
        return digest(self.card.model_dump(include={"network", "descriptor", "gains", "normalise"}), arrays)[:16]

    @property
    def calibration(self) -> Calibration:
        return self.card.calibrations["distance"]

    @property
    def holds_features(self) -> bool:
        """Whether the model stores training people's features, as kernel landmarks or a cohort."""
        return any(name == COHORT or name.endswith("/landmarks") for name in self.arrays)

    def stream(self, tracklets: Sequence[TrackletLike] | Frame) -> Iterator[np.ndarray]:
        """Yield the embeddings of consecutive runs of tracklets."""
        return (self.project(pooled).numpy() for pooled in self.streamer.stream(frames_of(tracklets), "Embedding"))

    def embed(self, tracklets: Sequence[TrackletLike] | Frame) -> np.ndarray:
        """Return float32 [n, d]. A tracklet is a list of paths, Pillow images or RGB uint8 arrays, or just one."""
        return np.concatenate(list(self.stream(tracklets)) or [np.zeros((0, sum(self.widths)), np.float32)])

    def score(
        self, queries: Sequence[TrackletLike] | Frame, gallery: Sequence[TrackletLike] | Frame, kernel: bool = False
    ) -> Scores:
        """Return distances and match probabilities, each [q, g]. `kernel` scores against the stored cohort."""
        if kernel and COHORT not in self.arrays:
            raise InputError("This model has no cohort for the exponential kernel. Train with metric.cohort=200.")
        a, b = self.embed(queries), self.embed(gallery)
        matrix = np.asarray(kernel_distance(a, b, self.arrays[COHORT], self.widths)) if kernel else distances(a, b)
        return Scores(matrix, self.card.calibrations["kernel" if kernel else "distance"].probability(matrix))

    def threshold(self, false_accepts: float = 0.01) -> float:
        """Return the distance below which this share of different people's pairs falls."""
        if not 0 < false_accepts <= 0.5:
            raise InputError(f"false_accepts must be above 0 and at most 0.5, not {false_accepts}.")
        if not self.calibration.supports(false_accepts):
            raise InputError(
                f"{self.calibration.different_pairs} validation pairs are too few to support a rate of "
                f"{false_accepts:g}. Choose a higher rate, or train on more people."
            )
        return self.calibration.threshold(false_accepts)

    def compact(self) -> "Model":
        """Return the model as a preset: in float16, without heads, and without a base that can be downloaded."""
        if self.holds_features:
            raise InputError("A preset may hold no one's features. Train with metric.method=xqda and no cohort.")
        card = self.card
        base = card.holds_base and (card.base_changed or bool(card.network.weights))

        def needed(name: str) -> bool:
            return is_unit(name) or (base if is_base(name) else HEAD_TAP in card.gains)

        network = {name: x for name, x in self._under(NETWORK).items() if needed(name)}
        arrays = prefixed(network, NETWORK) | prefixed(self._under(METRIC), METRIC)
        small = {name: x.astype(np.float16) if x.ndim > 1 else x for name, x in arrays.items()}
        return Model(card.model_copy(update={"holds_base": base}), small, self.precision)

    def save(self, path: Path) -> None:
        write_tensors(path, self.arrays, {"card": self.card.model_dump(mode="json")})


def name_of(model: str | os.PathLike[str] | Model) -> str:
    return model.name if isinstance(model, Model) else os.fspath(model)


def load(model: str | os.PathLike[str] | Model, precision: str = "auto") -> Model:
    """Load a run folder, a saved preset's folder, or a preset by name.

    `precision` is `float32`, `bfloat16`, or `auto` for bfloat16 on processors that have it.
    """
    if isinstance(model, Model):
        return model.at(precision)
    name = os.fspath(model)
    path = model_file(name)
    return Model(read_card(name), read_tensors(path) if path else {}, precision, name)
