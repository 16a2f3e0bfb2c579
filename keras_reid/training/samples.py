"""The features of the training and validation people."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from keras_reid.data.records import evenly, labels_of
from keras_reid.files import Arrays, read_header, read_tensors, write_tensors
from keras_reid.layers.pooling import pool
from keras_reid.models.backbones.registry import BACKBONES, HEAD_TAP, LOMO_TAP, taps_of
from keras_reid.models.features import FeatureExtractor
from keras_reid.models.stream import Streamer
from keras_reid.ranking.cmc import Labels
from keras_reid.settings.schema import Train
from keras_reid.training.cluster import cluster
from keras_reid.training.people import People, choose_samples

VALIDATION_SAMPLES = 800
Frames = tuple[str, ...]


@dataclass(frozen=True)
class Samples:
    """What a metric is fitted on. A sample is a tracklet, or a piece of one."""

    pooled: Arrays  # each tap's features [n, stripes, values]
    labels: Labels
    tracklet_ids: np.ndarray  # rising
    held_out: np.ndarray  # whether each sample is of a validation person
    learned_from: bool = True  # whether the network has learned from the other people, who then look too easy

    def of_taps(self, taps: Collection[str]) -> "Samples":
        return replace(self, pooled={tap: x for tap, x in self.pooled.items() if tap in taps})

    def tracklets(self, rows: np.ndarray, pooling: str) -> tuple[Arrays, Labels]:
        """Pool the samples that a mask selects back into whole tracklets, which is what a served model compares."""
        _, first, ids = np.unique(self.tracklet_ids[rows], return_index=True, return_inverse=True)
        pooled = pool({tap: x[rows] for tap, x in self.pooled.items()}, ids, pooling)
        return {tap: np.asarray(x) for tap, x in pooled.items()}, self.labels.take(np.flatnonzero(rows)[first])

    def save(self, path: Path) -> None:
        rows = np.stack([*self.labels, self.tracklet_ids, self.held_out]).tolist()
        write_tensors(path, self.pooled, {"rows": rows, "learned_from": self.learned_from})

    @classmethod
    def read(cls, path: Path) -> "Samples":
        header = read_header(path)
        people, views, tracklet_ids, held_out = np.array(header["rows"])
        return cls(read_tensors(path), Labels(people, views), tracklet_ids, held_out > 0, header["learned_from"])


class FeatureCache:
    """Extracts features with one set of weights, and runs the network on nothing twice while memory allows."""

    def __init__(self, settings: Train, people: People, weights: Arrays) -> None:
        self.settings, self.people, self.weights = settings, people, weights
        self.taps = taps_of(settings.network, settings.descriptor)
        self.network_taps = [tap for tap in self.taps if tap != LOMO_TAP]
        self._known: dict[Frames, Arrays] = {}
        self._room = settings.cache_mb * 2**20

    def _streamer(self, taps: Sequence[str]) -> Streamer:
        extractor = FeatureExtractor(self.settings.network, taps, self.weights, self.settings.precision)
        return Streamer(extractor, self.settings.descriptor)

    @cached_property
    def _network(self) -> Streamer:
        return self._streamer(list(dict.fromkeys([*self.network_taps, self.top])))

    @property
    def top(self) -> str:
        """The tap that the heads sit on."""
        return BACKBONES[self.settings.network.backbone].taps[-1]

    def use_heads(self, weights: Arrays) -> None:
        """Change to weights that differ only in the heads, keeping what is known of single frames."""
        extractor, self.weights = self._network.extractor, weights
        extractor.assign(weights)
        self._known = {frames: x for frames, x in self._known.items() if len(frames) == 1}
        if extractor.heads and self._known:
            outputs = np.asarray(extractor.heads(np.stack([x[self.top] for x in self._known.values()])))
            for features, output in zip(self._known.values(), outputs, strict=True):
                features[HEAD_TAP] = output

    def frames_that_fit(self) -> int:
        values = sum(np.prod(shape) for shape in self._network.extractor.shapes.values())
        return int(self.settings.cache_mb * 2**20 // (4 * values))

    def features(self, tracklets: Sequence[Frames], taps: Sequence[str]) -> Arrays:
        """Return the pooled features [n, stripes, values] of some taps."""
        lomo = cluster().share(self._streamer([LOMO_TAP]).pooled, tracklets) if LOMO_TAP in taps else {}
        if len(lomo) == len(taps):
            return lomo
        new = [frames for frames in dict.fromkeys(tracklets) if frames not in self._known]
        pooled = cluster().share(self._network.pooled, new)
        known = self._known | {frames: {tap: x[row] for tap, x in pooled.items()} for row, frames in enumerate(new)}
        if (size := sum(x.nbytes for x in pooled.values())) <= self._room:
            self._known, self._room = known, self._room - size
        return {tap: np.stack([known[frames][tap] for frames in tracklets]) for tap in taps if tap != LOMO_TAP} | lomo

    def samples(self, limit: int, frame_budget: int = 0) -> Samples:
        """Return `limit` samples at most. With a budget, skip LOMO and thin long tracklets to fit it."""
        validation = choose_samples(self.people.validation, min(VALIDATION_SAMPLES, limit // 2))
        train = choose_samples(self.people.train, limit - sum(map(len, validation)))
        tracklets = train + validation
        ids = np.repeat(np.arange(len(tracklets)), [len(pieces) for pieces in tracklets])
        frames_each = frame_budget and max(frame_budget // len(ids), 1)
        frames = [tuple(evenly(piece.frames, frames_each)) for pieces in tracklets for piece in pieces]
        pooled = self.features(frames, self.network_taps if frame_budget else self.taps)
        people, views, _ = labels_of([pieces[0] for pieces in tracklets])
        return Samples(pooled, Labels(people, views).take(ids), ids, ids >= len(train))
