"""What the benchmark's jobs share, in both environments."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

QUERIES, EMBEDDED = 3368, 640
# A process's peak memory starts at its parent's, so commands are started by a small one.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(work: Callable[[], Any], repeats: int = 3, warm_up: bool = True, items: int = 1) -> tuple[float, Any]:
    """Return the median seconds for each item, and the last result."""
    if warm_up:
        work()
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) / items, result


def rate(work: Callable[[], Any], items: int) -> dict[str, float]:
    seconds = timed(work, items=items)[0]
    return {"seconds": seconds, "images_a_second": round(1 / seconds)}


def run_measured(command: list[Any]) -> tuple[str, float]:
    """Run a command, and return its output and its peak memory in GB."""
    process = subprocess.run([sys.executable, "-c", LAUNCHER, *command], stdout=subprocess.PIPE, text=True, check=True)
    output, _, kilobytes = process.stdout.rstrip().rpartition("\n")
    return output, int(kilobytes) / 2**20


def inputs() -> dict[str, Any]:
    return json.loads(Path(sys.argv[2], "inputs.json").read_text())


def images(*splits: str) -> list[tuple[str, str]]:
    """Return the path and person of each image."""
    return [
        (frame, person)
        for frames, _, person, _, split, *_ in inputs()["tracklets"]
        if split in splits
        for frame in frames
    ]


def market() -> list[tuple[np.ndarray, ...]]:
    """Return the embeddings, people and cameras of the queries, and of the gallery."""
    arrays = np.load(Path(sys.argv[2], "market.npz"))
    return [
        tuple(arrays[key][part] for key in ("x", "people", "cameras"))
        for part in (slice(QUERIES), slice(QUERIES, None))
    ]


def serve(jobs: dict[str, Any]) -> None:
    print(json.dumps(jobs[sys.argv[1]]()))
