"""The paper's batches: a few people, each from as many cameras as they have."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_reid.data.records import Tracklet, by_person, evenly, group


class Sampler:
    """Draws the batch of any step from the seed alone, so a resumed run needs no stored state."""

    def __init__(self, tracklets: Sequence[Tracklet], people: int, images: int, seed: Sequence[int]) -> None:
        self.frames: list[str] = []
        self.cameras: list[list[range]] = []  # for each person and camera, positions in `frames`
        for own in by_person(tracklets).values():
            self.cameras.append([])
            for view in group(own, lambda tracklet: tracklet.camera).values():
                start = len(self.frames)
                self.frames += [frame for tracklet in view for frame in tracklet.frames]
                self.cameras[-1].append(range(start, len(self.frames)))
        self.people, self.images, self.seed = min(people, len(self.cameras)), images, list(seed)
        self._order = functools.lru_cache(4)(self._shuffled)

    def _shuffled(self, cycle: int) -> np.ndarray:
        return np.random.default_rng([*self.seed, 0, cycle]).permutation(len(self.cameras))

    def batch(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return positions in `frames`, and person numbers, each [people × images]."""
        cycle, turn = divmod(step, math.ceil(len(self.cameras) / self.people))
        people = self._order(cycle).take(range(turn * self.people, (turn + 1) * self.people), mode="wrap")
        random = np.random.default_rng([*self.seed, 1, step])
        positions: list[int] = []
        for person in people:
            turns = np.resize(random.permutation(len(self.cameras[person])), self.images)
            for camera, count in zip(*np.unique(turns, return_counts=True), strict=True):
                frames = self.cameras[person][camera]
                positions.extend(frames.start + random.choice(len(frames), count, replace=count > len(frames)))
        return np.array(positions), np.repeat(people, self.images)


def thinned(tracklets: Sequence[Tracklet], limit: int) -> list[Tracklet]:
    """Return about `limit` frames at most, keeping at least one of every person in every camera."""
    if sum(len(tracklet.frames) for tracklet in tracklets) <= limit:
        return list(tracklets)
    views = group(tracklets, lambda tracklet: (tracklet.person, tracklet.camera)).values()
    each = max(limit // len(views), 1)
    return [replace(own[0], frames=tuple(evenly([f for t in own for f in t.frames], each))) for own in views]
