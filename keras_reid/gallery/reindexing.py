"""Embedding a gallery's entries again, each from its own pictures and no others."""

from pathlib import Path
from typing import Any

from keras_reid.console import track
from keras_reid.errors import raise_all
from keras_reid.gallery.deletion import erase_ids
from keras_reid.gallery.engines import start_epoch
from keras_reid.gallery.exports import locate, note_places
from keras_reid.gallery.identity import confirm_frames
from keras_reid.gallery.indexing import ENTRIES_AT_ONCE
from keras_reid.gallery.store import Store


def embed_again(store: Store, folder: Path, model: Any, drop_missing: bool) -> int:
    """Replace every embedding by `model`'s, and return how many entries were dropped for want of their images."""
    note_places(store, folder, locate(store, folder))
    checked = track(store.ids().tolist(), "Checking images", store.count())
    missing = [id for id in checked if not confirm_frames(store, folder, id)]
    if not drop_missing:
        raise_all(
            "Nothing was changed. Index moved images in their new place, or give drop_missing=true",
            [f"{_files_of(store, id)} is gone or has changed." for id in missing],
        )
    erase_ids(store, folder, missing)
    ids = store.ids()
    for start in range(0, len(ids), ENTRIES_AT_ONCE):
        batch = ids[start : start + ENTRIES_AT_ONCE]
        for id, vector in zip(batch, model.embed([store.frames(id) for id in batch]), strict=True):
            store.put_vector(id, vector)
    store.set_metadata(model=model.fingerprint, size=sum(model.widths))
    start_epoch(store, folder)
    return len(missing)


def _files_of(store: Store, id: int) -> str:
    first, *others = (frame for frame in store.frames(id) if isinstance(frame, str))
    return f"{first}, or another frame of its tracklet," if others else first
