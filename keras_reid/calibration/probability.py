"""Fitting the match probability and the thresholds, with TensorFlow Probability."""

from typing import Any

import numpy as np
import scipy.optimize

from keras_reid.calibration.thresholds import Calibration, tfp

EVENTS_TO_SUPPORT_A_RATE = 10


def calibrate(same: np.ndarray, different: np.ndarray, people: int) -> Calibration:
    """Calibrate on the distances between held-out pairs of one person, and of different people."""
    rates = np.geomspace(min(EVENTS_TO_SUPPORT_A_RATE / len(different), 0.25), 0.5, 24)
    slope, intercept = _logistic(same, different)
    return Calibration(
        slope=slope,
        intercept=intercept,
        people=people,
        same_pairs=len(same),
        different_pairs=len(different),
        rates=rates.tolist(),
        thresholds=np.quantile(different, rates).tolist(),
    )


def _logistic(same: np.ndarray, different: np.ndarray) -> tuple[float, float]:
    """Fit log odds that fall with distance, as two Gaussians' likelihood ratio does, at even prior odds."""
    centre, scale = (same.mean() + different.mean()) / 2, max(float(different.std()), 1e-6)
    z = (np.concatenate([same, different]).astype(np.float64) - centre) / scale
    counts = np.array([len(same), len(different)])
    # Platt's targets stop short of 0 and 1, so a small set that separates perfectly is not taken for certainty.
    doubt = 1 / (len(same) + 2)
    targets, weights = (np.repeat([1 - doubt, doubt * counts[0] / counts[1]], counts), np.repeat(0.5 / counts, counts))

    def loss(line: np.ndarray) -> tuple[float, Any]:
        match = tfp().distributions.Bernoulli(logits=line[1] - line[0] * z, dtype=np.float64)
        errors = weights * (match.mean().numpy() - targets)
        return -float(weights @ match.log_prob(targets).numpy()), [-errors @ z, errors.sum()]

    slope, offset = scipy.optimize.minimize(loss, [1.0, 0.0], jac=True, bounds=[(1e-3, None), (None, None)]).x
    return float(slope / scale), float(offset + slope * centre / scale)
