"""Covariances of differences between pairs, from sums over groups."""

from itertools import combinations

import numpy as np
from scipy import sparse

from keras_reid.data.records import codes
from keras_reid.errors import InputError
from keras_reid.ranking.cmc import Labels


def group_sums(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return sparse.csr_array((np.ones(len(x), x.dtype), (groups, np.arange(len(x))))) @ x


def _scatter(x: np.ndarray, groups: np.ndarray, views: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sum of (a − b)(a − b)ᵀ over pairs in one group and different views, and their number."""
    cells = codes(groups * (views.max() + 1) + views)
    partners = np.bincount(groups)[groups] - np.bincount(cells)[cells]
    weighted = x * np.sqrt(partners, dtype=x.dtype)[:, None]
    whole, apart = group_sums(x, groups), group_sums(x, cells)
    return weighted.T @ weighted - whole.T @ whole + apart.T @ apart, int(partners.sum()) // 2


def pair_covariances(x: np.ndarray, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return Σ_I and Σ_E of centred samples [n, d]: across views, for one person and for different people."""
    people, views = codes(labels.people), codes(labels.views)
    same, same_pairs = _scatter(x, people, views)
    every, pairs = _scatter(x, np.zeros_like(people), views)
    if not same_pairs:
        raise InputError("No person has two samples, so there is no same-person pair to learn from.")
    if pairs == same_pairs:
        raise InputError("There is no pair of different people to learn from. At least 2 people are needed.")
    within, between = same / same_pairs, (every - same) / (pairs - same_pairs)
    if np.trace(within) <= 100 * np.finfo(x.dtype).eps * np.trace(between):
        raise InputError("Each person's samples are identical. Duplicate images show nothing of how a person varies.")
    return within, between


def _view_means(x: np.ndarray, labels: Labels) -> tuple[np.ndarray, Labels]:
    """Return each person's mean in each view, ordered by person."""
    people, views = codes(labels.people), codes(labels.views)
    _, first, cells = np.unique(people * (views.max() + 1) + views, return_index=True, return_inverse=True)
    means = group_sums(x, cells) / np.bincount(cells).astype(x.dtype)[:, None]
    return means, Labels(people[first], views[first])


def camera_gaps(x: np.ndarray, labels: Labels) -> np.ndarray:
    """Return the mean of δδᵀ, where δ is the gap between one person's means in two views."""
    means, cells = _view_means(x, labels)
    scatter, pairs = _scatter(means, *cells)
    return scatter / pairs


def camera_shifts(x: np.ndarray, labels: Labels) -> np.ndarray:
    """Return the same with each δ replaced by its mean over the people who pass both views, if several do."""
    means, cells = _view_means(x, labels)
    shared = np.flatnonzero(np.bincount(cells.views) > 1)  # none where each tracklet is a view
    rows = [np.flatnonzero(cells.views == view) for view in shared]
    shifts, pairs = [np.zeros(x.shape[1], x.dtype)], 0
    for here, there in combinations(rows, 2):
        both, a, b = np.intersect1d(cells.people[here], cells.people[there], return_indices=True)
        pairs += len(both)
        if len(both) > 1:
            shifts.append((means[here[a]] - means[there[b]]).mean(axis=0) * len(both) ** 0.5)
    stacked = np.stack(shifts)
    return stacked.T @ stacked / max(pairs, 1)


def view_gaps(x: np.ndarray, labels: Labels) -> np.ndarray:
    """Return the same for plain TCA, which compares whole views and knows nothing of people."""
    return camera_gaps(x, Labels(np.zeros(len(x), int), labels.views))
