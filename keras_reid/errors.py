"""Errors that are told to users in a sentence."""

import importlib
from collections.abc import Sequence
from difflib import get_close_matches
from types import ModuleType

SHOWN_PROBLEMS = 200


class InputError(ValueError):
    """A mistake in the input. The message names the place and the remedy."""


class Rejected(Exception):
    """A pipeline ran well, but its model may not replace the one being served."""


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
