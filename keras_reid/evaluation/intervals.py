"""How far a test's figures can be trusted. People are the unit, since one person's queries succeed or fail together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.special

from keras_reid.data.records import codes
from keras_reid.ranking.cmc import Ranking, average_precision

QUANTILE = 0.975  # of 95% intervals
PEOPLE_FOR_A_FIGURE = 20
Interval = list[float]  # in percent


def _by_query(ranking: Ranking, ap: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return each measure in 0..1 for the queries that have a match, and their people, numbered from 0."""
    hits = [ranks for ranks in ranking.hits if len(ranks)]
    measures = {
        "rank1": np.array([ranks[0] == 1 for ranks in hits], float),
        "mAP": np.array([average_precision(ranks, ap) for ranks in hits]),
    }
    return measures, codes(ranking.people[ranking.first_hits > 0])


def _effective_people(people: np.ndarray) -> float:
    """Kish's sample size: the number of people, or fewer where some of them ask most of the queries."""
    counts = np.bincount(people)
    return float(counts.sum() ** 2 / (counts**2).sum())


def wilson(share: float, count: float) -> Interval:
    """Return Wilson's score interval, which stays wide when a few trials all succeed."""
    z = scipy.special.ndtri(QUANTILE)
    centre, margin = share + z**2 / (2 * count), z * np.sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    return [100 * float(np.clip((centre + side * margin) / (1 + z**2 / count), 0, 1)) for side in (-1, 1)]


def intervals(ranking: Ranking, ap: str = "mean") -> dict[str, Interval]:
    """Return the intervals of `rank1` and `mAP`."""
    measures, people = _by_query(ranking, ap)
    return {name: wilson(float(values.mean()), _effective_people(people)) for name, values in measures.items()}


def changes(old: Ranking, new: Ranking, ap: str = "mean") -> dict[str, Any]:
    """Return how far `rank1` and `mAP` rose on the same queries, with paired `intervals`."""
    (before, people), (after, _) = _by_query(old, ap), _by_query(new, ap)
    count, rises, bounds = people.max() + 1, {}, {}
    for name in before:
        gains = after[name] - before[name]
        residuals = np.bincount(people, gains - gains.mean()) * count / len(gains)
        # One more person, who may change either way, keeps the interval open where a few people all agree.
        error = np.sqrt((residuals**2).sum() + 1) / count
        margin = scipy.special.stdtrit(max(count - 1, 1), QUANTILE) * error
        rises[name] = 100 * float(gains.mean())
        bounds[name] = [100 * float(np.clip(gains.mean() + side * margin, -1, 1)) for side in (-1, 1)]
    return rises | {"intervals": bounds}


def headline(metrics: Mapping[str, Any]) -> str:
    """Return the test's result in a sentence or two. With few people it gives the interval alone."""
    (low, high), people, protocol = metrics["intervals"]["rank1"], metrics["matched_people"], metrics["protocol"]
    if people < PEOPLE_FOR_A_FIGURE:
        text = (
            f"Too few people were tested to measure accuracy: from {people}, "
            f"rank-1 may be anywhere between {low:.0f} and {high:.0f}% ({protocol})."
        )
    else:
        text = (
            f"The right person comes first for {metrics['rank1']:.1f}% of {metrics['queries']} queries "
            f"(95% interval {low:.0f} to {high:.0f}), among {metrics['test_people']} test people ({protocol})."
        )
    if change := metrics.get("change"):
        low, high = change["intervals"]["rank1"]
        verdict = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
        text += f" That is {verdict} the source model on the same people, by {low:+.1f} to {high:+.1f} points."
    return text


def comparison_rows(metrics: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Return the source model beside the new one as a table's cells, or nothing for a model with no source."""

    def cells(row: Mapping[str, Any], sign: str = "") -> dict[str, str]:
        return {
            name: f"{row[name]:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"
            for name, (low, high) in row["intervals"].items()
        }

    if "source" not in metrics:
        return {}
    return {"source": cells(metrics["source"]), "fine-tuned": cells(metrics), "change": cells(metrics["change"], "+")}
