"""Finding one person's repeats among unlabelled tracks, well enough to count each person once."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import logit

from keras_reid.calibration.similarity import fisher

SURE_RATE = 1e-4  # of strangers, at the model's usual scale, that are as alike as a sure repeat
# Missing a person's repeats hides them in a search, and taking lookalikes for repeats makes strangers seem unlike.
FALSE_REPEATS, HIGHEST_RATE = 0.2, 0.01  # strangers taken for a person, for each faint repeat; their share at most
SURE_WEIGHT = 0.25  # a sure repeat says less than a faint one does of how many are still hidden
LOW_QUANTILE = 0.1
KNOWN_PAIRS = 10  # pairs of certain strangers that are enough to set the level
PEOPLE_FOR_HALF = 10  # so many people's own spread counts as much as the usual scale
USUAL_REPEATS, COMMON_SHARE = 16, 0.2
NEVER = 1e12  # a distance that no average brings within reach


def firsts(groups: np.ndarray) -> np.ndarray:
    """Return the rising positions of the first of each group."""
    return np.sort(np.unique(groups, return_index=True)[1])


def _labelled_alike(people: np.ndarray) -> np.ndarray:
    """Return [n, n]: whether two labels are one person's. A very common one, such as "visitor", may be anyone's."""
    _, labels, counts = np.unique(people, return_inverse=True, return_counts=True)
    is_personal = (people != "") & (counts[labels] <= max(USUAL_REPEATS, COMMON_SHARE * len(people)))
    return np.equal.outer(labels, labels) & is_personal


def group_repeats(units: np.ndarray, people: np.ndarray, apart: np.ndarray, usual_scale: float) -> np.ndarray:
    """Return a number from 0 for each unit vector [n, d], the same for those of one person by label or by look.

    `people` are labels or "", and `apart` [n, n] marks certain strangers.
    """
    if len(units) < 2:
        return np.arange(len(units))
    similarity = fisher(units @ units.T)
    if np.count_nonzero(apart) >= 2 * KNOWN_PAIRS:
        level = np.median(similarity[apart])
    else:  # A low quantile is still a pair of strangers where one person makes up most of the tracks.
        level = np.quantile(similarity, LOW_QUANTILE * (1 - 1 / len(units))) - usual_scale * logit(LOW_QUANTILE)
    identical = float(fisher(1.0))
    gaps = np.where(apart, NEVER, np.maximum(identical - similarity, 0))
    gaps[_labelled_alike(people)] = 0
    tree = linkage(squareform(gaps, checks=False), "average")

    def groups(least_similarity: float) -> np.ndarray:
        return fcluster(tree, identical - least_similarity, "distance") - 1

    # With the sure repeats gone, the bulk of the other pairs shows how alike strangers are in this scene.
    rough = groups(level - usual_scale * logit(SURE_RATE))
    if len(kept := firsts(rough)) < 3:
        return rough
    low, level, high = np.quantile(squareform(similarity[np.ix_(kept, kept)], checks=False), [0.25, 0.5, 0.75])
    scale = np.average([(high - low) / (2 * logit(0.75)), usual_scale], weights=[len(kept), PEOPLE_FOR_HALF])
    # The more faint repeats there are, the more lookalikes it is worth taking for repeats to find them.
    groups_left = np.arange(len(units), 1, -1)
    repeats = np.maximum(len(kept) - groups_left, 0) + SURE_WEIGHT * (len(units) - np.maximum(len(kept), groups_left))
    rates = np.clip(FALSE_REPEATS * repeats / groups_left**2, SURE_RATE, HIGHEST_RATE)
    limits = level - scale * logit(rates)
    passed = limits[identical - tree[:, 2] > limits]
    return groups(passed.min(initial=limits[0]))
