"""Knowing an entry by its pixels, wherever its files are now. No TensorFlow is imported."""

import hashlib
import json
from collections.abc import Sequence
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from keras_reid.data.images import Frame, read_image
from keras_reid.errors import InputError
from keras_reid.files import digest, moved_with
from keras_reid.gallery.store import Store, StoredFrame


def pixel_digest(frames: Sequence[Frame]) -> str:
    """Return a hash of frames that survives a change of name, of metadata or of lossless format."""
    total = hashlib.sha256()
    for pixels in map(read_image, frames):
        total.update(repr(pixels.shape).encode())
        total.update(np.ascontiguousarray(pixels).data)
    return total.hexdigest()


def frame_limits(store: Store) -> set[int]:
    """Return how many frames of a tracklet the gallery's earlier models used, and so which its entries hold."""
    return set(json.loads(store.metadata("frame_limits", "[]")))


def note_frame_limit(store: Store, limit: int) -> None:
    store.set_metadata(frame_limits=json.dumps(sorted({*frame_limits(store), limit})))


def shows(store: Store, id: int, frames: Sequence[StoredFrame]) -> bool:
    """Whether frames are the very pictures that an entry was made from."""
    try:
        return _has_old_digest(store, id, frames) if store.old_digest(id) else pixel_digest(frames) == store.pixels(id)
    except (InputError, OSError):
        return False


def _has_old_digest(store: Store, id: int, frames: Sequence[StoredFrame]) -> bool:
    """Release 0.2.0 hashed the labels, the time if one was given, and each file's path and bytes."""
    entry, stored = store.entry(id), store.frames(id)
    if len(frames) != len(stored):
        return False
    hashes = []
    for old, new in zip(stored, frames, strict=True):
        contents = new if isinstance(new, bytes) else Path(new).read_bytes()
        hashes.append(hashlib.sha256(old.encode() + contents if isinstance(old, str) else contents).hexdigest())
    return store.old_digest(id) in {digest(entry.person, entry.camera, time, *hashes) for time in ("", entry.time)}


def original_frames(store: Store, folder: Path, id: int) -> list[StoredFrame] | None:
    """Return an entry's frames, or None if its files are gone or show something else.

    Files that were moved together with the gallery's `folder` are found.
    """
    stored = store.frames(id)
    if all(isinstance(frame, bytes) for frame in stored):
        return stored
    places = (
        repeat(frame) if isinstance(frame, bytes) else map(str, moved_with(Path(frame), folder)) for frame in stored
    )
    for frames in chain([stored], map(list, zip(*places, strict=False))):
        if shows(store, id, frames):
            return frames
    return None


def confirm_frames(store: Store, folder: Path, id: int) -> bool:
    """Whether an entry's own pictures are at hand. If so, record their place and, where it is missing, their hash."""
    frames = original_frames(store, folder, id)
    if frames is None:
        return False
    if store.old_digest(id):
        store.put_pixels(id, pixel_digest(frames))
    if frames != (stored := store.frames(id)):
        store.put_frames(id, frames)
        if (entry := store.entry(id)).path == stored[0]:
            store.put_entry(entry._replace(path=str(frames[0])))
    return True
