"""What the backbones are written with."""

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras
from keras import layers

from keras_reid.layers.units import ResidualUnit
from keras_reid.settings.schema import Network

UNIT_PREFIX = "unit_"


class Convolution(NamedTuple):
    """Where a layer's weights are in a timm file."""

    layer: str
    key: str
    norm_key: str  # a batch normalisation to fold in, if any
    depthwise: bool


@dataclass
class Builder:
    """Adds layers to a functional graph, and notes their weights' sources and the taps."""

    network: Network
    units: bool = False
    dtype: str = "float32"
    seed: int = 0
    convolutions: list[Convolution] = field(default_factory=list)
    taps: dict[str, Any] = field(default_factory=dict)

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
        """Add a convolution. With no `filters` it is depthwise."""
        if stride > 1 and size > 1:  # "same" would pad unevenly, unlike the network that was trained.
            x, padded = layers.ZeroPadding2D(size // 2, dtype=self.dtype)(x), False
        name = key.replace(".", "_")
        self.convolutions.append(Convolution(name, key, norm, filters is None))
        padding = "same" if padded else "valid"
        shared = {"strides": stride, "padding": padding, "activation": activation, "name": name, "dtype": self.dtype}
        if filters is None:
            return layers.DepthwiseConv2D(size, depthwise_initializer="zeros", **shared)(x)
        return layers.Conv2D(filters // self.network.thin, size, kernel_initializer="zeros", **shared)(x)

    def pool(self, x: Any, size: int = 2, stride: int = 2) -> Any:
        return layers.MaxPooling2D(size, stride, dtype=self.dtype)(x)

    def add(self, x: Any, shortcut: Any) -> Any:
        return keras.layers.Add(dtype=self.dtype)([x, shortcut])

    def unit(self, x: Any, name: str, rectify: bool = True) -> Any:
        """Mark an insertion point, and insert a residual unit if the network has them yet."""
        if not self.units:
            return x
        seed = zlib.crc32(f"{self.seed} {name}".encode()) // 2
        kind, reduction = self.network.unit, self.network.reduction
        return ResidualUnit(kind, reduction, rectify, seed, name=UNIT_PREFIX + name, dtype=self.dtype)(x)
