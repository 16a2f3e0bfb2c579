"""Choosing a tracklet's frames, and bringing them to a model's size."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_reid.data.images import Frame, read_image
from keras_reid.data.records import spread

Size = tuple[int, int]


def resize(images: Any, size: Size) -> Any:
    """Resize [n, h, w, 3] in 0..255 to whole values of the same type. Every path to an embedding comes through here."""

    def resized() -> Any:
        return tf.cast(tf.floor(tf.image.resize(images, size, antialias=True) + 0.5), images.dtype)

    if None in tuple(images.shape[1:3]):
        fitted = tf.cond(tf.reduce_all(tf.shape(images)[1:3] == size), lambda: images, resized)
        return tf.ensure_shape(fitted, (None, *size, 3))
    return images if tuple(images.shape[1:3]) == tuple(size) else resized()


def load_frames(frames: Sequence[Frame], size: Size) -> np.ndarray:
    """Read frames with Pillow, and return them as uint8 [n, h, w, 3]."""
    loaded = []
    for shape, run in groupby(map(read_image, frames), key=np.shape):
        # Large photographs go one at a time, so that a batch of them is never in memory whole.
        for batch in [np.stack(list(run))] if shape[0] * shape[1] < 2**18 else (image[None] for image in run):
            loaded.append(resize(batch, size))
    return np.concatenate(loaded)


def choose_frames(lengths: Any, limit: int) -> tuple[Any, Any]:
    """Return the tracklet and the position of each frame used: at most `limit` of each tracklet, or all for 0."""
    kept = tf.minimum(lengths, limit) if limit else lengths
    tracklet_ids, slots = tf.unstack(tf.cast(tf.where(tf.sequence_mask(kept)), tf.int32), num=2, axis=1)
    return tracklet_ids, spread(slots, tf.gather(lengths, tracklet_ids), tf.gather(kept, tracklet_ids))


class Shrink(keras.layers.Layer):
    """Resizes by averaging areas. Whole-number weights make the result the same in every runtime."""

    def __init__(self, size: Size) -> None:
        super().__init__(dtype="float32")
        self.size = size

    def call(self, pixels: Any) -> Any:
        rows, columns = (_overlaps(old, new) for old, new in zip(pixels.shape[1:3], self.size, strict=True))
        planes = ops.matmul(ops.matmul(rows, ops.transpose(pixels, (0, 3, 1, 2))), columns.T)
        area = float(rows[0].sum() * columns[0].sum())
        return ops.transpose(ops.floor((planes + area // 2 + 0.5) / area), (0, 2, 3, 1))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], *self.size, shape[3])


def _overlaps(old: int, new: int) -> np.ndarray:
    fine = np.arange(np.lcm(old, new))
    overlaps = np.zeros((new, old), np.float32)
    np.add.at(overlaps, (fine * new // len(fine), fine * old // len(fine)), 1)
    return overlaps
