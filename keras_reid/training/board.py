"""The losses as TensorBoard logs, where it is installed."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_reid.console import log
from keras_reid.errors import writing

SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"}, data_class="DATA_CLASS_SCALAR")


class LossBoard:
    """Writes one curve into `folder`, if any. The checkpoints hold the losses too, so a failure ends nothing."""

    def __init__(self, folder: Path | None, name: str) -> None:
        self.folder, self.name = folder or Path(), name
        self._writer: Any = None
        if folder and importlib.util.find_spec("tensorboard"):
            with self._giving_up():
                self._writer = tf.summary.create_file_writer(str(folder))

    def write(self, step: int, loss: float) -> None:
        if self._writer:
            with self._giving_up(), self._writer.as_default(step):
                tf.summary.write(self.name, loss, metadata=SCALAR)

    def close(self) -> None:
        if self._writer:
            with self._giving_up():
                self._writer.close()

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            with writing(self.folder):
                yield
        except (OSError, tf.errors.OpError) as error:
            self._writer = None
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            log(f"TensorBoard's logs cannot be written to {self.folder} ({cause}), so training goes on without them.")
