"""Deciding whether a candidate may replace the version being served."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_reid.data.checks import label_digest, seen_in
from keras_reid.data.records import Dataset, Tracklet, people_of
from keras_reid.evaluation.testing import Test
from keras_reid.models.model import ReIDModel

MIN_PEOPLE = 5


class Rival(NamedTuple):
    """The model to beat."""

    version: str
    metadata: dict[str, Any]  # with the hashes of the people and images that it was trained on
    embed: Callable[[Sequence[Tracklet]], np.ndarray]


def _unseen(dataset: Dataset, cards: Sequence[dict[str, Any]]) -> Dataset:
    labels = {label for card in cards for label in card["seen_people"]}
    seen = seen_in(dataset.test, {image for card in cards for image in card["seen_images"]})
    return replace(
        dataset, tracklets=[t for t in dataset.test if t.person not in seen and label_digest(t.person) not in labels]
    )


def verdict(
    candidate: ReIDModel, served: Rival | None, dataset: Dataset, tolerance: float, min_rank1: float
) -> dict[str, Any]:
    """Compare pooled-tracklet mAP on the test people whom neither model was trained on."""
    dataset = _unseen(dataset, [candidate.card.model_dump(), *([served.metadata] if served else [])])
    people = len(people_of(dataset.test))
    if not dataset.testable or (served and people < MIN_PEOPLE):
        reason = f"only {people} test people are new to both models, and a comparison needs {MIN_PEOPLE}."
        return {"blessed": False, "reason": reason, "people": people}
    test = Test(dataset)
    ours = test.rank(candidate.embed(test.tracklets)).accuracy()
    result = {"people": people, "rank1": ours["rank1"], "mAP": ours["mAP"]}
    if ours["rank1"] < min_rank1:
        return result | {"blessed": False, "reason": f"rank-1 is {ours['rank1']:.1f}, under min_rank1={min_rank1:g}."}
    if not served:
        return result | {"blessed": True, "reason": "no version is being served."}
    theirs = test.rank(served.embed(test.tracklets)).accuracy()["mAP"]
    blessed = ours["mAP"] >= theirs - tolerance
    reason = (
        f"the candidate is {'no worse' if blessed else 'worse'} than version {served.version}: "
        f"mAP {ours['mAP']:.2f} against {theirs:.2f} on {people} people."
    )
    return result | {"served_mAP": theirs, "blessed": blessed, "reason": reason}
