"""Calibrating a metric that is refitted on the validation people too."""

import numpy as np

from keras_reid.calibration.probability import calibrate
from keras_reid.calibration.thresholds import Calibration
from keras_reid.layers.kernel import kernel_distance
from keras_reid.layers.projection import Projection
from keras_reid.ranking.cmc import pair_masks
from keras_reid.ranking.distances import distances
from keras_reid.training.fitting import Fitter, LearnedMetric
from keras_reid.training.inheritance import blended, tightened


def cohort_of(fitter: Fitter, projection: Projection) -> np.ndarray:
    """Embed a seeded sample of the training tracklets, for the exponential kernel."""
    samples = fitter.samples
    ids = np.random.default_rng(0).permutation(np.unique(samples.tracklet_ids[~samples.held_out]))
    rows = np.isin(samples.tracklet_ids, ids[: max(fitter.metric.cohort, 2)])
    return np.asarray(projection(samples.tracklets(rows, fitter.descriptor.pooling)[0]))


def _pair_distances(fitter: Fitter, projection: Projection, rows: np.ndarray) -> dict[str, tuple[np.ndarray, ...]]:
    """Return, for each scorer, the distances among some samples' tracklets: of one person, and of different people."""
    pooled, labels = fitter.samples.tracklets(rows, fitter.descriptor.pooling)
    x = np.asarray(projection(pooled))
    matrices = {"distance": distances(x, x)}
    if fitter.metric.cohort:
        widths = projection.widths({tap: features.shape[1:] for tap, features in pooled.items()})
        matrices["kernel"] = np.asarray(kernel_distance(x, x, cohort_of(fitter, projection), widths))
    return {scorer: tuple(matrix[np.triu(mask)] for mask in pair_masks(labels)) for scorer, matrix in matrices.items()}


def cross_calibrate(fitter: Fitter, metric: LearnedMetric) -> dict[str, Calibration]:
    """Calibrate each scorer on held-out people, each fold scored by a metric fitted on everyone else.

    Those metrics have seen nearly as many people as the final one, and share its distance scale.
    """
    samples, prior, folds = fitter.samples, fitter.calibration_prior, fitter.calibration_folds()
    if not folds:
        if prior.people:
            strangers = _pair_distances(fitter, metric.projection(), ~samples.held_out)["distance"][1]
            prior = tightened(prior, strangers, fitter.people)
        kernel = {"kernel": Calibration(slope=4.0, intercept=0.0)} if fitter.metric.cohort else {}
        return {"distance": prior} | kernel
    by_fold = [_pair_distances(fitter, fitter.fit(metric.plan, ~rows).projection(), rows) for rows in folds]
    people, calibrations = len(np.unique(samples.labels.people[np.any(folds, axis=0)])), {}
    for scorer in by_fold[0]:
        same, different = map(np.concatenate, zip(*(pairs[scorer] for pairs in by_fold), strict=True))
        own = calibrate(same, different, people)
        calibrations[scorer] = blended(tightened(prior, different, people), own) if scorer == "distance" else own
    return calibrations
