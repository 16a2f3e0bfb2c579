"""Labels as Python callers give them."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from keras_reid.data.records import label
from keras_reid.errors import InputError

Label = str | int | None
TRACKERS_LABEL = re.compile(r".+:-?\d+")


def as_label(value: Any, key: str) -> str:
    """Return a label from text or a whole number, and "" for None. `key` is the argument's name."""
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise InputError(f"{key} must be text or a whole number, not {value!r}.")
    if (text := label(str(value))) != printable(text):
        raise InputError(f"{key}={printable(text)} is not valid Unicode. Write it in UTF-8.")
    return text


def as_labels(values: Any, key: str) -> tuple[str, ...]:
    """Return labels from one, several or None."""
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return tuple(as_label(value, key) for value in values)
    return (text,) if (text := as_label(values, key)) else ()


def label_each(values: Any, count: int, key: str) -> list[str]:
    """Return a label or "" for each of `count` tracklets, from None, one for all or one for each."""
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        return [as_label(values, key)] * count
    if len(labels := as_labels(values, key)) != count:
        raise InputError(f"{key} has {len(labels)} values for {count} tracklets. Give one for all, or one for each.")
    return list(labels)


def printable(name: str) -> str:
    """Return a file's name with escapes for bytes that are not UTF-8, which SQLite refuses as text."""
    return name.encode(errors="backslashreplace").decode()


def is_a_name(person: str) -> bool:
    """Whether a label stands for one person and no other label does. A tracker gives a person many."""
    return bool(person) and not TRACKERS_LABEL.fullmatch(person)


def corrected(old: str, new: str) -> str:
    """Return the label to keep for a person: the new one, unless it is blank or a tracker's id in place of a name."""
    return old if not new or (is_a_name(old) and not is_a_name(new)) else new
