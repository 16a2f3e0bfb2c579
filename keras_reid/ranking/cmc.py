"""CMC, mAP and mINP under the cross-camera rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from keras_reid.data.records import group
from keras_reid.errors import InputError

CMC_RANKS = 50


class Labels(NamedTuple):
    people: np.ndarray
    views: np.ndarray

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(self.people[rows], self.views[rows])


@dataclass(frozen=True)
class Ranking:
    hits: list[np.ndarray]  # for each query, the rising 1-based ranks of its true matches
    people: np.ndarray  # each query's person

    @property
    def first_hits(self) -> np.ndarray:
        """The rank of each query's best true match, or 0 where it has none."""
        return np.array([ranks[0] if len(ranks) else 0 for ranks in self.hits])

    def accuracy(self, ap: str = "mean") -> dict[str, Any]:
        """Return percentages over the queries that have a match, and a count of those that do not."""
        hits = [ranks for ranks in self.hits if len(ranks)]
        if not hits:
            raise InputError("No query has a match in the gallery. Each test person needs two views.")
        first = np.array([ranks[0] for ranks in hits])
        cmc = [100 * float(np.mean(first <= rank)) for rank in range(1, CMC_RANKS + 1)]
        return {
            **{f"rank{rank}": cmc[rank - 1] for rank in (1, 5, 10, 20)},
            "mAP": 100 * float(np.mean([average_precision(ranks, ap) for ranks in hits])),
            "mINP": 100 * float(np.mean([len(ranks) / ranks[-1] for ranks in hits])),
            "queries": len(hits),
            "queries_without_match": len(self.hits) - len(hits),
            "cmc": cmc,
        }


def average_precision(ranks: np.ndarray, formula: str) -> float:
    """`mean` is the mean of precision at each hit; `trapezoid` is the official MARS and Market formula."""
    found = np.arange(1, len(ranks) + 1)
    precision = found / ranks
    if formula == "trapezoid":
        precision = (precision + np.where(ranks > 1, (found - 1) / np.maximum(ranks - 1, 1), 1)) / 2
    return float(precision.sum() / len(ranks))


def rank(blocks: Iterable[np.ndarray], query: Labels, gallery: Labels) -> Ranking:
    """Rank the true matches, given the distance matrix as blocks of rows.

    Entries of the query's person in the query's view are ignored. A tie counts against the match.
    """
    columns = {person: np.array(own) for person, own in group(range(len(gallery.people)), gallery.people.item).items()}
    hits = []
    for row, person, view in zip(chain.from_iterable(blocks), query.people.tolist(), query.views, strict=True):
        own = columns.get(person, np.empty(0, int))
        matches = np.sort(row[own[gallery.views[own] != view]])
        # Only the strangers ahead of each match matter, which needs a sort of values but no argsort.
        strangers = row.copy()
        strangers[own] = np.inf
        strangers.sort()
        hits.append(strangers.searchsorted(matches, side="right") + np.arange(1, len(matches) + 1))
    return Ranking(hits, query.people)


def pair_masks(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return [n, n] masks of the cross-view pairs of one person, and of different people."""
    crossing = labels.views[:, None] != labels.views
    same = labels.people[:, None] == labels.people
    return crossing & same, crossing & ~same


def matchable_people(labels: Labels) -> np.ndarray:
    """Return the people who are in more than one view."""
    people, views = np.unique(np.unique(np.stack(labels), axis=1)[0], return_counts=True)
    return people[views > 1]


def separation(matrix: np.ndarray, labels: Labels) -> np.ndarray:
    """Return, for each person, a smooth stand-in for minus the log rank of their matches.

    Rank-1 on a few dozen people moves in steps too coarse to choose by, and stops at 100%.
    """
    same, different = pair_masks(labels)
    softness = max(0.2 * float(matrix[different].std()), 1e-12)
    scores = np.zeros(len(matrix))
    rows = np.flatnonzero(same.any(axis=1))
    for row in rows:
        margins = matrix[row, same[row], None] - matrix[row, different[row]]
        scores[row] = -np.log1p((1 + np.tanh(margins / (2 * softness))).sum(axis=1) / 2).mean()
    people = np.unique(labels.people[rows], return_inverse=True)[1]
    return np.bincount(people, scores[rows]) / np.bincount(people)
