"""What a model keeps of unlabelled tracks: where each camera's embeddings lie, and how near strangers come."""

from collections import Counter
from typing import Any

import numpy as np

from keras_reid.calibration.cameras import CameraBias, Offsets
from keras_reid.calibration.similarity import lengths
from keras_reid.calibration.strangers import Strangers
from keras_reid.calibration.thresholds import Calibration
from keras_reid.errors import InputError
from keras_reid.ranking.distances import distances

LEAST_PEOPLE = 5  # The mean of fewer would be someone's features, which a model must not hold.
NEAR_RATE = 0.02


def without_bias(embeddings: Any, bias: CameraBias, rows: Any, xp: Any = np) -> Any:
    """Subtract the biases in `rows` [n] from embeddings [n, d], and give each its length back."""
    moved = embeddings - xp.take(bias.table, rows, axis=0)
    return moved * (lengths(embeddings, xp) / lengths(moved, xp))


def adapted(embeddings: np.ndarray, cameras: np.ndarray, calibration: Calibration) -> tuple[Offsets, Calibration]:
    """Return the offsets of the cameras that saw enough people, and a calibration moved to their strangers."""
    people = Counter(cameras[Strangers(embeddings, cameras, calibration).visitors])
    busy = [camera for camera, count in people.items() if camera and count >= LEAST_PEOPLE]
    if len(busy) < 2:
        raise InputError(f"Under two cameras saw {LEAST_PEOPLE} different people. Give more tracklets.")
    embeddings, cameras = (x[np.isin(cameras, busy)] for x in (embeddings, cameras))
    strangers = Strangers(embeddings, cameras, calibration)
    bias = CameraBias.of(strangers.bias.offsets, embeddings.shape[1])
    plain = embeddings[strangers.members]
    moved = without_bias(plain, bias, bias.rows(cameras[strangers.members]))
    # The thresholds must hold whether or not the cameras are given.
    nearer = np.minimum(distances(plain, plain), distances(moved, moved))
    different = nearer[np.not_equal.outer(strangers.people, strangers.people)]
    return bias.offsets, _moved(calibration, different) if len(different) else calibration


def _moved(calibration: Calibration, different: np.ndarray) -> Calibration:
    """Shift and stretch a calibration so that its usual and its near strangers lie where these distances' do."""
    near, usual = np.quantile(different, [NEAR_RATE, 0.5]).tolist()
    stretch = max(usual - near, 1e-6) / max(calibration.threshold(0.5) - calibration.threshold(NEAR_RATE), 1e-6)

    def moved(distance: float) -> float:
        return max(usual + stretch * (distance - calibration.threshold(0.5)), distance / 100)

    slope = calibration.slope / stretch
    line = {"slope": slope, "intercept": slope * moved(calibration.even_odds)}
    return calibration.model_copy(update=line | {"thresholds": list(map(moved, calibration.thresholds))})
