"""The RTL paper's exponential kernel: a similarity relative to how a gallery item meets a cohort of queries."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from keras import ops

from keras_reid.layers.ops import squared_distances

SHARPNESS = 3.0
MAX_EXPONENT = 60.0  # only so that float32 cannot overflow


def _similarities(queries: Any, gallery: Any, cohort: Any, widths: Sequence[int], paired: bool) -> Iterator[Any]:
    for start, stop in pairwise(accumulate(widths, initial=0)):
        a, b = queries[:, start:stop], gallery[:, start:stop]
        reference = squared_distances(cohort[:, start:stop], b)
        low, high = ops.min(reference, 0), ops.max(reference, 0)
        distance = ops.sum(ops.square(a - b), 1) if paired else squared_distances(a, b)
        yield ops.exp(ops.minimum(SHARPNESS * (low - distance) / ops.maximum(high - low, 1e-9), MAX_EXPONENT))


def kernel_distance(queries: Any, gallery: Any, cohort: Any, widths: Sequence[int], paired: bool = False) -> Any:
    """Return minus the log of the mean similarity over sub-models, [q, g], or [q] for `paired` rows.

    `widths` are the sub-models' sizes in the embedding. The paper's cohort is the query set itself.
    """
    return -ops.log(sum(_similarities(queries, gallery, cohort, widths, paired)) / len(widths) + 1e-30)
