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

MOST_PRIOR_PEOPLE = 10  # the source was calibrated on other cameras, and under another metric


def cohort_of(fitter: Fitter, projection: Projection) -> np.ndarray:
    """Embed a seeded sample of the training tracklets, for the exponential kernel."""
    samples = fitter.samples
    ids = np.random.default_rng(0).permutation(np.unique(samples.tracklet_ids[~samples.held_out]))
    rows = np.isin(samples.tracklet_ids, ids[: max(fitter.metric.cohort, 2)])
    return np.asarray(projection(samples.tracklets(rows, fitter.descriptor.pooling)[0]))


def cross_calibrate(fitter: Fitter, plan: Plan) -> dict[str, Calibration]:
    """Calibrate each scorer on held-out people, each fold scored by a metric fitted on everyone else.

    Those metrics have seen nearly as many people as the final one, and share its distance scale.
    """
    samples, metric, folds = fitter.samples, fitter.metric, fitter.calibration_folds()
    # These belong to the source's embedding.
    prior = fitter.calibration_prior.model_copy(update={"quality_shifts": []})
    if not folds:
        return {"distance": prior} | ({"kernel": Calibration(slope=4.0, intercept=0.0)} if metric.cohort else {})
    same, different = defaultdict(list), defaultdict(list)
    for rows in folds:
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
    people = len(np.unique(samples.labels.people[np.any(folds, axis=0)]))
    own = {
        scorer: calibrate(np.concatenate(same[scorer]), np.concatenate(different[scorer]), people) for scorer in same
    }
    return own | {"distance": blended(prior, own["distance"])}


def blended(prior: Calibration, own: Calibration) -> Calibration:
    """Return the mean of the source's calibration and the new people's, weighed by their numbers."""
    if not prior.people:
        return own
    share = own.people / (own.people + min(prior.people, MOST_PRIOR_PEOPLE))

    def mean(of_prior: float, of_own: float) -> float:
        return (1 - share) * of_prior + share * of_own

    rates = min(prior.rates, own.rates)  # those that reach lower
    return Calibration(
        slope=mean(prior.slope, own.slope),
        intercept=mean(prior.intercept, own.intercept),
        people=prior.people + own.people,
        same_pairs=prior.same_pairs + own.same_pairs,
        different_pairs=prior.different_pairs + own.different_pairs,
        rates=rates,
        thresholds=[mean(prior.threshold(rate), own.threshold(rate)) for rate in rates],
    )
