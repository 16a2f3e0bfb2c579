"""Erasing entries, and finding where they remain. No TensorFlow is imported."""

import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from keras_reid.console import log
from keras_reid.data.labels import as_label
from keras_reid.data.manifest import utc
from keras_reid.errors import InputError
from keras_reid.files import PARTIAL_PREFIX, clear_leftovers, locked, unmarked_scratch
from keras_reid.gallery.engines import start_epoch
from keras_reid.gallery.exports import Located, forget, locate, note_places, possible_bases
from keras_reid.gallery.store import Store, sole_writer, transaction
from keras_reid.settings.commands import iso_time


class Selection(NamedTuple):
    """Which entries to erase. None is no condition, and with no condition none is erased."""

    person: str | None = None
    before: str | None = None

    @classmethod
    def of(cls, person: Any, before: Any, required: bool = True) -> "Selection":
        if person is None and before is None and required:
            raise InputError("Say what to delete, with person= or before=.")
        # A blank is most likely a script's unset variable. Leaving the condition out would erase too much.
        if person is not None and not (person := as_label(person, "person")):
            raise InputError("person= is blank, so nothing was deleted. Say what to delete.")
        try:
            time = iso_time(before)
            return cls(person, utc(time) if time else None)
        except (ValueError, OverflowError) as error:
            raise InputError(f"before={before} is not valid. {error}.") from error


def erase(
    folder: Path, selection: Selection, dry_run: bool = False, further: Sequence[Path] = ()
) -> tuple[int, list[Located]]:
    """Erase entries. Return their number, and the exports that hold these or any erased before."""
    with nullcontext() if dry_run else sole_writer(folder):
        with transaction(folder, write=not dry_run) as store:
            ids, located = store.matching(*selection), locate(store, folder, further)
            killed = [export for export in located if _was_killed(export, folder)]
            if not dry_run:
                note_places(store, folder, located)
                _clear_partial_work(folder, located)
                for export in killed:
                    forget(store, export.record)
                erase_ids(store, folder, ids)
        if not dry_run:
            scrub(folder)
    holders = [export for export in located if export.record.stale or (ids and ids[0] <= export.record.last_id)]
    return len(ids), [export for export in holders if export not in killed]


def erase_ids(store: Store, folder: Path, ids: Sequence[int]) -> None:
    if ids:
        store.delete(ids)
        start_epoch(store, folder)


def scrub(folder: Path) -> None:
    """Rewrite the database, unless that was done after the last deletion.

    SQLite zeroes a deleted row, but not the copies that it left behind when it moved the row between pages.
    """
    try:
        with transaction(folder) as store:
            if store.metadata("scrubbed_epoch", 0) == (epoch := store.epoch):
                return
            store.run("COMMIT")  # VACUUM is a transaction of its own.
            store.run("VACUUM")
            store.set_metadata(scrubbed_epoch=epoch)
    except sqlite3.OperationalError as error:
        log(f"{folder} may hold traces of deleted entries ({error}). Make room on the disk, and run delete again.")


def _was_killed(export: Located, folder: Path) -> bool:
    """Whether an export never became a version, and its folder is at hand to be cleared."""
    bases = possible_bases(export.record, folder) if not export.record.finished and not export.places else []
    return any(base.name == export.record.path.parent.name for base in bases)


def _clear_partial_work(folder: Path, located: Sequence[Located]) -> None:
    clear_leftovers()
    bases = {base for export in located for base in possible_bases(export.record, folder)}
    for base in bases | {place.parent for export in located for place in export.own}:
        clear_leftovers(base)
        if unmarked_scratch(base, PARTIAL_PREFIX):
            with suppress(InputError, OSError), locked(base):  # Whoever holds the lock has cleared them.
                pass


def warnings_about(exports: Sequence[Located], dry_run: bool) -> list[str]:
    """Return a sentence for each place where erased people may remain."""
    lines, holds = [], "would still hold deleted entries" if dry_run else "still holds deleted entries"
    for export in exports:
        lines += [f"{place} {holds}. Run delete with reexport=true to replace it." for place in export.own]
        lines += [
            f"{place} {holds}, but is a link or belongs to another copy of the gallery. Remove it yourself."
            for place in export.copies
        ]
        lines += [
            f"{place} probably {holds}, but cannot be proved to be this gallery's. Remove it yourself."
            for place in export.unproven
        ]
        if not export.places:
            lines.append(
                f"The export that was {export.record.path} {holds}, and cannot be found. "
                "If it has moved, give exports=FOLDER; if it is gone, forget_missing=true."
            )
    with suppress(OSError):
        old_scratch = unmarked_scratch(Path(tempfile.gettempdir()), "keras_reid-")
        lines += [
            f"{path} holds crops from an earlier release. Remove it, unless that is still running."
            for path in old_scratch
            if any(path.glob("0/*.png"))
        ]
    return lines
