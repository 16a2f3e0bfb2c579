"""ResNet (He, Zhang, Ren and Sun, CVPR 2016) up to `layer3`, in timm's naming."""

from functools import partial
from typing import Any

from keras import layers

from keras_reid.models.backbones.builder import Builder


def resnet(net: Builder, x: Any, depths: tuple[int, ...], bottleneck: bool, units: tuple[str, ...]) -> dict[str, Any]:
    taps = {}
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
        taps[f"layer{stage}"] = x
    return taps


resnet18 = partial(resnet, depths=(2, 2, 2), bottleneck=False, units=("layer2.1", "layer3.0", "layer3.1"))
resnet50 = partial(resnet, depths=(3, 4, 6), bottleneck=True, units=("layer2.3", "layer3.1", "layer3.3", "layer3.5"))
