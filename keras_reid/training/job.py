"""The parts of training that the command and the pipeline's components share."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np

from keras_reid.calibration.thresholds import Calibration
from keras_reid.console import log
from keras_reid.data.checks import image_digest, label_digest, without
from keras_reid.data.images import read_image
from keras_reid.data.records import Dataset, evenly, people_of
from keras_reid.files import Arrays
from keras_reid.layers.embedding import Embedder
from keras_reid.layers.heads import HEADS
from keras_reid.metric.selection import Plan
from keras_reid.models.card import Card, read_card
from keras_reid.models.describer import build_describer
from keras_reid.models.model import COHORT, METRIC, NETWORK, Model, load, prefixed
from keras_reid.models.stream import Streamer
from keras_reid.models.weights import base_weights, is_head
from keras_reid.runtime import dtype_policy
from keras_reid.settings.schema import Train
from keras_reid.training.cluster import cluster
from keras_reid.training.crossfit import cohort_of
from keras_reid.training.fitting import Fitted, Samples
from keras_reid.training.people import People
from keras_reid.training.schedule import seconds_for, steps_for, trained_in
from keras_reid.training.stages import Trainer

LOMO_HEIGHTS = (128, 160)
TIMED_IMAGES = 16
LONG_RUN_STEPS = 150
MAX_HASHED_TRACKLETS = 5000


@dataclass
class Job:
    settings: Train
    dataset_name: str
    people: People
    start: Arrays

    @classmethod
    def prepare(cls, settings: Train, dataset: Dataset, leaked: Collection[str]) -> "Job":
        """Set the validation people aside, settle the input size and fetch the first weights."""
        people = People.of(without(dataset.train, leaked), settings)
        network = settings.network
        if not network.height:
            usual = np.median([read_image(tracklet.frames[0]).shape[0] for tracklet in evenly(people.train, 64)])
            network = network.replace(height=min(LOMO_HEIGHTS, key=lambda height: abs(height - usual)))
        network = network.replace(width=network.width or max(network.height * 3 // 8, 40))
        start = load(settings.model).network_weights if settings.model else base_weights(network)
        start = {name: array for name, array in start.items() if not is_head(name)}
        return cls(settings.replace(network=network), dataset.name, people, start)

    def schedule(self, done: int = 0) -> None:
        """Turn epochs or minutes into each stage's steps, and say how long the stages after `done` will take."""
        settings, last = self.settings, self.settings.last_stage
        steps = steps_for(settings.training, sum(len(tracklet.frames) for tracklet in self.people.train))
        budgeted = settings.minutes and settings.network.backbone != "none" and not all(settings.training.steps)
        if budgeted or sum(steps[max(done, 1) : last]) > LONG_RUN_STEPS:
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
        network, training = self.settings.network, self.settings.training
        descriptor = self.settings.descriptor.replace(heads=True, lomo=False)
        describer = build_describer(network, descriptor, self.start, dtype_policy(self.settings.precision))
        streamer, times = Streamer(describer, descriptor), []
        for _ in range(3):
            began = time.perf_counter()
            streamer.describe([[np.zeros((network.height, network.width, 3), np.uint8)]] * TIMED_IMAGES)
            times.append(time.perf_counter() - began)
        batch = min(training.people, len(people_of(self.people.train))) * training.images
        return min(times) * batch / TIMED_IMAGES / cluster().strategy.num_replicas_in_sync

    def trainer(self, checkpoint: Path | None = None) -> Trainer:
        return Trainer(self.settings, self.people, self.start, checkpoint)

    def model(
        self, trainer: Trainer, samples: Samples, plan: Plan, fitted: Fitted, calibrations: dict[str, Calibration]
    ) -> Model:
        """Put the trained network, the fitted metric and their record together."""
        settings, source = self.settings, read_card(self.settings.model) if self.settings.model else None
        seen = self.people.train + self.people.validation
        kept = [record["stage"] for record in trainer.history if record["kept"]]
        card = Card(
            recipe=settings.recipe,
            network=settings.network,
            descriptor=settings.descriptor,
            metric={tap: str(choice) for tap, choice in plan.choices.items()},
            gains=fitted.gains,
            normalise=settings.metric.normalise,
            calibrations=calibrations,
            holds_base=True,
            base_changed=any(trained_in(stage, settings.training.method)("base") for stage in kept),
            trained_on=[self.dataset_name],
            seen_people=sorted(map(label_digest, people_of(seen))),
            seen_images=sorted({image_digest(t.frames[0]) for t in evenly(seen, MAX_HASHED_TRACKLETS)}),
            stages=trainer.history,
        )
        network = {name: x for name, x in trainer.weights.items() if not name.startswith(f"{HEADS}/classifier")}
        arrays = prefixed(network, NETWORK) | prefixed(fitted.weights, METRIC)
        if settings.metric.cohort:
            embedder = Embedder(*fitted, settings.descriptor.sub_models, settings.metric.normalise)
            arrays[COHORT] = cohort_of(samples, settings.metric.cohort, embedder, settings.descriptor.pooling)
        return Model(card.after(source) if source else card, arrays, settings.precision)
