import json
from pathlib import Path

import keras
import numpy as np
import pytest
import reference
import safetensors.numpy
from support import frames, needs_weights

from keras_reid import InputError
from keras_reid.layers import LOMO, ResidualUnit
from keras_reid.layers.frames import Shrink, load_frames
from keras_reid.layers.projection import sub_models
from keras_reid.models.backbone import Backbone
from keras_reid.models.backbones.registry import BACKBONES
from keras_reid.models.features import FeatureExtractor
from keras_reid.models.weights import arrays_of, base_weights, download
from keras_reid.settings.schema import Network


def tiny(backbone, **changes):
    return Network(backbone=backbone, weights="random", thin=8, height=128, width=64, stripes=7).replace(**changes)


def describe(network, weights, precision="float32"):
    extractor = FeatureExtractor(network, BACKBONES[network.backbone].taps, weights, precision)
    return {tap: np.asarray(x) for tap, x in extractor(np.stack(frames(0, count=2)).astype("float32")).items()}


@pytest.mark.parametrize("geometry", ["cheap", "paper"])
def test_vgg16_matches_an_independent_forward_pass(geometry, tmp_path):
    random, weights, channels = np.random.default_rng(0), {}, 3
    for index, width in zip(
        (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), [8, 8, 16, 16, 32, 32, 32] + [64] * 6, strict=True
    ):
        weights[f"features.{index}.weight"] = random.normal(0, (4.5 * channels) ** -0.5, (width, channels, 3, 3))
        weights[f"features.{index}.bias"], channels = random.normal(0, 0.1, width), width
    safetensors.numpy.save_file(weights, tmp_path / "vgg.safetensors")
    network = tiny("vgg16", geometry=geometry, weights=str(tmp_path / "vgg.safetensors"))
    found = describe(network, base_weights(network))
    for tap, expected in zip(("pool4", "pool5"), reference.vgg16(frames(0)[0], weights, geometry), strict=True):
        np.testing.assert_allclose(found[tap][0], expected, rtol=1e-3, atol=1e-3)
    with pytest.raises(InputError, match="does not hold resnet18"):
        base_weights(network.replace(backbone="resnet18"))


@pytest.mark.real_weights
@pytest.mark.parametrize("backbone", ["resnet18", "resnet50", "mobilenetv3", "dinov2"])
def test_backbones_match_their_reference_implementations(backbone):
    """The expected values are timm's and transformers', written by tools/backbone_reference.py."""
    with needs_weights():
        download(backbone)
    expected = json.loads(Path(__file__).with_name("backbone_reference.json").read_text())[backbone]
    height, width = (168, 70) if backbone == "dinov2" else (128, 64)
    network = Network(backbone=backbone, height=height, width=width, stripes=4)
    image = (np.arange(height * width * 3) ** 2 % 251).reshape(1, height, width, 3).astype("float32")
    found = FeatureExtractor(network, list(expected), base_weights(network))(image)
    for tap, values in expected.items():
        np.testing.assert_allclose(np.asarray(found[tap]).reshape(4, 4, -1).mean(2), values, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("geometry", ["cheap", "paper"])
def test_full_size_vgg16_has_ten_units_and_7_by_3_by_512_taps(geometry):
    network = Network(backbone="vgg16", height=128, width=64, stripes=7, geometry=geometry, unit="paper")
    network = network.replace(weights="random")
    extractor = FeatureExtractor(network, ["pool4", "pool5", "fc7"], base_weights(network), new_units=True)
    model = extractor.backbone
    assert sum(isinstance(layer, ResidualUnit) for layer in model.layers) == 10
    assert model.get_layer("unit_5_3").output.shape == (None, 7, 3, 512)
    assert dict(extractor.shapes) == {
        "pool4": (7, 1536),
        "pool5": (7, 1536),
        "fc7": (7, 128),
    }
    assert not any(layer.name == "features_24" for layer in Backbone(network, ["pool4"], True).layers)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_inserting_units_changes_no_output(backbone):
    network = tiny(backbone)
    base = base_weights(network)
    units = arrays_of(FeatureExtractor(network, BACKBONES[backbone].taps, base, new_units=True).named_weights("units"))
    plain, adapted = describe(network, base), describe(network, base | units)
    assert units
    for tap, x in plain.items():
        assert x.std() > 0
        np.testing.assert_allclose(adapted[tap], x, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("kind", ["identity", "normalised", "paper"])
def test_a_unit_learns_and_saves_inside_another_model(kind, tmp_path):
    x = np.random.default_rng(0).random((4, 6, 6, 8), "float32")
    model = keras.Sequential([keras.Input((6, 6, 8)), ResidualUnit(kind, seed=1)])
    model.compile("adam", "mse")
    assert model.train_on_batch(x, 2 * x) > 0
    assert not np.allclose(model(x), x)
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))


@pytest.mark.parametrize(("size", "length"), [((128, 48), 26960), ((160, 60), 35722)])
def test_lomo_matches_a_plain_version(size, length):
    images = load_frames(frames(3) + frames(4), size)
    found = np.asarray(LOMO()(images))
    assert found.shape == (2, length)
    for image, row in zip(images, found, strict=True):
        # A few pixels on the edge of a colour bin fall the other way in float32.
        assert np.linalg.norm(row - reference.lomo(image)) < 0.03


def test_lomo_of_a_blank_image_is_finite():
    assert np.isfinite(LOMO()(np.zeros((1, 128, 48, 3)))).all()


def test_shrink_averages_areas():
    image = np.random.default_rng(0).integers(256, size=(1, 6, 4, 3)).astype("float32")
    expected = image.repeat(2, 1).reshape(1, 4, 3, 2, 2, 3).mean((2, 4))
    np.testing.assert_array_equal(Shrink((4, 2))(image), np.floor(expected + 0.5))


def test_the_papers_eight_sub_models_have_unit_length():
    pooled = np.random.default_rng(0).random((2, 7, 5), "float32")
    vectors = sub_models({"pool4": pooled}, "stripes")
    assert len(vectors) == 8
    whole = pooled.reshape(2, -1)
    np.testing.assert_allclose(vectors["pool4_whole"], whole / np.linalg.norm(whole, axis=1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose([np.linalg.norm(x, axis=1) for x in vectors.values()], 1, rtol=1e-5)
