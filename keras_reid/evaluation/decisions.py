"""How a model's thresholds fare on test people."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from keras_reid.calibration.thresholds import FALSE_ALARMS, REPORTED_RATES, Calibration
from keras_reid.data.records import group
from keras_reid.ranking.cmc import Labels, rank

MAX_CAMERAS = 12


class Pairs:
    """Distances from queries to the gallery. The pairs that count are those across views."""

    def __init__(self, matrix: np.ndarray, query: Labels, gallery: Labels) -> None:
        self.matrix, self.query, self.gallery = matrix, query, gallery
        self.crossing = query.views[:, None] != gallery.views
        self.matching = query.people[:, None] == gallery.people

    @cached_property
    def same(self) -> np.ndarray:
        return self.matrix[self.crossing & self.matching]

    @cached_property
    def different(self) -> np.ndarray:
        return self.matrix[self.crossing & ~self.matching]


def _percent(flags: np.ndarray) -> float | None:
    return 100 * float(flags.mean()) if flags.size else None


def threshold_rows(pairs: Pairs, calibration: Calibration) -> list[dict[str, Any]]:
    """Return, for each false-accept rate, its threshold and what it gives. Unsupported rates have none."""
    rows = []
    for rate in REPORTED_RATES:
        row: dict[str, Any] = {"aim": 100 * rate, "threshold": None, "false_accepts": None, "true_accepts": None}
        if calibration.supports(rate):
            row["threshold"] = limit = calibration.threshold(rate)
            row |= {"false_accepts": _percent(pairs.different < limit), "true_accepts": _percent(pairs.same < limit)}
        rows.append(row)
    return rows


def open_set(pairs: Pairs, calibration: Calibration) -> dict[str, float | None]:
    """Search with half of the people taken out of the gallery, and then with the other half."""
    found, refused = [], []
    for half in (0, 1):
        columns = pairs.gallery.people % 2 == half
        if not columns.any():
            continue
        matrix = np.where(pairs.crossing | ~pairs.matching, pairs.matrix, np.inf)[:, columns]
        matched = matrix.min(axis=1) < calibration.gallery_threshold(FALSE_ALARMS, matrix.shape[1])
        right = pairs.gallery.people[columns][matrix.argmin(axis=1)] == pairs.query.people
        found.append((matched & right)[(pairs.crossing & pairs.matching)[:, columns].any(axis=1)])
        refused.append(~matched[pairs.query.people % 2 != half])
    return {"known_found": _percent(np.concatenate(found)), "strangers_refused": _percent(np.concatenate(refused))}


def by_camera_pair(pairs: Pairs, query_cameras: Sequence[str], gallery_cameras: Sequence[str]) -> list[dict[str, Any]]:
    """Return rank-1 from each of the busiest cameras against each other one alone."""

    def busiest(cameras: Sequence[str]) -> list[tuple[str, Any]]:
        rows = group(range(len(cameras)), cameras.__getitem__)
        return sorted(sorted(rows.items(), key=lambda item: -len(item[1]))[:MAX_CAMERAS])

    results = []
    for source, rows in busiest(query_cameras):
        for target, columns in busiest(gallery_cameras):
            first = rank(
                [pairs.matrix[rows][:, columns]], pairs.query.take(rows), pairs.gallery.take(columns)
            ).first_hits
            if source != target and first.any():
                rank1 = _percent(first[first > 0] == 1)
                results.append({"from": source, "to": target, "queries": int((first > 0).sum()), "rank1": rank1})
    return results
