"""The RTL paper's comparison of end-to-end (B) and hybrid (H) models at each tap."""

from collections.abc import Collection
from itertools import product
from typing import Any

import numpy as np

from keras_reid.data.records import Dataset
from keras_reid.errors import InputError
from keras_reid.evaluation.testing import Test
from keras_reid.layers.kernel import kernel_distance
from keras_reid.models.backbones.registry import BACKBONES, HEAD_TAP, NO_BACKBONE
from keras_reid.models.stored import HEAD_PREFIX, StoredModel, holds
from keras_reid.models.weights import network_weights
from keras_reid.ranking.cmc import rank
from keras_reid.settings.schema import Metric, Train
from keras_reid.training.fitting import Fitter
from keras_reid.training.people import People
from keras_reid.training.samples import FeatureCache

METHODS = {"B": "euclidean", "H": "xqda"}


def tap_table(model: StoredModel, dataset: Dataset, people: People, only: Collection[str] = ()) -> dict[str, Any]:
    """Return the accuracy of B7 to H4, or of another backbone's taps, with metrics fitted on `people`."""
    network, weights = model.card.network, network_weights(model)
    if network.backbone == NO_BACKBONE:
        raise InputError("table=true compares a network's taps, and this model has no network.")
    taps = [HEAD_TAP] * holds(weights, HEAD_PREFIX) + BACKBONES[network.backbone].taps[::-1]
    descriptor = model.card.descriptor.replace(taps=taps, heads=False, lomo=False, sub_models="stripes")
    cache = FeatureCache(Train(network=network, descriptor=descriptor, cache_mb=2048), people, weights)
    samples, test, table = cache.samples(Metric().samples), Test(dataset), {}
    for (letter, method), tap in product(METHODS.items(), taps):
        name = letter + tap[-1] if network.backbone == "vgg16" else f"{letter} {tap}"
        if only and name not in only:
            continue
        metric = Metric(size=0, whiten=0, normalise=False).replace(method=method)
        tested = test.of_refit(Fitter(samples.of_taps([tap]), descriptor, metric), cache)
        queries, gallery = tested.embeddings[test.query], tested.embeddings[test.gallery]
        kernel = rank([np.asarray(kernel_distance(queries, gallery, queries, tested.widths))], *test.sides)
        table[name] = {key: value for key, value in tested.accuracy().items() if key != "cmc"} | {
            "pooled_rank1": test.rank(tested.embeddings).accuracy()["rank1"],
            "kernel_rank1": kernel.accuracy()["rank1"],
        }
    return table
