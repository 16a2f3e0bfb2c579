"""Knowing a recording's track again when its track file gives it more or fewer boxes. No TensorFlow is imported."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from keras_reid.data.records import Tracklet, group
from keras_reid.gallery.identity import pixel_digest
from keras_reid.gallery.store import Store

TAG = re.compile(r"@([0-9a-f]+):\d+$")  # of a tracker's label: the hash of the track's first crop


def with_stored_frames(store: Store, tracklets: Sequence[Tracklet]) -> list[Tracklet]:
    """Give a track the frames of the entry that has its file name, its id and one of its crops, so it is not added."""
    if not any(tracklet.recording for tracklet in tracklets):
        return list(tracklets)
    entries = group(store.tracks(), lambda entry: _key(entry.path, entry.person))

    def known(tracklet: Tracklet) -> Tracklet:
        keys = {_key(tracklet.name, tracklet.person), _key(tracklet.name, "")}
        candidates = sorted(entry for key in keys for entry in entries.get(key, []))
        crops = {pixel_digest([frame]) for frame in tracklet.frames} if candidates else set()
        for entry in candidates:
            frames = store.frames(entry.id)
            if any(isinstance(frame, bytes) and pixel_digest([frame]) in crops for frame in frames):
                return replace(tracklet, frames=tuple(frames))  # type: ignore[arg-type]
        return tracklet

    return [known(tracklet) if tracklet.recording else tracklet for tracklet in tracklets]


def _key(path: str, person: str) -> tuple[str, str]:
    """Return a track's file name with its id, and its label's tag. Names, and labels of release 0.2.0, have none."""
    tag = TAG.search(person)
    return PurePath(path).name, tag[1] if tag else ""
