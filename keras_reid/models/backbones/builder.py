"""What the backbones are written with."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from keras import layers

from keras_reid.files import Arrays
from keras_reid.layers.units import ResidualUnit
from keras_reid.models.stored import UNIT_PREFIX
from keras_reid.settings.schema import Network

Read = Callable[[str], np.ndarray]  # a tensor of the publisher's file, by its name there
NORM_EPSILON = 1e-5


@dataclass
class Builder:
    """Adds layers to a functional graph, and notes which are pretrained and which are residual units."""

    network: Network
    with_units: bool = False
    dtype: str = "float32"
    seed: int = 0
    converters: dict[str, Callable[[Read], Arrays]] = field(default_factory=dict)
    units: list[layers.Layer] = field(default_factory=list)

    def pretrained(self, layer: layers.Layer, convert: Callable[[Read], Arrays]) -> layers.Layer:
        """Return any named layer, noting how its weights, by their own names, come from the publisher's file."""
        self.converters[layer.name] = convert
        return layer

    def unit(self, x: Any, name: str, rectify: bool = True, gain: float = 1.0) -> Any:
        """Mark an insertion point in a map [n, h, w, c], and insert a residual unit if the network has them yet."""
        if not self.with_units:
            return x
        seed = zlib.crc32(f"{self.seed} {name}".encode()) // 2
        kind, reduction = self.network.unit, self.network.reduction
        self.units.append(ResidualUnit(kind, reduction, rectify, seed, gain, name=UNIT_PREFIX + name, dtype=self.dtype))
        return self.units[-1](x)

    def conv(
        self,
        x: Any,
        key: str,
        filters: int | None,
        size: int = 1,
        stride: int = 1,
        norm: str = "",
        activation: str | None = "relu",
        padded: bool = True,
    ) -> Any:
        """Add PyTorch's convolution `key`, with its batch normalisation `norm` folded in. No `filters` is depthwise."""
        if stride > 1 and size > 1:  # "same" would pad unevenly, unlike the network that was trained.
            x, padded = layers.ZeroPadding2D(size // 2, dtype=self.dtype)(x), False
        shared = {"strides": stride, "padding": "same" if padded else "valid", "activation": activation}
        shared |= {"name": key.replace(".", "_"), "dtype": self.dtype}
        if filters is None:
            layer = layers.DepthwiseConv2D(size, depthwise_initializer="zeros", **shared)
        else:
            layer = layers.Conv2D(filters // self.network.thin, size, kernel_initializer="zeros", **shared)
        return self.pretrained(layer, partial(_convolution, key=key, norm=norm, depthwise=filters is None))(x)

    def patches(self, x: Any, key: str, filters: int, size: int) -> Any:
        """Add the convolution that embeds a transformer's patches. Pixels past the last whole patch are left out."""
        shared = {"kernel_initializer": "zeros", "name": "patches", "dtype": self.dtype}
        layer = layers.Conv2D(filters // self.network.thin, size, strides=size, **shared)
        return self.pretrained(layer, partial(_convolution, key=key, norm="", depthwise=False))(x)

    def pool(self, x: Any, size: int = 2, stride: int = 2) -> Any:
        return layers.MaxPooling2D(size, stride, dtype=self.dtype)(x)

    def add(self, x: Any, shortcut: Any) -> Any:
        return layers.Add(dtype=self.dtype)([x, shortcut])


def _convolution(read: Read, key: str, norm: str, depthwise: bool) -> Arrays:
    kernel: np.ndarray = read(f"{key}.weight").astype(np.float32)
    if norm:
        gain, shift, mean, variance = (
            read(f"{norm}.{part}") for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + NORM_EPSILON)
        kernel, bias = kernel * scale[:, None, None, None], shift - mean * scale
    else:
        bias = read(f"{key}.bias")
    return {"kernel": kernel.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0)), "bias": bias}
