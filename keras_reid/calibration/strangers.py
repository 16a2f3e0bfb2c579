"""How alike strangers look on the user's own cameras, learnt without labels, and the verdicts that follow."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from keras_reid.calibration.cameras import NEUTRAL, CameraBias, Offsets
from keras_reid.calibration.cohort import COHORT_SIZE, Cohort, subsample
from keras_reid.calibration.repeats import firsts, group_repeats
from keras_reid.calibration.similarity import directions, fisher, quality_basis, usual_scale
from keras_reid.calibration.thresholds import Calibration, pair_rate

CANDIDATES = 20  # the nearest entries that are judged, however few are asked for
ENOUGH_PEOPLE = 20
ENTRY_WEIGHT = 0.5  # a pair's level lies between the query's and the entry's
HIGH_QUANTILE, EVENTS_FOR_HALF = 0.95, 30
SAME_IMAGE = 0.005  # the squared distance, at unit length, that rounding may put between an image and itself


class Candidates(NamedTuple):
    """Each query's nearest entries."""

    units: Any  # [q, k, d], from `Strangers.units`
    rows: Any  # [q, k], from `Strangers.bias.rows`
    commonness: Any  # [q, k], from `Strangers.cohort.commonness`


class Verdicts(NamedTuple):
    """A candidate matches if its distance is under the query's threshold."""

    distance: Any  # [q, k]
    threshold: Any  # [q, 1]
    standard_distance: Any  # [q, k], as unusual on the model's validation cameras; probabilities come from this


class Strangers:
    """The cameras' biases and a cohort of different people, from a gallery's `sample`.

    Args:
        embeddings: [n, d], as the model gives them with no camera. There must be at least one.
        cameras: each one's camera, or "".
        calibration: the model's own.
        people: each one's label, or "". Two labels need not be two people.
        apart: [n, n], true for those to be kept as different people.
        offsets: those of the cameras that the model was adapted to.
        simultaneous: [n, n], true for tracks seen together. Unlike two names, these cannot be one person.

    Attributes:
        visitors: the positions of one embedding for each person in each camera.
        members: the positions of the cohort's embeddings.
        people: for each member, a number that it shares with its repeats.
    """

    def __init__(
        self,
        embeddings: np.ndarray,
        cameras: np.ndarray,
        calibration: Calibration,
        people: np.ndarray | None = None,
        apart: np.ndarray | None = None,
        offsets: Offsets | None = None,
        simultaneous: np.ndarray | None = None,
    ) -> None:
        count, size = embeddings.shape
        labels = np.full(count, "") if people is None else people
        known = np.zeros((count, count), bool) if apart is None else apart
        self.calibration, self.basis = calibration, quality_basis(calibration, size)

        def people_among(rows: np.ndarray, units: np.ndarray) -> np.ndarray:
            return group_repeats(units, labels[rows], known[np.ix_(rows, rows)], usual_scale(calibration))

        # Each person counts once in a camera, so that a frequent visitor is not taken for its bias.
        by_camera = (np.flatnonzero(cameras == camera) for camera in np.unique(cameras))
        self.visitors = np.concatenate(
            [own[firsts(people_among(own, directions(embeddings[own], self.basis)))] for own in by_camera]
        )
        self.bias = CameraBias.learn(embeddings[self.visitors], cameras[self.visitors], offsets)
        self.camera_axes, self.likely_offsets = self.bias.guesser(embeddings[self.visitors], cameras[self.visitors])
        self.members = members = subsample(np.arange(count), COHORT_SIZE)
        self._rows = self.bias.rows(cameras[members])
        self._units = self.units(embeddings[members], self._rows)
        self.people = people_among(members, self._units)
        self._simultaneous = None if simultaneous is None else simultaneous[np.ix_(members, members)]
        self._measure(np.ones(len(members), bool))

    def among(self, cameras: Sequence[str]) -> "Strangers":
        """Return what strangers look like in some of the cameras, for a search of those alone."""
        if not (chosen := np.isin(self._rows, self.bias.rows(cameras))).any():
            return self
        narrowed = copy(self)
        narrowed._measure(chosen)
        return narrowed

    def _measure(self, chosen: np.ndarray) -> None:
        units, people = self._units[chosen], np.unique(self.people[chosen], return_inverse=True)[1]
        self.cohort = Cohort(units, people, self.calibration)
        self.camera_levels = self._camera_levels(units, self._rows[chosen], people)
        self._nearest_strangers = np.zeros(0)
        if self.cautious and self._simultaneous is not None:
            apart = self._simultaneous[np.ix_(chosen, chosen)]
            self._nearest_strangers = np.where(apart, fisher(units @ units.T), -np.inf).max(axis=1)[apart.any(axis=1)]

    @property
    def cautious(self) -> bool:
        """Whether too few different people were seen to know strangers well, so that thresholds are tightened."""
        return self.cohort.size < ENOUGH_PEOPLE

    def _camera_levels(self, units: np.ndarray, rows: np.ndarray, people: np.ndarray) -> np.ndarray:
        """Return [query's camera, entry's camera]: how much more alike their strangers are than the query's others."""
        cosines, different = units @ units.T, np.not_equal.outer(people, people)
        alike = different & (cosines > np.quantile(cosines[different], HIGH_QUANTILE)) if different.any() else different
        in_camera = np.eye(len(self.bias.table), dtype=np.float32)[rows]
        # A person's repeats add pairs, but no evidence.
        events = in_camera.T @ alike @ in_camera * (self.cohort.size / len(people))
        expected = np.outer(events.sum(axis=1), in_camera.mean(axis=0))
        levels = self.cohort.scale * np.log((events + EVENTS_FOR_HALF) / (expected + EVENTS_FOR_HALF))
        levels[NEUTRAL] = 0
        return levels.astype(np.float32)

    def units(self, embeddings: Any, rows: Any, xp: Any = np) -> Any:
        """Return embeddings [..., d] at unit length, without their cameras' biases or the marks of poor crops."""
        centred = embeddings - xp.take(self.bias.table, rows, axis=0)
        guessed = xp.matmul(xp.matmul(centred, self.camera_axes), self.likely_offsets)
        return directions(xp.where(rows[..., None] == NEUTRAL, centred - guessed, centred), self.basis, xp)

    def judge(
        self, queries: Any, rows: Any, candidates: Candidates, false_alarms: float, searched: int, xp: Any = np
    ) -> Verdicts:
        """Return distances and thresholds by which a stranger gets any match `false_alarms` of the time.

        Args:
            queries: [q, d], as the model gives them with no camera.
            rows: [q], their cameras, from `bias.rows`.
            candidates: the entries to judge.
            false_alarms: the share of strangers that may be matched.
            searched: how many entries the candidates were chosen from.
            xp: NumPy, or `keras.ops` for tensors.
        """
        queries, rows = queries[:, None], rows[:, None]
        units = self.units(queries, rows, xp)
        by_cameras = xp.take(self.camera_levels.ravel(), rows * len(self.camera_levels) + candidates.rows)
        similarity = fisher(xp.sum(units * candidates.units, axis=-1), xp)
        similarity -= ENTRY_WEIGHT * candidates.commonness + by_cameras

        tail = self.cohort.tail(units, xp)
        people_searched = searched * self.cohort.size / len(self.cohort.people)
        limit = tail.limit(pair_rate(false_alarms, people_searched))
        if len(self._nearest_strangers):
            # A few people show no tail, but a match must at least be closer than their own certain strangers are.
            limit = xp.maximum(limit, np.quantile(self._nearest_strangers, 1 - false_alarms, method="higher"))
        standard = self.calibration.threshold(0.5) - self.calibration.deviation * tail.deviations(similarity)

        # An indexed image matches itself, whichever camera it is now said to come from.
        as_indexed = xp.sum((self.units(queries, candidates.rows, xp) - candidates.units) ** 2, axis=-1)
        same_image = as_indexed < SAME_IMAGE
        return Verdicts(
            distance=xp.where(same_image, as_indexed, xp.maximum(2 - 2 * xp.tanh(similarity), SAME_IMAGE)),
            threshold=xp.maximum(2 - 2 * xp.tanh(limit), SAME_IMAGE),
            standard_distance=xp.where(same_image, 0.0, xp.maximum(standard, 0.0)),
        )
