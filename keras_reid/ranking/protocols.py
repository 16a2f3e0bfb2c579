"""CUHK01's three published protocols, which compare single frames."""

import numpy as np

from keras_reid.ranking.cmc import Labels, Ranking, rank
from keras_reid.ranking.distances import distances


def frame_protocols(
    frames: np.ndarray, tracklet_ids: np.ndarray, labels: Labels, probe: np.ndarray
) -> dict[str, Ranking]:
    """Rank by each protocol, given frames' embeddings, their rising tracklet ids and a mask of the probes."""
    matrix = distances(frames, frames)
    first, counts = np.unique(tracklet_ids, return_index=True, return_counts=True)[1:]
    # The mean of the image distances ranks as their sum does, and stays fair if a shot is missing.
    means = np.add.reduceat(np.add.reduceat(matrix, first, 0), first, 1) / np.outer(counts, counts)
    sides = labels.take(probe), labels.take(~probe)
    each = labels.take(tracklet_ids)
    other_view = np.where(each.views[:, None] != each.views, matrix, np.inf)
    return {
        "multi-shot": rank([means[probe][:, ~probe]], *sides),
        "single-shot": rank([matrix[first[probe]][:, first[~probe]]], *sides),
        "all images, both directions": rank([other_view], each, each),
    }
