"""How alike strangers look on the user's own cameras, learnt without labels, and the verdicts that follow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_reid.calibration.cameras import NEUTRAL, CameraBias, lengths, without_bias
from keras_reid.calibration.cohort import COHORT_SIZE, Cohort, spread
from keras_reid.calibration.similarity import directions, distinct, fisher, quality_basis, usual_scale
from keras_reid.calibration.thresholds import Calibration, pair_rate

LEAST_FOR_A_CAMERA = 128  # entries sampled, however many cameras there are
ENOUGH_PEOPLE = 20
ENTRY_WEIGHT = 0.5  # a pair's level lies between the query's and the entry's
HIGH_QUANTILE, EVENTS_FOR_HALF = 0.95, 30
SAME_IMAGE = 0.005  # the squared distance, at unit length, that rounding may put between an image and itself


class Verdicts(NamedTuple):
    """For each query and hit, [q, k]."""

    match: Any
    distance: Any  # between the embeddings without their biases
    threshold: Any  # the distance that this pair had to be under
    standard_distance: Any  # as unusual on the model's validation cameras; `Calibration.probability` takes this


def sample(cameras: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return the positions of the entries that `Strangers` needs: all of a small gallery, else some of each camera."""
    names, codes = np.unique(cameras, return_inverse=True)
    quota = max(COHORT_SIZE // len(names), LEAST_FOR_A_CAMERA)
    return np.sort(np.concatenate([spread(np.flatnonzero(codes == code), quota) for code in range(len(names))]))


class Strangers:
    """The cameras' biases and a cohort of different people, from a gallery's `sample`.

    Args:
        embeddings: [n, d], as the model gives them with no camera. There must be at least one.
        cameras: each one's camera, or "".
        calibration: the model's own.
        people: each one's label, or "". One label is one person, but two labels need not be two.
        apart: [n, n], true for certain strangers, such as tracks seen together.
    """

    def __init__(
        self,
        embeddings: np.ndarray,
        cameras: Sequence[str] | np.ndarray,
        calibration: Calibration,
        people: Sequence[str] | np.ndarray | None = None,
        apart: np.ndarray | None = None,
    ) -> None:
        count, size = embeddings.shape
        cameras, labels = np.asarray(cameras), np.full(count, "") if people is None else np.asarray(people)
        known = np.zeros((count, count), bool) if apart is None else apart
        self.calibration, self.basis = calibration, quality_basis(calibration, size)

        def different(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
            units = directions(vectors[rows], self.basis)
            return rows[distinct(units, labels[rows], known[np.ix_(rows, rows)], usual_scale(calibration))]

        # Each person counts once in a camera, so that a frequent visitor is not taken for its bias.
        visitors = np.concatenate([different(np.flatnonzero(cameras == own), embeddings) for own in np.unique(cameras)])
        self.bias = CameraBias.empty(size).added(embeddings[visitors], cameras[visitors])
        self.distinct_share = len(visitors) / count
        corrected = self.bias.remove(embeddings, cameras)
        members = different(spread(np.sort(visitors), COHORT_SIZE), corrected)
        self.cohort = Cohort(directions(corrected[members], self.basis), calibration)
        self.camera_offsets = self._camera_offsets(self.bias.rows(cameras[members]))

    @property
    def cautious(self) -> bool:
        """Whether too few different people were seen to know strangers well, so that thresholds are tightened."""
        return len(self.cohort.units) < ENOUGH_PEOPLE

    def _camera_offsets(self, rows: np.ndarray) -> np.ndarray:
        """Return [query's camera, entry's camera]: how much more alike their strangers are than the query's others."""
        cosines = self.cohort.units @ self.cohort.units.T
        np.fill_diagonal(cosines, -1)
        in_camera = np.eye(len(self.bias.counts), dtype=np.float32)[rows]
        events = in_camera.T @ (cosines > np.quantile(cosines, HIGH_QUANTILE)) @ in_camera
        expected = np.outer(events.sum(axis=1), in_camera.mean(axis=0))
        offsets = self.cohort.scale * np.log((events + EVENTS_FOR_HALF) / (expected + EVENTS_FOR_HALF))
        offsets[NEUTRAL] = 0
        return offsets.astype(np.float32)

    def judge(
        self, queries: Any, query_rows: Any, hits: Any, hit_rows: Any, false_alarms: float, searched: int, xp: Any = np
    ) -> Verdicts:
        """Decide which hits match, so that a stranger gets any match `false_alarms` of the time.

        Args:
            queries: [q, d], as the model gives them with no camera.
            query_rows: [q], from `bias.rows`.
            hits: [q, k, d], each query's nearest entries, after `bias.remove`.
            hit_rows: [q, k], from `bias.rows`.
            false_alarms: the share of strangers that may be matched.
            searched: how many entries the hits were chosen from.
            xp: NumPy, or `keras.ops` for tensors.
        """
        table, queries = self.bias.table, queries[:, None]
        corrected = without_bias(queries, xp.take(table, query_rows[:, None], axis=0), xp)
        query_units, hit_units = (directions(x, self.basis, xp) for x in (corrected, hits))
        similarity = fisher(xp.sum(query_units * hit_units, axis=-1), xp)

        tail = self.cohort.tail(query_units, xp)
        commonness = self.cohort.tail(hit_units, xp, members=True).level - self.cohort.level
        cameras = xp.take(self.camera_offsets.ravel(), query_rows[:, None] * len(table) + hit_rows)
        tail = tail._replace(level=tail.level + ENTRY_WEIGHT * commonness + cameras)
        # A person's repeats are neither one chance of a false match nor independent ones.
        limit = tail.limit(pair_rate(false_alarms, searched * self.distinct_share**0.5))

        squared_length = lengths(hits, xp)[..., 0] ** 2
        as_indexed = without_bias(queries, xp.take(table, hit_rows, axis=0), xp)
        same_image = xp.sum((as_indexed - hits) ** 2, axis=-1) <= SAME_IMAGE * squared_length
        margin = 2 * (xp.tanh(similarity) - xp.tanh(limit))
        margin = xp.where(same_image, xp.maximum(margin, SAME_IMAGE), margin)
        distance = xp.sum((corrected - hits) ** 2, axis=-1)
        standard = self.calibration.threshold(0.5) - self.calibration.deviation * tail.deviations(similarity)
        return Verdicts(
            match=margin > 0,
            distance=distance,
            threshold=xp.maximum(distance + margin * squared_length, 0.0),
            standard_distance=xp.where(same_image, 0.0, xp.maximum(standard, 0.0)),
        )
