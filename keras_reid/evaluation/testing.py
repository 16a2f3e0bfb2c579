"""Embedding and ranking a dataset's test people."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from keras_reid.data.records import Dataset, labels_of
from keras_reid.files import Arrays
from keras_reid.layers.pooling import pool
from keras_reid.models.model import ReIDModel
from keras_reid.ranking.cmc import Labels, Ranking, rank
from keras_reid.ranking.distances import distance_blocks
from keras_reid.ranking.protocols import frame_protocols
from keras_reid.training.cluster import cluster
from keras_reid.training.fitting import Fitter
from keras_reid.training.samples import FeatureCache, Frames


class Tested(NamedTuple):
    embeddings: np.ndarray  # of the test tracklets
    widths: Sequence[int]  # of each sub-model's part of them
    rankings: dict[str, Ranking]  # by protocol: the headline one first, and whole tracklets last

    def accuracy(self) -> dict[str, Any]:
        return next(iter(self.rankings.values())).accuracy()


class Test:
    """A dataset's test tracklets, and which of them are queries and gallery."""

    def __init__(self, dataset: Dataset) -> None:
        self.tracklets, self.multi_shot = dataset.test, dataset.multi_shot
        people, views, self.cross_camera = labels_of(self.tracklets)
        self.labels = Labels(people, views)
        splits = np.array([tracklet.split for tracklet in self.tracklets])
        self.query, self.gallery = np.flatnonzero(splits != "gallery"), np.flatnonzero(splits != "query")
        self.sides = self.labels.take(self.query), self.labels.take(self.gallery)

    def rank(self, embeddings: np.ndarray) -> Ranking:
        return rank(distance_blocks(embeddings[self.query], embeddings[self.gallery]), *self.sides)

    def of_model(self, model: ReIDModel) -> Tested:
        if self.multi_shot:
            extract = partial(cluster().share, model.streamer.pooled)
            return self._by_frame(extract, model.project, model.card.descriptor.pooling, model.widths)
        embeddings = cluster().share(lambda own: {"embeddings": model.embed(own)}, self.tracklets)["embeddings"]
        return self._by_tracklet(embeddings, model.widths)

    def of_refit(self, fitter: Fitter, cache: FeatureCache) -> Tested:
        """Fit another metric on a network's features, and test that."""
        projection, pooled = fitter.fit_metric().projection(), fitter.samples.pooled
        widths = projection.widths({tap: x.shape[1:] for tap, x in pooled.items()})
        extract = partial(cache.features, taps=list(pooled))
        if self.multi_shot:
            return self._by_frame(extract, projection, fitter.descriptor.pooling, widths)
        return self._by_tracklet(np.asarray(projection(extract([t.frames for t in self.tracklets]))), widths)

    def _by_tracklet(self, embeddings: np.ndarray, widths: Sequence[int]) -> Tested:
        name = "cross-camera" if self.cross_camera else "single-camera (not a cross-camera test)"
        return Tested(embeddings, widths, {name: self.rank(embeddings)})

    def _by_frame(
        self,
        extract: Callable[[list[Frames]], Arrays],
        project: Callable[..., Any],
        pooling: str,
        widths: Sequence[int],
    ) -> Tested:
        features = extract([(frame,) for tracklet in self.tracklets for frame in tracklet.frames])
        ids = np.repeat(np.arange(len(self.tracklets)), [len(tracklet.frames) for tracklet in self.tracklets])
        is_probe = np.isin(np.arange(len(self.tracklets)), self.query)
        rankings = frame_protocols(np.asarray(project(features)), ids, self.labels, is_probe)
        embeddings = np.asarray(project(pool(features, ids, pooling)))
        return Tested(embeddings, widths, rankings | {"pooled tracklets, as served": self.rank(embeddings)})
