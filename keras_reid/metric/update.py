"""Updating a fitted metric with a few more people, with that metric as the prior."""

import numpy as np
import scipy.linalg

from keras_reid.files import Arrays
from keras_reid.metric.basis import linear_basis, rbf
from keras_reid.metric.covariance import camera_shifts, pair_covariances
from keras_reid.metric.solvers import Choice, Matrix, discriminant_map
from keras_reid.ranking.cmc import Labels, matchable_people

# The first is the default. Each later one trusts the source less, and is taken only on evidence.
UPDATES = (
    Choice("update", ridge=0.015, prior=1000),
    Choice("update", ridge=0.005, prior=200),
    Choice("update", ridge=0.003, prior=30),
)
WHITENING = Choice("whitening", ridge=0.007, prior=30)
# What two cameras do to everyone is one direction, and needs far fewer people than a covariance does.
SHIFT_PRIOR_PEOPLE = 100
MEAN_PRIOR_PEOPLE = 30
LEAST_RATIO = 1.01


def _moved_mean(source: Arrays, mean: np.ndarray, people: int) -> np.ndarray:
    if "mean" not in source:
        return mean
    return source["mean"] + (mean - source["mean"]) * (people / (people + MEAN_PRIOR_PEOPLE))


class Update:
    """XQDA on new samples [n, d], whose covariances are added to those that a fitted map stands for.

    The work is done on the source's r outputs beside the k coordinates of the samples' span. On the outputs the
    prior is the source's own: Σ_I = I and Σ_E = diag(λ). On the span it is a ridge with λ = 1, which gives a new
    direction no weight. So with no people the result is the source, and with many it is plain XQDA.

    Args:
        source: the weights of an `XQDA` or `IDBTCA` layer. A kernel's landmarks stay as they are.
        whiten: as `Metric.whiten`.
    """

    def __init__(self, source: Arrays, features: Matrix, labels: Labels, whiten: float) -> None:
        self.source, self.whiten, self.people = source, whiten, len(matchable_people(labels))
        if "landmarks" in source:
            features = rbf(features, source["landmarks"], float(source["gamma"]))
        self.basis = linear_basis(features)
        self.ratios = np.maximum(source["ratios"], LEAST_RATIO)
        self.directions = source["projection"] / (np.sqrt(1 - 1 / self.ratios) * self.ratios**-whiten)
        outputs = (features - self.basis.mean) @ self.directions
        self.within, self.between = pair_covariances(np.hstack([outputs, self.basis.coordinates]), labels)
        # On the span, a few people's shift is mostly their own noise.
        self.shifts = np.pad(camera_shifts(outputs, labels), (0, self.basis.coordinates.shape[1]))

    def solve(self, choice: Choice, rank: int = 0) -> Arrays:
        """Return the new weights, with as many directions as the source or `rank` allows, whichever is more."""
        outputs, span = len(self.ratios), self.basis.coordinates.shape[1]
        variances = self.within.diagonal()
        # Other cameras change how much a person varies overall, which says nothing against the source's directions.
        unit = variances[:outputs].mean()
        ridge = np.full(span, choice.ridge * variances[outputs:].sum())
        prior_within = np.diag(np.concatenate([np.full(outputs, unit), ridge]))
        prior_between = np.diag(np.concatenate([unit * self.ratios, ridge]))
        evidence = self.people / choice.prior
        within = prior_within + evidence * self.within + self.people / SHIFT_PRIOR_PEOPLE * self.shifts
        matrix, ratios = discriminant_map(within, prior_between + evidence * self.between)
        kept = slice(max(outputs, rank or span))
        matrix, ratios = matrix[:, kept] * ratios[kept] ** -self.whiten * unit**0.5, ratios[kept]
        projection = self.directions @ matrix[:outputs] + self.basis.lift(matrix[outputs:])["projection"]
        mean = _moved_mean(self.source, self.basis.mean, self.people)
        return self.source | {"mean": mean, "projection": projection, "ratios": ratios}


def whitening(source: Arrays, features: Matrix, labels: Labels, choice: Choice, rank: int = 0) -> Arrays:
    """Return the weights of a `Whitening` layer, which updates Euclidean distance or an earlier such layer.

    The prior Σ_I is the identity on all d values, so the result is I plus `rank` directions at most.
    """
    basis, people = linear_basis(features), len(matchable_people(labels))
    within = pair_covariances(basis.coordinates, labels)[0]
    variances, directions = scipy.linalg.eigh(within * (people / choice.prior / choice.ridge / np.trace(within)))
    factors = [basis.lift(directions * np.sqrt(variances.clip(0)))["projection"]]
    if source:
        factors.append(source["directions"] * np.sqrt(source["variances"]))
    directions, deviations, _ = scipy.linalg.svd(np.hstack(factors), full_matrices=False)
    most = rank or max(factor.shape[1] for factor in factors)
    kept = np.flatnonzero(deviations > 0.01 * deviations[0])[:most]
    mean = _moved_mean(source, basis.mean, people)
    return {"mean": mean, "directions": directions[:, kept], "variances": deviations[kept] ** 2}
