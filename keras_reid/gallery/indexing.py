"""Adding tracklets, and bringing up to date the entries that already show their pixels."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_reid.console import log, track
from keras_reid.data.images import Frame, encode, read_image
from keras_reid.data.labels import corrected, printable
from keras_reid.data.manifest import utc
from keras_reid.data.records import evenly
from keras_reid.gallery.engines import start_epoch
from keras_reid.gallery.identity import confirm_frames, frame_limits, note_frame_limit, pixel_digest, shows
from keras_reid.gallery.store import Entry, Span, Store, StoredFrame
from keras_reid.ranking.distances import distance_blocks, nearest

ENTRIES_AT_ONCE = 1024
NEIGHBOURS_CHECKED = 8
NOTES = {
    "relabelled": "{} entries were already there under other labels or times, and now have the new ones.",
    "moved": "{} entries were already there, and now refer to their images' new place.",
    "conflicting": "{} tracklets show the same pixels as an earlier one with other labels, and were passed over.",
}


class Described(NamedTuple):
    """A tracklet as the caller gave it."""

    entry: Entry  # with no id, and blank where nothing was given
    frames: Sequence[Frame]
    span: Span | None


@dataclass
class Incoming:
    """A tracklet on its way in."""

    entry: Entry
    span: Span | None
    choices: dict[str, list[StoredFrame]]  # by their digest, the frames that this and each earlier model would use
    vector: np.ndarray | None = None

    @property
    def digest(self) -> str:
        return next(iter(self.choices))

    @property
    def frames(self) -> list[StoredFrame]:
        return self.choices[self.digest]

    def known_as(self, store: Store) -> dict[int, list[StoredFrame]]:
        return {id: frames for digest, frames in self.choices.items() for id in store.with_pixels(digest)}


class Indexer:
    """Adds to the gallery in `folder`. `open` is the gallery's own method."""

    def __init__(self, folder: Path, open: Callable[..., AbstractContextManager[Store]], model: Any) -> None:
        self.folder, self.open, self.model = folder, open, model
        self.unidentified = self._hash_old_entries()

    def add(self, tracklets: Sequence[Described], copy: bool) -> int:
        """Add tracklets, a batch to a transaction, and return how many were new."""
        with self.open() as store:
            limits = list(dict.fromkeys([self.model.card.descriptor.frames, *frame_limits(store)]))
        now, counts, first_labels = utc(datetime.now(UTC)), Counter[str](), dict[str, tuple[str, str]]()
        for start in range(0, len(tracklets), ENTRIES_AT_ONCE):
            batch = []
            for entry, frames, span in tracklets[start : start + ENTRIES_AT_ONCE]:
                item, labels = Incoming(entry, span, _choices(frames, limits, copy)), (entry.person, entry.camera)
                if item.digest not in first_labels:
                    batch.append(item)
                counts["conflicting"] += first_labels.setdefault(item.digest, labels) != labels
            self._embed_new(batch)
            with self.open(write=True) as store:
                self._recognise_old_entries(store, batch)
                for item in batch:
                    counts.update(_put(store, self.folder, item, now))
        for outcome, note in NOTES.items():
            if counts[outcome]:
                log(note.format(counts[outcome]))
        return counts["added"]

    def _embed_new(self, batch: list[Incoming]) -> None:
        with self.open() as store:
            new = [item for item in batch if not item.known_as(store)]
        for item, vector in zip(new, self.model.embed([item.frames for item in new]), strict=True):
            item.vector = vector

    def _hash_old_entries(self) -> list[int]:
        """Hash the pixels of the entries of release 0.2.0, and return those whose files are gone or changed."""
        with self.open(write=True) as store:
            ids = store.without_pixels()
        unidentified, longest, starts = [], 0, range(0, len(ids), ENTRIES_AT_ONCE)
        for start in track(starts, "Reading earlier entries", len(starts)) if ids else ():
            with self.open(write=True) as store:
                for id in filter(store.old_digest, ids[start : start + ENTRIES_AT_ONCE]):
                    longest = max(longest, len(store.frames(id)))
                    if not confirm_frames(store, self.folder, id):
                        unidentified.append(id)
                if longest > 1:  # They may have been added under a model that used fewer or more frames.
                    note_frame_limit(store, longest)
        return unidentified

    def _recognise_old_entries(self, store: Store, batch: list[Incoming]) -> None:
        """Find the moved files of unidentified entries: embeddings suggest them, and the old hash is the proof."""
        self.unidentified = list(filter(store.old_digest, self.unidentified))
        items = [item for item in batch if item.vector is not None or item.known_as(store)] if self.unidentified else []
        if not items:
            return
        vectors = [
            store.vectors(np.array([min(item.known_as(store))]))[0] if item.vector is None else item.vector
            for item in items
        ]
        old_ids = np.array(self.unidentified)
        blocks = distance_blocks(np.stack(vectors), store.vectors(old_ids))
        neighbours = np.concatenate([old_ids[nearest(block, NEIGHBOURS_CHECKED)] for block in blocks])
        for item, ids in zip(items, neighbours, strict=True):
            for id, (digest, frames) in product(ids, item.choices.items()):
                if store.old_digest(id) and shows(store, id, frames):
                    store.put_pixels(id, digest)


def _put(store: Store, folder: Path, item: Incoming, now: str) -> list[str]:
    """Store one tracklet, and return what became of it."""
    if known := item.known_as(store):
        return [outcome for id, frames in known.items() for outcome in _update(store, folder, id, item, frames)]
    if item.vector is None:  # It was there a moment ago, and has been deleted since.
        return []
    id = store.add(item.entry._replace(time=item.entry.time or now), item.digest, item.frames, item.vector)
    if item.span:
        store.put_span(id, item.span)
    return ["added"]


def _update(store: Store, folder: Path, id: int, item: Incoming, frames: list[StoredFrame]) -> list[str]:
    given, old, old_frames, outcomes = item.entry, store.entry(id), store.frames(id), []
    labelled = old._replace(
        person=corrected(old.person, given.person), camera=given.camera or old.camera, time=given.time or old.time
    )
    if labelled != old:
        outcomes.append("relabelled")
    if (new := labelled._replace(path=given.path or old.path)) != old:
        store.put_entry(new)
    if new.camera != old.camera:
        start_epoch(store, folder)
    if item.span and store.spans(np.array([id])).get(id) != item.span:
        store.put_span(id, item.span)
        store.revise()
    # A stored picture is never given up for a path.
    kept = [was if isinstance(was, bytes) else frame for was, frame in zip(old_frames, frames, strict=True)]
    if kept != old_frames:
        store.put_frames(id, kept)
        outcomes.append("moved")
    return outcomes


def _choices(frames: Sequence[Frame], limits: list[int], copy: bool) -> dict[str, list[StoredFrame]]:
    counts = dict.fromkeys(min(limit or len(frames), len(frames)) for limit in limits)
    subsets = (evenly(frames, count) for count in counts)
    return {pixel_digest(subset): [_stored(frame, copy) for frame in subset] for subset in subsets}


def _stored(frame: Frame, copy: bool) -> StoredFrame:
    path = os.path.abspath(frame) if isinstance(frame, str | os.PathLike) else ""
    return path if path and not copy and path == printable(path) else encode(read_image(frame))
