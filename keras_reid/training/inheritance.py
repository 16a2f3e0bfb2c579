"""What a fine-tuned model keeps of its source's calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_reid.calibration.quality import quality_shifts
from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.records import Tracklet, evenly
from keras_reid.models.model import ReIDModel
from keras_reid.models.stored import StoredModel

MOST_PRIOR_PEOPLE = 10  # the source was calibrated on other cameras, and under another metric
PEOPLE_TO_TIGHTEN_HALFWAY = 2
DEGRADED_CROPS = 64


def tightened(prior: Calibration, strangers: np.ndarray, people: int) -> Calibration:
    """Return the source's calibration, scaled down if the distances between these `people` are shorter than it expects.

    They may be the people that the metric was fitted on, who lie too far apart, so it is never scaled up.
    """
    if not prior.people:
        return prior
    shortfall = max(1 - float(np.median(strangers)) / prior.threshold(0.5), 0)
    scale = 1 - shortfall * people / (people + PEOPLE_TO_TIGHTEN_HALFWAY)
    changes = {"slope": prior.slope / scale, "thresholds": [scale * limit for limit in prior.thresholds]}
    return prior.model_copy(update=changes | {"quality_shifts": []})  # Those belong to the source's embedding.


def with_quality_shifts(model: StoredModel, tracklets: Sequence[Tracklet], precision: str) -> StoredModel:
    """Return the model with a measure of how poor crops move its embedding, which a search leaves out."""
    crops = evenly([frame for tracklet in tracklets for frame in tracklet.frames], DEGRADED_CROPS)
    shifts, calibrations = quality_shifts(ReIDModel(model, precision).embed, crops), model.card.calibrations
    measured = {"distance": calibrations["distance"].model_copy(update={"quality_shifts": shifts})}
    return replace(model, card=model.card.model_copy(update={"calibrations": calibrations | measured}))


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
