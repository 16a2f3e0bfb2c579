"""Starting TensorFlow quietly, and choosing the precision for this processor."""

import functools
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keras_reid.errors import InputError

_muting = threading.Lock()
_saved_stderr: list[int] = []  # the real descriptor, once for each block that is muted now


@contextmanager
def muted() -> Iterator[None]:
    """Discard standard error, including what C++ code writes to it, until the last thread's block ends."""
    with _muting, open(os.devnull, "w") as sink:
        sys.stderr.flush()
        _saved_stderr.append(_saved_stderr[0] if _saved_stderr else os.dup(2))
        os.dup2(sink.fileno(), 2)
    try:
        yield
    finally:
        with _muting:
            saved = _saved_stderr.pop()
            if not _saved_stderr:
                sys.stderr.flush()
                os.dup2(saved, 2)
                os.close(saved)


@functools.cache
def start() -> None:
    """Import TensorFlow with oneDNN on and without its start-up messages."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with muted():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


_first_process = functools.cache(os.getpid)


def require_unforked() -> None:
    """Refuse to work in the fork of a process that has run a model, where TensorFlow would wait for ever."""
    if _first_process() != os.getpid():
        raise InputError(
            "TensorFlow cannot run in a forked process. Start workers with multiprocessing.get_context('spawn')."
        )


def dtype_policy(precision: str) -> str:
    """Return the Keras policy for `auto`, `float32` or `bfloat16`."""
    if precision == "auto":
        import tensorflow as tf

        # Emulated bfloat16 is far slower than float32.
        cpuinfo = Path("/proc/cpuinfo")
        native = cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
        precision = "bfloat16" if native and not tf.config.list_physical_devices("GPU") else "float32"
    return {"float32": "float32", "bfloat16": "mixed_bfloat16"}[precision]
