"""A vision transformer's layers. Tokens are [n, 1 + rows × columns, c], with the class token first."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

NORM_EPSILON = 1e-6


def _fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that XLA runs in one pass over memory, and whose gradient takes one more.

    Step by step, a block's activations and their gradients would take as long as its matrix products.
    """

    def gradient(upstream: Any, *inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs)
        return tape.gradient(outputs, inputs, upstream)

    forward, backward = (tf.function(f, jit_compile=True, autograph=False) for f in (function, gradient))
    return tf.custom_gradient(lambda *inputs: (forward(*inputs), lambda upstream: backward(upstream, *inputs)))


def layer_norm(x: Any, gain: Any = 1.0, shift: Any = 0.0) -> Any:
    """Standardise the last axis, in float32 whatever the type of `x`."""
    centred = tf.cast(x, tf.float32)
    centred -= tf.reduce_mean(centred, -1, keepdims=True)
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + NORM_EPSILON)
    return tf.cast(centred * scale * gain + shift, x.dtype)


def gelu(x: Any) -> Any:
    """The exact GELU. TensorFlow's own is written with erfc, which ONNX lacks."""
    return (tf.math.erf(x * 0.5**0.5) + 1.0) * 0.5 * x


# These are for training alone. An export may hold no XLA, and there oneDNN fuses the GELU with its product.
_fused_norm = _fused(layer_norm)
_fused_gelu = _fused(lambda x: tf.cast(gelu(tf.cast(x, tf.float32)), x.dtype))


class Tokens(keras.layers.Layer):
    """Maps patches [n, rows, columns, c] to tokens, each with its position's vector added."""

    def build(self, shape: tuple[int, ...]) -> None:
        _, rows, columns, channels = shape
        self.positions = self.add_weight((1 + rows * columns, channels), "zeros", name="positions")

    def call(self, patches: Any) -> Any:
        count, channels = self.positions.shape
        tokens = tf.reshape(patches, (-1, count - 1, channels))
        return tf.pad(tokens, [[0, 0], [1, 0], [0, 0]]) + self.positions  # whose first is the class token

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], 1 + shape[1] * shape[2], shape[3]


class TransformerBlock(keras.layers.Layer):
    """Self-attention and then a perceptron, each normalised before, scaled after and added to its input."""

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, shape: tuple[int, ...]) -> None:
        width = shape[-1]
        sizes = {"qkv": (1, 3), "merge": (1, 1), "widen": (1, 4), "narrow": (4, 1)}
        self.dense = {}
        for name, (inputs, outputs) in sizes.items():
            self.dense[name] = keras.layers.Dense(
                outputs * width, kernel_initializer="zeros", name=name, dtype=self.dtype_policy
            )
            self.dense[name].build((None, inputs * width))
        self.gains, self.shifts, self.scales = (
            [self.add_weight((width,), start, autocast=name == "scale", name=f"{name}{half}") for half in (1, 2)]
            for name, start in (("gain", "ones"), ("shift", "zeros"), ("scale", "ones"))
        )

    def call(self, tokens: Any, training: bool = False) -> Any:
        _, count, width = tokens.shape
        norm, activation = (_fused_norm, _fused_gelu) if training else (layer_norm, gelu)
        gains, shifts = (list(map(tf.convert_to_tensor, weights)) for weights in (self.gains, self.shifts))
        x = tf.reshape(tokens, (-1, width))  # Plain matrices are multiplied much faster than stacks of them.
        attended = self._attend(self.dense["qkv"](norm(x, gains[0], shifts[0])), count)
        x += self.scales[0] * self.dense["merge"](attended)
        hidden = activation(self.dense["widen"](norm(x, gains[1], shifts[1])))
        x += self.scales[1] * self.dense["narrow"](hidden)
        return tf.reshape(x, (-1, count, width))

    def _attend(self, qkv: Any, count: int) -> Any:
        size = qkv.shape[1] // (3 * self.heads)
        by_head = tf.transpose(tf.reshape(qkv, (-1, count, 3, self.heads, size)), (2, 0, 3, 1, 4))
        queries, keys, values = tf.unstack(by_head)
        weights = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) * size**-0.5)
        return tf.reshape(tf.transpose(weights @ values, (0, 2, 1, 3)), (-1, self.heads * size))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


class Standardise(keras.layers.Layer):
    """Layer normalisation with no weights."""

    def call(self, x: Any) -> Any:
        return layer_norm(x)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape
