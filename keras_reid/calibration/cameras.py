"""Each camera's bias: what its embeddings share, whoever is in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

NEUTRAL = 0  # the row of biases for no camera, or an unknown one
# A mean of fewer tracks says more about those people than about the camera.
TRACKS_FOR_HALF = 8


@dataclass(frozen=True)
class CameraBias:
    """Sums and counts of embeddings, with a row for those of no camera and then one for each named camera.

    Example:
        bias = CameraBias.empty(size).added(embeddings, cameras)
        corrected = bias.remove(queries, query_cameras)
    """

    names: tuple[str, ...]
    sums: np.ndarray  # [1 + cameras, d]
    counts: np.ndarray  # [1 + cameras]

    @classmethod
    def empty(cls, size: int) -> Self:
        """Return a bias that changes nothing."""
        return cls((), np.zeros((1, size)), np.zeros(1))

    def added(self, embeddings: np.ndarray, cameras: Sequence[str], weight: float = 1.0) -> Self:
        """Return the bias with embeddings [n, d] counted in, or with a `weight` of -1 taken out again."""
        new = sorted({str(camera) for camera in cameras} - {"", *self.names})
        grown = type(self)(
            (*self.names, *new), np.pad(self.sums, [(0, len(new)), (0, 0)]), np.pad(self.counts, (0, len(new)))
        )
        rows = grown.rows(cameras)
        for row in np.unique(rows):
            grown.sums[row] += weight * embeddings[rows == row].sum(axis=0, dtype=float)
            grown.counts[row] += weight * np.count_nonzero(rows == row)
        return grown

    def rows(self, cameras: Sequence[str]) -> np.ndarray:
        """Return each camera's row in `table`."""
        known = {name: row for row, name in enumerate(self.names, 1)}
        return np.array([known.get(camera, NEUTRAL) for camera in cameras], np.int32)

    @property
    def table(self) -> np.ndarray:
        """Float32 [1 + cameras, d]: the scene's mean shrunk towards nothing, then each camera's shrunk towards it."""
        scene = self.sums.sum(axis=0) / (self.counts.sum() + TRACKS_FOR_HALF)
        table = (self.sums + TRACKS_FOR_HALF * scene) / (self.counts[:, None] + TRACKS_FOR_HALF)
        table[NEUTRAL] = scene
        return table.astype(np.float32)

    def remove(self, embeddings: np.ndarray, cameras: Sequence[str]) -> np.ndarray:
        """Return embeddings [n, d] without their cameras' biases."""
        return without_bias(embeddings, self.table[self.rows(cameras)])


def lengths(rows: Any, xp: Any = np) -> Any:
    """Return the lengths of [..., d] as [..., 1], never 0."""
    return xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True) + 1e-12)


def without_bias(embeddings: Any, biases: Any, xp: Any = np) -> Any:
    """Subtract biases from embeddings, and give each its length back. `xp` is NumPy or `keras.ops`."""
    centred = embeddings - biases
    return centred * (lengths(embeddings, xp) / lengths(centred, xp))
