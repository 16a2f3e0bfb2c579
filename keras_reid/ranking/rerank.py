"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, CVPR 2017) on sparse neighbour sets."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from keras_reid.ranking.distances import distance_blocks, nearest, squared_lengths


def reranked_blocks(
    queries: np.ndarray, gallery: np.ndarray, k1: int = 20, k2: int = 6, original: float = 0.3
) -> Iterator[np.ndarray]:
    """Yield the re-ranked [q, g] distances as blocks of rows. Each depends on all the other queries."""
    points = np.concatenate([queries, gallery])
    found = [(nearest(block, k1 + 1), block.max(axis=1)) for block in distance_blocks(points, points)]
    neighbours, farthest = (np.concatenate(part) for part in zip(*found, strict=True))
    farthest = np.maximum(farthest, np.finfo(np.float32).tiny)
    codes = _encode(points, _expanded(neighbours, k1), farthest)
    codes = (_adjacency(neighbours[:, :k2]) @ codes / min(k2, len(points))).tocsr()
    by_column = codes[len(queries) :].T.tocsr()
    query = 0
    for block in distance_blocks(queries, gallery):
        for row in block:
            span = slice(*codes.indptr[query : query + 2])
            others = by_column[codes.indices[span]]
            smaller = np.minimum(others.data, np.repeat(codes.data[span], np.diff(others.indptr)))
            shared = np.bincount(others.indices, smaller, len(gallery)).astype(np.float32)
            row[:] = (1 - original) * (1 - shared / (2 - shared)) + original / farthest[query] * row
            query += 1
        yield block


def _adjacency(neighbours: np.ndarray) -> sparse.csr_array:
    count, width = neighbours.shape
    starts = np.arange(count + 1) * width
    return sparse.csr_array((np.ones(neighbours.size, np.float32), neighbours.flatten(), starts), (count, count))


def _reciprocal(neighbours: np.ndarray, k: int) -> sparse.csr_array:
    forward = _adjacency(neighbours[:, : k + 1])
    return forward.multiply(forward.T).tocsr()


def _expanded(neighbours: np.ndarray, k: int) -> sparse.csr_array:
    """Add a neighbour's own closer set wherever more than two thirds of it is already inside."""
    wide, close = _reciprocal(neighbours, k), _reciprocal(neighbours, round(k / 2))
    overlap = (wide @ close.T).multiply(wide).tocsr()
    overlap.data = (overlap.data > 2 / 3 * np.diff(close.indptr)[overlap.indices]).astype(np.float32)
    overlap.eliminate_zeros()
    return (wide + overlap @ close).tocsr()


def _encode(points: np.ndarray, sets: sparse.csr_array, farthest: np.ndarray) -> sparse.csr_array:
    """Weigh each member of each set by its nearness, summing to 1."""
    lengths = squared_lengths(points)
    for row, point in enumerate(points):
        span = slice(*sets.indptr[row : row + 2])
        members = sets.indices[span]
        weights = np.exp((2 * (points[members] @ point) - lengths[members] - lengths[row]) / farthest[row])
        sets.data[span] = weights / weights.sum()
    return sets
