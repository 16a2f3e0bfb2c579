"""Pooling a feature map into stripes, and frames into tracklets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops


def stripes_of(x: Any, count: int, keeps_columns: bool) -> Any:
    """Average a feature map [n, h, w, c] into float32 horizontal stripes [n, count, c or w × c]."""
    _, height, width, channels = x.shape
    x = ops.cast(x, "float32")
    x = ops.reshape(x, (-1, height, width * channels)) if keeps_columns else ops.mean(x, axis=2)
    # Cut into height × count slices, each row and each stripe is a whole number of them.
    row_shares = np.kron(np.eye(height), np.ones(count)).reshape(height, count, height).mean(2).T
    return x if height == count else ops.matmul(row_shares.astype("float32"), x)


def pool(features: Mapping[str, Any], tracklet_ids: Any, pooling: str, weights: Any = None) -> dict[str, Any]:
    """Pool each tap's features [m, stripes, values] by `mean` or `max` into tracklets, whose ids rise from 0.

    `weights` are the frames behind each row, where rows have been pooled before.
    """
    count = tracklet_ids[-1] + 1
    if pooling == "max":
        return {tap: tf.math.unsorted_segment_max(x, tracklet_ids, count) for tap, x in features.items()}
    weights = tf.ones_like(tracklet_ids, tf.float32) if weights is None else tf.cast(weights, tf.float32)
    shares = weights / tf.gather(tf.math.unsorted_segment_sum(weights, tracklet_ids, count), tracklet_ids)
    return {
        tap: tf.math.unsorted_segment_sum(shares[:, None, None] * x, tracklet_ids, count) for tap, x in features.items()
    }
