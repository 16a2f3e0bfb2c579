"""Choosing and fitting the metric of every tap."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from keras_reid.data.records import group
from keras_reid.errors import InputError
from keras_reid.files import Arrays, read_header, read_tensors, write_tensors
from keras_reid.layers.projection import Projection, sub_models, tap_embedding, tap_of
from keras_reid.metric.selection import Plan, best, candidates, choose_shares, grown
from keras_reid.metric.solvers import Choice, Problem, Solution
from keras_reid.ranking.cmc import separation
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

    def __init__(self, samples: Samples, descriptor: Descriptor, metric: Metric) -> None:
        self.samples, self.descriptor, self.metric = samples, descriptor, metric
        self.vectors = {name: np.asarray(x) for name, x in sub_models(samples.pooled, descriptor.sub_models).items()}
        self.taps = group(self.vectors, tap_of)
        self.rank = metric.size and max(metric.size // len(self.vectors), 1)
        self.people = self._count(~samples.held_out)

    def _count(self, rows: np.ndarray) -> int:
        return len(np.unique(self.samples.labels.people[rows]))

    def _solve(self, name: str, rows: np.ndarray, choices: Iterable[Choice]) -> Iterator[Solution]:
        problem = Problem(self.vectors[name][rows], self.samples.labels.take(rows))
        try:
            for choice in choices:
                solution = problem.solve(choice, self.rank)
                # A few directions, such as dark against light clothes, would otherwise decide every match.
                yield solution._replace(matrix=solution.matrix * solution.ratios**-self.metric.whiten)
        except InputError as error:
            raise InputError(f"The metric cannot be fitted on {name}. {error}") from error

    def trial_distances(self, tap: str, choices: Sequence[Choice]) -> Iterator[np.ndarray]:
        """Yield the validation people's distances under each choice, fitted without them."""
        held_out = self.samples.held_out
        blocks: list[list[np.ndarray]] = [[] for _ in choices]
        for name in self.taps[tap]:
            unseen, projected = self.vectors[name][held_out], {}
            if self.metric.method == "euclidean":
                blocks[0].append(unseen)
                continue
            for own, choice, solution in zip(blocks, choices, self._solve(name, ~held_out, choices), strict=True):
                if choice.kernel not in projected:
                    projected[choice.kernel] = solution.basis.project(unseen)
                own.append(projected[choice.kernel] @ solution.matrix)
        for own in blocks:
            x = np.asarray(tap_embedding(own, self.metric.normalise))
            yield distances(x, x) * self._gain(x.var(axis=0).sum()) ** 2

    def fit_metric(self) -> LearnedMetric:
        """Choose the metric on the validation people, then fit it on everyone."""
        return self.fit(self.choose(), np.ones_like(self.samples.held_out))

    def choose(self) -> Plan:
        choices = candidates(self.metric, self.people)
        if not self.samples.held_out.any():
            return Plan(dict.fromkeys(self.taps, choices[0]), dict.fromkeys(self.taps, 1 / len(self.taps)))
        labels, chosen, matrices = self.samples.labels.take(self.samples.held_out), {}, {}
        for tap in self.taps:
            trials = list(self.trial_distances(tap, choices))
            winner = best([separation(matrix, labels) for matrix in trials])
            chosen[tap], matrices[tap] = choices[winner], trials[winner]
        return Plan(chosen, choose_shares(matrices, labels))

    def fit(self, plan: Plan, rows: np.ndarray) -> LearnedMetric:
        """Fit a plan on some rows, scaled so that strangers lie about `STRANGER_DISTANCE` apart."""
        weights: Arrays = {}
        gains = {}
        for tap, chosen in plan.choices.items():
            choice, variance = grown(chosen, self._count(rows) / self.people), 0.0
            for name in self.taps[tap]:
                if choice.method == "euclidean":
                    variance += self.vectors[name][rows].var(axis=0).sum()
                    continue
                [solution] = self._solve(name, rows, [choice])
                weights |= {f"{name}/{key}": x.astype(np.float32) for key, x in solution.weights().items()}
                variance += (solution.basis.coordinates @ solution.matrix).var(axis=0).sum()
            gains[tap] = plan.shares[tap] ** 0.5 * self._gain(variance)
        kind, normalise = self.descriptor.sub_models, self.metric.normalise
        return LearnedMetric(plan=plan, weights=weights, gains=gains, sub_models=kind, normalise=normalise)

    def _gain(self, variance: float) -> float:
        return 1.0 if self.metric.normalise else float(np.sqrt(STRANGER_DISTANCE / max(2 * variance, 1e-12)))
