"""Decoding a frame in the graph, as `read_image` does in Python."""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_reid.data.images import MAX_PIXELS
from keras_reid.layers.frames import Size, resize

JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
JPEG_EXIF, PNG_EXIF = b"Exif\0\0", b"eXIf"
APP1, START_OF_SCAN, FILL = 0xE1, 0xDA, 0xFF
ORIENTATION_TAG = 0x0112
INTEGER_TYPES = {2: (3, 8), 4: (4, 9)}  # by their bytes, TIFF's SHORT and LONG, unsigned and signed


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
    # Looking for the name is cheap, and most crops have no EXIF.
    pieces = tf.raw_ops.StringSplitV2(input=[encoded], sep=tf.where(is_jpeg, JPEG_EXIF, PNG_EXIF), maxsplit=1).values

    def turned() -> Any:
        return _upright(image, _orientation(tf.cond(is_jpeg, lambda: _jpeg_exif(encoded), lambda: _png_exif(encoded))))

    image = tf.cond(tf.size(pieces) > 1, turned, lambda: image)
    return resize(image[None], size)[0]


def _png_sides(encoded: Any) -> Any:
    sides = tf.io.decode_raw(tf.strings.substr(encoded, 16, 8), tf.int32, little_endian=False)
    return tf.cast(sides, tf.int64)


def _slice(encoded: Any, start: Any, length: Any) -> Any:
    end = tf.cast(tf.strings.length(encoded), tf.int64)
    return tf.strings.substr(encoded, tf.minimum(start, end), tf.cast(length, tf.int64))


def _big_endian(encoded: Any, start: Any, length: int) -> Any:
    digits = tf.io.decode_raw(_slice(encoded, start, length), tf.uint8, fixed_length=length)
    return tf.reduce_sum(tf.cast(digits, tf.int64) * 256 ** np.arange(length)[::-1])


def _jpeg_exif(encoded: Any) -> Any:
    """Return the first EXIF segment before the pixels, or nothing."""

    def is_exif(at: Any) -> Any:
        return (_big_endian(encoded, at + 1, 1) == APP1) & (_slice(encoded, at + 4, len(JPEG_EXIF)) == JPEG_EXIF)

    def goes_on(at: Any) -> Any:
        return (_slice(encoded, at, 1) != b"") & (_big_endian(encoded, at, 2) != 0xFF00 + START_OF_SCAN) & ~is_exif(at)

    def following(at: Any) -> list[Any]:
        is_padding = (_big_endian(encoded, at, 1) != FILL) | (_big_endian(encoded, at + 1, 1) == FILL)
        return [at + tf.where(is_padding, np.int64(1), 2 + _big_endian(encoded, at + 2, 2))]

    [at] = tf.while_loop(goes_on, following, [tf.constant(2, tf.int64)], shape_invariants=[tf.TensorShape([])])
    length = tf.maximum(_big_endian(encoded, at + 2, 2) - 8, 0)
    return tf.where(is_exif(at), _slice(encoded, at + 10, length), b"")


def _png_exif(encoded: Any) -> Any:
    """Return the last EXIF chunk, before or after the pixels, or nothing."""

    def goes_on(at: Any, _: Any) -> Any:
        kind = _slice(encoded, at + 4, 4)
        return (kind != b"") & (kind != b"IEND")

    def following(at: Any, found: Any) -> list[Any]:
        length = _big_endian(encoded, at, 4)
        return [at + 12 + length, tf.where(_slice(encoded, at + 4, 4) == PNG_EXIF, at, found)]

    start = [tf.constant(8, tf.int64), tf.constant(0, tf.int64)]
    _, at = tf.while_loop(goes_on, following, start, shape_invariants=[tf.TensorShape([])] * 2)
    chunk = tf.where(at > 0, _slice(encoded, at + 8, _big_endian(encoded, at, 4)), b"")
    return tf.where(_slice(chunk, np.int64(0), 6) == JPEG_EXIF, _slice(chunk, np.int64(6), -1), chunk)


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
    values = tf.ones_like(entries)
    for length, types in INTEGER_TYPES.items():
        is_integer = tf.reduce_any(number(entries + 2, 2)[:, None] == types, axis=1)
        values = tf.where(found & is_integer, number(entries + 8, length), values)
    value = tf.reduce_max(values)
    return tf.where((value >= 1) & (value <= 8), value, 1)


def _upright(image: Any, orientation: Any) -> Any:
    image = tf.cond(orientation > 4, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    turn = (orientation - 1) % 4
    return tf.reverse(image, tf.where(tf.stack([turn >= 2, (turn == 1) | (turn == 2)]))[:, 0])
