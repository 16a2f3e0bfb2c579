"""How a model's embeddings move when crops are poor. Poor crops look alike, whoever is in them."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageFilter

from keras_reid.data.images import Frame, read_image

DEGRADATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "24x64": lambda image: image.resize((24, 64)),
    "16x40": lambda image: image.resize((16, 40)),
    "grey": lambda image: image.convert("L"),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(image.height / 64)),
}


def quality_shifts(embed: Callable[[list[Image.Image]], np.ndarray], frames: Sequence[Frame]) -> list[list[float]]:
    """Return `Calibration.quality_shifts`: each degradation's mean effect on the embeddings of a few hundred crops."""
    images = [Image.fromarray(read_image(frame)) for frame in frames]
    shifts = np.array([embed(list(map(degrade, images))).mean(axis=0) for degrade in DEGRADATIONS.values()], float)
    return (shifts - embed(images).mean(axis=0)).round(4).tolist()
