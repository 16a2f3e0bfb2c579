"""Running a model over any number of tracklets in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_reid.console import track
from keras_reid.data.images import Frame, read_image
from keras_reid.data.records import Tracklet, evenly
from keras_reid.errors import InputError
from keras_reid.files import Arrays
from keras_reid.layers.frames import load_frames
from keras_reid.layers.pooling import pool
from keras_reid.models.features import FeatureExtractor
from keras_reid.models.tracing import HalfKernels, compiled
from keras_reid.runtime import require_unforked
from keras_reid.settings.schema import Descriptor

BATCH = 32
TrackletLike = Tracklet | Frame | Sequence[Frame]
Tracklets = Iterable[TrackletLike] | Frame
ENCODED = str | bytes | os.PathLike | Image.Image


def frames_of(tracklets: Tracklets) -> list[Sequence[Frame]]:
    """Return a list of frames for each tracklet. A lone image is a tracklet of one frame."""

    def listed(value: Any) -> Sequence[Any]:
        is_many = isinstance(value, Iterable) and not isinstance(value, ENCODED) and getattr(value, "ndim", 4) >= 4
        return list(value) if is_many else [value]

    found = [item.frames if isinstance(item, Tracklet) else listed(item) for item in listed(tracklets)]
    for position, frames in enumerate(found):
        if not frames:
            raise InputError(f"Tracklet {position} has no frames.")
        try:
            for frame in frames:
                if not isinstance(frame, ENCODED):
                    read_image(frame)  # An array is checked at no cost, and before any long work.
        except InputError as error:
            raise InputError(f"Tracklet {position}: {error}") from error
    return found


def prefetched(work: Callable[[Any], Any], items: Iterator[Any]) -> Iterator[Any]:
    """Yield `work(item)` for each item, working on the next while the caller uses the last."""
    with ThreadPoolExecutor(1) as worker:
        pending = [worker.submit(work, item) for item in islice(items, 1)]
        while pending:
            pending += [worker.submit(work, item) for item in islice(items, 1)]
            yield pending.pop(0).result()


class Streamer:
    """Feeds an extractor with full batches of frames, and pools each tracklet as its frames go by."""

    def __init__(self, extractor: FeatureExtractor, descriptor: Descriptor) -> None:
        self.extractor, self.descriptor = extractor, descriptor
        self._kernels = HalfKernels(extractor.layers_of("base", "units"))
        specs = tf.TensorSpec((None, *extractor.size, 3), tf.uint8), tf.TensorSpec([None], tf.int32)
        self._pooled = compiled(self._extract_and_pool, *specs)

    def _extract_and_pool(self, frames: Any, tracklet_ids: Any) -> dict[str, Any]:
        with self._kernels.scope():
            return pool(self.extractor(tf.cast(frames, tf.float32)), tracklet_ids, self.descriptor.pooling)

    def stream(self, tracklets: Sequence[Sequence[Frame]], label: str) -> Iterator[Arrays]:
        """Yield the pooled features of consecutive runs of tracklets."""
        require_unforked()
        self._kernels.refresh()
        used = [evenly(frames, self.descriptor.frames) for frames in tracklets]
        ends = np.cumsum([len(frames) for frames in used], dtype=int)
        carried: Arrays = {}  # the tracklet that the last batch ended within, pooled so far
        frames_carried = 0
        for number, pixels in enumerate(self._batches([frame for frames in used for frame in frames], label)):
            positions = BATCH * number + np.arange(len(pixels))
            ids = ends.searchsorted(positions, side="right")
            ids_here = (ids - ids[0]).astype(np.int32)
            pooled = {tap: np.array(x) for tap, x in self._pooled(pixels, ids_here).items()}
            counts = np.bincount(ids_here)
            if frames_carried:
                pieces = {tap: np.stack([carried[tap], x[0]]) for tap, x in pooled.items()}
                whole = pool(pieces, np.zeros(2, np.int32), self.descriptor.pooling, [frames_carried, counts[0]])
                for tap, x in whole.items():
                    pooled[tap][0] = x[0]
                counts[0] += frames_carried
            goes_on = positions[-1] + 1 < ends[ids[-1]]
            carried, frames_carried = {tap: x[-1] for tap, x in pooled.items()}, counts[-1] if goes_on else 0
            if finished := len(counts) - goes_on:
                yield {tap: x[:finished] for tap, x in pooled.items()}

    def _batches(self, frames: Sequence[Frame], label: str) -> Iterator[np.ndarray]:
        starts = range(0, len(frames), BATCH)
        read = prefetched if len(starts) > 1 else map
        batches = read(lambda start: load_frames(frames[start : start + BATCH], self.extractor.size), iter(starts))
        return track(batches, label, len(starts)) if len(starts) > 2 else batches

    def pooled(self, tracklets: Sequence[Sequence[Frame]]) -> Arrays:
        """Return each tap's pooled features [n, stripes, values]."""
        runs = list(self.stream(tracklets, "Describing"))
        return {
            tap: np.concatenate([np.zeros((0, *shape), np.float32), *(run[tap] for run in runs)])
            for tap, shape in self.extractor.shapes.items()
        }
