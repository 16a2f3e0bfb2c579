"""The losses, on a whole batch."""

from typing import Any

from keras import ops

from keras_reid.layers.ops import unit_length

TRIPLET_SHARPNESS = 20.0


def identity_loss(logits: Any, people: Any, smoothing: float) -> Any:
    """Return the cross-entropy of logits [n, stripes, people], added over stripes."""
    count = logits.shape[-1]
    targets = ops.one_hot(people, count)[:, None] * (1 - smoothing) + smoothing / count
    return -ops.mean(ops.sum(targets * ops.log_softmax(logits), (1, 2)))


def triplet_loss(parts: Any, people: Any) -> Any:
    """Return the soft-margin batch-hard triplet loss (Hermans, Beyer and Leibe, 2017) on cosines.

    The hardest positive and negative are soft maxima, so every near-hardest pair gets a gradient.
    """
    _, stripes, width = parts.shape
    x = ops.reshape(unit_length(parts), (-1, stripes * width))
    similarity = TRIPLET_SHARPNESS / stripes * ops.matmul(x, ops.transpose(x))
    same = ops.equal(people[:, None], people)
    negative = ops.logsumexp(ops.where(same, -1e4, similarity), axis=1)
    positive = ops.logsumexp(ops.where(same, -similarity, -1e4), axis=1)
    return ops.mean(ops.softplus(negative + positive))
