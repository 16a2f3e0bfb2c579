"""LOMO: local maximal occurrence of colour and texture (Liao, Hu, Zhu and Li, CVPR 2015)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_reid.layers.ops import unit_length

SCALES = 3
CELL = 5  # a window is 2×2 cells, and windows are one cell apart
LEVELS = 8
SILTP_RADII, SILTP_TOLERANCE, SILTP_CODES = (3, 5), 0.3, 81
RETINEX_SIGMAS, RETINEX_DEVIATIONS = (5, 20), 3
LUMA = (299, 587, 114)


def window_rows(height: int) -> int:
    return sum(height // 2**scale // CELL - 1 for scale in range(SCALES))


@keras.saving.register_keras_serializable("keras_reid")
class LOMO(keras.layers.Layer):
    """Describes RGB images in 0..255: [n, 128, 48, 3] -> [n, 26960], and [n, 160, 60, 3] -> [n, 35722].

    It has no weights. Images must be at least 40×40.

    Example:
        features = keras_reid.layers.LOMO()(images)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def build(self, shape: tuple[int, ...]) -> None:
        if min(shape[1:3]) < (least := 2 * CELL * 2 ** (SCALES - 1)):
            raise ValueError(f"LOMO needs images of at least {least}×{least}, not {shape[1]}×{shape[2]}.")

    def call(self, images: Any) -> Any:
        channels = ops.unstack(ops.cast(images, "float32"), axis=3)
        colour = hsv_levels(*retinex(channels))
        # Whole numbers keep every comparison in SILTP exact, so all runtimes give the same codes.
        grey = ops.floor((sum(c * w for c, w in zip(channels, LUMA, strict=True)) + 500.5) / 1000)
        histograms: list[list[Any]] = [[], [], []]
        for _ in range(SCALES):
            hue, saturation, value = colour
            histograms[0].append(maximal_occurrence(hue + LEVELS * (saturation + LEVELS * value), LEVELS**3))
            for found, radius in zip(histograms[1:], SILTP_RADII, strict=True):
                found.append(maximal_occurrence(siltp(grey, radius), SILTP_CODES))
            colour, grey = [ops.floor(_halved(plane)) for plane in colour], _halved(grey)
        return ops.concatenate([unit_length(ops.log(1 + ops.concatenate(h, 1))) for h in histograms], 1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return shape[0], window_rows(shape[1]) * (LEVELS**3 + len(SILTP_RADII) * SILTP_CODES)


def _blur_matrix(size: int, sigma: float) -> np.ndarray:
    """Return the [size, size] Gaussian blur that repeats the edge."""
    taps = np.arange(-4 * sigma, size + 4 * sigma)
    weights = np.exp(-((np.arange(size)[:, None] - taps) ** 2) / (2 * sigma**2))
    matrix = weights @ np.eye(size)[taps.clip(0, size - 1).astype(int)]
    return (matrix / matrix.sum(1, keepdims=True)).astype(np.float32)


def retinex(channels: list[Any]) -> list[Any]:
    """Even out the intensity of three planes [n, h, w] and keep their ratios. The result is in 0..1."""
    _, height, width = channels[0].shape
    intensity = sum(channels) / 3 + 1
    reflectance = sum(
        ops.log(intensity / ops.matmul(ops.matmul(_blur_matrix(height, s), intensity), _blur_matrix(width, s).T))
        for s in RETINEX_SIGMAS
    )
    # Stretching between the extremes would let one black pixel set the contrast.
    centred = reflectance - ops.mean(reflectance, (1, 2), keepdims=True)
    deviation = ops.sqrt(ops.mean(ops.square(centred), (1, 2), keepdims=True) + 1e-6)
    gain = ops.clip(0.5 + centred / (2 * RETINEX_DEVIATIONS * deviation), 0, 1) / intensity
    return [ops.minimum((channel + 1) * gain, 1) for channel in channels]


def hsv_levels(red: Any, green: Any, blue: Any) -> list[Any]:
    value = ops.maximum(ops.maximum(red, green), blue)
    chroma = value - ops.minimum(ops.minimum(red, green), blue)
    sixths = ops.where(
        red == value, green - blue, ops.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    ) / ops.maximum(chroma, 1e-9)
    hue = ops.where(sixths < 0, sixths + 6, sixths) / 6
    # Ratios of whole pixel values often fall exactly on a level's edge, where rounding would decide.
    planes = (hue, chroma / ops.maximum(value, 1e-9), value)
    return [ops.minimum(ops.floor(plane * LEVELS + 2e-4), LEVELS - 1) for plane in planes]


def siltp(grey: Any, radius: int) -> Any:
    """Code each pixel by whether its four neighbours are much darker, alike or much brighter."""
    _, height, width = grey.shape
    tenths, low, high = (10 * grey, round(10 - 10 * SILTP_TOLERANCE) * grey, round(10 + 10 * SILTP_TOLERANCE) * grey)
    code = ops.zeros_like(grey)
    for axis, size in ((1, height), (2, width)):
        for shift in (-radius, radius):
            neighbour = _shifted(tenths, shift, axis, size)
            code = 3 * code + ops.cast(neighbour < low, "float32") + 2 * ops.cast(neighbour > high, "float32")
    return code


def _shifted(plane: Any, shift: int, axis: int, size: int) -> Any:
    """Return each pixel's neighbour `shift` along an axis, repeating the edge."""

    def part(start: int, stop: int) -> Any:
        return plane[:, start:stop] if axis == 1 else plane[:, :, start:stop]

    if shift > 0:
        return ops.concatenate([part(shift, size), *[part(size - 1, size)] * shift], axis)
    return ops.concatenate([*[part(0, 1)] * -shift, part(0, size + shift)], axis)


def _halved(plane: Any) -> Any:
    return ops.average_pool(plane[..., None], 2)[..., 0]


def maximal_occurrence(codes: Any, bins: int) -> Any:
    """Return each code's largest count in any window of each row of windows: [n, h, w] -> [n, rows × bins]."""
    rows, columns = (size // CELL for size in codes.shape[1:])
    count = ops.shape(codes)[0]
    # Counting in cells visits each pixel once, where counting in windows would visit it four times.
    cell = np.arange(rows * CELL)[:, None] // CELL * columns + np.arange(columns * CELL) // CELL
    image = ops.arange(count, dtype="int32")[:, None, None] * (rows * columns * bins)
    slots = ops.cast(codes[:, : rows * CELL, : columns * CELL], "int32") + (cell * bins).astype("int32") + image
    ones = ops.reshape(ops.ones_like(slots, "float32"), (-1,))
    counts = ops.segment_sum(ones, ops.reshape(slots, (-1,)), count * rows * columns * bins)
    windows = 4 * ops.average_pool(ops.reshape(counts, (-1, rows, columns, bins)), 2, strides=1)
    return ops.reshape(ops.max(windows, axis=2), (-1, (rows - 1) * bins))
