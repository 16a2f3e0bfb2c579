"""Errors that are told to users in a sentence."""

import errno
import importlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType

SHOWN_PROBLEMS = 200
# What C and C++ libraries say of a full disk. OpenVINO passes on only its stream's complaint.
FULL_DISK_WORDS = {os.strerror(code): code for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)} | {
    "database or disk is full": errno.ENOSPC,
    "iostream error": errno.ENOSPC,
}
FULL_BELOW_BYTES = 2**16


class InputError(ValueError):
    """A mistake in the input. The message names the place and the remedy."""


class Rejected(Exception):
    """A pipeline ran well, but its model may not replace the one being served."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn any library's failure for want of disk space into an OSError that names `path`."""
    try:
        yield
    except (InputError, Rejected):
        raise
    except Exception as error:
        if code := _full_disk_code(error, path):
            raise OSError(code, os.strerror(code), str(path)) from error
        raise


def _full_disk_code(error: Exception, path: Path) -> int | None:
    for words, code in FULL_DISK_WORDS.items():
        if words in str(error):
            return code
    # Some writers say nothing, and the failure is that of whatever reads their short file.
    existing = next(filter(os.path.exists, (path, *path.absolute().parents)))
    is_full = not isinstance(error, OSError) and shutil.disk_usage(existing).free < FULL_BELOW_BYTES
    return errno.ENOSPC if is_full else None


def raise_all(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise InputError(f"{heading}: {problems[0]}")
    if problems:
        lines = list(problems[:SHOWN_PROBLEMS])
        if len(problems) > SHOWN_PROBLEMS:
            lines.append(f"and {len(problems) - SHOWN_PROBLEMS} more")
        raise InputError("\n  ".join([f"{heading}: {len(problems)} problems", *lines]))


def suggestion(word: str, known: Sequence[str]) -> str:
    """Return a sentence that offers the nearest known word, or all of them."""
    nearest = get_close_matches(word, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the '{extra}' extra: run pip install '.[{extra}]' in a clone of keras_reid."
        ) from error
