"""Frames in the graph: resizing, choosing and pooling."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import tensorflow as tf

from keras_reid.data.images import Frame, read_image
from keras_reid.data.records import spread

Size = tuple[int, int]


def resize(images: Any, size: Size) -> Any:
    """Resize uint8 [n, h, w, 3]. Every path to an embedding comes through here."""
    return tf.cast(tf.image.resize(images, size, antialias=True) + 0.5, tf.uint8)


def load_frames(frames: Sequence[Frame], size: Size) -> np.ndarray:
    """Read frames with Pillow, and return them as uint8 [n, h, w, 3]."""
    loaded = []
    for shape, run in groupby(map(read_image, frames), key=np.shape):
        # Large photographs go one at a time, so that a batch of them is never in memory whole.
        for batch in [np.stack(list(run))] if shape[0] * shape[1] < 2**18 else (image[None] for image in run):
            loaded.append(batch if shape[:2] == size else resize(batch, size).numpy())
    return np.concatenate(loaded)


def chosen(lengths: Any, limit: int) -> Any:
    """Return [m, 2] pairs of tracklet and frame: at most `limit` frames of each tracklet, or all for 0."""
    kept = tf.minimum(lengths, limit) if limit else lengths
    rows, slots = tf.unstack(tf.cast(tf.where(tf.sequence_mask(kept)), tf.int32), axis=1)
    return tf.stack([rows, spread(slots, tf.gather(lengths, rows), tf.gather(kept, rows))], axis=1)


def pool(described: Mapping[str, Any], owners: Any, pooling: str) -> dict[str, Any]:
    """Pool frames' descriptors by their rising tracklet numbers."""
    reduce = {"mean": tf.math.segment_mean, "max": tf.math.segment_max}[pooling]
    return {tap: reduce(values, owners) for tap, values in described.items()}
