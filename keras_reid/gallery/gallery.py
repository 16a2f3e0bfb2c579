"""A gallery on disk: entries, their embeddings, and the model that made them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.calibration.thresholds import FALSE_ALARMS
from keras_reid.console import log
from keras_reid.data.labels import Label, as_label, as_labels, label_each, printable
from keras_reid.data.records import Tracklet
from keras_reid.errors import InputError
from keras_reid.files import atomic, locked, new_folders, visible
from keras_reid.gallery.deletion import Selection, erase, scrub, warnings_about
from keras_reid.gallery.identity import note_frame_limit
from keras_reid.gallery.indexing import Described, Indexer
from keras_reid.gallery.reindexing import embed_again
from keras_reid.gallery.search import Options, Result, Searcher
from keras_reid.gallery.store import DATABASE, Entry, Span, Store, create_database, sole_writer, transaction
from keras_reid.models.model import ModelLike, ReIDModel, load
from keras_reid.models.stream import Tracklets, frames_of

MODEL_NAME = re.compile(r"model-[0-9a-f]{16}\.safetensors")


def load_at(model: ModelLike, precision: str | None) -> ReIDModel:
    """Load a model. With no precision, one that is loaded already keeps its own."""
    return load(model, precision or getattr(model, "precision", "auto"))


class Gallery:
    """A folder of entries to search, each with its labels and its embedding.

    Args:
        folder: where the gallery is.
        model: makes the gallery if need be. An existing gallery knows its own, and refuses any other.
        precision: `float32`, `bfloat16` or `auto`. By default a loaded model keeps its own.
        create: false refuses a folder that is not a gallery yet.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: ModelLike | None = None,
        precision: str | None = None,
        create: bool = True,
    ) -> None:
        self.folder, self.precision = Path(folder), precision
        self._indexer: Indexer | None = None
        if model:
            self.model = load_at(model, precision)
            if create and not (self.folder / DATABASE).exists():
                self._create()
        else:
            with transaction(self.folder) as store:
                self.model = load_at(self._model_file(store.metadata("model")), precision)
        self.searcher = Searcher(self.folder, self.model.calibration, self.model.camera_offsets)
        with self.open():
            pass

    def _model_file(self, fingerprint: str) -> Path:
        return self.folder / f"model-{fingerprint}.safetensors"

    def _create(self) -> None:
        others = [path for path in visible(self.folder) if not MODEL_NAME.fullmatch(path.name)]
        if self.folder.is_file() or (others and not (self.folder / DATABASE).exists()):
            raise InputError(f"{self.folder} holds other files. Choose an empty or new gallery=.")
        with new_folders(self.folder), locked(self.folder, wait=True):
            if not (self.folder / DATABASE).exists():
                # The gallery keeps its own copy, so that training on in the run folder cannot change it.
                self._keep(self.model)
                with atomic(self.folder / DATABASE) as scratch:
                    create_database(scratch, model=self.model.fingerprint, size=sum(self.model.widths), epoch=0)

    def _keep(self, model: ReIDModel) -> None:
        model.to_stored().save(self._model_file(model.fingerprint))

    @contextmanager
    def open(self, write: bool = False, lock: bool = False) -> Iterator[Store]:
        """Yield the records, once it is certain that they belong to this object's model."""
        with sole_writer(self.folder) if write or lock else nullcontext(), transaction(self.folder, write) as store:
            if store.metadata("model") != self.model.fingerprint:
                raise InputError(
                    f"{self.folder} holds another model's embeddings. Leave out model=, or move it with reindex."
                )
            yield store

    def __len__(self) -> int:
        with self.open() as store:
            return store.count()

    def add(self, tracklets: Tracklets, person: Label = "", camera: Label = "", copy: bool = False) -> int:
        """Add tracklets, and return how many were new. `person` and `camera` label those that have no labels.

        An entry that shows the same pixels is not added again, but takes the labels and paths given now.
        Files are referred to by path, unless `copy` is set. Arrays and Pillow images are always copied in.
        """
        described = _described(tracklets, as_label(person, "person"), as_label(camera, "camera"))
        self._indexer = self._indexer or Indexer(self.folder, self.open, self.model)
        return self._indexer.add(described, copy)

    def search(
        self,
        queries: Tracklets,
        top: int = 10,
        cameras: Iterable[Label] | Label = (),
        false_alarms: float = FALSE_ALARMS,
        engine: str = "exact",
        camera: Iterable[Label] | Label = None,
    ) -> list[Result]:
        """Return each query's nearest entries.

        Args:
            queries: tracklets, as `ReIDModel.embed` takes them.
            top: how many entries to list for each.
            cameras: search only the entries of these cameras.
            false_alarms: the share of strangers that may get a match.
            engine: `exact`, or `faiss` for large galleries.
            camera: where the queries were seen: one camera for all, or one for each. It need not be a known one.
        """
        options, described = Options(top, as_labels(cameras, "cameras"), false_alarms, engine), _described(queries)
        given = label_each(camera, len(described), "camera")
        seen_in = [name or query.entry.camera for name, query in zip(given, described, strict=True)]
        embeddings = self.model.embed([query.frames for query in described])
        return self._search(embeddings, [query.entry.path for query in described], seen_in, options)

    def nearest(
        self,
        embeddings: np.ndarray,
        names: Sequence[str],
        top: int = 10,
        cameras: Iterable[Label] | Label = (),
        false_alarms: float = FALSE_ALARMS,
        engine: str = "exact",
        camera: Iterable[Label] | Label = None,
    ) -> list[Result]:
        """Do as `search` does, with embeddings [q, d] that this gallery's model made when it was given no cameras."""
        options = Options(top, as_labels(cameras, "cameras"), false_alarms, engine)
        embeddings, expected = np.asarray(embeddings, np.float32), (len(names), sum(self.model.widths))
        if embeddings.shape != expected:
            raise InputError(f"The embeddings must be {expected}, a row for each name, not {embeddings.shape}.")
        return self._search(embeddings, names, label_each(camera, len(names), "camera"), options)

    def _search(
        self, embeddings: np.ndarray, names: Sequence[str], cameras: Sequence[str], options: Options
    ) -> list[Result]:
        # Building an index writes a file, which must not race with a deletion.
        with self.open(lock=options.engine == "faiss") as store:
            return self.searcher.search(store, embeddings, names, cameras, options)

    def delete(self, person: Label = None, before: date | str | None = None, dry_run: bool = False) -> int:
        """Erase a person's entries, or those older than a time, or with both only that person's old ones.

        Return their number. Exports that still hold them are logged; `keras_reid.delete` can replace those.
        """
        count, holders = erase(self.folder, Selection.of(person, before), dry_run)
        self.searcher.forget()
        for warning in warnings_about(holders, dry_run):
            log(warning)
        return count

    def reindex(self, model: ModelLike, drop_missing: bool = False) -> int:
        """Embed every entry again with another model, and return their number.

        If an entry's files are gone or show something else, nothing changes, unless `drop_missing` deletes it.
        """
        model = load_at(model, self.precision or getattr(model, "precision", self.model.precision))
        with self.open(write=True) as store:
            dropped = embed_again(store, self.folder, model, drop_missing)
            self._keep(model)
            note_frame_limit(store, self.model.card.descriptor.frames)
        self.model, self._indexer = model, None
        self.searcher = Searcher(self.folder, model.calibration, model.camera_offsets)
        with self.open(lock=True):
            for path in set(self.folder.iterdir()) - {self._model_file(model.fingerprint)}:
                if MODEL_NAME.fullmatch(path.name):
                    path.unlink()
        if dropped:
            with sole_writer(self.folder):
                scrub(self.folder)
            log(f"Deleted {dropped} entries whose images are gone or have changed.")
        return len(self)


def _described(tracklets: Any, person: str = "", camera: str = "") -> list[Described]:
    """Return each tracklet's labels and frames. A generator is read once."""
    if isinstance(tracklets, Tracklet):
        tracklets = [tracklets]
    is_array_or_frame = not isinstance(tracklets, Iterable) or isinstance(tracklets, str | bytes | np.ndarray)
    items: list[Any] = frames_of(tracklets) if is_array_or_frame else list(tracklets)
    described = []
    for item, frames in zip(items, frames_of(items), strict=True):
        name = os.fspath(frames[0]) if isinstance(frames[0], str | os.PathLike) else ""
        own = item if isinstance(item, Tracklet) else Tracklet((), name)
        labels = as_label(own.person, "person") or person, as_label(own.camera, "camera") or camera
        described.append(Described(Entry(0, *labels, own.time, printable(own.name)), frames, _span(own)))
    return described


def _span(track: Tracklet) -> Span | None:
    if not track.recording or track.first_frame is None or track.last_frame is None:
        return None
    return Span(printable(track.recording), int(track.first_frame), int(track.last_frame))
