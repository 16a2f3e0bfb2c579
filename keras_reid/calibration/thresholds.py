"""What a distance means: its match probability, and thresholds for false-accept rates."""

from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import BaseModel

REPORTED_RATES = (0.1, 0.01, 0.001, 0.0001)
TAIL_RATE = 0.01
FALSE_ALARMS = 0.1  # the share of strangers that a search may match, unless told otherwise
# Lookalikes give strangers' distances a long lower tail, which a few people understate.
USUAL_SKEW, PEOPLE_TO_OUTWEIGH_IT = -0.7, 20


class Strangers(BaseModel):
    """The distances of different people's unit vectors, as a skew-normal of their cosines' Fisher transform."""

    shape: float
    location: float
    scale: float

    @classmethod
    def fit(cls, distances: np.ndarray, people: int) -> "Strangers":
        """Match the first three moments."""
        z = -np.arctanh(np.clip(1 - distances.astype(float) / 2, -0.999, 0.999))
        # Strangers' cosines average 0 or more, so a mean past a right angle is the luck of a small draw.
        mean = min(z.mean(), 0.0)
        deviation = max(np.sqrt(np.mean((z - mean) ** 2)), 1e-6)
        seen = np.mean(((z - z.mean()) / deviation) ** 3)
        skew = np.clip(np.average([seen, USUAL_SKEW], weights=[people, PEOPLE_TO_OUTWEIGH_IT]), -0.99, 0.99)
        offset = np.cbrt(2 * skew / (4 - np.pi))  # of the mean from the location, in deviations
        delta = np.sqrt(np.pi / 2) * offset / np.hypot(1, offset)
        return cls(
            shape=delta / np.sqrt(1 - delta**2),
            location=mean - offset * deviation,
            scale=deviation * np.hypot(1, offset),
        )

    def quantile(self, rates: Any) -> np.ndarray:
        from scipy.stats import skewnorm  # slow to import, and not needed to list the presets

        return 2 + 2 * np.tanh(skewnorm.ppf(rates, self.shape, self.location, self.scale))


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
    strangers: Strangers | None = None

    def log_odds(self, distance: Any) -> Any:
        return self.intercept - self.slope * distance

    def probability(self, distance: Any) -> np.ndarray:
        """Return the chance that two tracklets show one person, if that was even odds beforehand."""
        return np.exp(-np.logaddexp(0, -self.log_odds(np.asarray(distance))))

    def supports(self, rate: float) -> bool:
        return bool(self.rates) and rate >= self.rates[0]

    def threshold(self, rate: float) -> float:
        """Return the distance below which `rate` of different people's pairs fall.

        Rates that the pairs do not support are estimates, from the strangers' skew-normal where there is one.
        """
        if self.supports(rate):
            return float(np.interp(NormalDist().inv_cdf(rate), self._deviates(), self.thresholds))
        if not self.strangers:
            return self._without_a_tail(rate)
        wanted, lowest = self.strangers.quantile([rate, self.rates[0]])
        return float(self.thresholds[0] * wanted / lowest)

    def _deviates(self) -> list[float]:
        return list(map(NormalDist().inv_cdf, self.rates))

    def _without_a_tail(self, rate: float) -> float:
        """Continue the measured rates as a Gaussian's."""
        # A likelihood ratio above 1/rate befalls at most `rate` of strangers.
        cautious = (self.intercept + float(np.log(rate))) / self.slope
        if not self.rates:
            return cautious
        known, tail = self._deviates(), slice(len(self.rates) // 2)
        steepness = float(np.polyfit(known[tail], self.thresholds[tail], 1)[0])
        continued = self.thresholds[0] + steepness * (NormalDist().inv_cdf(rate) - known[0])
        # A handful of people holds no lookalikes, so its tail is far too thin to continue.
        return continued if self.supports(TAIL_RATE) else min(max(cautious, continued / 2), continued)

    def gallery_threshold(self, false_alarms: float, size: int) -> float:
        """Return the distance below which a stranger's best of `size` comparisons falls, `false_alarms` of the time."""
        return self.threshold(-float(np.expm1(np.log1p(-false_alarms) / max(size, 1))))
