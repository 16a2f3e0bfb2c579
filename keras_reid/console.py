"""Logs and progress bars, on standard error."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")
LOG_EVERY_SECONDS = 30

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def log(message: str) -> None:
    stderr.print(message)


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield the items under a progress bar. A log file gets a line now and then instead."""
    if stderr.is_terminal:
        yield from progress.track(items, label, total, console=stderr, transient=True)
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last > LOG_EVERY_SECONDS:
            last = now
            left = timedelta(seconds=round((now - start) / done * (total - done)))
            log(f"{label}: {done}/{total}, {left} left")
