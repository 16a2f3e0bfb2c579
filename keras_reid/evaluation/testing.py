"""Embedding and ranking a dataset's test people."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_reid.data.records import Dataset, labels_of
from keras_reid.files import Arrays
from keras_reid.layers.frames import pool
from keras_reid.models.model import Model
from keras_reid.ranking.cmc import Labels, Ranking, rank
from keras_reid.ranking.distances import distance_blocks
from keras_reid.ranking.protocols import frame_protocols
from keras_reid.training.cluster import cluster

Embed = Callable[[Sequence[Sequence[str]], np.ndarray | None], Arrays]


class Test:
    """A dataset's test tracklets, and which of them are queries and gallery."""

    def __init__(self, dataset: Dataset) -> None:
        self.tracklets = dataset.test
        people, views, self.cross_camera = labels_of(self.tracklets)
        self.labels = Labels(people, views)
        splits = np.array([tracklet.split for tracklet in self.tracklets])
        self.query, self.gallery = np.flatnonzero(splits != "gallery"), np.flatnonzero(splits != "query")
        self.sides = self.labels.take(self.query), self.labels.take(self.gallery)

    def rank(self, embeddings: np.ndarray) -> Ranking:
        return rank(distance_blocks(embeddings[self.query], embeddings[self.gallery]), *self.sides)

    def rankings(self, embed: Embed, by_frame: bool) -> tuple[np.ndarray, dict[str, Ranking]]:
        """Return the tracklets' embeddings and each protocol's ranking, the headline one first."""
        if not by_frame:
            embeddings = embed([tracklet.frames for tracklet in self.tracklets], None)["tracklets"]
            name = "cross-camera" if self.cross_camera else "single-camera (not a cross-camera test)"
            return embeddings, {name: self.rank(embeddings)}
        owners = np.repeat(np.arange(len(self.tracklets)), [len(tracklet.frames) for tracklet in self.tracklets])
        both = embed([(frame,) for tracklet in self.tracklets for frame in tracklet.frames], owners)
        probe = np.isin(np.arange(len(self.tracklets)), self.query)
        rankings = frame_protocols(both["frames"], owners, self.labels, probe)
        return both["tracklets"], rankings | {"pooled tracklets, as served": self.rank(both["tracklets"])}


def embed_with(model: Model) -> Embed:
    def embed(items: Sequence[Sequence[str]], owners: np.ndarray | None) -> Arrays:
        if owners is None:
            return cluster().share(lambda own: {"tracklets": model.embed(own)}, items)
        return from_descriptors(
            cluster().share(model.streamer.describe, items), owners, model.project, model.card.descriptor.pooling
        )

    return embed


def from_descriptors(described: Arrays, owners: np.ndarray | None, project: Callable[..., Any], pooling: str) -> Arrays:
    """Embed described tracklets, or with `owners` both the described frames and their pooled tracklets."""
    if owners is None:
        return {"tracklets": np.asarray(project(described))}
    return {
        "frames": np.asarray(project(described)),
        "tracklets": np.asarray(project(pool(described, owners, pooling))),
    }
