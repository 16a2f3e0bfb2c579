"""Taking each camera's bias out of embeddings, in a graph."""

from typing import Any

import tensorflow as tf
from keras import ops

from keras_reid.calibration.cameras import CameraBias
from keras_reid.calibration.similarity import lengths


def camera_rows(bias: CameraBias, cameras: Any) -> Any:
    """Do what `bias.rows` does, for a tensor [n] of text or of whole numbers."""
    names = cameras if cameras.dtype == tf.string else tf.strings.as_string(cameras)
    is_named = tf.equal(names[:, None], tf.constant(bias.names, tf.string))
    return tf.reduce_sum(tf.cast(is_named, tf.int32) * tf.range(1, len(bias.table)), axis=1)


def without_bias(embeddings: Any, bias: CameraBias, rows: Any) -> Any:
    """Subtract the biases in `rows` [n] from embeddings [n, d], and give each its length back."""
    if not bias.names:
        return embeddings
    moved = embeddings - tf.gather(bias.table, rows)
    return moved * (lengths(embeddings, ops) / lengths(moved, ops))
