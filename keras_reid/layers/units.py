"""The residual unit that adapts a frozen network (Khan and Bremond, WACV 2019)."""

from typing import Any

import keras
from keras import ops

KINDS = ("normalised", "identity", "paper")


@keras.saving.register_keras_serializable("keras_reid")
class ResidualUnit(keras.layers.Layer):
    """Adds a 1×1, 3×3, 1×1 bottleneck to its input: [n, h, w, c] -> [n, h, w, c].

    Args:
        kind: `identity` has a linear last convolution that starts at zero, so inserting the unit
            changes nothing until it is trained. `normalised` adds batch normalisation to that.
            `paper` starts at random, with a ReLU after every convolution.
        reduction: the inner width is `c // reduction`.
        rectify: end with a ReLU. Turn it off where the input can be negative.
        seed: seeds the first weights.
        gain: scales what is added, for inputs whose values are small.

    Example:
        x = keras_reid.layers.ResidualUnit()(x)
    """

    def __init__(
        self,
        kind: str = "identity",
        reduction: int = 4,
        rectify: bool = True,
        seed: int | None = None,
        gain: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}, not {kind!r}.")
        self.kind, self.reduction, self.rectify, self.seed, self.gain = kind, reduction, rectify, seed, gain

    def build(self, shape: tuple[int, ...]) -> None:
        inner, paper = max(shape[-1] // self.reduction, 1), self.kind == "paper"
        dtype = self.dtype_policy
        start = (keras.initializers.GlorotUniform if paper else keras.initializers.HeNormal)(self.seed)
        self.branch = []
        for name, size in (("reduce", 1), ("spatial", 3)):
            self.branch.append(
                keras.layers.Conv2D(inner, size, padding="same", kernel_initializer=start, name=name, dtype=dtype)
            )
            if self.kind == "normalised":
                self.branch[-1].use_bias = False
                self.branch.append(
                    keras.layers.BatchNormalization(momentum=0.9, synchronized=True, name=f"{name}_norm", dtype=dtype)
                )
            self.branch.append(keras.layers.ReLU(dtype=dtype))
        last = {"activation": "relu", "kernel_initializer": start} if paper else {"kernel_initializer": "zeros"}
        self.branch.append(keras.layers.Conv2D(shape[-1], 1, name="expand", dtype=dtype, **last))
        for layer in self.branch:
            if not layer.built:
                layer.build(shape)
            shape = layer.compute_output_shape(shape)

    def call(self, inputs: Any, training: bool = False) -> Any:
        x = inputs
        for layer in self.branch:
            x = layer(x, training=training)
        x = inputs + (x if self.gain == 1 else self.gain * x)
        return ops.relu(x) if self.rectify else x

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def get_config(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("kind", "reduction", "rectify", "seed", "gain")}
        return super().get_config() | own
