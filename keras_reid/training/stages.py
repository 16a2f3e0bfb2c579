"""Running the four stages, and deciding which to keep."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.console import log
from keras_reid.data.records import Tracklet
from keras_reid.data.sampling import Sampler, thinned
from keras_reid.files import Arrays, read_header, read_tensors, write_tensors
from keras_reid.metric.solvers import Choice
from keras_reid.ranking.cmc import rank, separation
from keras_reid.settings.schema import STAGES, Descriptor, Metric, Train
from keras_reid.training.cluster import cluster
from keras_reid.training.fitting import Fitter
from keras_reid.training.inputs import Fetch, batches, image_fetcher
from keras_reid.training.learner import Learner
from keras_reid.training.loop import run_steps
from keras_reid.training.people import People
from keras_reid.training.samples import FeatureCache

JUDGING_SAMPLES, JUDGING_FRAMES = 2000, 4000


def checkpoint_of(folder: Path, stage: int) -> Path:
    return folder / f"stage-{stage}.safetensors"


def last_checkpoint(folder: Path) -> Path | None:
    return next(filter(Path.exists, (checkpoint_of(folder, stage) for stage in reversed(STAGES))), None)


def history_of(checkpoint: Path | None) -> list[dict[str, Any]]:
    """Return the record of each stage that a checkpoint has finished."""
    return read_header(checkpoint)["history"] if checkpoint else []


class Trainer:
    """Takes a network from its starting weights, or a finished stage's checkpoint, through later stages."""

    def __init__(self, settings: Train, people: People, start: Arrays, checkpoint: Path | None = None) -> None:
        self.settings, self.people, self.start = settings, people, start
        self.learned: Arrays = read_tensors(checkpoint) if checkpoint else {}
        self.history = history_of(checkpoint)
        self.cache = FeatureCache(settings, people, self.weights)

    @property
    def weights(self) -> Arrays:
        return self.start | self.learned

    def run_next_stage(self, folder: Path) -> None:
        stage, began, writes = len(self.history) + 1, time.monotonic(), cluster().is_chief
        unfinished = folder / f"stage-{stage}-unfinished.safetensors"
        learner, inputs = self._prepare(stage)
        losses = run_steps(learner, inputs, unfinished, writes)
        learned = self.learned | learner.learned()
        if stage == 1:  # which is always kept
            cache = self.cache
            cache.use_heads(self.start | learned)
        else:
            cache = FeatureCache(self.settings, self.people, self.start | learned)
        record = {"stage": stage, "losses": losses, **self._judge(cache)}
        earlier = [past["separation"] for past in self.history if past["kept"] and "separation" in past]
        record["kept"] = self.settings.training.keep_worse or not earlier or record["separation"] >= earlier[-1]
        if record["kept"]:
            self.learned, self.cache = learned, cache
        self.history.append(record | {"seconds": time.monotonic() - began})
        log(_summary(self.history[-1]))
        if writes:
            write_tensors(checkpoint_of(folder, stage), self.learned, {"history": self.history})
            unfinished.unlink(missing_ok=True)

    def _prepare(self, stage: int) -> tuple[Learner, Any]:
        settings, strategy = self.settings, cluster().strategy
        training, network = settings.training, settings.network
        tracklets = self._cacheable() if stage == 1 else self.people.train
        sampler = Sampler(tracklets, training.people, training.images, (settings.seed, stage))
        fetch: Fetch
        if stage == 1:
            top = self.cache.top
            fetch = self.cache.features([(frame,) for frame in sampler.frames], [top])[top].__getitem__
        else:
            fetch = image_fetcher(sampler.frames, (network.height, network.width), settings.cache_mb)
        learner = Learner(settings, stage, self.weights, len(sampler.cameras), strategy)
        return learner, partial(batches, strategy, sampler, fetch, training=training)

    def _cacheable(self) -> list[Tracklet]:
        """Thin the training frames to those that stage 1 has the steps to draw and the memory to cache."""
        training = self.settings.training
        draws = training.steps[0] * training.people * training.images
        return thinned(self.people.train, min(max(draws // 2, JUDGING_FRAMES), self.cache.frames_that_fit()))

    def _judge(self, cache: FeatureCache) -> dict[str, float]:
        """Score the validation people under a fixed XQDA, so that metric settings never change training."""
        if not self.people.validation:
            return {}
        samples = cache.samples(JUDGING_SAMPLES, JUDGING_FRAMES)
        fitter, labels = Fitter(samples, Descriptor(), Metric(whiten=0)), samples.labels.take(samples.held_out)
        matrix = np.sum([next(fitter.trial_distances(tap, [Choice()])) for tap in fitter.taps], axis=0)
        return {
            "separation": cluster().agreed(separation(matrix, labels).mean()),
            "validation_rank1": rank([matrix], labels, labels).accuracy()["rank1"],
        }


def _summary(record: dict[str, Any]) -> str:
    text = f"Stage {record['stage']}: {len(record['losses'])} steps in {record['seconds']:.0f} s"
    text += f", loss {np.mean(record['losses'][-10:]):.2f}"
    if "separation" in record:
        text += f", validation rank-1 {record['validation_rank1']:.1f}, separation {record['separation']:.3f}"
    return text + ("" if record["kept"] else ". It hurt on validation people and is not kept.")
