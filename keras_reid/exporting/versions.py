"""A folder of numbered versions, as TensorFlow Serving watches it. No TensorFlow is imported."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keras_reid.console import log
from keras_reid.errors import InputError
from keras_reid.files import METADATA_FILE, WITHDRAWN, Scratch, atomic, locked, new_folders, write_text
from keras_reid.gallery.exports import base_of
from keras_reid.settings.commands import Served

LAST_NUMBER_FILE = ".last-version"
SAVED_MODEL_FILES = (
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-*",
    "assets.extra/tf_serving_warmup_requests",
    METADATA_FILE,
)


def versions(base: Path) -> list[Path]:
    return sorted((path for path in base.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def served_version(base: Path) -> Path | None:
    return next(reversed(versions(base)), None)


def metadata_of(version: Path) -> dict[str, Any]:
    if not (version / METADATA_FILE).is_file():
        raise InputError(f"{version} is not a version that keras_reid exported.")
    return json.loads((version / METADATA_FILE).read_text(encoding="utf-8"))


@contextmanager
def next_version(base: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a scratch folder and the version that it becomes, whole, if the block ends well."""
    if base.is_file():
        raise InputError(f"{base} is a file. Give a folder for the numbered versions.")
    with new_folders(base), locked(base, wait=True):
        version = base / str(_last_number(base) + 1)
        with atomic(version) as scratch:
            yield scratch, version
            write_text(base / LAST_NUMBER_FILE, version.name)


def _last_number(base: Path) -> int:
    """Return the highest number ever used. Servers and clients take a number to mean one model for good."""
    noted = (base / LAST_NUMBER_FILE).read_text().strip() if (base / LAST_NUMBER_FILE).is_file() else ""
    present = [path.name for path in versions(base) + versions(base / WITHDRAWN)]
    return max((int(name) for name in [noted, *present] if name.isdecimal()), default=0)


def remove_version(version: Path) -> None:
    """Remove a SavedModel in one step. Files that users put in it are moved to a folder beside the versions."""
    base = base_of(version)
    with locked(base, wait=True):
        write_text(base / LAST_NUMBER_FILE, str(_last_number(base)))
        written = {path for pattern in SAVED_MODEL_FILES for path in version.glob(pattern)}
        for path in {path for path in version.rglob("*") if not path.is_dir()} - written:
            kept = base / f"kept-from-{version.name}" / path.relative_to(version)
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.rename(kept)
            log(f"{path} was not part of the export, and is now {kept}.")
        with Scratch(base) as scratch:
            version.rename(scratch / version.name)


def chosen_version(settings: Served) -> Path:
    base = Path(settings.serving)
    named = [base / str(settings.version), base / WITHDRAWN / str(settings.version)]
    for version in named if settings.version else versions(base)[-1:]:
        if version.is_dir():
            return version
    raise InputError(f"{base} holds no {f'version {settings.version}' if settings.version else 'versions'}.")


def roll_back(settings: Served) -> Path:
    """Withdraw the served version, or every one after `version`, and return the one now served."""
    base = Path(settings.serving)
    metadata_of(chosen_version(settings))
    with locked(base, wait=True):
        present = versions(base)
        target = base / str(settings.version) if settings.version else present[-2:][0]
        if target not in present[:-1]:
            raise InputError(
                f"{base} has no earlier version {settings.version or ''} to go back to.".replace("  ", " ")
            )
        later = present[present.index(target) + 1 :]
        for version in later:
            metadata_of(version)  # Only our own exports may be moved.
        (base / WITHDRAWN).mkdir(exist_ok=True)
        for version in later:
            version.rename(base / WITHDRAWN / version.name)
    return target
