"""Choosing the entries from which a gallery's cameras and strangers are learnt."""

import numpy as np

from keras_reid.calibration.cohort import COHORT_SIZE, subsample

LEAST_FOR_A_CAMERA, MOST_CAMERAS = 128, 64
SIGNIFICANT_BITS = 5


def sample(cameras: np.ndarray) -> np.ndarray:
    """Return the rising positions of some entries from each of the busiest cameras, given every entry's camera.

    The sample stays the same until a camera has grown by 3 to 6%, so that most additions leave nothing to relearn.
    """
    names, counts = np.unique(cameras, return_counts=True)
    busiest = np.argsort(-counts, kind="stable")[:MOST_CAMERAS]
    quota = max(COHORT_SIZE // len(busiest), LEAST_FOR_A_CAMERA)
    settled = [np.flatnonzero(cameras == names[own])[: _rounded_down(int(counts[own]))] for own in busiest]
    return np.sort(np.concatenate([subsample(positions, quota) for positions in settled]))


def _rounded_down(count: int) -> int:
    dropped_bits = max(count.bit_length() - SIGNIFICANT_BITS, 0)
    return count >> dropped_bits << dropped_bits
