"""Running the four stages, and deciding which to keep."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.console import log
from keras_reid.data.records import Tracklet, people_of
from keras_reid.data.sampling import Sampler, thinned
from keras_reid.data.splits import USEFUL_VALIDATION_PEOPLE
from keras_reid.files import Arrays, read_header, read_tensors, write_tensors
from keras_reid.metric.selection import Plan, is_ahead
from keras_reid.metric.solvers import Choice
from keras_reid.models.backbones.registry import HEAD_TAP
from keras_reid.models.stored import HEAD_PREFIX, StoredModel, holds
from keras_reid.ranking.cmc import rank, separation
from keras_reid.settings.schema import STAGES, Descriptor, Metric, Train
from keras_reid.training.cluster import cluster
from keras_reid.training.fitting import Fitter
from keras_reid.training.inputs import Fetch, batches, image_fetcher
from keras_reid.training.learner import Learner
from keras_reid.training.loop import run_steps
from keras_reid.training.people import People
from keras_reid.training.samples import FeatureCache
from keras_reid.training.tuning import Tuner, fitter_for

JUDGING_SAMPLES, JUDGING_FRAMES = 2000, 4000
PEOPLE_TO_ADD_LOMO = 24
FLAWLESS_SEPARATION = -0.01


def checkpoint_of(folder: Path, stage: int) -> Path:
    return folder / f"stage-{stage}.safetensors"


def last_checkpoint(folder: Path) -> Path | None:
    return next(filter(Path.exists, (checkpoint_of(folder, stage) for stage in reversed(STAGES))), None)


def history_of(checkpoint: Path | None) -> list[dict[str, Any]]:
    """Return the record of each stage that a checkpoint has finished."""
    return read_header(checkpoint)["history"] if checkpoint else []


class Trainer:
    """Takes a network from its starting weights, or a finished stage's checkpoint, through later stages.

    Attributes:
        cache: describes people with the network as the model would have it now.
    """

    def __init__(
        self,
        settings: Train,
        people: People,
        start: Arrays,
        checkpoint: Path | None = None,
        prior: StoredModel | None = None,
    ) -> None:
        self.settings, self.people, self.start, self.prior = settings, people, start, prior
        # A source's network stays as it is unless a stage is clearly better on validation people.
        self.needs_proof = bool(prior) and not settings.training.keep_worse
        self.learned: Arrays = read_tensors(checkpoint) if checkpoint else {}
        self.history = history_of(checkpoint)
        self.cache = FeatureCache(settings, people, self.weights) if self.has_learned else self._source_cache()

    @property
    def weights(self) -> Arrays:
        """Where the next stage starts."""
        return self.start | self.learned

    @property
    def has_learned(self) -> bool:
        """Whether the model takes the trained weights. New heads alone are only a start for the later stages."""
        return not self.needs_proof or any(record["kept"] for record in self.history[1:])

    def _source_cache(self) -> FeatureCache:
        """Describe people with the source's network, without taps that it lacks and that could add nothing yet."""
        descriptor, people = self.settings.descriptor, len(people_of(self.people.train + self.people.validation))
        if self.prior and not self.prior.card.descriptor.lomo and people < PEOPLE_TO_ADD_LOMO:
            descriptor = descriptor.replace(lomo=False)
        if not holds(self.start, HEAD_PREFIX):
            descriptor = descriptor.replace(heads=False, taps=[tap for tap in descriptor.taps if tap != HEAD_TAP])
        return FeatureCache(self.settings.replace(descriptor=descriptor), self.people, self.start)

    def _last_judged(self) -> dict[str, Any]:
        """Return the record of the last stage that was kept on validation people's scores, if there is one."""
        return next((past for past in reversed(self.history) if past["kept"] and "separation" in past), {})

    def reason_to_skip(self) -> str:
        """Say why no further stage could prove better, if that is so."""
        if self.needs_proof and not self.people.validation:
            return "no validation people could show that it helps"
        if self.needs_proof and self._last_judged().get("separation", -np.inf) > FLAWLESS_SEPARATION:
            return "the validation people are all found already, and could not show that it helps"
        return ""

    def run_next_stage(self, folder: Path) -> None:
        stage, began = len(self.history) + 1, time.monotonic()
        unfinished = folder / f"stage-{stage}-unfinished.safetensors"
        if reason := self.reason_to_skip():
            record = {"losses": [], "kept": False, "skipped": reason}
        else:
            record = self._train(stage, unfinished)
        self.history.append({"stage": stage, **record, "seconds": time.monotonic() - began})
        log(_summary(self.history[-1]))
        if cluster().is_chief:
            write_tensors(checkpoint_of(folder, stage), self.learned, {"history": self.history})
            unfinished.unlink(missing_ok=True)

    def _train(self, stage: int, unfinished: Path) -> dict[str, Any]:
        learner, inputs = self._prepare(stage)
        losses = run_steps(learner, inputs, unfinished, cluster().is_chief)
        learned = self.learned | learner.learned()
        cache = self.cache if stage == 1 else FeatureCache(self.settings, self.people, self.start | learned)
        if stage == 1 and self.has_learned:
            cache.use_heads(self.start | learned)
        scores = self._judge(cache)
        if kept := self._is_kept(scores):
            self.learned, self.cache = learned, cache
        return {"losses": losses, **scores, "kept": kept}

    def _is_kept(self, scores: dict[str, Any]) -> bool:
        earlier = self._last_judged()
        if self.settings.training.keep_worse or not earlier:
            return True
        if scores["separation"] < earlier["separation"]:
            return False
        if not self.needs_proof:
            return True
        # Among enough people a lead over the last stage is seldom luck, and the proof may be against the source.
        rivals = [earlier["by_person"]]
        if len(scores["by_person"]) >= USEFUL_VALIDATION_PEOPLE and "source_by_person" in self.history[0]:
            rivals.append(self.history[0]["source_by_person"])
        return bool(cluster().agreed(any(is_ahead(scores["by_person"], rival) for rival in rivals)))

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

    def _judge(self, cache: FeatureCache) -> dict[str, Any]:
        """Score the validation people under fixed metric settings, so that the run's own never change training."""
        if not self.people.validation:
            return {}
        samples = cache.samples(JUDGING_SAMPLES, JUDGING_FRAMES)
        if self.prior:
            metric = Metric(normalise=self.prior.card.normalise)
            fitter = fitter_for(samples, self.settings.descriptor, metric, self.prior)
        else:
            fitter = Fitter(samples, Descriptor(), Metric(whiten=0))
        plain = Plan(dict.fromkeys(fitter.taps, Choice()), dict.fromkeys(fitter.taps, 1 / len(fitter.taps)))
        matrix = fitter.validation_distances(fitter.choose() if self.prior else plain)
        labels = samples.labels.take(samples.held_out)
        by_person, of_source = separation(matrix, labels), {}
        if isinstance(fitter, Tuner) and self.needs_proof and not self.history:  # The network is still the source's.
            of_source["source_by_person"] = separation(fitter.source_validation_distances(), labels).round(4).tolist()
        return of_source | {
            "separation": cluster().agreed(by_person.mean()),
            "by_person": by_person.round(4).tolist(),
            "validation_rank1": rank([matrix], labels, labels).accuracy()["rank1"],
        }


def _summary(record: dict[str, Any]) -> str:
    if "skipped" in record:
        return f"Stage {record['stage']} is skipped: {record['skipped']}."
    text = f"Stage {record['stage']}: {len(record['losses'])} steps in {record['seconds']:.0f} s"
    text += f", loss {np.mean(record['losses'][-10:]):.2f}"
    if "separation" in record:
        text += f", validation rank-1 {record['validation_rank1']:.1f}, separation {record['separation']:.3f}"
    return text + ("" if record["kept"] else ". It did not prove better on validation people, and is not kept.")
