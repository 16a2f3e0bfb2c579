"""The scale on which strangers are compared.

Similarity is the Fisher transform of the cosine. Another camera or poorer crops move strangers' similarities along
this scale and hardly change their spread, and their upper tail is a logistic distribution's.
"""

from typing import Any

import numpy as np

from keras_reid.calibration.thresholds import Calibration

MAX_COSINE = 0.9999
LOGISTIC_DEVIATION = np.pi / 3**0.5  # at a scale of 1
LEAST_USUAL_SCALE = 0.074  # other cameras may spread strangers more widely than the validation cameras did
VALUES_FOR_A_SHIFT = 8
NEARER_HALF = 0.85  # the whole spread, over that of the nearer half, which lookalikes stretch


def fisher(cosines: Any, xp: Any = np) -> Any:
    """Return the similarities of some cosines."""
    return xp.arctanh(xp.clip(cosines, -MAX_COSINE, MAX_COSINE))


def lengths(rows: Any, xp: Any = np) -> Any:
    """Return the lengths of [..., d] as [..., 1], never 0."""
    return xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True) + 1e-12)


def usual_level(calibration: Calibration) -> float:
    """Return the median similarity of strangers among the model's validation people."""
    return float(fisher(max(1 - calibration.threshold(0.5) / 2, 0))) if calibration.rates else 0.0


def usual_scale(calibration: Calibration) -> float:
    """Return the logistic scale to expect of strangers' similarities, before any are seen."""
    # Once centred, strangers lie at right angles, so their usual distance stands for a cosine of 0.
    deviation = calibration.deviation / (max(calibration.threshold(0.5), 1e-6) if calibration.rates else 2)
    return float(np.clip(NEARER_HALF * deviation / LOGISTIC_DEVIATION, LEAST_USUAL_SCALE, 2 * LEAST_USUAL_SCALE))


def quality_basis(calibration: Calibration, size: int) -> np.ndarray:
    """Return orthonormal columns [size, k] along which the quality of crops moves embeddings."""
    shifts = np.reshape(calibration.quality_shifts, (-1, size))
    spared = size // VALUES_FOR_A_SHIFT  # A small embedding has no directions to spare.
    return np.linalg.qr(shifts.T).Q[:, :spared].astype(np.float32)


def directions(embeddings: Any, basis: Any, xp: Any = np) -> Any:
    """Return embeddings [..., d] at unit length, without what lies along `basis`."""
    kept = embeddings - xp.matmul(xp.matmul(embeddings, basis), xp.transpose(basis))
    return kept / lengths(kept, xp)
