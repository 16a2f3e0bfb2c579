"""Atomic writes, folder locks, digests and the tensor file format."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy

from keras_reid.errors import InputError

Arrays = dict[str, np.ndarray]
FORMAT_VERSION = 1
SCRATCH_PREFIX = ".partial-"
LOCK_NAME = ".lock"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `target` if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=target.parent) as folder:
        scratch = Path(folder, target.name)
        yield scratch
        for path in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(target)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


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
        for leftover in [*folder.glob(f"{SCRATCH_PREFIX}*"), *folder.glob(f"*/{SCRATCH_PREFIX}*")]:
            shutil.rmtree(leftover)
        yield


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
