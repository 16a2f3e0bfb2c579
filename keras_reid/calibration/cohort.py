"""A cohort of different people, against which anyone's lookalikes can be measured."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, logit

from keras_reid.calibration.repeats import firsts
from keras_reid.calibration.similarity import fisher, usual_level, usual_scale
from keras_reid.calibration.thresholds import Calibration

COHORT_SIZE = 2048
# The nearest few may be the same person. The next ones, down to this rank, are the lookalikes.
SKIPPED, LAST_RANK, LEAST_FOR_A_SCALE = 2, 24, 3
PEOPLE_FOR_HALF = 20  # a cohort of this size counts as much as the scale expected of an unknown scene
WIDENING = 1.5  # that scale, over the model's usual one
RANKS_FOR_HALF = 16  # this many of someone's own lookalikes count as much as the cohort's
# Strangers thin out faster than a logistic tail does. The deeper the lookalikes lie, the more of that they show.
THINNING, THINNING_BY_DEPTH = 0.61, 0.055
BEND = 0.3  # how far a tail that is wider or narrower than the bulk goes on widening or narrowing
SPREAD_POWER, PEOPLE_FOR_A_SPREAD = 1.5, 30  # someone's tail widens faster than their bulk; the people to show it
DOUBT, PEOPLE_ASSUMED = 23.0, 3  # log odds to add, which the cohort's people and these share out


def subsample(rows: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of some rows, in order, and the same ones every time."""
    return rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


class Tail(NamedTuple):
    """The logistic tail of someone's similarities to strangers, pinned where their lookalikes lie."""

    level: Any  # the lookalikes' mean similarity
    scale: Any
    depth: float  # the log odds against a stranger's passing the level
    doubt: float  # log odds to add, for how little the level rests on

    @property
    def step(self) -> Any:
        """How much more alike a stranger must be, to be e times as rare."""
        return self.scale * np.float32(THINNING + THINNING_BY_DEPTH * max(self.depth, 0))

    def limit(self, rate: Any) -> Any:
        """Return the similarity that `rate` of strangers pass."""
        return self.level + self.step * np.float32(self.doubt - logit(rate) - self.depth)

    def log_odds(self, similarity: Any) -> Any:
        """Return the log odds against a stranger's passing a similarity."""
        return (similarity - self.level) / self.step + self.depth - self.doubt

    def deviations(self, similarity: Any) -> Any:
        """Return by how many standard deviations a Gaussian is passed as rarely as strangers pass a similarity."""
        log_odds = self.log_odds(similarity)
        return log_odds / (2.2 + 0.42 * abs(log_odds)) ** 0.5  # within 0.15, down to a rate of one in a million


class Cohort:
    """Unit vectors [n, d], and for each its person's number from 0.

    Someone's similarity to a person is that to the nearest of the person's vectors, so repeats count once.
    """

    def __init__(self, units: np.ndarray, people: np.ndarray, calibration: Calibration) -> None:
        order = np.argsort(people, kind="stable")
        self.units, self.people, self.size = units[order], people[order], int(people.max()) + 1
        self._starts = firsts(self.people)
        self.level, self.expected_scale = usual_level(calibration), WIDENING * usual_scale(calibration)
        self.scale = self.bulk_scale = self.expected_scale
        others = self._ranked(self.units[self._starts])[:, 1:]
        if ranks := _lookalike_ranks(self.size - 1):
            self.level = float(_line(others, ranks).level.mean())
        self.is_measured = len(ranks) >= LEAST_FOR_A_SCALE
        if self.is_measured:
            self.scale = self._shrunk(float(_line(others, ranks).scale.mean()), PEOPLE_FOR_HALF)
            self.bulk_scale = float(_bulk_scale(others).mean())
        self.bend = (self.scale / self._shrunk(self.bulk_scale, PEOPLE_FOR_HALF)) ** BEND

    def _shrunk(self, scale: Any, people_for_half: int) -> Any:
        return (self.size * scale + people_for_half * self.expected_scale) / (self.size + people_for_half)

    def tail(self, units: Any, xp: Any = np, members: bool = False) -> Tail:
        """Fit a tail to the lookalikes of each of some unit vectors [..., d]. `members` are in the cohort."""
        ranks, doubt = _lookalike_ranks(self.size - members), DOUBT / (self.size + PEOPLE_ASSUMED)
        zeros = xp.zeros_like(units[..., 0])
        if not ranks:
            return Tail(zeros + self.level, zeros + self.scale, 0.0, doubt)
        ranked = self._ranked(units, xp)[..., int(members) :]
        own, scale = _line(ranked, ranks, xp), zeros + self.scale
        if self.is_measured:
            # Someone from another camera, or in a poorer crop, resembles everyone less than the cohort does.
            bulk, usual_bulk = (
                self._shrunk(x, PEOPLE_FOR_A_SPREAD) for x in (_bulk_scale(ranked, xp), self.bulk_scale)
            )
            trust = len(ranks) / (len(ranks) + RANKS_FOR_HALF)
            scale = trust * own.scale + (1 - trust) * scale * (bulk / usual_bulk) ** SPREAD_POWER
        return own._replace(scale=self.bend * scale, doubt=doubt)

    def commonness(self, units: Any, xp: Any = np) -> Any:
        """Return how much more some entries [..., d] resemble their lookalikes than the usual member does."""
        if not (ranks := _lookalike_ranks(self.size - 1)):
            return xp.zeros_like(units[..., 0])
        return _line(self._ranked(units, xp)[..., 1:], ranks, xp).level - self.level

    def _ranked(self, units: Any, xp: Any = np) -> Any:
        """Return the cosines [..., people] of unit vectors [..., d] to each person, highest first."""
        if xp is np:
            nearest = np.maximum.reduceat(np.tensordot(units, self.units, axes=(-1, 1)), self._starts, axis=-1)
        else:
            cosines = xp.tensordot(self.units, units, axes=[[1], [len(units.shape) - 1]])
            nearest = xp.moveaxis(xp.segment_max(cosines, self.people, self.size), 0, -1)
        return -xp.sort(-nearest, axis=-1)


def _lookalike_ranks(people: int) -> range:
    """Return which of some people, counted from the nearest at 0, are someone's lookalikes."""
    return range(min(1 + people // 20, SKIPPED), min(max(people // 4, 8), LAST_RANK, people))


def _bulk_scale(ranked: Any, xp: Any = np) -> Any:
    people = ranked.shape[-1]
    return _line(ranked, range(1 + people // 10, people), xp).scale


def _line(ranked: Any, ranks: range, xp: Any = np) -> Tail:
    """Fit the similarities at some ranks of cosines [..., people] to a logistic distribution's."""
    similarities, places = fisher(ranked[..., ranks.start : ranks.stop], xp), np.array(ranks) + 1
    depths = digamma(ranked.shape[-1] + 1 - places) - digamma(places)  # the logistic's expected order statistics
    offsets = depths - depths.mean()
    slope = xp.sum(similarities * np.float32(offsets / max(offsets @ offsets, 1e-9)), axis=-1)
    return Tail(xp.mean(similarities, axis=-1), slope, float(depths.mean()), 0.0)
