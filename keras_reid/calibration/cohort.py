"""A cohort of different people, against which anyone's lookalikes can be measured."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, logit

from keras_reid.calibration.similarity import LOGISTIC_DEVIATION, fisher, usual_level, usual_scale
from keras_reid.calibration.thresholds import Calibration

COHORT_SIZE = 2048
# The nearest few may be the same person. The next ones, down to this rank, are the lookalikes.
SKIPPED, LAST_RANK = 2, 24
PEOPLE_FOR_HALF = 30  # a cohort of this size counts as much as the model's usual scale
RANKS_FOR_HALF = 12  # and this many of someone's own lookalikes as much as the cohort's
THINNING = 0.8  # one person's lookalikes thin out a little faster than a logistic tail does
DOUBT = 7.0  # log odds added for a level that rests on one lookalike, or on none


def spread(rows: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of some rows, in order, and the same ones every time."""
    return rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


class Tail(NamedTuple):
    """The logistic tail of someone's similarities to strangers, pinned where their lookalikes lie."""

    level: Any  # the lookalikes' mean similarity
    scale: Any
    depth: float  # the log odds against a stranger's passing the level
    doubt: float  # log odds to add, for how little the level rests on

    def limit(self, rate: Any) -> Any:
        """Return the similarity that `rate` of strangers pass."""
        return self.level + self.scale * np.float32(THINNING * (self.doubt - logit(rate) - self.depth))

    def deviations(self, similarity: Any) -> Any:
        """Return how many standard deviations a similarity lies above the usual stranger's."""
        return ((similarity - self.level) / self.scale + self.depth - self.doubt) / LOGISTIC_DEVIATION


class Cohort:
    """Unit vectors [n, d] of different people."""

    def __init__(self, units: np.ndarray, calibration: Calibration) -> None:
        self.units, self.usual_level, self.scale = units, usual_level(calibration), usual_scale(calibration)
        own = self.tail(units, members=True, trust=1.0)
        self.level = float(own.level.mean())
        self.scale = float(np.average([own.scale.mean(), self.scale], weights=[len(units), PEOPLE_FOR_HALF]))

    def tail(self, units: Any, xp: Any = np, members: bool = False, trust: float | None = None) -> Tail:
        """Fit a tail to the lookalikes of each of some unit vectors [..., d].

        `members` are themselves in the cohort, or may be. `trust` is the weight of their own scale.
        """
        others = self.units.shape[0] - members
        first, last = min(1 + others // 20, SKIPPED), min(max(others // 4, 8), LAST_RANK, others)
        if last <= first:
            zeros = xp.zeros_like(units[..., 0])
            return Tail(zeros + self.usual_level, zeros + self.scale, 0.0, DOUBT)
        ranked = -xp.sort(-xp.tensordot(units, self.units, axes=[[-1], [1]]), axis=-1)
        lookalikes = fisher(ranked[..., members + first : members + last], xp)
        ranks = np.arange(first, last) + 1
        depths = digamma(others + 1 - ranks) - digamma(ranks)  # the logistic's expected order statistics
        offsets = depths - depths.mean()
        trust = len(ranks) / (len(ranks) + RANKS_FOR_HALF) if trust is None else trust
        trust *= len(ranks) > 2
        slope = xp.sum(lookalikes * np.float32(offsets / max(offsets @ offsets, 1e-9)), axis=-1)
        scale = trust * slope + (1 - trust) * self.scale
        return Tail(xp.mean(lookalikes, axis=-1), scale, float(depths.mean()), DOUBT / len(ranks))
