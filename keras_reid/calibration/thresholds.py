"""What a distance means for a pair on its own: its match probability, and thresholds for false-accept rates."""

from statistics import NormalDist
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from keras_reid.runtime import muted

REPORTED_RATES = (0.1, 0.01, 0.001, 0.0001)
FALSE_ALARMS = 0.1  # the share of strangers that a search may match, unless told otherwise
# A handful of people holds no lookalikes, so their own tail is far too thin to continue.
USUAL_TAIL_EXPONENT, PEOPLE_TO_OUTWEIGH_IT = 0.125, 20
USUAL_DEVIATION = 0.35


def tfp() -> ModuleType:
    """Import TensorFlow Probability, which takes seconds, only once it is needed."""
    with muted():
        import tensorflow_probability

    return tensorflow_probability


def pair_rate(false_alarms: Any, comparisons: Any) -> Any:
    """Return the rate for each of some independent comparisons at which any errs `false_alarms` of the time."""
    return -np.expm1(np.log1p(-false_alarms) / np.maximum(comparisons, 1))


class Calibration(BaseModel):
    """The distances of one person's pairs and of different people's, as two Gaussians and a table of quantiles.

    The defaults are for a model with no validation people, whose strangers lie about 2 apart.
    """

    slope: float = 8.0  # with the intercept, the Gaussians' log likelihood ratio as a line in the distance
    intercept: float = 10.0
    prior: float = 0.5
    people: int = 0
    same_pairs: int = 0
    different_pairs: int = 0
    rates: list[float] = []  # false-accept rates that the pairs support, rising
    thresholds: list[float] = []
    quality_shifts: list[list[float]] = []  # how embeddings move when crops are small, blurred or grey

    @property
    def even_odds(self) -> float:
        """The distance at which one person and two are equally likely."""
        return self.intercept / self.slope

    @property
    def deviation(self) -> float:
        """The standard deviation of different people's distances, as their nearer half has it."""
        if not self.rates:
            return USUAL_DEVIATION
        rate = max(self.rates[0], 0.01)
        return max((self.threshold(rate) - self.threshold(0.5)) / NormalDist().inv_cdf(rate), 1e-3)

    def distributions(self, dtype: Any = np.float32) -> tuple[Any, Any]:
        """Return the TFP Gaussians of the distance: for one person, and for different people."""
        # The line leaves their common deviation free, and one too narrow for it would cost float32 its digits.
        deviation = max(self.deviation, 1 / self.slope)
        half_gap, normal = self.slope * deviation**2 / 2, tfp().distributions.Normal
        same, different = (normal(dtype(self.even_odds + gap), dtype(deviation)) for gap in (-half_gap, half_gap))
        return same, different

    def log_odds(self, distance: Any) -> Any:
        """Return log p(distance | one person) − log p(distance | two): a tensor for a tensor, else an array."""
        if not _is_tensor(distance):  # The Gaussians' ratio is this line, which spares a search TFP's import.
            return self.intercept - self.slope * np.asarray(distance, np.result_type(np.asarray(distance), np.float32))
        same, different = self.distributions(np.dtype(getattr(distance.dtype, "name", distance.dtype)).type)
        return same.log_prob(distance) - different.log_prob(distance)

    def probability(self, distance: Any) -> Any:
        """Return the chance that two tracklets show one person, if that was even odds beforehand."""
        log_odds = self.log_odds(distance)
        if _is_tensor(distance):
            return tfp().distributions.Bernoulli(logits=log_odds).mean()
        return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))

    def supports(self, rate: float) -> bool:
        """Return whether enough pairs were measured to know this rate's threshold."""
        return bool(self.rates) and rate >= self.rates[0]

    def threshold(self, rate: float) -> float:
        """Return the distance below which `rate` of different people's pairs fall.

        Below the measured rates it falls as a power of the rate, as the least of many distances does.
        """
        if self.supports(rate):
            deviate = NormalDist().inv_cdf
            return float(np.interp(deviate(rate), list(map(deviate, self.rates)), self.thresholds))
        lowest, known = (self.rates[0], self.thresholds[0]) if self.rates else (0.5, self.even_odds)
        # The kernel's scores have a sign, and must not rise towards 0.
        return float(min(known, known * (rate / lowest) ** self._tail_exponent()))

    def _tail_exponent(self) -> float:
        if not self.rates:
            return USUAL_TAIL_EXPONENT
        tail = slice(len(self.rates) // 2)
        seen = np.polyfit(np.log(self.rates[tail]), np.log(np.maximum(self.thresholds[tail], 1e-9)), 1)[0]
        return float(np.average([seen, USUAL_TAIL_EXPONENT], weights=[self.people, PEOPLE_TO_OUTWEIGH_IT]))

    def gallery_threshold(self, false_alarms: float, size: int) -> float:
        """Return the distance below which a stranger's best of `size` comparisons falls, `false_alarms` of the time."""
        return self.threshold(float(pair_rate(false_alarms, size)))


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__tf_tensor__")
