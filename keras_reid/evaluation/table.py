"""The RTL paper's comparison of end-to-end (B) and hybrid (H) models at each tap."""

from collections.abc import Collection
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from keras_reid.data.records import Dataset
from keras_reid.errors import InputError
from keras_reid.evaluation.testing import Test, from_descriptors
from keras_reid.layers.embedding import Embedder
from keras_reid.layers.kernel import kernel_distance
from keras_reid.models.catalogue import CATALOGUE, HEAD_TAP
from keras_reid.models.model import Model
from keras_reid.models.weights import is_head
from keras_reid.ranking.cmc import rank
from keras_reid.settings.schema import Metric, Train
from keras_reid.training.fitting import Fitter
from keras_reid.training.people import Describer, People

METHODS = {"B": "euclidean", "H": "xqda"}


def tap_table(model: Model, dataset: Dataset, people: People, only: Collection[str] = ()) -> dict[str, dict[str, Any]]:
    """Return the figures of B7 to H4, or of another backbone's taps, with metrics fitted on `people`."""
    card, weights = model.card, model.network_weights
    if card.network.backbone == "none":
        raise InputError("table=true compares a network's taps, and this model has no network.")
    has_fc7 = any(map(is_head, weights))
    taps = [*([HEAD_TAP] if has_fc7 else []), *reversed(CATALOGUE[card.network.backbone].taps)]
    descriptor = card.descriptor.replace(taps=taps, heads=False, lomo=False, sub_models="stripes")
    describer = Describer(Train(network=card.network, descriptor=descriptor, cache_mb=2048), people, weights)
    samples, test, table = describer.samples(Metric().samples), Test(dataset), {}
    for (letter, method), tap in product(METHODS.items(), taps):
        name = letter + tap[-1] if card.network.backbone == "vgg16" else f"{letter} {tap}"
        if only and name not in only:
            continue
        metric = Metric.model_validate({"method": method, "size": 0, "whiten": 0, "normalise": False})
        fitter = Fitter(replace(samples, pooled={tap: samples.pooled[tap]}), "stripes", metric)
        embedder = Embedder(*fitter.fit(fitter.choose(), np.ones_like(samples.held_out)), "stripes", normalise=False)
        table[name] = _figures(embedder, tap, describer, test, dataset.multi_shot)
    return table


def _figures(embedder: Embedder, tap: str, describer: Describer, test: Test, by_frame: bool) -> dict[str, Any]:
    def embed(items: Any, owners: np.ndarray | None) -> dict[str, np.ndarray]:
        return from_descriptors(
            describer.network(items, [tap]), owners, embedder, describer.settings.descriptor.pooling
        )

    embeddings, rankings = test.rankings(embed, by_frame)
    queries, gallery = embeddings[test.query], embeddings[test.gallery]
    widths = embedder.widths(describer.network([test.tracklets[0].frames[:1]], [tap]))
    kernel = rank([np.asarray(kernel_distance(queries, gallery, queries, widths))], *test.sides)
    first, *_ = rankings.values()
    figures = {key: value for key, value in first.accuracy().items() if key != "cmc"}
    return figures | {
        "pooled_rank1": test.rank(embeddings).accuracy()["rank1"],
        "kernel_rank1": kernel.accuracy()["rank1"],
    }
