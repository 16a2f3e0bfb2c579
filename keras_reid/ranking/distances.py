"""Squared Euclidean distances, a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

BLOCK_VALUES = 2**24


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(squared_lengths(rows) + 1e-12)[:, None]


def distance_blocks(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the [q, g] matrix as consecutive blocks of rows."""
    lengths = squared_lengths(gallery)
    rows = max(BLOCK_VALUES // max(len(gallery), 1), 16)
    for start in range(0, max(len(queries), 1), rows):
        part = queries[start : start + rows]
        block = (-2 * part) @ gallery.T
        block += lengths
        block += squared_lengths(part)[:, None]
        yield np.maximum(block, 0, out=block)


def distances(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    return np.concatenate(list(distance_blocks(queries, gallery)))


def nearest(block: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of each row's `count` smallest values, nearest first."""
    count = min(count, block.shape[1])
    columns = np.argpartition(block, count - 1, axis=1)[:, :count]
    return np.take_along_axis(columns, np.take_along_axis(block, columns, 1).argsort(1, kind="stable"), 1)
