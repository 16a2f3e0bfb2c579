"""Finding the nearest entries: exactly, or through a FAISS index."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.calibration.strangers import Strangers
from keras_reid.console import log, track
from keras_reid.errors import import_extra
from keras_reid.files import atomic
from keras_reid.gallery.catalogue import Catalogue
from keras_reid.gallery.store import ROWS_AT_ONCE, Store
from keras_reid.ranking.distances import BLOCK_VALUES, nearest

INDEX_NAME = re.compile(r"faiss-\d+-\d+(-pq|-centred)?\.index")
SAMPLES_A_LIST, CODE_LEVELS = 40, 16
# One person's entries scatter over many lists, so many are read, as codes that are quick to scan.
PROBED_SHARE, MIN_PROBES = 1 / 8, 16
SPARE_CANDIDATES = 20
ROOM_TO_GROW = 1.125
MISSING = -1  # in place of a position, where FAISS found too few


class Exact:
    """Every entry in memory."""

    def __init__(self, folder: Path) -> None:
        self.strangers: Strangers | None = None
        self.room = self.units = np.zeros((0, 0), np.float32)

    def update(self, store: Store, catalogue: Catalogue) -> None:
        """Read the entries that are new, or all of them if the cameras' biases have changed."""
        count = len(catalogue.ids)
        if self.strangers is not catalogue.strangers or count > len(self.room):
            del self.room, self.units  # first, so that a large gallery is not in memory twice
            self.room = np.empty((math.ceil(count * ROOM_TO_GROW), store.metadata("size")), np.float32)
            self.strangers, self.units = catalogue.strangers, self.room[:0]
        catalogue.units(store, np.arange(len(self.units), count), out=self.room[len(self.units) :])
        self.units = self.room[:count]

    def candidates(self, queries: np.ndarray, count: int, allowed: np.ndarray | None) -> np.ndarray:
        """Return positions [q, k] among which each query's `count` nearest entries are. `allowed` is a mask."""
        found = []
        for part in np.array_split(queries, math.ceil(len(queries) * len(self.units) / (4 * BLOCK_VALUES))):
            remoteness = -part @ self.units.T
            found.append(nearest(remoteness if allowed is None else remoteness[:, allowed], count))
        return np.concatenate(found) if allowed is None else np.flatnonzero(allowed)[np.concatenate(found)]


class Faiss:
    """An inverted file of 4-bit product codes. It is a cache beside the records, brought up to date on use.

    An entry is coded with its camera's bias as that is known at the time. The codes only suggest candidates.
    """

    def __init__(self, folder: Path) -> None:
        self.faiss, self.folder = import_extra("faiss", "faiss"), folder
        self.scale = self.lists = 0

    def update(self, store: Store, catalogue: Catalogue) -> None:
        """Add the entries that are new."""
        count = len(catalogue.ids)
        # Lists and codes learned from a few entries would not suit many, so each doubling starts a new index.
        scale = 2 ** int(math.log2(count))
        path = self.folder / f"faiss-{store.epoch}-{scale}-centred.index"
        if scale != self.scale:
            self.lists = 2 ** int(math.log2(max(min(2 * math.sqrt(scale), scale / SAMPLES_A_LIST), 1)))
            self.index, self.scale = self._read(path) or self._trained(store, catalogue), scale
        # Within an epoch entries are only appended, so the index's rows are the catalogue's positions.
        if missing := range(self.index.ntotal, count, ROWS_AT_ONCE):
            for start in track(missing, "Indexing", len(missing)):
                self.index.add(catalogue.units(store, np.arange(start, min(start + ROWS_AT_ONCE, count))))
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

    def _trained(self, store: Store, catalogue: Catalogue) -> Any:
        size = store.metadata("size")
        values_a_code = 4 if size > 512 else 1
        codes = math.ceil(size / values_a_code)
        index = self.faiss.index_factory(size, f"Pad{codes * values_a_code},IVF{self.lists},PQ{codes}x4fs")
        inner = self.faiss.downcast_index(index.index)
        inner.cp.min_points_per_centroid = inner.pq.cp.min_points_per_centroid = 1  # or small galleries get warnings
        sample = np.random.default_rng(0).permutation(len(catalogue.ids))[: max(SAMPLES_A_LIST * self.lists, 10_000)]
        vectors = catalogue.units(store, np.sort(sample))
        index.train(np.resize(vectors, (max(len(vectors), CODE_LEVELS), size)))
        return index

    def candidates(self, queries: np.ndarray, count: int, allowed: np.ndarray | None) -> np.ndarray:
        probes, options = max(PROBED_SHARE * self.lists, MIN_PROBES), self.faiss.SearchParametersIVF()
        if allowed is not None:  # The fewer entries a filter passes, the more lists must be read to find enough.
            options.sel = selector = self.faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))  # noqa: F841
            probes /= allowed.mean()
        options.nprobe = min(math.ceil(probes), self.lists)
        return self.index.search(queries, count + SPARE_CANDIDATES, params=options)[1]


def forget_indexes(folder: Path) -> None:
    for path in folder.iterdir():
        if INDEX_NAME.fullmatch(path.name):
            path.unlink()


def start_epoch(store: Store, folder: Path) -> None:
    """Outdate every index, on disk and in any process, because entries are gone or have changed."""
    store.set_metadata(epoch=store.epoch + 1)
    forget_indexes(folder)


ENGINES: dict[str, type[Exact] | type[Faiss]] = {"exact": Exact, "faiss": Faiss}
