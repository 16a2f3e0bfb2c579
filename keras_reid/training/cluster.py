"""Devices and workers."""

import functools
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np
import tensorflow as tf

from keras_reid.console import log
from keras_reid.files import Arrays

P = ParamSpec("P")
T = TypeVar("T")
PROBE_SECONDS, MISSED_PROBES = 2, 3


class Cluster:
    """The distribution strategy, and what workers need in order to act as one."""

    def __init__(self) -> None:
        config = json.loads(os.environ.get("TF_CONFIG", "{}"))
        roles = config.get("cluster", {})
        self.addresses = [*roles.get("chief", []), *roles.get("worker", [])]
        self.workers, self.index = max(len(self.addresses), 1), 0
        if self.workers > 1:
            self.index = self.addresses.index(roles[config["task"]["type"]][config["task"]["index"]])
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        elif len(tf.config.list_logical_devices("GPU")) > 1:
            self.strategy = tf.distribute.MirroredStrategy()
        else:
            self.strategy = tf.distribute.get_strategy()

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """Return every worker's rows, joined in the workers' order."""
        if self.workers == 1:
            return rows
        counts = self._stacked(np.array(len(rows)))
        # Padded, because gathering an empty tensor crashes TensorFlow.
        padded = np.zeros((max(counts.max(), 1), *rows.shape[1:]), rows.dtype)
        padded[: len(rows)] = rows
        return np.concatenate([own[:count] for own, count in zip(self._stacked(padded), counts, strict=True)])

    def _stacked(self, array: np.ndarray) -> np.ndarray:
        spread = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(array[None]))
        return self.strategy.gather(spread, axis=0).numpy()[:: self.strategy.num_replicas_in_sync // self.workers]

    def agreed(self, value: float) -> float:
        """Return the chief's value. No worker goes on until all have called this."""
        return float(self.gather(np.array([value], np.float64))[0])

    def share(self, work: Callable[[Sequence[Any]], Arrays], items: Sequence[Any]) -> Arrays:
        """Have each worker do its run of the items, and give every worker all the results."""
        start, stop = (len(items) * index // self.workers for index in (self.index, self.index + 1))
        return {name: self.gather(rows) for name, rows in sorted(work(items[start:stop]).items())}

    @contextmanager
    def together(self) -> Iterator[None]:
        """Do a job that needs every worker. All leave it at once, and until then one that is gone is a failure."""
        finished = threading.Event()
        if self.workers > 1:
            threading.Thread(target=self._watch, args=[finished], daemon=True).start()
        try:
            yield
            self.agreed(0)
        finally:
            finished.set()

    def _watch(self, finished: threading.Event) -> None:
        """End this process when a peer is gone, because a collective operation would wait for ever."""
        missed = dict.fromkeys(self.addresses, 0)
        while not finished.wait(PROBE_SECONDS):
            for address in missed:
                missed[address] = 0 if _answers(address) else missed[address] + 1
                if missed[address] >= MISSED_PROBES:
                    log(f"Worker {address} has stopped. Start every worker again to resume from the checkpoint.")
                    os._exit(1)


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), PROBE_SECONDS).close()
    except OSError:
        return False
    return True


@functools.cache
def cluster() -> Cluster:
    """Return the process's cluster. TensorFlow needs it made before any other operation."""
    return Cluster()


def on_every_worker(job: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(job)
    def joined(*arguments: P.args, **keywords: P.kwargs) -> T:
        with cluster().together():
            return job(*arguments, **keywords)

    return joined
