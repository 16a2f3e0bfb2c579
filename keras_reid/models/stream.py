"""Describing any number of tracklets in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_reid.console import track
from keras_reid.data.images import Frame
from keras_reid.data.records import evenly
from keras_reid.files import Arrays
from keras_reid.layers.frames import load_frames, pool
from keras_reid.settings.schema import Descriptor

BATCH = 32
Tracklets = Sequence[Sequence[Frame]]


def prefetched(work: Callable[[Any], Any], items: Iterator[Any]) -> Iterator[Any]:
    """Yield `work(item)` for each item, working on the next while the caller uses the last."""
    with ThreadPoolExecutor(1) as worker:
        pending = [worker.submit(work, item) for item in islice(items, 1)]
        while pending:
            pending += [worker.submit(work, item) for item in islice(items, 1)]
            yield pending.pop(0).result()


def joined(batches: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


class Streamer:
    """Feeds a describer with batches of frames, and pools each tracklet as its frames go by."""

    def __init__(self, describer: keras.Model, descriptor: Descriptor) -> None:
        self.describer, self.descriptor = describer, descriptor
        self.size = tuple(describer.input_shape[1:3])
        signature = [tf.TensorSpec((None, *self.size, 3), tf.uint8), tf.TensorSpec([None], tf.int32)]
        self._pooled = tf.function(self.pooled, input_signature=signature, autograph=False)

    def pooled(self, frames: Any, owners: Any) -> dict[str, Any]:
        """Return the descriptors of tracklets, from uint8 frames and their rising tracklet numbers."""
        return pool(self.describer(tf.cast(frames, tf.float32), training=False), owners, self.descriptor.pooling)

    def stream(self, tracklets: Tracklets, label: str = "Describing") -> Iterator[Arrays]:
        """Yield the pooled descriptors of consecutive runs of tracklets."""
        limit = self.descriptor.frames
        counts = np.array([min(len(frames), limit or len(frames)) for frames in tracklets], int)
        owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        frames = (frame for own in tracklets for frame in evenly(own, limit))
        batches = prefetched(lambda batch: load_frames(batch, self.size), iter(lambda: list(islice(frames, BATCH)), []))
        starts = range(0, len(owners), BATCH)
        unfinished: Arrays = {}
        for start, pixels in zip(
            starts, track(batches, label, len(starts)) if len(starts) > 2 else batches, strict=True
        ):
            own = owners[start : start + BATCH]
            pooled = {tap: np.array(x) for tap, x in self._pooled(pixels, own - own[0]).items()}
            earlier, here = start - int(owners.searchsorted(own[0])), np.count_nonzero(own == own[0])
            for tap, so_far in unfinished.items():
                mean = (earlier * so_far + here * pooled[tap][0]) / (earlier + here)
                pooled[tap][0] = mean if self.descriptor.pooling == "mean" else np.maximum(so_far, pooled[tap][0])
            goes_on = own[-1] in owners[start + BATCH : start + BATCH + 1]
            unfinished = {tap: x[-1] for tap, x in pooled.items()} if goes_on else {}
            if finished := own[-1] - own[0] + 1 - goes_on:
                yield {tap: x[:finished] for tap, x in pooled.items()}

    def describe(self, tracklets: Tracklets, label: str = "Describing") -> Arrays:
        empty = {tap: np.zeros((0, *x.shape[1:]), np.float32) for tap, x in self.describer.output.items()}
        return joined([empty, *self.stream(tracklets, label)])
