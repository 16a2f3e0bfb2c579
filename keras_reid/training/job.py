"""The one path from people to a calibrated model, for the command, the pipeline and the tools."""

import time
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np

from keras_reid.console import log
from keras_reid.data.checks import image_digest, label_digest, without
from keras_reid.data.images import read_image
from keras_reid.data.records import Dataset, evenly, people_of
from keras_reid.models import stored
from keras_reid.models.backbones.registry import BACKBONES, HEAD_TAP, NO_BACKBONE
from keras_reid.models.card import Card
from keras_reid.models.features import TRAINED_PARTS, FeatureExtractor
from keras_reid.models.model import stored_model
from keras_reid.models.stored import COHORT, HEAD_PREFIX, METRIC, NETWORK, StoredModel, prefixed
from keras_reid.models.stream import Streamer
from keras_reid.models.weights import base_weights, network_weights
from keras_reid.settings.schema import Network, Train
from keras_reid.training.cluster import cluster
from keras_reid.training.crossfit import cohort_of, cross_calibrate
from keras_reid.training.fitting import Fitter, LearnedMetric
from keras_reid.training.inheritance import with_quality_shifts
from keras_reid.training.people import People
from keras_reid.training.samples import Samples
from keras_reid.training.schedule import seconds_for, steps_for
from keras_reid.training.stages import Trainer, history_of
from keras_reid.training.tuning import fitter_for, is_worth_keeping

LOMO_HEIGHTS = (128, 160)
TIMED_IMAGES = 16
LONG_RUN_STEPS = 150
MAX_HASHED_TRACKLETS = 5000


def _same_heads(a: Network, b: Network) -> bool:
    is_as_wide = a.width == b.width or not (a.backbone in BACKBONES and BACKBONES[a.backbone].keeps_columns)
    return is_as_wide and (a.head, a.stripes, a.parts) == (b.head, b.stripes, b.parts)


class Job:
    """Sets the validation people aside, settles the input size and fetches the first weights.

    Its steps are `schedule`, `trainer.run_next_stage`, `samples`, `Fitter.fit_metric` and `calibrated_model`.
    Each result saves itself, so they can run in one process or in several.

    Args:
        settings: the run's.
        dataset: its training side is used.
        leaked: training frames to leave out, as copies of test frames.
        checkpoint: the last finished stage.
    """

    def __init__(
        self, settings: Train, dataset: Dataset, leaked: Collection[str], checkpoint: Path | None = None
    ) -> None:
        self.dataset_name, self.checkpoint = dataset.name, checkpoint
        self.people = People.of(without(dataset.train, leaked), settings)
        network = settings.network
        if not network.height:
            usual = np.median([read_image(t.frames[0]).shape[0] for t in evenly(self.people.train, 64)])
            network = network.replace(height=min(LOMO_HEIGHTS, key=lambda height: abs(height - usual)))
        network = network.replace(width=network.width or max(network.height * 3 // 8, 40))
        self.settings = settings.replace(network=network)
        self.source = stored_model(settings.model) if settings.model else None
        people = len(people_of(self.people.train + self.people.validation))
        keeps_source = self.source and settings.training.keep_source and is_worth_keeping(self.source, people)
        self.prior = self.source if keeps_source else None
        self.start = network_weights(self.source) if self.source else base_weights(network)
        if not (self.prior and _same_heads(self.prior.card.network, network)):
            self.start = stored.without(self.start, HEAD_PREFIX)

    def schedule(self) -> None:
        """Turn epochs or minutes into each stage's steps, and say how long the stages still to run will take."""
        settings, last, done = self.settings, self.settings.last_stage, len(history_of(self.checkpoint))
        steps = steps_for(settings.training, sum(len(tracklet.frames) for tracklet in self.people.train))
        budgeted = settings.minutes and settings.network.backbone != NO_BACKBONE and not all(settings.training.steps)
        is_long = sum(steps[max(done, 1) : last]) > LONG_RUN_STEPS and not self._new_trainer().reason_to_skip()
        if budgeted or is_long:
            forward = cluster().agreed(self._forward_seconds())
            if budgeted:  # A run that stops at stage 1 for now keeps its budget for stages 2 and 3.
                factor = 60 * settings.minutes / seconds_for(steps, range(1, last + 1 if last > 1 else 4), forward)
                scaled = [steps[0], *(max(round(count * factor), 1) for count in steps[1:])]
                steps = [given or count for given, count in zip(settings.training.steps, scaled, strict=True)]
            needed = timedelta(seconds=round(seconds_for(steps, range(done + 1, last + 1), forward)))
            log(f"The steps up to the end of stage {last} will take about {needed} on this machine.")
        self.settings = settings.replace(training=settings.training.replace(steps=steps))

    def _forward_seconds(self) -> float:
        """Time the network on a few blank images, and return what one replica's share of a batch would take."""
        settings, times = self.settings, []
        extractor = FeatureExtractor(settings.network, [HEAD_TAP], self.start, settings.precision)
        streamer = Streamer(extractor, settings.descriptor)
        for _ in range(3):
            began = time.perf_counter()
            streamer.pooled([[np.zeros((*extractor.size, 3), np.uint8)]] * TIMED_IMAGES)
            times.append(time.perf_counter() - began)
        batch = min(settings.training.people, len(people_of(self.people.train))) * settings.training.images
        return min(times) * batch / TIMED_IMAGES / cluster().strategy.num_replicas_in_sync

    def _new_trainer(self) -> Trainer:
        return Trainer(self.settings, self.people, self.start, self.checkpoint, self.prior)

    @cached_property
    def trainer(self) -> Trainer:
        return self._new_trainer()

    def samples(self) -> Samples:
        return replace(self.trainer.cache.samples(self.settings.metric.samples), learned_from=self.trainer.has_learned)

    def fitter(self, samples: Samples) -> Fitter:
        return fitter_for(samples, self.settings.descriptor, self.settings.metric, self.prior)

    def finish(self) -> StoredModel:
        """Take the steps after the stages."""
        fitter = self.fitter(self.samples())
        log(f"Fitting the metric on {len(fitter.samples.held_out)} samples")
        return self.calibrated_model(fitter, fitter.fit_metric())

    def calibrated_model(self, fitter: Fitter, metric: LearnedMetric) -> StoredModel:
        """Calibrate the fitted metric, and put it together with the trained network and their history."""
        settings, history = self.settings, self.trainer.history
        seen = self.people.train + self.people.validation
        trained_parts = TRAINED_PARTS[settings.training.method]
        card = Card(
            recipe=settings.recipe,
            network=settings.network,
            descriptor=self.trainer.cache.settings.descriptor,
            metric={tap: str(choice) for tap, choice in metric.plan.choices.items()},
            gains=metric.gains,
            normalise=metric.normalise,
            calibrations=cross_calibrate(fitter, metric),
            holds_base=True,
            base_changed=any("base" in trained_parts[record["stage"]] for record in history if record["kept"]),
            trained_on=[self.dataset_name],
            seen_people=sorted(map(label_digest, people_of(seen))),
            seen_images=sorted({image_digest(t.frames[0]) for t in evenly(seen, MAX_HASHED_TRACKLETS)}),
            stages=history,
        )
        network = stored.without(self.trainer.cache.weights, f"{HEAD_PREFIX}classifier")
        arrays = prefixed(network, NETWORK) | prefixed(metric.weights, METRIC)
        if settings.metric.cohort:
            arrays[COHORT] = cohort_of(fitter, metric.projection())
        model = StoredModel(card.after(self.source.card) if self.source else card, arrays)
        return with_quality_shifts(model, seen, settings.precision)
