"""The convolutions of VGG16 (Simonyan and Zisserman, ICLR 2015), in timm's naming."""

from functools import partial
from typing import Any

from keras_reid.models.backbones.builder import Builder

# Each group's width, and its convolutions' positions in timm's `features`.
GROUPS = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))


def vgg16(net: Builder, x: Any) -> dict[str, Any]:
    """Ten units: after pool2, and after each later convolution or the pool that follows it."""
    taps, paper = {}, net.network.geometry == "paper"
    last_pool = partial(net.pool, stride=2 if paper else 1)
    for group, (width, positions) in enumerate(GROUPS, 1):
        for number, position in enumerate(positions, 1):
            x = net.conv(x, f"features.{position}", width, 3, padded=not (paper and position == 0))
            is_last = number == len(positions)
            if is_last and not (paper and group == 1):
                x = last_pool(x) if group == 5 else net.pool(x)
            if group > 2 or (group == 2 and is_last):
                x = net.unit(x, f"{group}_{number}")
        if group >= 4:
            taps[f"pool{group}"] = x if group == 5 else last_pool(x)
    return taps
