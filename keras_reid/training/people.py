"""The training and validation people, as a bounded set of described samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

import keras
import numpy as np

from keras_reid.data.records import Tracklet, by_person, cut, evenly, group, labels_of
from keras_reid.data.splits import hash_fraction, hold_out
from keras_reid.files import Arrays
from keras_reid.layers.heads import HEADS
from keras_reid.models.catalogue import CATALOGUE, HEAD_TAP, LOMO_TAP, network_taps
from keras_reid.models.describer import build_describer
from keras_reid.models.stream import Streamer
from keras_reid.ranking.cmc import Labels
from keras_reid.runtime import dtype_policy
from keras_reid.settings.schema import Train
from keras_reid.training.cluster import cluster
from keras_reid.training.fitting import Samples

STILLS = 4  # a tracklet this short is a few stills, each worth a sample of its own
MIN_SAMPLES_A_PERSON = 2
VALIDATION_SAMPLES = 800


def bounded(tracklets: Sequence[Tracklet], limit: int) -> list[list[Tracklet]]:
    """Return at most about `limit` samples, grouped by tracklet, over as many people and cameras as fit."""
    queues, random = [], np.random.default_rng(0)
    for _, own in sorted(by_person(tracklets).items(), key=lambda item: hash_fraction(item[0], "samples")):
        cameras = [sorted(view, key=lambda _: random.random()) for view in group(own, _camera).values()]
        queues.append(list(filter(None, chain.from_iterable(zip_longest(*cameras)))))
    queues = queues[: limit // MIN_SAMPLES_A_PERSON]
    whole = list(filter(None, chain.from_iterable(zip_longest(*queues))))[:limit]
    pieces = [cut(t, STILLS) if len(t.frames) <= STILLS else [t] for t in whole]
    return pieces if sum(map(len, pieces)) <= limit else [[t] for t in whole]


def _camera(tracklet: Tracklet) -> str:
    return tracklet.camera


@dataclass(frozen=True)
class People:
    train: list[Tracklet]  # the network learns from these alone
    validation: list[Tracklet]

    @classmethod
    def of(cls, tracklets: Sequence[Tracklet], settings: Train) -> "People":
        training = settings.training
        return cls(*hold_out(tracklets, training.validation_share, settings.seed, training.max_people))


class Describer:
    """Describes the people with one set of weights, and does no frozen work twice while memory allows."""

    def __init__(self, settings: Train, people: People, weights: Arrays) -> None:
        self.settings, self.people, self.weights = settings, people, weights
        self.taps = network_taps(settings.network, settings.descriptor)
        self._known: dict[tuple[str, ...], Arrays] = {}
        self._room = settings.cache_mb * 2**20

    @cached_property
    def _model(self) -> keras.Model:
        settings = self.settings
        top = CATALOGUE[settings.network.backbone].taps[-1:] if self.taps else []
        descriptor = settings.descriptor.replace(taps=[*self.taps, *top])
        return build_describer(settings.network, descriptor, self.weights, dtype_policy(settings.precision))

    def _streamer(self, lomo: bool) -> Streamer:
        outputs = {tap: x for tap, x in self._model.output.items() if (tap == LOMO_TAP) == lomo}
        return Streamer(keras.Model(self._model.input, outputs), self.settings.descriptor)

    @cached_property
    def _network(self) -> Streamer:
        return self._streamer(lomo=False)

    def inherit(self, other: "Describer") -> None:
        """Take over the single frames that `other` has described, where only the heads' weights differ."""
        self._known, self._room = {f: x for f, x in other._known.items() if len(f) == 1}, other._room
        if HEAD_TAP in self.taps and self._known:
            top = CATALOGUE[self.settings.network.backbone].taps[-1]
            parts = np.asarray(self._model.get_layer(HEADS)(np.stack([x[top] for x in self._known.values()])))
            self._known = {f: x | {HEAD_TAP: own} for (f, x), own in zip(self._known.items(), parts, strict=True)}

    def frames_that_fit(self) -> int:
        values = sum(np.prod(x.shape[1:]) for x in self._network.describer.output.values())
        return int(self.settings.cache_mb * 2**20 // (4 * values))

    def network(self, tracklets: Sequence[tuple[str, ...]], taps: Sequence[str]) -> Arrays:
        new = [frames for frames in dict.fromkeys(tracklets) if frames not in self._known]
        described = cluster().share(self._network.describe, new)
        fresh = {frames: {tap: x[row] for tap, x in described.items()} for row, frames in enumerate(new)}
        if (size := sum(x.nbytes for x in described.values())) <= self._room:
            self._known, self._room = self._known | fresh, self._room - size
        return {tap: np.stack([(fresh.get(f) or self._known[f])[tap] for f in tracklets]) for tap in taps}

    def lomo(self, tracklets: Sequence[tuple[str, ...]]) -> Arrays:
        return cluster().share(self._streamer(lomo=True).describe, tracklets)

    def samples(self, limit: int, frame_budget: int = 0) -> Samples:
        """Describe `limit` samples at most. With a budget, skip LOMO and thin long tracklets to fit it."""
        validation = bounded(self.people.validation, min(VALIDATION_SAMPLES, limit // 2))
        groups = bounded(self.people.train, limit - sum(map(len, validation))) + validation
        owners = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        each = frame_budget and max(frame_budget // len(owners), 1)
        frames = [tuple(evenly(piece.frames, each)) for pieces in groups for piece in pieces]
        pooled = self.network(frames, self.taps) if self.taps else {}
        if self.settings.descriptor.lomo and not frame_budget:
            pooled |= self.lomo(frames)
        people, views, _ = labels_of([pieces[0] for pieces in groups])
        return Samples(pooled, Labels(people, views).take(owners), owners, owners >= len(groups) - len(validation))
