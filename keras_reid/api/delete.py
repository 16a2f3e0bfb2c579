"""Deleting people from a gallery, and from its exports. TensorFlow is imported only to export again."""

from pathlib import Path
from typing import Any

from keras_reid import runtime
from keras_reid.errors import InputError
from keras_reid.exporting.versions import remove_version, served_version
from keras_reid.files import METADATA_FILE, WITHDRAWN
from keras_reid.gallery.deletion import Selection, erase, warnings_about
from keras_reid.gallery.exports import Located, forget
from keras_reid.gallery.store import sole_writer, transaction
from keras_reid.settings.commands import Delete
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath


class Deletion(tuple[int, list[Path]]):
    """The number of entries erased, and the exported versions that still hold erased entries or cannot be found.

    Printing it gives what the command prints.
    """

    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)


@takes(Delete)
def delete(gallery: StrPath, **values: Any) -> Deletion:
    """Erase a person's entries, those older than a time, or with both only that person's old ones.

    Returns:
        The number erased, and the exported versions that still hold erased entries.
    """
    settings, folder = check(Delete, values, {"gallery": gallery}), Path(gallery)
    only_exports = settings.reexport or settings.exports or settings.forget_missing
    selection = Selection.of(values.get("person"), settings.before, required=not only_exports)
    count, holders = erase(folder, selection, settings.dry_run, _versions_under(settings.exports))
    lines = [f"{'Would delete' if settings.dry_run else 'Deleted'} {count} entries."]
    remaining = []
    for export in holders:
        if settings.reexport and export.own:
            lines += [line for place in export.own for line in _replace(folder, place, export, settings.dry_run)]
            remaining += [export._replace(own=[])] if export.copies else []
        elif settings.forget_missing and not export.own:
            lines.append(
                f"{'Would forget' if settings.dry_run else 'Forgot'} the export that was {export.record.path}."
            )
        else:
            remaining.append(export)
            continue
        if not settings.dry_run:
            with sole_writer(folder), transaction(folder, write=True) as store:
                forget(store, export.record)
    deletion = Deletion((count, [place for export in remaining for place in _places(export)]))
    deletion.lines = lines + warnings_about(remaining, settings.dry_run)
    return deletion


def _versions_under(folder: str) -> list[Path]:
    if folder and not Path(folder).is_dir():
        raise InputError(f"There is no folder {folder}. Give as exports= the one that the versions have moved to.")
    return sorted(path.parents[1] for path in Path(folder).resolve().rglob(METADATA_FILE)) if folder else []


def _replace(gallery: Path, version: Path, export: Located, dry_run: bool) -> list[str]:
    """Remove a version. If it is being served, first write the one that takes over."""
    is_served = version.parent.name != WITHDRAWN and version == served_version(version.parent)
    if dry_run:
        return [f"Would {'export again in place of' if is_served else 'remove'} {version}."]
    lines = []
    if is_served:
        runtime.start()
        from keras_reid.api.export import export_again

        lines.append(f"Now serving {export_again(gallery, version, export.record.top)}.")
    remove_version(version)
    return [*lines, f"Removed {version}."]


def _places(export: Located) -> list[Path]:
    """Return where an export is or, if it cannot be found, where it was, unless something else is there now."""
    return export.places or ([] if export.record.path.exists() else [export.record.path])
