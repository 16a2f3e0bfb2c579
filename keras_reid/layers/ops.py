"""Operations that several layers share."""

from typing import Any

from keras import ops


def unit_length(x: Any, axis: int = -1) -> Any:
    return x * ops.rsqrt(ops.sum(ops.square(x), axis, keepdims=True) + 1e-12)


def squared_distances(a: Any, b: Any) -> Any:
    """[m, d] and [n, d] -> [m, n]."""
    lengths = ops.sum(ops.square(a), 1)[:, None] + ops.sum(ops.square(b), 1)
    return ops.relu(lengths - 2 * ops.matmul(a, ops.transpose(b)))
