"""Deciding which tracks are one person. Tracks that are `apart` are never joined."""

from statistics import NormalDist

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance

from keras_reid.calibration.thresholds import Calibration
from keras_reid.metric.covariance import group_sums
from keras_reid.ranking.distances import distances, unit_rows

MIN_KNOWN_STRANGERS, MIN_TRACKS = 10, 8
NEVER = 1e12


class Likeness:
    """How tracks' distances compare with strangers' distances.

    A model's thresholds are too loose for a scene that it was not trained on, where everybody looks alike.
    Simultaneous tracks are certainly strangers, so they set tighter ones. Where there are too few, all
    pairs stand in for them, most of which are strangers.
    """

    def __init__(self, embeddings: np.ndarray, apart: np.ndarray, calibration: Calibration) -> None:
        self.plain, self.calibration, self.local = distances(embeddings, embeddings), calibration, None
        known = np.count_nonzero(apart) >= 2 * MIN_KNOWN_STRANGERS
        if known or len(embeddings) >= MIN_TRACKS:
            centred = unit_rows(embeddings - embeddings.mean(axis=0))  # What all tracks share is the scene.
            self.local = distances(centred, centred)
            strangers = self.local[apart if known else ~np.eye(len(apart), dtype=bool)]
            # Robust estimates, because a tracker sometimes follows one person twice.
            middle = float(np.median(strangers))
            self.strangers = NormalDist(
                middle, float(np.median(abs(strangers - middle))) / NormalDist().inv_cdf(0.75) + 1e-6
            )

    def excess(self, rate: float) -> np.ndarray:
        """Return [n, n], below 0 for pairs that are nearer than all but `rate` of strangers."""
        excess = self.plain - self.calibration.threshold(rate)
        return excess if self.local is None else np.maximum(excess, self.local - self.strangers.inv_cdf(rate))


def mend(likeness: Likeness, apart: np.ndarray, continuing: np.ndarray, false_alarms: float) -> np.ndarray:
    """Return a number for each track, shared by those that continue each other. The most alike join first.

    A track has few candidates here, so a loose likeness keeps wrong joins to `false_alarms` of tracks.
    """
    costs = likeness.excess(false_alarms / np.maximum(continuing.sum(axis=1), 1).mean())
    chains, pairs = np.arange(len(costs)), np.argwhere(np.triu(continuing & (costs < 0)))
    for a, b in pairs[costs[tuple(pairs.T)].argsort(kind="stable")]:
        if not apart[np.ix_(chains == chains[a], chains == chains[b])].any():
            chains[chains == chains[b]] = chains[a]
    return np.unique(chains, return_inverse=True)[1]


def reidentify(likeness: Likeness, apart: np.ndarray, chains: np.ndarray, false_alarms: float) -> np.ndarray:
    """Return a person number for each track, by average linkage of chains. Any other track is a candidate."""
    sizes = np.bincount(chains)
    if len(sizes) < 2:
        return chains
    costs = np.where(apart, NEVER, likeness.excess(false_alarms / (len(chains) - 1)).astype(float))
    costs = group_sums(group_sums(costs, chains).T, chains) / np.outer(sizes, sizes)
    zero = max(-costs.min(), 0.0)
    tree = scipy.cluster.hierarchy.linkage(scipy.spatial.distance.squareform(costs + zero, checks=False), "average")
    return scipy.cluster.hierarchy.fcluster(tree, zero, "distance")[chains] - 1
