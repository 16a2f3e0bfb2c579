"""What a model keeps of unlabelled tracks: where each camera's embeddings lie."""

from collections import Counter

import numpy as np

from keras_reid.calibration.cameras import Offsets
from keras_reid.calibration.strangers import Strangers
from keras_reid.calibration.thresholds import Calibration

LEAST_PEOPLE = 5  # The mean of fewer would be someone's features, which a model must not hold.


def camera_offsets(embeddings: np.ndarray, cameras: np.ndarray, calibration: Calibration) -> Offsets:
    """Return the offsets of the cameras that saw enough different people, from embeddings [n, d]."""
    people = Counter(cameras[Strangers(embeddings, cameras, calibration).visitors])
    busy = np.isin(cameras, [camera for camera, count in people.items() if count >= LEAST_PEOPLE])
    return Strangers(embeddings[busy], cameras[busy], calibration).bias.offsets if busy.any() else {}
