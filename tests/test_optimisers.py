import keras
import numpy as np
import pytest
from support import TINY

from keras_reid.models.features import FeatureExtractor
from keras_reid.models.weights import base_weights
from keras_reid.settings.schema import Train, Training
from keras_reid.training.optimisers import learning_rates, optimiser_for
from keras_reid.training.run import layered


def keras_own(kind, rate):
    schedule = keras.optimizers.schedules.CosineDecay(rate / 25, 18, warmup_target=rate, warmup_steps=2)
    return keras.optimizers.SGD(rate, 0.9) if kind == "sgd" else keras.optimizers.AdamW(schedule, weight_decay=0.05)


@pytest.mark.parametrize("kind", ["adamw", "sgd"])
def test_each_weight_moves_as_under_keras_own_optimiser_at_its_rate(kind):
    random, rates = np.random.default_rng(0), [0.1, 0.003]
    start = random.normal(size=(2, 4, 3)).astype("float32")
    ours, theirs = ([keras.Variable(x) for x in start] for _ in range(2))
    optimiser = optimiser_for(Training(optimiser=kind, steps=[20] * 4), 1, ours, rates)
    references = [keras_own(kind, rate) for rate in rates]
    for gradients in random.normal(size=(20, 2, 4, 3)).astype("float32"):
        optimiser.apply(list(map(keras.ops.array, gradients)), ours)
        for reference, gradient, weight in zip(references, gradients, theirs, strict=True):
            reference.apply([keras.ops.array(gradient)], [weight])
    np.testing.assert_allclose(np.array(ours) - start, np.array(theirs) - start, rtol=1e-3, atol=1e-6)


def test_rates_fall_with_depth_and_the_lowest_layers_stay_frozen():
    given = {"rates": [1, 1, 0.5, 0.01], "added_rate": 0.2, "layer_decay": 0.5, "frozen": 3}
    settings = layered(TINY | {"network.backbone": "dinov2", "training": given}, Train)
    extractor = FeatureExtractor(settings.network, ["fc7"], base_weights(settings.network), new_units=True)
    by_layer = [
        {name.partition("/")[0]: rate for name, rate in learning_rates(settings.training, stage, extractor).items()}
        for stage in (3, 4)
    ]
    added = ["heads", *(f"unit_block{number}" for number in (4, 6, 8, 10))]
    assert by_layer[0] == dict.fromkeys(added, 0.5)
    assert by_layer[1] == dict.fromkeys(added, 0.2) | {f"block{10 - n}": 0.01 * 0.5**n for n in range(9)}
