"""Choosing and fitting the metric of every tap."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.records import group
from keras_reid.errors import InputError
from keras_reid.files import Arrays, read_header, read_tensors, write_tensors
from keras_reid.layers.projection import Projection, sub_models, tap_embedding, tap_of
from keras_reid.metric.selection import Plan, best, candidates, choose_weights, grown, separations
from keras_reid.metric.solvers import Choice, Problem, Solution
from keras_reid.ranking.distances import distances
from keras_reid.settings.schema import Descriptor, Metric
from keras_reid.training.samples import Samples

STRANGER_DISTANCE = 2.0


class LearnedMetric(BaseModel, arbitrary_types_allowed=True):
    """Each tap's metric: what was chosen, and its weights."""

    plan: Plan
    weights: Arrays
    gains: dict[str, float]
    sub_models: str
    normalise: bool

    def projection(self) -> Projection:
        return Projection(self.weights, self.gains, self.sub_models, self.normalise)

    def save(self, path: Path) -> None:
        write_tensors(path, self.weights, self.model_dump(exclude={"weights"}))

    @classmethod
    def read(cls, path: Path) -> "LearnedMetric":
        return cls(weights=read_tensors(path), **read_header(path))


class Fitter:
    """Fits metrics on any subset of the samples."""

    calibration_prior = Calibration()  # from no people, so it counts for nothing

    def __init__(self, samples: Samples, descriptor: Descriptor, metric: Metric) -> None:
        self.samples, self.descriptor, self.metric = samples, descriptor, metric
        self.vectors = {name: np.asarray(x) for name, x in sub_models(samples.pooled, descriptor.sub_models).items()}
        self.taps = group(self.vectors, tap_of)
        self.rank = metric.size and max(metric.size // len(self.vectors), 1)
        self.people = self._count(~samples.held_out)

    def _count(self, rows: np.ndarray) -> int:
        return len(np.unique(self.samples.labels.people[rows]))

    def folds(self) -> list[np.ndarray]:
        """Return a mask of the samples for each set of people that is held out in turn to judge the choices."""
        return [self.samples.held_out] if self.samples.held_out.any() else []

    def calibration_folds(self) -> list[np.ndarray]:
        """Return the same for the calibration: halves of the validation people, so that the fits miss few."""
        people = self.samples.labels.people
        validation = np.unique(people[self.samples.held_out])
        return [np.isin(people, validation[half::2]) for half in (0, 1)] if len(validation) else []

    def candidates(self, tap: str) -> list[Choice]:
        """Return the choices to try for a tap, the default first."""
        return candidates(self.metric, self.people)

    def first_weights(self) -> dict[str, float]:
        """Return each tap's weight in the distance, before the validation people have their say."""
        return dict.fromkeys(self.taps, 1.0)

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"The metric cannot be fitted on {name}. {error}") from error

    def _solve(self, name: str, rows: np.ndarray, choices: Iterable[Choice]) -> Iterator[Solution]:
        problem = Problem(self.vectors[name][rows], self.samples.labels.take(rows))
        with self._naming(name):
            for choice in choices:
                solution = problem.solve(choice, self.rank)
                # A few directions, such as dark against light clothes, would otherwise decide every match.
                yield solution._replace(matrix=solution.matrix * solution.ratios**-self.metric.whiten)

    def _trial_outputs(self, name: str, held_out: np.ndarray, choices: Sequence[Choice]) -> Iterator[np.ndarray]:
        """Yield a sub-model's outputs for the held-out samples under each choice, fitted without them."""
        unseen, projected = self.vectors[name][held_out], {}
        if self.metric.method == "euclidean":
            yield unseen
            return
        for choice, solution in zip(choices, self._solve(name, ~held_out, choices), strict=True):
            if choice.kernel not in projected:
                projected[choice.kernel] = solution.basis.project(unseen)
            yield projected[choice.kernel] @ solution.matrix

    def trial_distances(self, tap: str, choices: Sequence[Choice], held_out: np.ndarray) -> list[np.ndarray]:
        """Return the distances among the held-out samples under each choice, fitted without them."""
        outputs = [list(self._trial_outputs(name, held_out, choices)) for name in self.taps[tap]]
        embeddings = (np.asarray(tap_embedding(own, self.metric.normalise)) for own in zip(*outputs, strict=True))
        return [distances(x, x) * self._gain(x.var(axis=0).sum()) ** 2 for x in embeddings]

    def validation_distances(self, plan: Plan) -> np.ndarray:
        """Return the distances among the validation people under a plan, fitted without them."""
        held_out = self.samples.held_out
        parts = [plan.shares[tap] * self.trial_distances(tap, [plan.choices[tap]], held_out)[0] for tap in self.taps]
        return np.sum(parts, axis=0)

    def fit_metric(self) -> LearnedMetric:
        """Choose the metric on the validation people, then fit it on everyone."""
        return self.fit(self.choose(), np.ones_like(self.samples.held_out))

    def choose(self) -> Plan:
        chosen, weights = {tap: self.candidates(tap)[0] for tap in self.taps}, self.first_weights()
        if folds := self.folds():
            labels, matrices = [self.samples.labels.take(fold) for fold in folds], {}
            for tap in self.taps:
                choices = self.candidates(tap)
                trials = list(zip(*(self.trial_distances(tap, choices, fold) for fold in folds), strict=True))
                winner = best([separations(by_fold, labels) for by_fold in trials])
                chosen[tap], matrices[tap] = choices[winner], trials[winner]
            weights = choose_weights(matrices, labels, weights)
        return Plan(chosen, {tap: weight / sum(weights.values()) for tap, weight in weights.items()})

    def _fitted(self, name: str, rows: np.ndarray, choice: Choice) -> tuple[Arrays, np.ndarray]:
        """Return a sub-model's weights, fitted on some rows, and its outputs for them."""
        if choice.method == "euclidean":
            return {}, self.vectors[name][rows]
        [solution] = self._solve(name, rows, [choice])
        return solution.weights(), solution.basis.coordinates @ solution.matrix

    def fit(self, plan: Plan, rows: np.ndarray) -> LearnedMetric:
        """Fit a plan on some rows, scaled so that strangers lie about `STRANGER_DISTANCE` apart."""
        weights: Arrays = {}
        gains = {}
        for tap, chosen in plan.choices.items():
            choice, variance = grown(chosen, self._count(rows) / self.people), 0.0
            for name in self.taps[tap]:
                own, outputs = self._fitted(name, rows, choice)
                weights |= {f"{name}/{key}": x.astype(np.float32) for key, x in own.items()}
                variance += outputs.var(axis=0).sum()
            gains[tap] = plan.shares[tap] ** 0.5 * self._gain(variance)
        kind, normalise = self.descriptor.sub_models, self.metric.normalise
        return LearnedMetric(plan=plan, weights=weights, gains=gains, sub_models=kind, normalise=normalise)

    def _gain(self, variance: float) -> float:
        return 1.0 if self.metric.normalise else float(np.sqrt(STRANGER_DISTANCE / max(2 * variance, 1e-12)))
