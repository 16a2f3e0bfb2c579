"""Decoding a frame in the graph, as `read_image` does in Python."""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_reid.data.images import MAX_PIXELS
from keras_reid.layers.frames import Size, resize

JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
EXIF_WITHIN_BYTES, ORIENTATION_TAG = 2**17, 0x0112


def require(condition: Any, message: str) -> Any:
    """Return a context whose operations run only once `condition` has been found true."""
    return tf.control_dependencies([tf.debugging.Assert(condition, [message])])


def decode(encoded: Any, size: Size) -> Any:
    """Decode one JPEG or PNG as `load_frames` would: upright and resized, uint8 [h, w, 3]."""
    is_jpeg, is_png = (tf.strings.substr(encoded, 0, len(magic)) == magic for magic in (JPEG, PNG))
    with require(is_jpeg | is_png, "Every frame must be a JPEG or a PNG."):
        encoded = tf.identity(encoded)
    sides = tf.cond(is_jpeg, lambda: tf.io.extract_jpeg_shape(encoded, tf.int64)[:2], lambda: _png_sides(encoded))
    with require(tf.reduce_prod(sides) <= MAX_PIXELS, f"A frame may have at most {MAX_PIXELS:,} pixels."):
        encoded = tf.identity(encoded)
    image = tf.cond(
        is_jpeg,
        lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_png(encoded, 3),
    )
    marker = tf.where(is_jpeg, b"Exif\0\0", b"eXIf")
    after = tf.raw_ops.StringSplitV2(
        input=[tf.strings.substr(encoded, 0, EXIF_WITHIN_BYTES)], sep=marker, maxsplit=1
    ).values
    image = tf.cond(tf.size(after) > 1, lambda: _upright(image, _orientation(after[1])), lambda: image)
    return resize(image[None], size)[0]


def _png_sides(encoded: Any) -> Any:
    sides = tf.io.decode_raw(tf.strings.substr(encoded, 16, 8), tf.int32, little_endian=False)
    return tf.cast(sides, tf.int64)


def _orientation(tiff: Any) -> Any:
    """Return the EXIF orientation, 1 to 8, from the first directory of a TIFF block."""
    data = tf.concat([tf.cast(tf.io.decode_raw(tiff, tf.uint8), tf.int64), tf.zeros(1, tf.int64)], 0)
    last = tf.size(data, tf.int64) - 1

    def number(at: Any, length: int) -> Any:
        places = 256 ** np.arange(length)
        digits = tf.gather(data, tf.minimum(tf.cast(at, tf.int64)[..., None] + np.arange(length), last))
        return tf.reduce_sum(digits * tf.where(data[0] == ord("I"), places, places[::-1]), -1)

    directory = number(4, 4)
    entries = directory + 2 + 12 * tf.range(number(directory, 2))
    found = (number(entries, 2) == ORIENTATION_TAG) & (number(2, 2) == 42)
    value = tf.reduce_max(tf.where(found, number(entries + 8, 2), 1))
    return tf.where((value >= 1) & (value <= 8), value, 1)


def _upright(image: Any, orientation: Any) -> Any:
    image = tf.cond(orientation > 4, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    turn = (orientation - 1) % 4
    return tf.reverse(image, tf.where(tf.stack([turn >= 2, (turn == 1) | (turn == 2)]))[:, 0])
