"""MobileNetV3-Large (Howard et al., ICCV 2019) up to its fourth stage, in timm's naming."""

from typing import Any

from keras import layers

from keras_reid.models.backbones.builder import Builder

# Each block's kernel, expanded width, squeezed width, output width and stride.
STAGES = (
    ((3, 64, 0, 24, 2), (3, 72, 0, 24, 1)),
    ((5, 72, 24, 40, 2), (5, 120, 32, 40, 1), (5, 120, 32, 40, 1)),
    ((3, 240, 0, 80, 2), (3, 200, 0, 80, 1), (3, 184, 0, 80, 1), (3, 184, 0, 80, 1)),
    ((3, 480, 120, 112, 1), (3, 672, 168, 112, 1)),
)


def mobilenetv3(net: Builder, x: Any) -> dict[str, Any]:
    taps = {}
    x = net.conv(x, "conv_stem", 16, 3, 2, "bn1", "hard_swish")
    y = net.conv(x, "blocks.0.0.conv_dw", None, 3, norm="blocks.0.0.bn1")
    x = net.add(net.conv(y, "blocks.0.0.conv_pw", 16, norm="blocks.0.0.bn2", activation=None), x)
    for stage, blocks in enumerate(STAGES, 1):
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
        taps[f"blocks{stage}"] = x
    return taps
