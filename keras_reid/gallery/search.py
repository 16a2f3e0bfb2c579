"""Searching a gallery's embeddings. No TensorFlow is imported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from keras_reid.calibration.thresholds import Calibration
from keras_reid.errors import InputError, suggestion
from keras_reid.gallery.engines import ENGINES
from keras_reid.gallery.store import Store
from keras_reid.ranking.distances import squared_lengths

T = TypeVar("T")


@dataclass(frozen=True)
class Hit:
    id: int
    person: str
    camera: str
    time: str
    path: str
    distance: float
    probability: float  # for this pair alone, at even odds
    match: bool  # near enough, given how many entries were searched


@dataclass(frozen=True)
class Result:
    query: str
    threshold: float
    hits: list[Hit]

    @property
    def matched(self) -> bool:
        return any(hit.match for hit in self.hits)


@dataclass(frozen=True)
class Options:
    top: int
    cameras: tuple[str, ...]
    false_alarms: float
    engine: str

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f"There is no engine '{self.engine}'. {suggestion(self.engine, list(ENGINES))}")
        if self.top < 1 or not 0 < self.false_alarms < 1:
            raise InputError("top must be at least 1, and false_alarms between 0 and 1.")


class Searcher:
    """Keeps an engine and a camera filter in memory for as long as the records that they came from hold."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cache: dict[str, tuple[Any, Any]] = {}

    def search(
        self, store: Store, calibration: Calibration, embeddings: np.ndarray, names: Sequence[str], options: Options
    ) -> list[Result]:
        state, cameras, allowed = (store.epoch, store.last_id), options.cameras, None
        if cameras:
            allowed = self._cached("filter", (state, store.revision, cameras), lambda: self._allowed(store, cameras))
        if not store.last_id or not len(embeddings):
            return [Result(name, 0.0, []) for name in names]
        engine = self._cached(options.engine, state, lambda: ENGINES[options.engine](store, self.folder))
        size = len(engine.ids) if allowed is None else int(np.count_nonzero(allowed))
        limit = calibration.gallery_threshold(options.false_alarms, size)
        candidates = engine.candidates(embeddings, options.top, allowed)
        return [
            Result(name, limit, _hits(store, calibration, query, np.sort(ids), options.top, limit))
            for name, query, ids in zip(names, embeddings, candidates, strict=True)
        ]

    def forget(self) -> None:
        self._cache.clear()

    def _cached(self, name: str, key: Any, make: Callable[[], T]) -> T:
        """Return what `make` gave last time, unless `key` has changed."""
        if name not in self._cache or self._cache[name][0] != key:
            self._cache.pop(name, None)  # first, so that a large gallery is not in memory twice
            self._cache[name] = key, make()
        return self._cache[name][1]

    def _allowed(self, store: Store, cameras: Sequence[str]) -> np.ndarray:
        """Return a mask over all entries of those from some cameras."""
        known = store.cameras()
        for camera in set(cameras) - set(known):
            raise InputError(f"{self.folder} has no camera '{camera}'. {suggestion(camera, known)}")
        return np.isin(store.ids(), store.ids(cameras))


def _hits(
    store: Store, calibration: Calibration, query: np.ndarray, ids: np.ndarray, top: int, limit: float
) -> list[Hit]:
    distances = squared_lengths(store.vectors(ids) - query)
    probabilities = calibration.probability(distances)
    return [
        Hit(*store.entry(ids[i]), float(distances[i]), float(probabilities[i]), bool(distances[i] < limit))
        for i in distances.argsort(kind="stable")[:top]
    ]
