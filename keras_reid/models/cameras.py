"""Looking cameras up by name, in a graph."""

from typing import Any

import tensorflow as tf

from keras_reid.calibration.cameras import CameraBias


def camera_rows(bias: CameraBias, cameras: Any) -> Any:
    """Do what `bias.rows` does, for a tensor [n] of text or of whole numbers."""
    names = cameras if cameras.dtype == tf.string else tf.strings.as_string(cameras)
    is_named = tf.equal(names[:, None], tf.constant(bias.names, tf.string))
    return tf.reduce_sum(tf.cast(is_named, tf.int32) * tf.range(1, len(bias.table)), axis=1)
