"""A gallery's search, in a graph."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from keras import ops

from keras_reid.calibration.strangers import CANDIDATES, Candidates, Strangers
from keras_reid.calibration.thresholds import FALSE_ALARMS
from keras_reid.models.cameras import camera_rows


class Enrolled(NamedTuple):
    """A gallery to be served, as its `Catalogue` has it."""

    ids: list[str]
    units: np.ndarray
    rows: np.ndarray
    strangers: Strangers
    top: int


class Ranking:
    """Holds a gallery in variables, because a graph's constants may not pass 2 GB."""

    def __init__(self, gallery: Enrolled) -> None:
        arrays = gallery.ids, gallery.units, gallery.rows, gallery.strangers.cohort.units
        self.variables = [tf.Variable(array, trainable=False) for array in arrays]
        self.count, self.top = len(gallery.ids), min(gallery.top, len(gallery.ids))
        self.strangers = copy(gallery.strangers)
        self.strangers.cohort = copy(self.strangers.cohort)
        self.ids, self.units, self.rows, self.strangers.cohort.units = self.variables

    def __call__(self, embeddings: Any, cameras: Any) -> dict[str, Any]:
        """Return `ids`, `distance`, `probability` and `match` [q, top], for embeddings [q, d] and cameras [q]."""
        strangers, rows = self.strangers, camera_rows(self.strangers.bias, cameras)
        cosines = tf.matmul(strangers.units(embeddings, rows, ops), self.units, transpose_b=True)
        found = tf.math.top_k(cosines, min(max(self.top, CANDIDATES), self.count)).indices
        units = tf.gather(self.units, found)
        candidates = Candidates(units, tf.gather(self.rows, found), strangers.cohort.commonness(units, ops))
        verdicts = strangers.judge(embeddings, rows, candidates, FALSE_ALARMS, self.count, ops)
        order = tf.math.top_k(-verdicts.distance, self.top).indices
        found, distance, standard_distance = (
            tf.gather(x, order, batch_dims=1) for x in (found, verdicts.distance, verdicts.standard_distance)
        )
        return {
            "ids": tf.gather(self.ids, found),
            "distance": distance,
            "probability": strangers.calibration.probability(standard_distance),
            "match": distance < verdicts.threshold,
        }
