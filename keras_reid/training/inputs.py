"""The tf.data input of a stage."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_reid.data.sampling import Sampler
from keras_reid.layers.frames import Size, load_frames
from keras_reid.settings.schema import Training
from keras_reid.training.augment import RANDOM_NUMBERS, augment

Fetch = Callable[[Sequence[int]], np.ndarray]  # positions in the sampler's frames -> a batch


def image_fetcher(frames: Sequence[str], size: Size, cache_mb: int) -> Fetch:
    """Return a reader of resized frames that remembers as many as fit in `cache_mb`."""

    @functools.lru_cache(cache_mb * 2**20 // (size[0] * size[1] * 3))
    def read(position: int) -> np.ndarray:
        return load_frames([frames[position]], size)[0]

    return lambda positions: np.stack([read(int(position)) for position in positions])


def batches(strategy: Any, sampler: Sampler, fetch: Fetch, steps: range, training: Training) -> Any:
    """Return a distributed dataset of (inputs, people). Each worker reads only its own replicas' share."""
    replicas, example = strategy.num_replicas_in_sync, fetch([0])

    def shard(step: int, replica: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        positions, people = sampler.batch(int(step))
        uniform = np.random.default_rng([*sampler.seed, 2, int(step)]).random((len(people), RANDOM_NUMBERS), np.float32)
        # Replicas need equal, non-empty shares, so an uneven batch repeats its first examples.
        rows = np.resize(np.arange(len(people)), (replicas, -(-len(people) // replicas)))[replica]
        return fetch(positions[rows].tolist()), people[rows].astype(np.int32), uniform[rows]

    def prepared(step: Any, replica: Any) -> tuple[Any, Any]:
        inputs, people, uniform = tf.numpy_function(shard, [step, replica], [example.dtype, tf.int32, tf.float32])
        size = -(-sampler.people * sampler.images // replicas)
        inputs, uniform = (
            tf.ensure_shape(inputs, (size, *example.shape[1:])),
            tf.ensure_shape(uniform, (size, RANDOM_NUMBERS)),
        )
        return augment(inputs, uniform, training) if example.dtype == np.uint8 else inputs, tf.ensure_shape(
            people, [size]
        )

    def dataset(context: Any) -> Any:
        local = replicas // context.num_input_pipelines
        turns = tf.data.Dataset.range(steps.start * local, steps.stop * local)
        first = context.input_pipeline_id * local
        options = tf.data.Options()
        options.autotune.enabled = False  # It has nothing to tune, and a stage's end can wait a minute for its thread.
        shards = turns.map(lambda turn: prepared(turn // local, first + turn % local))
        return shards.prefetch(2 * local).with_options(options)

    return strategy.distribute_datasets_from_function(dataset)
