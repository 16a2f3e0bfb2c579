"""Deciding which tracks are one person: matching under constraints, the surest pairs first."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit

from keras_reid.calibration.cameras import Offsets
from keras_reid.calibration.cohort import COHORT_SIZE, Cohort, Tail, subsample
from keras_reid.calibration.repeats import group_repeats
from keras_reid.calibration.sampling import sample
from keras_reid.calibration.similarity import fisher, usual_scale
from keras_reid.calibration.strangers import Strangers
from keras_reid.calibration.thresholds import FALSE_ALARMS, Calibration
from keras_reid.metric.covariance import group_sums
from keras_reid.ranking.distances import distance_blocks, nearest, unit_rows

NEIGHBOURS = 16  # of each track, which are its candidates
ROWS_AT_ONCE = 4096
# Two tracks of one person in one camera look much alike, so such pairs need little of the allowance for errors.
SHARED_CAMERA_WEIGHT = 0.1
SPENT = 0.85  # of that allowance in each round, since a track has several rounds in which to go wrong
FALSE_SHARE = 0.25  # of the pairs that are joined for continuing each other, at most


def link_tracks(
    embeddings: np.ndarray,
    cameras: Sequence[str],
    calibration: Calibration,
    false_alarms: float = FALSE_ALARMS,
    *,
    apart: np.ndarray | None = None,
    barred: np.ndarray | None = None,
    continuing: np.ndarray | None = None,
    together: Iterable[tuple[int, int]] = (),
    offsets: Offsets | None = None,
) -> np.ndarray:
    """Return a person number from 0 for each track, so that about `false_alarms` of tracks join a stranger.

    Args:
        embeddings: [n, d], as the model gives them with no camera.
        cameras: each track's camera.
        calibration: the model's own.
        false_alarms: the share of tracks that may be joined to a stranger's.
        apart: [n, n], symmetric, true for certain strangers. They are never joined, even through a third.
        barred: [n, n], symmetric, true for other pairs that are never joined, though they may be one person.
        continuing: [n, n], symmetric, true where one track starts near the other's end.
        together: pairs of tracks known to be one person. They are joined first, unless apart or barred.
        offsets: those of the cameras that the model was adapted to.
    """
    count = len(embeddings)
    if count < 2:
        return np.zeros(count, int)
    apart = np.zeros((count, count), bool) if apart is None else apart
    names = np.asarray(cameras)
    some = sample(names)
    strangers = Strangers(embeddings[some], names[some], calibration, None, apart[np.ix_(some, some)], offsets)
    rows = strangers.bias.rows(cameras)
    units = strangers.units(embeddings, rows)
    people = People(units, rows, apart, barred, calibration)
    for a, b in together:
        people.join(a, b)
    nearby = np.zeros((0, 2), int) if continuing is None else np.argwhere(continuing)
    while people.join_continuing(nearby, false_alarms):
        pass
    candidates = _neighbours(units, people.barred)
    while people.join_mutual_best(candidates, false_alarms):
        pass
    return np.unique(people.leaders, return_inverse=True)[1]


def _neighbours(units: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """Return pairs [m, 2] of each track and its nearest that it may join."""
    found, start = [], 0
    for block in distance_blocks(units, units):
        block[barred[start : start + len(block)]] = np.inf
        found.append(nearest(block, NEIGHBOURS + 1).copy())
        start += len(block)
    columns = np.concatenate(found)
    return np.stack([np.arange(len(units)).repeat(columns.shape[1]), columns.ravel()], axis=1)


class People:
    """Groups of tracks that only grow. Each is known by its first track, its leader."""

    def __init__(
        self,
        units: np.ndarray,
        cameras: np.ndarray,
        apart: np.ndarray,
        barred: np.ndarray | None,
        calibration: Calibration,
    ) -> None:
        self.units, self.apart, self.calibration = units, apart, calibration
        self.leaders = np.arange(len(units))
        self.seen_by = np.eye(cameras.max() + 1, dtype=bool)[cameras]
        self.barred = apart.copy() if barred is None else apart | barred
        self.first_exposure = self._exposure()

    def join(self, a: int, b: int) -> None:
        """Make two tracks' groups one, unless any of their tracks may not be joined."""
        first, second = sorted(self.leaders[[a, b]])
        if not self.barred[first, second]:
            self.leaders[self.leaders == second] = first
            self.seen_by[first] |= self.seen_by[second]
            self.barred[first] |= self.barred[second]
            self.barred[:, first] = self.barred[first]

    def compare(self, pairs: np.ndarray) -> tuple[np.ndarray, Tail]:
        """Return the similarity of each pair of tracks' groups, and how alike strangers to those two are."""
        leaders, groups = np.unique(self.leaders, return_inverse=True)
        units = unit_rows(group_sums(self.units, groups))
        rows = subsample(np.arange(len(leaders)), COHORT_SIZE)
        apart = self.apart[np.ix_(leaders[rows], leaders[rows])]
        repeats = group_repeats(units[rows], np.full(len(rows), ""), apart, usual_scale(self.calibration))
        cohort = Cohort(units[rows], repeats, self.calibration)
        tails = [cohort.tail(part, members=True) for part in _parts(units)]
        levels, scales = np.concatenate([(tail.level, tail.scale) for tail in tails], axis=1)
        ends = groups[pairs]
        tail = Tail(levels[ends].mean(axis=1), scales[ends].mean(axis=1), tails[0].depth, tails[0].doubt)
        cosines = np.concatenate([np.einsum("ij,ij->i", *units[part.T]) for part in _parts(ends)])
        return fisher(cosines), tail

    def _open(self, candidates: np.ndarray) -> np.ndarray:
        """Return the pairs of leaders [m, 2] whose groups some pairs of tracks could still join."""
        pairs = np.unique(np.sort(self.leaders[candidates], axis=1), axis=0)
        return pairs[(pairs[:, 0] != pairs[:, 1]) & ~self.barred[tuple(pairs.T)]]

    def join_continuing(self, candidates: np.ndarray, false_alarms: float) -> bool:
        """Join groups that continue each other, the most alike first. Return whether any were."""
        if not len(pairs := self._open(candidates)):
            return False
        similarity, tail = self.compare(pairs)
        chances = expit(-tail.log_odds(similarity))
        order = np.argsort(chances, kind="stable")
        # A group has few candidates here, so a loose likeness is enough, provided that many more pairs have it than
        # strangers would (Benjamini and Hochberg's rule). At a busy door, most tracks that follow each other are two.
        rivals = pairs.size / len(np.unique(pairs))
        limits = np.minimum(SPENT * false_alarms / rivals, FALSE_SHARE * np.arange(1, len(pairs) + 1) / len(pairs))
        passed = np.flatnonzero(chances[order] <= limits)
        for a, b in pairs[order[: passed.max(initial=-1) + 1]]:
            self.join(a, b)
        return bool(len(passed))

    def join_mutual_best(self, candidates: np.ndarray, false_alarms: float) -> bool:
        """Join groups that are each other's best candidate and alike enough. Return whether any were."""
        pairs = self._open(candidates)
        if not len(pairs):
            return False
        shared = (self.seen_by[pairs[:, 0]] & self.seen_by[pairs[:, 1]]).any(axis=1)
        # As people are matched, fewer tracks are left to be confused across cameras, but no fewer within one.
        groups, (first_within, first_across) = len(np.unique(self.leaders)), self.first_exposure
        within = SHARED_CAMERA_WEIGHT / max(groups * (first_within + first_across), SHARED_CAMERA_WEIGHT)
        across = 1 / max(groups * (first_within + self._exposure()[1]), 1)
        similarity, tail = self.compare(pairs)
        margins = similarity - tail.limit(SPENT * false_alarms * np.where(shared, within, across))
        best = np.zeros(len(self.leaders), margins.dtype)
        np.maximum.at(best, pairs, margins[:, None])
        chosen = pairs[(margins > 0) & (best[pairs] == margins[:, None]).all(axis=1)]
        for a, b in chosen:
            self.join(a, b)
        return bool(len(chosen))

    def _exposure(self) -> tuple[float, float]:
        """Return the weighted share of groups that a track could wrongly join: in its group's cameras, and outside."""
        leaders, sizes = np.unique(self.leaders, return_counts=True)
        rows = subsample(np.arange(len(leaders)), COHORT_SIZE)
        some = leaders[rows]
        seen_by = self.seen_by[some].astype(np.float32)
        shared, allowed = seen_by @ seen_by.T > 0, ~self.barred[np.ix_(some, some)] & ~np.eye(len(some), dtype=bool)
        within, across = (np.average((allowed & kind).mean(axis=1), weights=sizes[rows]) for kind in (shared, ~shared))
        return SHARED_CAMERA_WEIGHT * float(within), float(across)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE))
