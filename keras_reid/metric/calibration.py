"""What a distance means: its match probability, and thresholds for false-accept rates."""

from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import BaseModel

REPORTED_RATES = (0.1, 0.01, 0.001, 0.0001)
TAIL_RATE = 0.01
FALSE_ALARMS = 0.1  # the share of strangers that a search may match, unless told otherwise


class Calibration(BaseModel):
    """The defaults are for a model with no validation people, whose strangers lie about 2 apart."""

    slope: float = 8.0
    intercept: float = 10.0
    prior: float = 0.5
    people: int = 0
    same_pairs: int = 0
    different_pairs: int = 0
    rates: list[float] = []  # false-accept rates that the pairs support, rising
    thresholds: list[float] = []

    def log_odds(self, distance: Any) -> Any:
        return self.intercept - self.slope * distance

    def probability(self, distance: Any) -> np.ndarray:
        """Return the chance that two tracklets show one person, if that was even odds beforehand."""
        return np.exp(-np.logaddexp(0, -self.log_odds(np.asarray(distance))))

    def supports(self, rate: float) -> bool:
        return bool(self.rates) and rate >= self.rates[0]

    def threshold(self, rate: float) -> float:
        """Return the distance below which `rate` of different people's pairs fall.

        Rates that the pairs do not support are estimates: the measured tail is continued as a Gaussian's.
        """
        # A likelihood ratio above 1/rate befalls at most `rate` of strangers.
        cautious = (self.intercept + float(np.log(rate))) / self.slope
        if not self.rates:
            return cautious
        wanted, *known = (NormalDist().inv_cdf(r) for r in (rate, *self.rates))
        if self.supports(rate):
            return float(np.interp(wanted, known, self.thresholds))
        tail = slice(len(known) // 2)
        steepness = float(np.polyfit(known[tail], self.thresholds[tail], 1)[0])
        continued = self.thresholds[0] + steepness * (wanted - known[0])
        # A handful of people holds no lookalikes, so its tail is far too thin to continue.
        return continued if self.supports(TAIL_RATE) else min(max(cautious, continued / 2), continued)

    def gallery_threshold(self, false_alarms: float, size: int) -> float:
        """Return the distance below which a stranger's best of `size` comparisons falls, `false_alarms` of the time."""
        return self.threshold(-float(np.expm1(np.log1p(-false_alarms) / max(size, 1))))
