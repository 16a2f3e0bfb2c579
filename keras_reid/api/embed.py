"""Embedding a dataset into an .npz file."""

from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.api.outputs import is_embeddings
from keras_reid.datasets import read_dataset
from keras_reid.files import atomic, require_replaceable
from keras_reid.models.model import ReIDModel, load, name_of
from keras_reid.settings.commands import Embed
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath
from keras_reid.training.cluster import cluster, on_every_worker


@takes(Embed)
@on_every_worker
def embed(model: StrPath | ReIDModel, data: StrPath, **values: Any) -> Path:
    """Write `embeddings`, `paths`, `people` and `cameras` to `out`, one row for each tracklet.

    Returns:
        The .npz file.
    """
    workers = cluster()
    settings = check(Embed, values, {"model": name_of(model), "data": data})
    require_replaceable(Path(settings.out), is_embeddings, "out")
    loaded, dataset = load(model, settings.precision), read_dataset(settings.source())
    embeddings = workers.share(
        lambda own: {"embeddings": loaded.embed(own, [tracklet.camera for tracklet in own])}, dataset.tracklets
    )["embeddings"]
    paths, people, cameras = zip(*((t.name, t.person, t.camera) for t in dataset.tracklets), strict=True)
    if workers.is_chief:
        with atomic(Path(settings.out)) as scratch:
            np.savez(scratch, embeddings=embeddings, paths=paths, people=people, cameras=cameras)
    return Path(settings.out)
