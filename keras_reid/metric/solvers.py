"""XQDA, IDB-TCA, TCA and KISSME. Each ends as a map under which its metric is squared Euclidean distance."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from keras_reid.errors import InputError
from keras_reid.files import Arrays
from keras_reid.metric.basis import LANDMARKS, Basis, linear_basis, rbf_basis
from keras_reid.metric.covariance import camera_gaps, pair_covariances, view_gaps
from keras_reid.ranking.cmc import Labels

Matrix = np.ndarray
RIDGE = 2e-4
MU = 1e-4


@dataclass(frozen=True)
class Choice:
    """One way to fit a metric. Both regularisers are shares of the total within-person variance."""

    method: str = "xqda"
    ridge: float = RIDGE
    kernel: str = "linear"
    mu: float = MU
    size: int = 0  # of the subspace that (IDB-)TCA or KISSME's PCA keeps
    prior: int = 0  # how many people the source's metric counts for, in an update of it

    def __str__(self) -> str:
        if self.method == "euclidean":
            return "Euclidean"
        if self.prior:
            return f"the source's metric, updated (prior of {self.prior} people)"
        if self.method == "kissme":
            return f"KISSME (PCA to {self.size})"
        xqda = f"XQDA (ridge {self.ridge:g})"
        name = {"xqda": "", "idbtca": "IDB-TCA", "tca": "TCA"}[self.method]
        return f"{name} ({self.kernel}, mu {self.mu:g}, size {self.size}) + {xqda}" if name else xqda


class Solution(NamedTuple):
    basis: Basis
    matrix: Matrix  # [k, r], on the basis's coordinates
    ratios: np.ndarray  # [r], the variance of strangers' differences over that of one person's, falling

    def apply(self, features: Matrix) -> Matrix:
        return self.basis.project(features) @ self.matrix

    def weights(self) -> Arrays:
        return self.basis.lift(self.matrix) | {"ratios": self.ratios}


def discriminant_map(within: Matrix, between: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return the [d, r] map under which XQDA is squared Euclidean distance, and its variance ratios."""
    ratios, directions = scipy.linalg.eigh(between, within, check_finite=False)
    # Where strangers differ no more than one person does, a direction only adds noise.
    useful = np.flatnonzero(ratios > 1.001)[::-1]
    if not len(useful):
        raise InputError(
            "No direction separates different people more than one person's images. "
            "Check the labels, or lower the ridge."
        )
    return directions[:, useful] * np.sqrt(1 - 1 / ratios[useful]), ratios[useful]


def kissme_map(within: Matrix, between: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return the map of Σ_I⁻¹ − Σ_E⁻¹ with its negative part clipped, and its variance ratios."""
    strengths, directions = scipy.linalg.eigh(np.linalg.inv(within) - np.linalg.pinv(between, hermitian=True))
    useful = np.flatnonzero(strengths > 0)[::-1]
    if not len(useful):
        raise InputError("KISSME found no direction that separates people. Check the labels.")
    matrix = directions[:, useful] * np.sqrt(strengths[useful])
    return matrix, (matrix * (between @ matrix)).sum(0) / (matrix * (within @ matrix)).sum(0)


def _plus(matrix: Matrix, diagonal: float) -> Matrix:
    return matrix + diagonal * np.eye(len(matrix), dtype=matrix.dtype)


class Problem:
    """Labelled samples [n, d], with the factorisations that different choices share."""

    def __init__(self, features: Matrix, labels: Labels, landmarks: int = LANDMARKS) -> None:
        self.features, self.labels, self.landmarks = features, labels, landmarks
        self._spaces: dict[str, tuple[Basis, Matrix, Matrix]] = {}
        self._subspaces: dict[tuple[str, str, float], Matrix] = {}

    def solve(self, choice: Choice, rank: int = 0) -> Solution:
        """Fit one choice, keeping at most `rank` directions, or all useful ones for 0."""
        basis, within, between = self._space(choice.kernel)
        ridge = choice.ridge * float(np.trace(within))
        kept = slice(rank or None)
        if choice.method == "xqda":
            matrix, ratios = discriminant_map(_plus(within, ridge), between)
            return Solution(basis, matrix[:, kept], ratios[kept])
        subspace = self._subspace(choice)[:, : choice.size]
        solve = kissme_map if choice.method == "kissme" else discriminant_map
        matrix, ratios = solve(_plus(subspace.T @ within @ subspace, ridge), subspace.T @ between @ subspace)
        return Solution(basis, subspace @ matrix[:, kept], ratios[kept])

    def _space(self, kernel: str) -> tuple[Basis, Matrix, Matrix]:
        if kernel not in self._spaces:
            make = {"linear": linear_basis, "rbf": functools.partial(rbf_basis, landmarks=self.landmarks)}[kernel]
            basis = make(self.features)  # type: ignore[operator]
            self._spaces[kernel] = basis, *pair_covariances(basis.coordinates, self.labels)
        return self._spaces[kernel]

    def _subspace(self, choice: Choice) -> Matrix:
        """Return orthonormal directions, best first, that keep variance and close the gap between cameras."""
        key = choice.method, choice.kernel, choice.mu
        if key not in self._subspaces:
            basis, within, _ = self._space(choice.kernel)
            x, cost = basis.coordinates, None
            if choice.method != "kissme":
                gaps = camera_gaps if choice.method == "idbtca" else view_gaps
                cost = _plus(gaps(x, self.labels), choice.mu * float(np.trace(within)))
            directions = scipy.linalg.eigh(x.T @ x / len(x), cost, check_finite=False)[1][:, ::-1]
            # Handing XQDA the whitened directions themselves would defeat its regulariser.
            self._subspaces[key] = scipy.linalg.qr(directions, check_finite=False)[0]
        return self._subspaces[key]
