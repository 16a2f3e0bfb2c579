"""A gallery on disk: entries, their embeddings, and the model that made them."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from keras_reid.calibration.thresholds import FALSE_ALARMS
from keras_reid.data.images import Frame, encode, read_image
from keras_reid.data.manifest import utc
from keras_reid.data.records import Tracklet, evenly, label
from keras_reid.errors import InputError, suggestion
from keras_reid.files import atomic, digest, locked, visible
from keras_reid.gallery.engines import ENGINES, forget_indexes
from keras_reid.gallery.store import DATABASE, Entry, Store, create_database, transaction
from keras_reid.models.model import ReIDModel, load
from keras_reid.models.stream import TrackletLike, frames_of
from keras_reid.ranking.distances import squared_lengths

T = TypeVar("T")
MODEL_PATTERN = "model-*.safetensors"
ENTRIES_AT_ONCE = 1024


@dataclass(frozen=True)
class Hit:
    id: int
    person: str
    camera: str
    time: str
    path: str
    distance: float
    probability: float  # for this pair alone, at even odds
    match: bool  # near enough, given how many entries were searched


@dataclass(frozen=True)
class Result:
    query: str
    threshold: float
    hits: list[Hit]

    @property
    def matched(self) -> bool:
        return any(hit.match for hit in self.hits)


class Gallery:
    """Opens the gallery in `folder`. With a `model`, makes it if need be, and refuses another model's."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: str | os.PathLike[str] | ReIDModel | None = None,
        precision: str = "auto",
        create: bool = True,
    ) -> None:
        self.folder, self.precision = Path(folder), precision
        self._memory: dict[str, tuple[Any, Any]] = {}
        if model:
            self.model = load(model, precision)
            if create:
                self._create()
        else:
            with transaction(self.folder) as store:
                self.model = load(self._model_file(store.metadata("model")), precision)
        with self.open():
            pass

    def _model_file(self, fingerprint: str) -> Path:
        return self.folder / MODEL_PATTERN.replace("*", fingerprint)

    def _create(self) -> None:
        ours = {self.folder / DATABASE, *self.folder.glob(MODEL_PATTERN)}
        if self.folder.is_file() or (set(visible(self.folder)) - ours and not (self.folder / DATABASE).exists()):
            raise InputError(f"{self.folder} holds other files. Choose an empty or new gallery=.")
        with locked(self.folder, wait=True):
            if not (self.folder / DATABASE).exists():
                # The gallery keeps its own copy, so that training on in the run folder cannot change it.
                self.model.to_stored().save(self._model_file(self.model.fingerprint))
                with atomic(self.folder / DATABASE) as scratch:
                    create_database(scratch, model=self.model.fingerprint, size=sum(self.model.widths), epoch=0)

    @contextmanager
    def open(self, write: bool = False, lock: bool = False) -> Iterator[Store]:
        """Yield the records, once it is certain that they belong to this object's model."""
        with (
            locked(self.folder, wait=True) if write or lock else nullcontext(),
            transaction(self.folder, write) as store,
        ):
            if store.metadata("model") != self.model.fingerprint:
                raise InputError(
                    f"{self.folder} holds another model's embeddings. Leave out model=, or move it with reindex."
                )
            yield store

    def __len__(self) -> int:
        with self.open() as store:
            return store.run("SELECT count(*) FROM entries").fetchone()[0]

    def add(self, tracklets: Sequence[TrackletLike], person: str = "", camera: str = "", copy: bool = False) -> int:
        """Add tracklets, and return how many were new. `person` and `camera` label those that have no labels.

        Files are referred to by path, unless `copy` is set. Arrays and Pillow images are always copied in.
        """
        added, now, listed = 0, utc(datetime.now(UTC)), frames_of(tracklets)
        for start in range(0, len(listed), ENTRIES_AT_ONCE):
            rows = []
            for position, frames in enumerate(listed[start : start + ENTRIES_AT_ONCE], start):
                item = tracklets[position] if isinstance(tracklets, Sequence) else None
                known = item if isinstance(item, Tracklet) else Tracklet((), _name(frames[0]))
                entry = Entry(
                    0, label(known.person or person), label(known.camera or camera), known.time or now, known.name
                )
                stored = [_stored(frame, copy) for frame in evenly(frames, self.model.card.descriptor.frames)]
                rows.append((entry, digest(entry.person, entry.camera, known.time, *map(_identity, stored)), stored))
            with self.open() as store:
                rows = [row for row in rows if not store.has(row[1])]
            vectors = self.model.embed([stored for *_, stored in rows])
            with self.open(write=True) as store:
                added += sum(store.add(*row, vector) for row, vector in zip(rows, vectors, strict=True))
        return added

    def search(
        self,
        queries: Sequence[TrackletLike] | Frame,
        top: int = 10,
        cameras: Sequence[str] = (),
        false_alarms: float = FALSE_ALARMS,
        engine: str = "exact",
    ) -> list[Result]:
        """Return each query's nearest entries. A stranger gets a match about `false_alarms` of the time."""
        listed = frames_of(queries)
        named = queries if isinstance(queries, list | tuple) else listed
        names = [
            item.name if isinstance(item, Tracklet) else _name(own[0]) for item, own in zip(named, listed, strict=True)
        ]
        return self.nearest(self.model.embed(listed), names, top, cameras, false_alarms, engine)

    def nearest(
        self,
        embeddings: np.ndarray,
        names: Sequence[str],
        top: int = 10,
        cameras: Sequence[str] = (),
        false_alarms: float = FALSE_ALARMS,
        engine: str = "exact",
    ) -> list[Result]:
        """Search with embeddings [q, d] that this gallery's model made."""
        # Building an index writes a file, which must not race with a deletion.
        with self.open(lock=engine == "faiss") as store:
            state = store.state
            allowed = (
                self._remembered("filter", (state, *cameras), lambda: self._allowed(store, cameras))
                if cameras
                else None
            )
            if not state[1] or not len(embeddings):
                return [Result(name, 0.0, []) for name in names]
            finder = self._remembered(engine, state, lambda: ENGINES[engine](store, self.folder))
            size = len(finder.ids) if allowed is None else int(np.count_nonzero(allowed))
            limit = self.model.calibration.gallery_threshold(false_alarms, size)
            return [
                Result(name, limit, self._hits(store, query, np.sort(ids), top, limit))
                for name, query, ids in zip(names, embeddings, finder.candidates(embeddings, top, allowed), strict=True)
            ]

    def _remembered(self, name: str, key: Any, make: Callable[[], T]) -> T:
        """Return what `make` gave last time, unless `key` has changed."""
        if name not in self._memory or self._memory[name][0] != key:
            self._memory.pop(name, None)  # first, so that a large gallery is not in memory twice
            self._memory[name] = key, make()
        return self._memory[name][1]

    def _allowed(self, store: Store, cameras: Sequence[str]) -> np.ndarray:
        """Return a mask over all entries of those from some cameras."""
        known = store.cameras()
        for camera in set(cameras) - set(known):
            raise InputError(f"{self.folder} has no camera '{camera}'. {suggestion(camera, known)}")
        return np.isin(store.ids(), store.ids(cameras))

    def _hits(self, store: Store, query: np.ndarray, ids: np.ndarray, top: int, limit: float) -> list[Hit]:
        distances = squared_lengths(store.vectors(ids) - query)
        chances = self.model.calibration.probability(distances)
        return [
            Hit(*store.entry(ids[i]), float(distances[i]), float(chances[i]), bool(distances[i] < limit))
            for i in distances.argsort(kind="stable")[:top]
        ]

    def delete(self, person: str = "", before: datetime | None = None) -> int:
        """Erase a person's entries, or those older than a time, or with both only that person's old ones."""
        if not person and not before:
            raise InputError("Say what to delete, with person= or before=.")
        with self.open(write=True) as store:
            if count := store.delete(label(person), utc(before) if before else ""):
                self._invalidate(store)
        return count

    def reindex(self, model: str | os.PathLike[str] | ReIDModel) -> int:
        """Embed every entry again with another model. If any frame is missing, nothing changes."""
        model = load(model, self.precision)
        with self.open(write=True) as store:
            ids = store.ids()
            parts = (ids[start : start + ENTRIES_AT_ONCE] for start in range(0, len(ids), ENTRIES_AT_ONCE))
            vectors = chain.from_iterable(model.embed([store.frames(id) for id in part]) for part in parts)
            for id, vector in zip(ids, vectors, strict=True):
                store.put_vector(id, vector)
            model.to_stored().save(self._model_file(model.fingerprint))
            store.set_metadata(model=model.fingerprint, size=sum(model.widths))
            self._invalidate(store)
        self.model = model
        with self.open(lock=True):
            for old in set(self.folder.glob(MODEL_PATTERN)) - {self._model_file(model.fingerprint)}:
                old.unlink()
        return len(ids)

    def _invalidate(self, store: Store) -> None:
        store.set_metadata(epoch=store.metadata("epoch") + 1)
        forget_indexes(self.folder)
        self._memory.clear()


def _name(frame: Frame) -> str:
    return os.fspath(frame) if isinstance(frame, str | os.PathLike) else ""


def _stored(frame: Frame, copy: bool) -> str | bytes:
    return os.path.abspath(_name(frame)) if _name(frame) and not copy else encode(read_image(frame))


def _identity(frame: str | bytes) -> str:
    try:
        return hashlib.sha256(
            frame if isinstance(frame, bytes) else frame.encode() + Path(frame).read_bytes()
        ).hexdigest()
    except OSError as error:
        raise InputError(f"{frame!s} cannot be read ({error.strerror}). Replace or remove it.") from error
