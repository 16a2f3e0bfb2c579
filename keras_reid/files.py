"""Scratch folders, atomic writes, folder locks, digests and the tensor file format."""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy

from keras_reid.errors import InputError, writing

Arrays = dict[str, np.ndarray]
FORMAT_VERSION = 1
METADATA_FILE, WITHDRAWN = "assets.extra/keras_reid.json", "withdrawn"  # in an exported version, and beside it
SCRATCH_PREFIX, PARTIAL_PREFIX = "keras_reid-scratch-", ".partial-"
LOCK_NAME, SCRATCH_CONTENTS = ".lock", "keras_reid-contents"
WRITTEN_UNDER_LOCK = re.compile(r"\d+|faiss-.*\.index|.*\.safetensors|gallery\.sqlite|report\.html")


class Scratch:
    """A private, empty folder, `path`, that lasts until `cleanup`, the end of a `with` block or of the object.

    It is in the temporary folder, or hidden in `parent`. It may hold pictures of people, so it is kept locked:
    what a killed process leaves is unlocked, and `clear_leftovers` removes it.
    """

    def __init__(self, parent: Path | None = None) -> None:
        clear_leftovers(parent)
        root = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX if parent else SCRATCH_PREFIX, dir=parent)).absolute()
        self.path = root / SCRATCH_CONTENTS
        self.name = str(self.path)
        undo = ExitStack()
        self.cleanup = weakref.finalize(self, undo.close)
        if parent:  # A link in the temporary folder lets a command that is run from elsewhere find it.
            with suppress(OSError):
                link = Path(tempfile.gettempdir(), SCRATCH_PREFIX + root.name)
                link.symlink_to(root)
                undo.callback(link.unlink, missing_ok=True)
        undo.callback(_remove_scratch, root)
        undo.enter_context(filelock.FileLock(root / LOCK_NAME, thread_local=False))
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.cleanup()


def _remove_scratch(root: Path) -> None:
    # The contents go first: they are what marks the folder as ours, should this be cut short.
    shutil.rmtree(root / SCRATCH_CONTENTS, ignore_errors=True)
    shutil.rmtree(root, ignore_errors=True)


def clear_leftovers(parent: Path | None = None) -> None:
    """Remove the scratch folders of killed processes: those in `parent`, or all that the temporary folder knows."""
    with suppress(OSError):
        folder, prefix = (parent, PARTIAL_PREFIX) if parent else (Path(tempfile.gettempdir()), SCRATCH_PREFIX)
        for path in folder.glob(f"{prefix}*"):
            with suppress(OSError):  # It is in use, or another user's.
                root = path.resolve()
                if root.name.startswith((SCRATCH_PREFIX, PARTIAL_PREFIX)) and (root / SCRATCH_CONTENTS).is_dir():
                    filelock.FileLock(root / LOCK_NAME).acquire(blocking=False).lock.release()
                    _remove_scratch(root)
                if not parent and path.is_symlink() and not root.exists():
                    path.unlink()


def unmarked_scratch(parent: Path, prefix: str) -> list[Path]:
    """Return the folders that look like release 0.2.0's scratch folders: private, randomly named and unlocked."""
    return [
        path
        for path in parent.glob(prefix + "[a-z0-9_]" * 8)
        if os.path.isdir(path)
        and os.lstat(path).st_mode == stat.S_IFDIR | stat.S_IRWXU
        and not os.path.lexists(path / LOCK_NAME)
    ]


@contextmanager
def new_folders(folder: Path) -> Iterator[None]:
    """Make a folder and its parents. If the block fails, remove those that were made and are still empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        with suppress(OSError):
            for path in missing:
                if os.listdir(path) == [LOCK_NAME]:
                    with filelock.FileLock(path / LOCK_NAME).acquire(blocking=False):
                        (path / LOCK_NAME).unlink()
                path.rmdir()
        raise


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `target` if the block ends well."""
    with new_folders(target.parent), Scratch(target.parent) as folder, writing(target):
        scratch = folder / target.name
        yield scratch
        sync(scratch)
        scratch.replace(target)


def sync(written: Path) -> None:
    """Wait until a file, or every file in a folder, is on the disk."""
    for path in filter(Path.is_file, [written, *written.rglob("*")]):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def require_replaceable(path: Path, is_ours: Callable[[Path], bool], key: str) -> None:
    """Refuse an output that would replace a file which this command did not write. `key` is the setting's name."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise InputError(f"{path} is not this command's own, unchanged output. Move it, or choose another {key}=.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        # A path that is not UTF-8 is written with escapes, from which JSON reads the same path again.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def visible(folder: Path) -> list[Path]:
    """Return a folder's entries without the hidden ones. A missing folder has none."""
    return sorted(folder.glob("[!.]*"))


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Be the only writer of a folder, and clear away what a killed writer left half done."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / LOCK_NAME).acquire(blocking=wait)
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing to {folder}. Wait for it to end.") from error
    with held:
        for parent in {path.parent for depth in ("", "*/") for path in folder.glob(f"{depth}{PARTIAL_PREFIX}*")}:
            clear_leftovers(parent)
        for leftover in unmarked_scratch(folder, PARTIAL_PREFIX):
            if len(names := os.listdir(leftover)) == 1 and WRITTEN_UNDER_LOCK.fullmatch(names[0]):
                shutil.rmtree(leftover)
        yield


def moved_with(path: Path, anchor: Path) -> Iterator[Path]:
    """Yield where an absolute path may be now, if a folder that holds both it and `anchor` was moved or renamed.

    Places nearer to `anchor` come first, and `path` itself is among them. The caller must prove what it finds.
    """
    anchor = anchor.resolve()
    for folder in (anchor, *anchor.parents):
        for start in range(1, len(path.parts)):
            if os.path.exists(os.path.join(folder, path.parts[start])):
                yield folder.joinpath(*path.parts[start:])


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(path: Path) -> str:
    """Return a hash of a file's contents, or of the names and contents of all the files in a folder."""
    files = sorted(filter(Path.is_file, [path, *path.rglob("*")]))
    return digest([(file.relative_to(path).as_posix(), file_digest(file)) for file in files])


def digest(*values: Any) -> str:
    """Return a hash of JSON values that is the same on every machine."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def write_tensors(path: Path, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
    """Write arrays and a JSON header as one safetensors file, so that they change together."""
    metadata = {"keras_reid": json.dumps({**header, "format_version": FORMAT_VERSION})}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, metadata))


@contextmanager
def open_tensors(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "np") as file:
            yield file
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}). Copy it again.") from error


def read_header(path: Path) -> dict[str, Any]:
    with open_tensors(path) as file:
        header = json.loads((file.metadata() or {}).get("keras_reid", "{}"))
    if "format_version" not in header:
        raise InputError(f"{path} was not written by keras_reid.")
    if header.pop("format_version") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer keras_reid. Upgrade to open it.")
    return header


def read_tensors(path: Path) -> Arrays:
    with open_tensors(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
