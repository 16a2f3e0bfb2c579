"""Searching a gallery's embeddings. No TensorFlow is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_reid.calibration.cameras import Offsets
from keras_reid.calibration.strangers import CANDIDATES, Candidates, Strangers
from keras_reid.calibration.thresholds import Calibration
from keras_reid.errors import InputError, suggestion
from keras_reid.gallery.catalogue import Catalogue
from keras_reid.gallery.engines import ENGINES, MISSING, Exact, Faiss
from keras_reid.gallery.store import Store

CANDIDATES_AT_ONCE = 4096
CAUTION = "This gallery shows too few people to learn what strangers look like, so a match has to be closer than usual."


@dataclass(frozen=True)
class Hit:
    id: int
    person: str
    camera: str
    time: str
    path: str
    distance: float  # from 0 to 4, without the cameras' biases, and greater for an entry that many people resemble
    probability: float  # for this pair alone, at even odds
    match: bool  # near enough, given how many entries were searched


@dataclass(frozen=True)
class Result:
    query: str
    threshold: float  # the distance under which this query's hits match
    hits: list[Hit]
    cautious: bool = False  # the gallery shows too few people, so the threshold is stricter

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
    """Searches the gallery in `folder`, and keeps in memory what it has read for as long as that holds.

    `calibration` and `offsets` are the model's.
    """

    def __init__(self, folder: Path, calibration: Calibration, offsets: Offsets) -> None:
        self.folder, self.calibration, self.offsets = folder, calibration, offsets
        self._catalogue: Catalogue | None = None
        self._engines: dict[str, Exact | Faiss] = {}

    def forget(self) -> None:
        self._catalogue, self._engines = None, {}

    def catalogue(self, store: Store) -> Catalogue:
        """Return the catalogue of a gallery that is not empty, up to date."""
        if self._catalogue is None or self._catalogue.epoch != store.epoch:
            self.forget()
            self._catalogue = Catalogue(store, self.calibration, self.offsets)
        self._catalogue.update(store)
        return self._catalogue

    def search(
        self, store: Store, embeddings: np.ndarray, names: Sequence[str], cameras: Sequence[str], options: Options
    ) -> list[Result]:
        """Search for embeddings [q, d], as the model gives them with no camera. Each has a name and a camera or ""."""
        catalogue = self.catalogue(store) if store.last_id else None
        known = list(catalogue.code_of) if catalogue else []
        for camera in set(options.cameras) - set(known):
            raise InputError(f"{self.folder} has no camera '{camera}'. {suggestion(camera, known)}")
        if not catalogue or not len(embeddings):
            return [Result(name, 0.0, [], cautious=True) for name in names]
        if options.engine not in self._engines:
            self._engines[options.engine] = ENGINES[options.engine](self.folder)
        engine, count = self._engines[options.engine], max(options.top, CANDIDATES)
        engine.update(store, catalogue)

        allowed, searched, strangers = catalogue.scope(options.cameras)
        rows = strangers.bias.rows(cameras)
        found = engine.candidates(strangers.units(embeddings, rows), count, allowed)
        results, step = [], max(CANDIDATES_AT_ONCE // count, 1)
        for part in (slice(start, start + step) for start in range(0, len(found), step)):
            candidates = _candidates(store, catalogue, strangers, found[part])
            verdicts = strangers.judge(embeddings[part], rows[part], candidates, options.false_alarms, searched)
            probabilities = self.calibration.probability(verdicts.standard_distance)
            for name, own, distances, [threshold], chances in zip(
                names[part], found[part], verdicts.distance, verdicts.threshold, probabilities, strict=True
            ):
                order = np.lexsort((own, distances))
                best = order[own[order] != MISSING][: options.top]
                entries, matches = map(store.entry, catalogue.ids[own[best]]), distances[best] < threshold
                scores = zip(distances[best].tolist(), chances[best].tolist(), matches.tolist(), strict=True)
                hits = [Hit(*entry, *score) for entry, score in zip(entries, scores, strict=True)]
                results.append(Result(name, float(threshold), hits, strangers.cautious))
        return results


def _candidates(store: Store, catalogue: Catalogue, strangers: Strangers, positions: np.ndarray) -> Candidates:
    """Read the entries at positions [q, k], each of them once."""
    unique, places = np.unique(np.maximum(positions, 0), return_inverse=True)
    units = catalogue.units(store, unique)
    return Candidates(units[places], catalogue.rows[positions], strangers.cohort.commonness(units)[places])
