"""Choosing each tap's metric, and the taps' weights, on validation people."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy.special

from keras_reid.metric.solvers import MU, RIDGE, Choice
from keras_reid.ranking.cmc import Labels, separation
from keras_reid.settings.schema import Metric

RIDGES = (RIDGE, 6e-4, 2e-3)
MUS = (MU, 1e-3)
WEIGHT_STEPS = (1.0, 0.5, 2.0, 0.2)
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Plan:
    """What was chosen for each tap."""

    choices: dict[str, Choice]
    shares: dict[str, float]  # of the distance; they sum to 1


def candidates(metric: Metric, people: int) -> list[Choice]:
    """Return the choices to try. The first is the default, used where validation cannot tell."""
    ridges = (metric.ridge,) if metric.ridge else RIDGES
    if metric.method == "euclidean":
        return [Choice("euclidean")]
    if metric.method == "kissme":
        return [Choice("kissme", metric.ridge or 1e-6, size=max(people // share, 2)) for share in (5, 10, 3)]
    plain = [Choice("xqda", ridge) for ridge in ridges] if metric.method in ("xqda", "auto") else []
    if metric.method == "xqda":
        return plain
    method = "tca" if metric.method == "tca" else "idbtca"
    grid = product(("rbf", "linear"), MUS, (2 * people, people), ridges)
    return plain + [Choice(method, ridge, kernel, mu, size) for kernel, mu, size, ridge in grid]


def grown(choice: Choice, factor: float) -> Choice:
    """Return the choice for `factor` times as many people."""
    return replace(choice, size=round(choice.size * factor))


def best(scores: Sequence[np.ndarray]) -> int:
    """Return the best candidate's position, given each one's scores by person.

    A candidate must lead the first by a standard error, since a few dozen people rank near-ties at random.
    """
    leads = [score - scores[0] for score in scores]
    return int(np.argmax([lead.mean() - lead.std() / np.sqrt(len(lead)) for lead in leads]))


def separations(matrices: Iterable[np.ndarray], labels: Sequence[Labels]) -> np.ndarray:
    """Return each validation person's score, given each fold's distances and labels."""
    return np.concatenate([separation(matrix, own) for matrix, own in zip(matrices, labels, strict=True)])


def choose_weights(
    distances: Mapping[str, Sequence[np.ndarray]], labels: Sequence[Labels], weights: dict[str, float]
) -> dict[str, float]:
    """Return each tap's weight, moving one at a time from the first `weights`. Distances and labels are by fold."""

    def fused(trial: dict[str, float]) -> list[np.ndarray]:
        return [np.sum([trial[tap] * distances[tap][fold] for tap in trial], axis=0) for fold in range(len(labels))]

    for tap in distances if len(distances) > 1 else ():
        trials = [weights | {tap: weights[tap] * step} for step in WEIGHT_STEPS]
        weights = trials[best([separations(fused(trial), labels) for trial in trials])]
    return weights


def is_ahead(scores: Sequence[float], rival: Sequence[float]) -> bool:
    """Return whether the same people score better than under the rival, by a one-sided paired t-test."""
    leads = np.subtract(scores, rival)
    margin = scipy.special.stdtrit(len(leads) - 1, CONFIDENCE) * leads.std(ddof=1) / np.sqrt(len(leads))
    return bool(leads.mean() > margin)
