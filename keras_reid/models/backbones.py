"""The ImageNet networks, each up to its highest tap. A tap is taken after its unit."""

from collections.abc import Callable
from functools import partial
from typing import Any

from keras import layers

from keras_reid.models.builder import Builder

# Each group's width, and its convolutions' positions in timm's `features`.
VGG16_GROUPS = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))
# Each block's kernel, expanded width, squeezed width, output width and stride.
MOBILENETV3_STAGES = (
    ((3, 64, 0, 24, 2), (3, 72, 0, 24, 1)),
    ((5, 72, 24, 40, 2), (5, 120, 32, 40, 1), (5, 120, 32, 40, 1)),
    ((3, 240, 0, 80, 2), (3, 200, 0, 80, 1), (3, 184, 0, 80, 1), (3, 184, 0, 80, 1)),
    ((3, 480, 120, 112, 1), (3, 672, 168, 112, 1)),
)


def vgg16(net: Builder, x: Any) -> None:
    """Ten units: after pool2, and after each later convolution or the pool that follows it."""
    paper = net.network.geometry == "paper"
    last_pool = partial(net.pool, stride=2 if paper else 1)
    for group, (width, positions) in enumerate(VGG16_GROUPS, 1):
        for number, position in enumerate(positions, 1):
            x = net.conv(x, f"features.{position}", width, 3, padded=not (paper and position == 0))
            is_last = number == len(positions)
            if is_last and not (paper and group == 1):
                x = last_pool(x) if group == 5 else net.pool(x)
            if group > 2 or (group == 2 and is_last):
                x = net.unit(x, f"{group}_{number}")
        if group >= 4:
            net.taps[f"pool{group}"] = x if group == 5 else last_pool(x)


def resnet(net: Builder, x: Any, depths: tuple[int, ...], bottleneck: bool, units: tuple[str, ...]) -> None:
    x = net.conv(x, "conv1", 64, 7, 2, norm="bn1")
    x = net.pool(layers.ZeroPadding2D(1, dtype=net.dtype)(x), 3)
    for stage, depth in enumerate(depths, 1):
        for block in range(depth):
            key, width, stride = f"layer{stage}.{block}", 32 * 2**stage, 2 if block == 0 and stage > 1 else 1
            plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            plan = plan if bottleneck else [(width, 3, stride), (width, 3, 1)]
            y = x
            for number, shape in enumerate(plan, 1):
                activation = "relu" if number < len(plan) else None
                y = net.conv(y, f"{key}.conv{number}", *shape, norm=f"{key}.bn{number}", activation=activation)
            if y.shape != x.shape:
                x = net.conv(x, f"{key}.downsample.0", plan[-1][0], 1, stride, f"{key}.downsample.1", None)
            x = layers.ReLU(dtype=net.dtype)(net.add(y, x))
            if key in units:
                x = net.unit(x, key.replace(".", "_"))
        net.taps[f"layer{stage}"] = x


def mobilenetv3(net: Builder, x: Any) -> None:
    x = net.conv(x, "conv_stem", 16, 3, 2, "bn1", "hard_swish")
    y = net.conv(x, "blocks.0.0.conv_dw", None, 3, norm="blocks.0.0.bn1")
    x = net.add(net.conv(y, "blocks.0.0.conv_pw", 16, norm="blocks.0.0.bn2", activation=None), x)
    for stage, blocks in enumerate(MOBILENETV3_STAGES, 1):
        activation = "relu" if stage < 3 else "hard_swish"
        for block, (size, expanded, squeezed, width, stride) in enumerate(blocks):
            key = f"blocks.{stage}.{block}"
            y = net.conv(x, f"{key}.conv_pw", expanded, norm=f"{key}.bn1", activation=activation)
            y = net.conv(y, f"{key}.conv_dw", None, size, stride, f"{key}.bn2", activation)
            if squeezed:
                gate = layers.GlobalAveragePooling2D(keepdims=True, dtype=net.dtype)(y)
                gate = net.conv(gate, f"{key}.se.conv_reduce", squeezed)
                y = y * net.conv(gate, f"{key}.se.conv_expand", expanded, activation="hard_sigmoid")
            y = net.conv(y, f"{key}.conv_pwl", width, norm=f"{key}.bn3", activation=None)
            x = net.add(y, x) if block else y
            if stage > 1 and block:
                x = net.unit(x, f"{stage}_{block}", rectify=False)
        net.taps[f"blocks{stage}"] = x


BACKBONES: dict[str, Callable[[Builder, Any], None]] = {
    "vgg16": vgg16,
    "resnet50": partial(
        resnet, depths=(3, 4, 6), bottleneck=True, units=("layer2.3", "layer3.1", "layer3.3", "layer3.5")
    ),
    "resnet18": partial(resnet, depths=(2, 2, 2), bottleneck=False, units=("layer2.1", "layer3.0", "layer3.1")),
    "mobilenetv3": mobilenetv3,
}
