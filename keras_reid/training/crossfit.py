"""Calibrating a metric that will be refitted on the validation people too."""

from collections.abc import Callable, Iterator

import numpy as np

from keras_reid.calibration.probability import calibrate
from keras_reid.calibration.thresholds import Calibration
from keras_reid.layers.embedding import Embedder
from keras_reid.layers.frames import pool
from keras_reid.layers.kernel import kernel_distance
from keras_reid.metric.selection import Plan
from keras_reid.ranking.cmc import Labels, pair_masks
from keras_reid.ranking.distances import distances
from keras_reid.settings.schema import Descriptor
from keras_reid.training.fitting import Fitter, Samples

FOLDS = 2


def served(samples: Samples, rows: np.ndarray, pooling: str) -> tuple[dict[str, np.ndarray], Labels]:
    """Pool some samples back into whole tracklets, which is what a served model compares."""
    _, first, owners = np.unique(samples.owners[rows], return_index=True, return_inverse=True)
    pooled = pool({tap: x[rows] for tap, x in samples.pooled.items()}, owners, pooling)
    return {tap: np.asarray(x) for tap, x in pooled.items()}, samples.labels.take(np.flatnonzero(rows)[first])


def cohort_of(samples: Samples, size: int, embed: Callable[..., np.ndarray], pooling: str) -> np.ndarray:
    """Embed a seeded sample of the training tracklets."""
    owners = np.random.default_rng(0).permutation(np.unique(samples.owners[~samples.held_out]))[: max(size, 2)]
    return np.asarray(embed(served(samples, np.isin(samples.owners, owners), pooling)[0]))


def _folds(samples: Samples) -> Iterator[np.ndarray]:
    people = np.unique(samples.labels.people[samples.held_out])
    return (np.isin(samples.labels.people, people[fold::FOLDS]) for fold in range(FOLDS))


def cross_calibrate(fitter: Fitter, plan: Plan, descriptor: Descriptor) -> dict[str, Calibration]:
    """Calibrate each scorer on validation people, each half scored by a metric fitted on everyone else.

    Those metrics have seen nearly as many people as the final one, and share its distance scale.
    """
    samples, metric = fitter.samples, fitter.metric
    scorers = ["distance", *(["kernel"] if metric.cohort else [])]
    if not samples.held_out.any():
        defaults = {"distance": Calibration(), "kernel": Calibration(slope=4.0, intercept=0.0)}
        return {scorer: defaults[scorer] for scorer in scorers}
    pairs: dict[str, list[list[np.ndarray]]] = {scorer: [] for scorer in scorers}
    for fold in _folds(samples):
        embedder = Embedder(*fitter.fit(plan, ~fold), descriptor.sub_models, metric.normalise)
        pooled, labels = served(samples, fold, descriptor.pooling)
        x = np.asarray(embedder(pooled))
        matrices = {"distance": distances(x, x)}
        if metric.cohort:
            cohort = cohort_of(samples, metric.cohort, embedder, descriptor.pooling)
            widths = embedder.widths(pooled)
            matrices["kernel"] = np.asarray(kernel_distance(x, x, cohort, widths))
        for scorer, matrix in matrices.items():
            pairs[scorer].append([matrix[np.triu(mask)] for mask in pair_masks(labels)])
    people = len(np.unique(samples.labels.people[samples.held_out]))
    return {
        scorer: calibrate(
            np.concatenate([same for same, _ in folds]),
            np.concatenate([different for _, different in folds]),
            people,
        )
        for scorer, folds in pairs.items()
    }
