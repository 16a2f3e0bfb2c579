"""The model as a Keras user meets it."""

import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from support import frames

import keras_reid
from keras_reid import InputError
from keras_reid.exporting import portable, validation
from keras_reid.files import write_tensors
from keras_reid.layers import IDBTCA, LOMO, XQDA, ResidualUnit
from keras_reid.layers.frames import load_frames
from keras_reid.layers.transformer import TransformerBlock
from keras_reid.models.backbones.registry import BACKBONES, taps_of
from keras_reid.models.card import Card
from keras_reid.models.features import FeatureExtractor
from keras_reid.models.stored import NETWORK, StoredModel, prefixed
from keras_reid.models.weights import arrays_of, base_weights
from keras_reid.settings.schema import Descriptor, Network

TRACKLETS = [frames(1, count=7), frames(2, count=2), frames(3)]


def padded(tracklets, size=(128, 64)):
    pixels = np.stack([load_frames((own * 7)[:7], size) for own in tracklets])
    return {"pixels": pixels, "lengths": np.array([len(own) for own in tracklets], np.int32)}


def tiny(backbone, pooling="mean"):
    """A model of random weights, whose units and heads are not the identity."""
    network = Network(backbone=backbone, weights="random", thin=8, height=128, width=64, stripes=4, parts=2)
    descriptor = Descriptor(heads=True, frames=4, pooling=pooling)
    taps, base, random = taps_of(network, descriptor), base_weights(network), np.random.default_rng(0)
    added = arrays_of(FeatureExtractor(network, taps, base, new_units=True).named_weights("units", "heads"))
    added = {name: x + random.normal(0, 0.03, x.shape).astype("float32") for name, x in added.items()}
    gains = dict.fromkeys(taps, len(taps) ** -0.5)
    card = Card(recipe="default", network=network, descriptor=descriptor, metric={}, gains=gains, holds_base=True)
    return keras_reid.ReIDModel(StoredModel(card, prefixed(base | added, NETWORK)), "float32")


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_agrees_called_streamed_reloaded_exported_and_in_both_precisions(backbone, tmp_path):
    model, inputs = tiny(backbone, "max" if backbone == "vgg16" else "mean"), padded(TRACKLETS)
    expected = model.embed(TRACKLETS)
    apart = np.linalg.norm(expected[0] - expected[1])
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    saved, onnx, openvino = (
        keras_reid.export(model, tmp_path / kind, format=kind) for kind in ("savedmodel", "onnx", "openvino")
    )
    compiled = portable.import_openvino().Core().compile_model(openvino / "model.xml", "CPU", portable.FLOAT32)
    served = tf.saved_model.load(str(saved))
    found = {
        "called": model(inputs),
        "reloaded": reloaded.embed(TRACKLETS),
        "savedmodel": served.signatures["embed_pixels"](**inputs)["embedding"],
        "onnx": onnxruntime.InferenceSession(onnx / "model.onnx").run(None, inputs)[0],
        "openvino": compiled(inputs)["embedding"],
        "bfloat16": keras_reid.load(model, "bfloat16").embed(TRACKLETS),
    }
    for name, embeddings in found.items():
        error = np.linalg.norm(embeddings - expected, axis=1).max()
        assert error < (0.3 if name == "bfloat16" else 0.002) * apart, name
    assert not np.array_equal(found["bfloat16"], expected)
    assert reloaded.fingerprint == model.fingerprint


def test_a_transformer_is_quantised(network, tmp_path):
    model, inputs = tiny("dinov2"), padded(TRACKLETS)
    version = keras_reid.export(model, tmp_path, format="openvino", int8=network / "001")
    compiled = portable.import_openvino().Core().compile_model(version / "model.xml", "CPU", portable.FLOAT32)
    expected = model.embed(TRACKLETS)
    assert np.abs(compiled(inputs)["embedding"] - expected).max() < 0.5 * np.abs(expected[0] - expected[1]).max()
    operations = [op.rt_info for op in compiled.get_runtime_model().get_ordered_ops()]
    products = [op["runtimePrecision"].astype(str) for op in operations if op["layerType"] == "FullyConnected"]
    assert products.count("u8") + products.count("i8") >= 39


def test_a_transformers_fused_training_pass_has_the_plain_ones_values_and_gradients():
    block, random = TransformerBlock(2), np.random.default_rng(0)
    tokens = tf.constant(random.normal(size=(3, 5, 8)), tf.float32)
    block.build(tokens.shape)
    block.set_weights([random.normal(0, 0.5, weight.shape) for weight in block.weights])
    results = []
    for training in (False, True):
        with tf.GradientTape() as tape:
            tape.watch(tokens)
            outputs = block(tokens, training=training)
        results.append([outputs, *tape.gradient(outputs, [tokens, *block.weights])])
    for plain, fused in zip(*results, strict=True):
        np.testing.assert_allclose(fused, plain, atol=1e-3, rtol=1e-3)


def mixer(net, x):
    """A backbone with no convolution, as a user would write one."""
    patches = keras.ops.reshape(x, (-1, 8, 16, 4, 16, 3))
    tokens = keras.ops.reshape(keras.ops.transpose(patches, (0, 1, 3, 2, 4, 5)), (-1, 8, 4, 768))
    dense = keras.layers.Dense(16, name="mix", dtype=net.dtype)
    mixed = net.pretrained(dense, lambda read: {"kernel": read("w").T, "bias": read("b")})(tokens)
    return {"tokens": net.unit(mixed, "mix", rectify=False)}


def test_a_backbone_is_one_function_and_one_entry(network, tmp_path, monkeypatch):
    entry = {"function": f"{__name__}.mixer", "taps": ["tokens"], "usual_taps": ["tokens"]}
    monkeypatch.setitem(BACKBONES, "mixer", BACKBONES["resnet18"].model_copy(update=entry))
    weights = {"w": np.random.default_rng(0).normal(0, 0.04, (16, 768)), "b": np.zeros(16)}
    write_tensors(tmp_path / "mixer.safetensors", weights, {})
    shape = {"backbone": "mixer", "weights": tmp_path / "mixer.safetensors", "height": 128, "width": 64, "stripes": 4}
    steps = {"steps": "2,2,2,2", "keep_worse": True}
    model = keras_reid.train(network, out=tmp_path / "run", recipe="fast", stage=4, network=shape, training=steps)
    kernel = model.backbone.get_layer("mix").kernel.numpy()
    assert 0 < np.abs(kernel - weights["w"].T).max() < 1e-3
    assert model.backbone.output["tokens"].shape == (None, 8, 4, 16)


def test_images_of_any_size_and_type_and_tracklets_with_cameras(model):
    images = np.stack(frames(1, count=3))
    expected = model.embed(list(images))
    for inputs in (images, images.astype("float32"), {"pixels": images, "cameras": ["a", "b", "?"]}, images[:, None]):
        np.testing.assert_allclose(model(inputs), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict(images, verbose=0), expected, atol=1e-4)
    ragged = model({"pixels": np.stack([images, images]), "lengths": [3, 1], "cameras": np.array(["a", "b"])})
    np.testing.assert_allclose(ragged, model.embed([images, images[:1]]), atol=1e-4)
    assert set(model.backbone(load_frames(images, (64, 32)))) == {"layer2", "layer3"}
    with pytest.raises(InputError, match="must be RGB"):
        model(images[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="from 1 to its number"):
        model({"pixels": images[None], "lengths": [4]})


def test_it_trains_inside_another_model_and_every_interface_sees_that(run, tmp_path):
    model = keras_reid.ReIDModel.from_preset(run)
    images, people = np.stack([frames(person)[0] for person in range(8)]), np.arange(8)
    before, gallery = model.to_stored(), keras_reid.Gallery(tmp_path / "gallery", model)
    model.set_stage(2)
    pixels = keras.Input((None, None, 3))
    mine = keras.Model(pixels, keras.layers.Dense(8)(model(pixels)))
    mine.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = mine.fit(images, people, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    after = model.to_stored()
    changed = [name for name, x in before.arrays.items() if not np.array_equal(x, after.arrays[name])]
    assert {name.partition("_")[0] for name in changed} == {"network/unit"}
    exact = keras_reid.load(model, "float32")
    np.testing.assert_allclose(exact.embed(list(images)), model(images), atol=0.05)
    assert not np.allclose(exact.embed(list(images)), keras_reid.load(run, "float32").embed(list(images)), atol=0.01)
    with pytest.raises(InputError, match="another model"):
        gallery.add(list(images))


def test_streaming_in_bfloat16_follows_a_change_of_weights(run):
    model, images = keras_reid.load(run, "bfloat16"), frames(1, count=2)
    before, kernel = model.embed(images), model.backbone.get_layer("conv1").kernel
    kernel.assign(-kernel)
    assert not np.allclose(model.embed(images), before, atol=0.01)
    np.testing.assert_array_equal(
        model.embed(images), keras_reid.ReIDModel(model.to_stored(), "bfloat16").embed(images)
    )


RELOAD = """
import sys, numpy as np
{}
images = np.load("images.npy")
np.save("found.npy", [keras.saving.load_model(f"{{name}}.keras")(images) for name in ("alone", "inside")])
np.save("layers.npy", keras.saving.load_model("layers.keras")(images))
"""


@pytest.mark.parametrize("imports", ["import keras_reid, keras", "import keras, keras_reid"])
def test_saved_models_open_in_a_fresh_process(model, tmp_path, imports):
    images = np.stack([frames(person, camera)[0] for person in range(6) for camera in (0, 1)]).astype("float32")
    np.save(tmp_path / "images.npy", images)
    model.save(tmp_path / "alone.keras")
    keras.Sequential([keras.Input((128, 64, 3)), model]).save(tmp_path / "inside.keras")
    front = [keras.Input((128, 64, 3)), ResidualUnit(), LOMO()]
    metric = IDBTCA()
    metric.adapt(keras.Sequential(front)(images), np.arange(12) // 2)
    layers = keras.Sequential([*front, metric])
    layers.save(tmp_path / "layers.keras")
    subprocess.run([sys.executable, "-c", RELOAD.format(imports)], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), [model(images)] * 2, atol=2e-3)
    np.testing.assert_allclose(np.load(tmp_path / "layers.npy"), layers(images), rtol=0.05, atol=0.05)


def test_a_keras_file_is_a_model_for_every_command(model, tmp_path):
    spare = replace(model.to_stored(), arrays=model.to_stored().arrays | {"network/unused/kernel": np.ones(3)})
    keras_reid.ReIDModel(spare).save(tmp_path / "mine.keras")
    assert keras_reid.load(tmp_path / "mine.keras").fingerprint == spare.fingerprint
    model.backbone.save(tmp_path / "backbone.keras")
    pixels = validation.probes((64, 32))[1]["pixels"][0]
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "backbone.keras")(pixels)["layer3"], model.backbone(pixels)["layer3"]
    )
    with pytest.raises(InputError, match="not a saved ReIDModel"):
        keras_reid.load(tmp_path / "backbone.keras")


@pytest.mark.parametrize("make", [XQDA, IDBTCA])
def test_a_metric_that_is_not_fitted_raises(make):
    x = np.ones((2, 4), "float32")
    with pytest.raises(InputError, match="adapt"):
        make().distributions()
    with pytest.raises(InputError, match="adapt"):
        make()(x)
    with pytest.raises(tf.errors.InvalidArgumentError, match="adapt"):
        keras.Sequential([keras.Input((4,)), make()]).predict(x, verbose=0)


FORK = """
import multiprocessing, sys, numpy as np, keras_reid
model, image = keras_reid.load(sys.argv[1]), np.zeros((64, 32, 3), np.uint8)
model.embed(image)
def work(how):
    try:
        (model if how else keras_reid.load(sys.argv[1])).embed(image)
    except keras_reid.InputError as error:
        return str(error)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [True, False]))
"""


def test_embedding_after_a_fork_is_refused_and_does_not_hang(run):
    assert subprocess.check_output([sys.executable, "-c", FORK, run], text=True, timeout=120).count("spawn") == 2
