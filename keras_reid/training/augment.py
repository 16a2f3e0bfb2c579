"""Augmentation. The random numbers come with each example, so every replica count sees the same images."""

from typing import Any

import tensorflow as tf

from keras_reid.settings.schema import Training

RANDOM_NUMBERS = 15
GREY = 0.45


def augment(images: Any, uniform: Any, training: Training) -> Any:
    """Return float32 images in 0..255, from uint8 [n, h, w, 3] and uniform numbers [n, RANDOM_NUMBERS]."""
    x = _moved(tf.cast(images, tf.float32) / 255, 2 * uniform[:, :5] - 1, training)
    if training.colour:
        x = _relit(x, training.colour * (2 * uniform[:, 5:10] - 1))
    if training.erase:
        x = _erased(x, uniform[:, 10:], training.erase)
    return 255 * x


def _moved(x: Any, signed: Any, training: Training) -> Any:
    _, height, width, _ = x.shape
    flip, zoom_x, zoom_y, shift_x, shift_y = tf.unstack(signed, axis=1)
    scale_x = (1 + 1.5 * training.shift * zoom_x) * tf.where((flip < 0) & training.flip, -1.0, 1.0)
    scale_y = 1 + training.shift * zoom_y
    left = (1 - scale_x) * (width - 1) / 2 + training.shift * shift_x * width
    top = (1 - scale_y) * (height - 1) / 2 + training.shift * shift_y * height / 2
    zero = tf.zeros_like(left)
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=x,
        transforms=tf.stack([scale_x, zero, left, zero, scale_y, top, zero, zero], 1),
        output_shape=(height, width),
        fill_value=0.0,
        interpolation="NEAREST" if not training.shift else "BILINEAR",
        fill_mode="NEAREST",
    )


def _relit(x: Any, logs: Any) -> Any:
    logs = logs[:, None, None, :]
    gamma, gain = tf.exp(logs[..., :1]), logs[..., 1:2] + logs[..., 2:] / 4
    return tf.minimum(tf.exp(gamma * tf.math.log(x + 1e-4) + gain), 1.0)


def _erased(x: Any, uniform: Any, share: float) -> Any:
    def band(size: int, extent: Any, place: Any) -> Any:
        position = tf.linspace(0.0, 1.0, size) - (place * (1 - extent))[:, None]
        return (position >= 0) & (position <= extent[:, None])

    chance, tall, wide, down, across = tf.unstack(uniform, axis=1)
    rows = band(x.shape[1], 0.1 + 0.35 * tall, down) & (chance < share)[:, None]
    columns = band(x.shape[2], 0.2 + 0.5 * wide, across)
    kept = 1 - tf.cast(rows[:, :, None] & columns[:, None, :], tf.float32)[..., None]
    return (x - GREY) * kept + GREY
