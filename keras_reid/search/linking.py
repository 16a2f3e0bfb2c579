"""Deciding which tracks are one person."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance
from scipy import sparse

from keras_reid.metric.fitting import unit_rows
from keras_reid.ranking.distances import distances

MIN_KNOWN_STRANGERS, MIN_TRACKS = 10, 8
NEVER = 1e12


def simultaneous(moments: Sequence[Sequence[tuple[int, int]]]) -> np.ndarray:
    """Return [n, n]: whether two tracks share a moment, which is a camera's number and a frame's."""
    numbers: dict[tuple[int, int], int] = {}
    cells = [(row, numbers.setdefault(moment, len(numbers))) for row, own in enumerate(moments) for moment in own]
    present = sparse.csr_array((np.ones(len(cells)), tuple(np.array(cells).T)))
    return ((present @ present.T).toarray() > 0) & ~np.eye(len(moments), dtype=bool)


def link_tracks(embeddings: np.ndarray, apart: np.ndarray, false_accepts: float, threshold: float) -> np.ndarray:
    """Return a person number for each track, by average linkage. Tracks that are `apart` never share one.

    A model's `threshold` is too loose for a scene that it was not trained on, where everybody looks alike.
    Simultaneous tracks are certainly strangers, so they set a tighter one. Where there are too few,
    all pairs stand in for them, most of which are strangers.
    """
    if len(embeddings) < 2:
        return np.zeros(len(embeddings), int)
    excess = distances(embeddings, embeddings) - threshold
    known = np.count_nonzero(apart) >= 2 * MIN_KNOWN_STRANGERS
    if known or len(embeddings) >= MIN_TRACKS:
        strangers = apart if known else ~np.eye(len(apart), dtype=bool)
        centred = unit_rows(embeddings - embeddings.mean(axis=0))  # What all tracks share is the scene.
        local = distances(centred, centred)
        # Robust estimates, because a tracker sometimes follows one person twice.
        middle = np.median(local[strangers])
        spread = np.median(np.abs(local[strangers] - middle)) / NormalDist().inv_cdf(0.75)
        excess = np.maximum(excess, local - (middle + NormalDist().inv_cdf(false_accepts) * spread))
    zero = max(-float(excess.min()), 0.0)
    costs = scipy.spatial.distance.squareform(np.where(apart, NEVER, excess.astype(float) + zero), checks=False)
    return scipy.cluster.hierarchy.fcluster(scipy.cluster.hierarchy.linkage(costs, "average"), zero, "distance") - 1
