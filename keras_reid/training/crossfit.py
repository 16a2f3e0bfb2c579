"""Calibrating a metric that is refitted on the validation people too."""

from collections import defaultdict

import numpy as np

from keras_reid.calibration.probability import calibrate
from keras_reid.calibration.thresholds import Calibration
from keras_reid.layers.kernel import kernel_distance
from keras_reid.layers.projection import Projection
from keras_reid.metric.selection import Plan
from keras_reid.ranking.cmc import pair_masks
from keras_reid.ranking.distances import distances
from keras_reid.training.fitting import Fitter

FOLDS = 2


def cohort_of(fitter: Fitter, projection: Projection) -> np.ndarray:
    """Embed a seeded sample of the training tracklets, for the exponential kernel."""
    samples = fitter.samples
    ids = np.random.default_rng(0).permutation(np.unique(samples.tracklet_ids[~samples.held_out]))
    rows = np.isin(samples.tracklet_ids, ids[: max(fitter.metric.cohort, 2)])
    return np.asarray(projection(samples.tracklets(rows, fitter.descriptor.pooling)[0]))


def cross_calibrate(fitter: Fitter, plan: Plan) -> dict[str, Calibration]:
    """Calibrate each scorer on validation people, each half scored by a metric fitted on everyone else.

    Those metrics have seen nearly as many people as the final one, and share its distance scale.
    """
    samples, metric = fitter.samples, fitter.metric
    people = np.unique(samples.labels.people[samples.held_out])
    if not len(people):
        return {"distance": Calibration()} | (
            {"kernel": Calibration(slope=4.0, intercept=0.0)} if metric.cohort else {}
        )
    same, different = defaultdict(list), defaultdict(list)
    for fold in range(FOLDS):
        rows = np.isin(samples.labels.people, people[fold::FOLDS])
        projection = fitter.fit(plan, ~rows).projection()
        pooled, labels = samples.tracklets(rows, fitter.descriptor.pooling)
        x = np.asarray(projection(pooled))
        matrices = {"distance": distances(x, x)}
        if metric.cohort:
            widths = projection.widths({tap: features.shape[1:] for tap, features in pooled.items()})
            matrices["kernel"] = np.asarray(kernel_distance(x, x, cohort_of(fitter, projection), widths))
        is_same, is_different = map(np.triu, pair_masks(labels))
        for scorer, matrix in matrices.items():
            same[scorer].append(matrix[is_same])
            different[scorer].append(matrix[is_different])
    return {
        scorer: calibrate(np.concatenate(same[scorer]), np.concatenate(different[scorer]), len(people))
        for scorer in same
    }
