"""Finding the nearest entries: exactly, or through a FAISS index."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.console import log, track
from keras_reid.errors import import_extra
from keras_reid.files import atomic
from keras_reid.gallery.store import ROWS_AT_ONCE, Store
from keras_reid.ranking.distances import BLOCK_VALUES, nearest, squared_lengths

INDEX_NAME = re.compile(r"faiss-\d+-\d+(-pq)?\.index")
SAMPLES_A_LIST, CODE_LEVELS = 40, 16
# One person's entries scatter over many lists, so many are read, as codes that are quick to scan.
PROBED_SHARE, MIN_PROBES = 1 / 8, 16
SPARE_CANDIDATES = 10


class Exact:
    def __init__(self, store: Store, folder: Path, ids: np.ndarray | None = None) -> None:
        self.ids = store.ids() if ids is None else ids
        self.vectors = store.vectors(self.ids)
        self.lengths = squared_lengths(self.vectors)

    def candidates(self, queries: np.ndarray, top: int, allowed: np.ndarray | None) -> list[np.ndarray]:
        """Return, for each query, ids among which its `top` nearest entries are. `allowed` is a mask over `ids`."""
        columns = slice(None) if allowed is None else allowed
        found: list[np.ndarray] = []
        for part in np.array_split(queries, math.ceil(len(queries) * len(self.ids) / (4 * BLOCK_VALUES))):
            found.extend(self.ids[columns][nearest((self.lengths - 2 * part @ self.vectors.T)[:, columns], top)])
        return found


class Faiss:
    """An inverted file of 4-bit product codes. It is a cache beside the records, brought up to date on use."""

    def __init__(self, store: Store, folder: Path) -> None:
        self.faiss, self.ids = import_extra("faiss", "faiss"), store.ids()
        # Lists and codes learned from a few entries would not suit many, so each doubling starts a new index.
        scale = 2 ** int(math.log2(max(len(self.ids), 1)))
        self.lists = 2 ** int(math.log2(max(min(2 * math.sqrt(scale), scale / SAMPLES_A_LIST), 1)))
        path = folder / f"faiss-{store.epoch}-{scale}-pq.index"
        self.index = self._read(path) or self._trained(store)
        # Within an epoch entries are only appended, so the index's rows are positions in `ids`.
        if missing := range(self.index.ntotal, len(self.ids), ROWS_AT_ONCE):
            for start in track(missing, "Indexing", len(missing)):
                self.index.add(store.vectors(self.ids[start : start + ROWS_AT_ONCE]))
            self._keep(path)

    def _read(self, path: Path) -> Any:
        with suppress(RuntimeError):  # It is missing, or was cut short.
            return self.faiss.read_index(str(path))
        return None

    def _keep(self, path: Path) -> None:
        try:
            forget_indexes(path.parent)
            # FAISS's own writer only prints a failure to close its file, and would leave a short one.
            with atomic(path) as scratch:
                scratch.write_bytes(self.faiss.serialize_index(self.index))
        except OSError as error:
            log(f"{path} could not be kept ({error.strerror}), so the next search will build it again.")

    def _trained(self, store: Store) -> Any:
        size = store.metadata("size")
        values_a_code = 4 if size > 512 else 1
        codes = math.ceil(size / values_a_code)
        index = self.faiss.index_factory(size, f"Pad{codes * values_a_code},IVF{self.lists},PQ{codes}x4fs")
        inner = self.faiss.downcast_index(index.index)
        inner.cp.min_points_per_centroid = inner.pq.cp.min_points_per_centroid = 1  # or small galleries get warnings
        sample = np.random.default_rng(0).permutation(self.ids)[: max(SAMPLES_A_LIST * self.lists, 10_000)]
        vectors = store.vectors(np.sort(sample))
        index.train(np.resize(vectors, (max(len(vectors), CODE_LEVELS), size)))
        return index

    def candidates(self, queries: np.ndarray, top: int, allowed: np.ndarray | None) -> list[np.ndarray]:
        probes, options = max(PROBED_SHARE * self.lists, MIN_PROBES), self.faiss.SearchParametersIVF()
        if allowed is not None:  # The fewer entries a filter passes, the more lists must be read to find enough.
            options.sel = selector = self.faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))  # noqa: F841
            probes /= allowed.mean()
        options.nprobe = min(math.ceil(probes), self.lists)
        found = self.index.search(queries, 2 * top + SPARE_CANDIDATES, params=options)[1]
        return [self.ids[rows[rows >= 0]] for rows in found]


def forget_indexes(folder: Path) -> None:
    for path in folder.iterdir():
        if INDEX_NAME.fullmatch(path.name):
            path.unlink()


def start_epoch(store: Store, folder: Path) -> None:
    """Outdate every index, on disk and in any process, because embeddings were deleted or replaced."""
    store.set_metadata(epoch=store.epoch + 1)
    forget_indexes(folder)


ENGINES: dict[str, type[Exact] | type[Faiss]] = {"exact": Exact, "faiss": Faiss}
