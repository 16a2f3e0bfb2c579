"""Fitting the metric of a fine-tuned model, with the source's as the prior."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from keras_reid.files import Arrays
from keras_reid.layers.projection import metric_layer, tap_embedding, tap_of, weights_by_sub_model
from keras_reid.metric.solvers import Choice
from keras_reid.metric.update import UPDATES, WHITENING, Update, whitening
from keras_reid.models.stored import HEAD_PREFIX, METRIC, NETWORK, UNIT_PREFIX, StoredModel, holds
from keras_reid.ranking.cmc import matchable_people
from keras_reid.ranking.distances import distances
from keras_reid.settings.schema import Descriptor, Metric
from keras_reid.training.fitting import STRANGER_DISTANCE, Fitter
from keras_reid.training.samples import Samples

BASELINES = ("euclidean", "kissme", "tca")
# From here on plain XQDA beats Euclidean distance by far, in a small part of its size.
PEOPLE_TO_REPLACE_EUCLIDEAN = 100
PEOPLE_FOR_HALF_A_NEW_TAP = 200
CROSS_VALIDATED_PEOPLE = 100


def is_worth_keeping(source: StoredModel, people: int) -> bool:
    """Whether to build on a source. A pretrained network with no XQDA of its own serves only for a few people."""
    network = source.under(NETWORK)
    is_trained = source.card.base_changed or holds(network, UNIT_PREFIX) or holds(network, HEAD_PREFIX)
    fitted = {tap_of(name) for name, own in weights_by_sub_model(source.under(METRIC)).items() if "projection" in own}
    return is_trained or fitted >= source.card.gains.keys() or people < PEOPLE_TO_REPLACE_EUCLIDEAN


def fitter_for(samples: Samples, descriptor: Descriptor, metric: Metric, source: StoredModel | None) -> Fitter:
    """Return a `Tuner` if the source has a metric to build on, and else a plain `Fitter`."""
    if source and metric.method not in BASELINES and source.card.descriptor.sub_models == descriptor.sub_models:
        tuner = Tuner(samples, descriptor, metric, source)
        if tuner.priors:
            return tuner
    return Fitter(samples, descriptor, metric)


class Tuner(Fitter):
    """Moves the source's metric as far as the people warrant. A metric of their own must prove better to be taken.

    Attributes:
        priors: the source's weights for each sub-model of the taps that it has, empty for Euclidean distance.
    """

    def __init__(self, samples: Samples, descriptor: Descriptor, metric: Metric, source: StoredModel) -> None:
        super().__init__(samples, descriptor, metric)
        self.source, self.matchable = source.card, matchable_people(samples.labels)
        weights = weights_by_sub_model(source.under(METRIC))
        self.priors: dict[str, Arrays] = {}
        for tap in self.taps.keys() & source.card.gains.keys():
            own = {name: weights.get(name, {}) for name in self.taps[tap]}
            if all(_takes(prior, self.vectors[name].shape[1]) for name, prior in own.items()):
                self.priors |= {
                    name: {key: x.astype(np.float32) for key, x in prior.items()} for name, prior in own.items()
                }
        self.calibration_prior = source.card.calibrations["distance"]

    def folds(self) -> list[np.ndarray]:
        """Where the network has learned nothing from the training people, they can take turns to validate too."""
        samples, folds = self.samples, super().folds()
        if folds and not samples.learned_from:
            size = self._count(samples.held_out)
            others = np.setdiff1d(self.matchable, samples.labels.people[samples.held_out])
            others = np.random.default_rng(0).permutation(others)
            turns = min(len(others), CROSS_VALIDATED_PEOPLE - 1) // size
            folds += [np.isin(samples.labels.people, others[turn * size : (turn + 1) * size]) for turn in range(turns)]
        return folds

    def calibration_folds(self) -> list[np.ndarray]:
        return folds if len(folds := self.folds()) > 1 else super().calibration_folds()

    def candidates(self, tap: str) -> list[Choice]:
        prior = self.priors.get(self.taps[tap][0])
        updates = () if prior is None else UPDATES if "projection" in prior else (WHITENING,)
        return [*updates, *super().candidates(tap)]

    @cached_property
    def _source_shares(self) -> dict[str, float]:
        """Each tap's part of the distance between strangers under the source, over `STRANGER_DISTANCE`."""
        parts = {}
        for tap, names in self.taps.items():
            if names[0] in self.priors:
                parts[tap] = self.source.gains[tap] ** 2
                if not self.source.normalise:
                    outputs = (_applied(self.priors[name], self.vectors[name]) for name in names)
                    parts[tap] *= 2 * sum(float(x.var(axis=0).sum()) for x in outputs) / STRANGER_DISTANCE
        return parts

    def source_validation_distances(self) -> np.ndarray:
        """Return the distances among the validation people under the source's own metric."""
        held_out, parts = self.samples.held_out, []
        for tap in self._source_shares:
            blocks = [_applied(self.priors[name], self.vectors[name][held_out]) for name in self.taps[tap]]
            parts.append(self.source.gains[tap] * np.asarray(tap_embedding(blocks, self.source.normalise)))
        return distances(np.hstack(parts), np.hstack(parts))

    def first_weights(self) -> dict[str, float]:
        """The source's taps weigh as they did. Any other earns its weight by the number of people."""
        earned = len(self.matchable) / (len(self.matchable) + PEOPLE_FOR_HALF_A_NEW_TAP)
        usual = float(np.mean(list(self._source_shares.values())))
        return {tap: self._source_shares.get(tap, earned * usual) for tap in self.taps}

    def _gain(self, variance: float) -> float:
        """Keep the source's scale of distances, to which its thresholds belong."""
        scale = 1.0 if self.metric.normalise else sum(self._source_shares.values())
        return scale**0.5 * super()._gain(variance)

    def _updates(self, name: str, rows: np.ndarray, choices: Sequence[Choice]) -> Iterator[Arrays]:
        prior, features, labels = self.priors[name], self.vectors[name][rows], self.samples.labels.take(rows)
        with self._naming(name):
            if "projection" in prior:
                update = Update(prior, features, labels, self.metric.whiten)
                yield from (update.solve(choice, self.rank) for choice in choices)
            else:
                yield from (whitening(prior, features, labels, choice, self.rank) for choice in choices)

    def _trial_outputs(self, name: str, held_out: np.ndarray, choices: Sequence[Choice]) -> Iterator[np.ndarray]:
        if updates := [choice for choice in choices if choice.prior]:  # which come first
            for weights in self._updates(name, ~held_out, updates):
                yield _applied(weights, self.vectors[name][held_out])
        yield from super()._trial_outputs(name, held_out, choices[len(updates) :])

    def _fitted(self, name: str, rows: np.ndarray, choice: Choice) -> tuple[Arrays, np.ndarray]:
        if not choice.prior:
            return super()._fitted(name, rows, choice)
        [weights] = self._updates(name, rows, [choice])
        return weights, _applied(weights, self.vectors[name][rows])


def _takes(weights: Arrays, size: int) -> bool:
    """Whether weights apply to features of this size, as they may not after a change of stripes."""
    return not weights or weights.get("landmarks", weights["mean"]).shape[-1] == size


def _applied(weights: Arrays, features: np.ndarray) -> np.ndarray:
    return np.asarray(metric_layer(weights, "metric")(features)) if weights else features
