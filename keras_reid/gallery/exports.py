"""The exports that hold a gallery's entries: recording them, and finding them again. No TensorFlow is imported."""

import json
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from keras_reid.errors import InputError
from keras_reid.files import METADATA_FILE, WITHDRAWN, file_digest, moved_with
from keras_reid.gallery.store import ROWS_AT_ONCE, Store, transaction

EXPORT_ID = "export_id"


class Record(NamedTuple):
    key: int
    path: Path  # the numbered version, as it was written or last seen
    last_id: int  # it holds every entry up to this one that the gallery had then
    top: int
    stale: bool  # it holds deleted entries
    gallery: Path | None  # where the gallery was then; release 0.2.0 did not say
    identity: str  # what `identity_of` gives; blank for an export of release 0.2.0 until it is recognised
    finished: bool


class Located(NamedTuple):
    record: Record
    own: list[Path]  # provably what this gallery wrote, so it may be removed
    copies: list[Path]  # the same export, but in the care of another copy of the gallery, or behind a link
    unproven: list[Path]  # exports of release 0.2.0 that may or may not be the one recorded

    @property
    def places(self) -> list[Path]:
        return self.own + self.copies + self.unproven


def records(store: Store) -> list[Record]:
    rows = store.run("SELECT 0, path, last_id, top, stale, '', '', 1 FROM exports ORDER BY rowid").fetchall()
    if store.has_table("exported"):
        rows += store.run("SELECT * FROM exported ORDER BY key")
    return [
        Record(key, _path(path), last_id, top, bool(stale), _path(gallery) if gallery else None, identity, bool(done))
        for key, path, last_id, top, stale, gallery, identity, done in rows
    ]


def _path(stored: str | bytes) -> Path:
    return Path(os.fsdecode(stored))


def _stored(path: Path) -> bytes:
    return os.fsencode(path.resolve())


def forget(store: Store, record: Record) -> None:
    store.run("DELETE FROM exported WHERE key = ?", [record.key])


@contextmanager
def recording_export(folder: Path, version: Path, top: int) -> Iterator[str]:
    """Record an export before any of it is written, so that no kill can hide it. Yield the id that it must carry."""
    export_id = uuid4().hex
    with transaction(folder, write=True) as store:
        row = [_stored(version), store.last_id, top, _stored(folder), export_id]
        store.run("INSERT INTO exported VALUES (NULL, ?, ?, ?, 0, ?, ?, 0)", row)
    try:
        yield export_id
    finally:
        with suppress(OSError), transaction(folder, write=True) as store:  # An unfinished record is still searched for.
            change = "UPDATE exported SET finished = 1" if version.exists() else "DELETE FROM exported"
            store.run(f"{change} WHERE identity = ?", [export_id])


def locate(store: Store, folder: Path, further: Sequence[Path] = ()) -> list[Located]:
    """Find each recorded export: where it was, where it would be had it moved with the gallery, or among `further`."""
    return [_locate(store, folder.resolve(), record, further) for record in records(store)]


def note_places(store: Store, folder: Path, located: Sequence[Located]) -> None:
    """Record where exports were found. It must come before deleting or replacing the embeddings that proved them."""
    for record, own, *_ in located:
        if own:
            version = base_of(own[0]) / own[0].name
            store.run(
                "UPDATE exported SET path = ?, gallery = ?, identity = ?, finished = 1 WHERE key = ?",
                [_stored(version), _stored(folder), record.identity, record.key],
            )


def base_of(version: Path) -> Path:
    """Return the folder of versions that a served or withdrawn version belongs to."""
    return version.parents[1] if version.parent.name == WITHDRAWN else version.parent


def possible_bases(record: Record, folder: Path) -> list[Path]:
    """Return the existing folders that may be the one that an export was written to, the likeliest first."""
    unmoved = [record.path.parent] if record.gallery == folder.resolve() else []
    moved = (version.parent for version in moved_with(record.path, folder))
    bases = [*unmoved, *moved, *moved_with(record.path.parent, folder)]
    return list(dict.fromkeys(base.resolve() for base in bases if os.path.isdir(base)))


def _locate(store: Store, folder: Path, record: Record, further: Sequence[Path]) -> Located:
    nearby = [base / side / record.path.name for base in possible_bases(record, folder) for side in ("", WITHDRAWN)]
    places, unproven = list(dict.fromkeys([*nearby, *further])), []
    if not record.identity:
        verdicts = {place: _holds_the_entries(store, record, place) for place in places}
        record = record._replace(identity=next((identity_of(place) for place in places if verdicts[place]), ""))
        unproven = [place for place in places if verdicts[place] is None and not record.identity]
    found = [place for place in places if record.identity and identity_of(place) == record.identity]
    originals = record.path.parent if _is_a_copy(folder, record) else None
    home = next((base_of(place) for place in found if base_of(place) != originals), None)
    own = [place for place in found if (base_of(place) == home or place in further) and not place.is_symlink()]
    return Located(record, own, [place for place in found if place not in own], unproven)


def _is_a_copy(folder: Path, record: Record) -> bool:
    """Whether the gallery that wrote an export is still in its place, and is not the one in `folder`."""
    if record.gallery and record.gallery.resolve() != folder:
        with suppress(InputError), transaction(record.gallery) as original:
            return record.identity in {other.identity for other in records(original)}
    return False


def _metadata(version: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads((version / METADATA_FILE).read_bytes())
    return {}


def identity_of(version: Path) -> str:
    """Return an export's id or, for release 0.2.0, the hash of the file that lists its tensors' checksums."""
    with suppress(OSError):
        return _metadata(version).get(EXPORT_ID) or file_digest(version / "variables/variables.index")
    return ""


def _holds_the_entries(store: Store, record: Record, version: Path) -> bool | None:
    """Whether an export of release 0.2.0 has the gallery's very embeddings. None if there are none to compare."""
    metadata, ids = _metadata(version), store.ids()
    ids = ids[ids <= record.last_id]
    if EXPORT_ID in metadata or not max(len(ids), 1) <= metadata.get("gallery_entries", 0) <= record.last_id:
        return False
    if not len(ids) or metadata["model"] != store.metadata("model"):
        return None
    # TensorFlow writes a float32 tensor as its plain bytes.
    with suppress(OSError, ValueError), (version / "variables/variables.data-00000-of-00001").open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as tensors:
            position = 0
            for start in range(0, len(ids), ROWS_AT_ONCE):
                for vector in store.vectors(ids[start : start + ROWS_AT_ONCE]):
                    if (position := tensors.find(vector.tobytes(), position)) < 0:
                        return False
        return True
    return None
