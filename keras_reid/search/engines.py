"""Finding the nearest entries: exactly, or through a FAISS index."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.console import track
from keras_reid.errors import import_extra
from keras_reid.files import atomic
from keras_reid.ranking.distances import BLOCK_VALUES, nearest, squared_lengths
from keras_reid.search.store import ROWS_AT_ONCE, Store

INDEX_PATTERN = "faiss-*.index"
SAMPLES_A_LIST, PROBES, OVERFETCH = 40, 16, 2


class Exact:
    def __init__(self, store: Store, folder: Path) -> None:
        self.ids = store.ids()
        self.vectors = store.vectors(self.ids)
        self.lengths = squared_lengths(self.vectors)

    def candidates(self, queries: np.ndarray, top: int, allowed: np.ndarray | None) -> list[np.ndarray]:
        """Return, for each query, ids among which its `top` nearest `allowed` entries are."""
        columns = slice(None) if allowed is None else self.ids.searchsorted(allowed)
        found: list[np.ndarray] = []
        for part in np.array_split(queries, math.ceil(len(queries) * len(self.ids) / (4 * BLOCK_VALUES))):
            found.extend(self.ids[columns][nearest((self.lengths - 2 * part @ self.vectors.T)[:, columns], top)])
        return found


class Faiss:
    """An inverted file of 8-bit vectors. It is a cache beside the records, brought up to date on use."""

    def __init__(self, store: Store, folder: Path) -> None:
        self.faiss, self.ids = import_extra("faiss", "faiss"), store.ids()
        lists = 2 ** int(math.log2(max(min(2 * math.sqrt(len(self.ids)), len(self.ids) / SAMPLES_A_LIST), 1)))
        path = folder / INDEX_PATTERN.replace("*", f"{store.fact('epoch')}-{lists}")
        self.index = self.faiss.read_index(str(path)) if path.exists() else self._trained(store, lists)
        if missing := range(self.index.ntotal, len(self.ids), ROWS_AT_ONCE):
            for start in track(missing, "Indexing", len(missing)):
                ids = self.ids[start : start + ROWS_AT_ONCE]
                self.index.add_with_ids(store.vectors(ids), ids)
            forget_indexes(folder)
            with atomic(path) as scratch:
                self.faiss.write_index(self.index, str(scratch))

    def _trained(self, store: Store, lists: int) -> Any:
        index = self.faiss.index_factory(store.fact("size"), f"IVF{lists},SQ8")
        index.cp.min_points_per_centroid = 1
        sample = np.random.default_rng(0).permutation(self.ids)[: max(SAMPLES_A_LIST * lists, 10_000)]
        index.train(store.vectors(np.sort(sample)))
        return index

    def candidates(self, queries: np.ndarray, top: int, allowed: np.ndarray | None) -> list[np.ndarray]:
        options = self.faiss.SearchParametersIVF(nprobe=PROBES)
        if allowed is not None:  # The fewer entries a filter passes, the more lists must be read to find enough.
            options.sel = selector = self.faiss.IDSelectorBatch(allowed)  # noqa: F841 (keeps it alive)
            options.nprobe = math.ceil(PROBES * len(self.ids) / len(allowed))
        return [ids[ids >= 0] for ids in self.index.search(queries, OVERFETCH * top, params=options)[1]]


def forget_indexes(folder: Path) -> None:
    for path in folder.glob(INDEX_PATTERN):
        path.unlink()


ENGINES: dict[str, type[Exact] | type[Faiss]] = {"exact": Exact, "faiss": Faiss}
