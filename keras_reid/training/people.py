"""The training and validation people, and a bounded choice of their tracklets to fit a metric on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from keras_reid.data.records import Tracklet, by_person, cut, group
from keras_reid.data.splits import hash_fraction, hold_out
from keras_reid.settings.schema import Train

STILLS = 4  # a tracklet this short is a few stills, each worth a sample of its own
MIN_SAMPLES_A_PERSON = 2


@dataclass(frozen=True)
class People:
    train: list[Tracklet]  # the network learns from these alone
    validation: list[Tracklet]

    @classmethod
    def of(cls, tracklets: Sequence[Tracklet], settings: Train) -> "People":
        training = settings.training
        return cls(*hold_out(tracklets, training.validation_share, settings.seed, training.max_people))


def _in_turns(queues: Iterable[list[Tracklet]]) -> list[Tracklet]:
    """Take the first of every queue, then the second of every queue, and so on."""
    return [tracklet for tracklet in chain.from_iterable(zip_longest(*queues)) if tracklet]


def choose_samples(tracklets: Sequence[Tracklet], limit: int) -> list[list[Tracklet]]:
    """Return at most `limit` samples over as many people and cameras as fit, as the pieces of each chosen tracklet."""
    random, people = np.random.default_rng(0), by_person(tracklets)
    queues = []
    for person in sorted(people, key=lambda person: hash_fraction(person, "samples")):
        cameras = group(people[person], lambda tracklet: tracklet.camera).values()
        shuffled = [sorted(own, key=lambda _: random.random()) for own in cameras]
        queues.append(_in_turns(shuffled))
    chosen = _in_turns(queues[: limit // MIN_SAMPLES_A_PERSON])[:limit]
    pieces = [cut(tracklet, STILLS) if len(tracklet.frames) <= STILLS else [tracklet] for tracklet in chosen]
    return pieces if sum(map(len, pieces)) <= limit else [[tracklet] for tracklet in chosen]
