"""Each camera's bias: what its embeddings share, whoever is in them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

NEUTRAL = 0  # the row of biases for no camera, or an unknown one
# A mean of fewer people says more about them than about the camera.
PEOPLE_FOR_HALF = 8
Offsets = Mapping[str, np.ndarray]  # by camera, how far its embeddings lie from those of all cameras


@dataclass(frozen=True)
class CameraBias:
    """What to subtract from each camera's embeddings.

    Example:
        bias = CameraBias.learn(embeddings, cameras)
        centred = queries - bias.table[bias.rows(query_cameras)]
    """

    names: tuple[str, ...]
    table: np.ndarray  # float32 [1 + cameras, d]: the neutral row, then one for each name

    @classmethod
    def learn(cls, embeddings: np.ndarray, cameras: np.ndarray, known: Offsets | None = None) -> Self:
        """Return the mean of all embeddings [n, d] shrunk towards nothing, and each camera's shrunk towards that.

        A camera whose offset is `known` is shrunk towards that offset, and needs no embeddings.
        """
        known = known or {}
        names = tuple(sorted({*map(str, cameras), *known} - {""}))
        rows = _rows(names, cameras)
        expected = _table(names, known, embeddings.shape[1])
        residuals = embeddings - expected[rows]
        centre = residuals.sum(axis=0) / (len(rows) + PEOPLE_FOR_HALF)
        table = expected + centre
        for row in set(rows) - {NEUTRAL}:
            own = residuals[rows == row] - centre
            table[row] += own.sum(axis=0) / (len(own) + PEOPLE_FOR_HALF)
        return cls(names, table.astype(np.float32))

    @classmethod
    def of(cls, offsets: Offsets, size: int) -> Self:
        """Return the bias that moves each camera's embeddings by its offset, and leaves all others as they are."""
        names = tuple(sorted(offsets))
        return cls(names, _table(names, offsets, size))

    @property
    def offsets(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.table[1:] - self.table[NEUTRAL], strict=True))

    def rows(self, cameras: Iterable[str]) -> np.ndarray:
        """Return each camera's row in `table`."""
        return _rows(self.names, cameras)

    def guesser(self, embeddings: np.ndarray, cameras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return matrices [d, k] and [k, d] that predict the camera's offset in an embedding less the neutral bias.

        They are the least-squares fit to some embeddings [n, d], from their parts along the offsets.
        """
        offsets = self.table - self.table[NEUTRAL]
        along = (embeddings - self.table[NEUTRAL]) @ offsets.T
        fit = np.linalg.lstsq(along, offsets[self.rows(cameras)], rcond=1e-3)[0]
        return offsets.T.copy(), fit.astype(np.float32)


def _rows(names: tuple[str, ...], cameras: Iterable[str]) -> np.ndarray:
    row_of = {name: row for row, name in enumerate(names, 1)}
    return np.array([row_of.get(camera, NEUTRAL) for camera in cameras], np.int32)


def _table(names: tuple[str, ...], offsets: Offsets, size: int) -> np.ndarray:
    nothing = np.zeros(size)
    return np.array([nothing, *(offsets.get(name, nothing) for name in names)], np.float32)
