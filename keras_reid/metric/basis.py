"""Coordinates for the samples, in a space no larger than the samples or the dimensions."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from keras_reid.errors import InputError
from keras_reid.files import Arrays
from keras_reid.ranking.distances import distance_blocks, squared_lengths

LANDMARKS = 2048


@dataclass(frozen=True)
class Basis:
    coordinates: np.ndarray  # [n, k], centred
    mean: np.ndarray  # of the features, or of the kernel values
    factor: np.ndarray | None = None  # [k, k], the Cholesky factor of the anchors' Gram matrix
    anchors: np.ndarray | None = None  # [k, d], samples that span the space
    gamma: float = 0.0  # of the RBF kernel; 0 is linear

    def project(self, features: np.ndarray) -> np.ndarray:
        """Return the coordinates [m, k] of new samples."""
        if self.anchors is None:
            return features - self.mean
        if self.gamma:
            products = rbf(features, self.anchors, self.gamma) - self.mean
        else:
            products = (features - self.mean) @ self.anchors.T
        return scipy.linalg.solve_triangular(self.factor, products.T, lower=True, check_finite=False).T

    def lift(self, matrix: np.ndarray) -> Arrays:
        """Return the weights that apply a map [k, r] of the coordinates to features."""
        if self.anchors is None:
            return {"mean": self.mean, "projection": matrix}
        matrix = scipy.linalg.solve_triangular(self.factor, matrix, lower=True, trans="T", check_finite=False)
        if self.gamma:
            return {"mean": self.mean, "projection": matrix, "landmarks": self.anchors, "gamma": np.array(self.gamma)}
        return {"mean": self.mean, "projection": self.anchors.T @ matrix}


def rbf(features: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    return np.concatenate([np.exp(-gamma * block) for block in distance_blocks(features, landmarks)])


def _centred(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = features.mean(axis=0, dtype=np.float64).astype(features.dtype)
    if not np.isfinite(mean).all():
        raise InputError("The features hold NaN or infinite values.")
    centred = features - mean
    if squared_lengths(centred).max() <= (10 * np.finfo(features.dtype).eps) ** 2 * (mean @ mean):
        raise InputError("The features are constant: every sample is the same.")
    return centred, mean


def _pivoted_cholesky(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return L [n, k] and an order of the samples such that gram[order][:, order] = L Lᵀ."""
    factor, order, rank, _ = scipy.linalg.get_lapack_funcs("pstrf", [gram])(gram, lower=True)
    return np.tril(factor)[:, :rank], order - 1


def linear_basis(features: np.ndarray) -> Basis:
    centred, mean = _centred(features)
    if len(features) > features.shape[1]:
        return Basis(centred, mean)
    factor, order = _pivoted_cholesky(centred @ centred.T)
    rank = factor.shape[1]
    return Basis(factor[order.argsort()], mean, factor[:rank], centred[order[:rank]])


def rbf_basis(features: np.ndarray, landmarks: int = LANDMARKS) -> Basis:
    """The kernel's width is the mean squared distance. Large sets take a seeded sample as landmarks (Nyström)."""
    gamma = 1 / (2 * float(squared_lengths(_centred(features)[0]).mean()))
    chosen = np.sort(np.random.default_rng(0).permutation(len(features))[:landmarks])
    values = rbf(features, features[chosen], gamma)
    factor, order = _pivoted_cholesky(values[chosen])
    kept = order[: factor.shape[1]]
    values = values[:, kept]
    mean = values.mean(axis=0)
    values -= mean
    factor = factor[: len(kept)]
    coordinates = scipy.linalg.solve_triangular(factor, values.T, lower=True, overwrite_b=True, check_finite=False).T
    return Basis(coordinates, mean, factor, features[chosen[kept]], gamma)
