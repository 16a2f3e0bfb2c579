"""A model that has learnt its cameras, in Python, stored and exported."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from support import frames

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.data.images import encode
from keras_reid.exporting import portable
from keras_reid.exporting.signatures import Signatures
from keras_reid.exporting.versions import metadata_of
from keras_reid.layers.frames import load_frames

NAMES = ["door", "hall é/2", "7"]
TRACKLETS = [frames(person, camera) for person in range(200, 230) for camera in range(3)]
IMAGES = np.stack([own[0] for own in TRACKLETS[:5]])
CAMERAS = [*NAMES, "", "unknown"]


@pytest.fixture(scope="module")
def adapted(run):
    model = keras_reid.load(run, "float32")
    model.predict({"pixels": IMAGES, "cameras": tf.constant(CAMERAS)}, verbose=0)
    model.adapt(TRACKLETS, NAMES * 30)
    return model


def test_known_cameras_move_together_and_any_other_is_left_alone(adapted, model):
    plain, moved = model.embed(TRACKLETS), adapted.embed(TRACKLETS, NAMES * 30)
    gaps = [x.reshape(30, 3, -1).mean(axis=0).var(axis=0).sum() for x in (plain, moved)]
    assert gaps[1] < gaps[0] / 4
    for cameras in (None, "", "unknown"):
        np.testing.assert_array_equal(adapted.embed(TRACKLETS, cameras), plain)
    np.testing.assert_array_equal(model.embed(TRACKLETS, NAMES * 30), plain)
    assert adapted.fingerprint != model.fingerprint
    with pytest.raises(InputError, match="2 values for 90"):
        adapted.embed(TRACKLETS, NAMES[:2])
    with pytest.raises(InputError, match="two or more"):
        adapted.adapt(TRACKLETS, "door")


def test_the_graph_takes_cameras_as_embed_does(adapted):
    expected, inputs = adapted.embed(IMAGES, CAMERAS), {"pixels": IMAGES, "cameras": tf.constant(CAMERAS)}
    for found in (adapted(inputs), adapted(inputs | {"cameras": CAMERAS}), adapted.predict(inputs, verbose=0)):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    for numbers in ([7, 8], tf.constant([7, 8])):
        np.testing.assert_allclose(adapted({"pixels": IMAGES[2:4], "cameras": numbers}), expected[2:4], atol=1e-4)
    encoded = tf.constant([[encode(image)] for image in IMAGES])
    signatures, cameras = Signatures(adapted), tf.constant(CAMERAS)
    np.testing.assert_allclose(signatures.embed(encoded, cameras)["embedding"], expected, atol=1e-4)
    scores = adapted.score(IMAGES, IMAGES[::-1], query_cameras=CAMERAS, gallery_cameras=CAMERAS[::-1])
    served = signatures.score(encoded, encoded[::-1], cameras, cameras[::-1])
    np.testing.assert_allclose(served["probability"], np.diag(scores.probability), atol=1e-3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one camera"):
        signatures.embed(encoded, cameras[:2])


def test_cameras_are_kept_in_every_stored_form(adapted, tmp_path):
    adapted.save(tmp_path / "model.keras")
    copies = keras.saving.load_model(tmp_path / "model.keras"), Gallery(Gallery(tmp_path / "g", adapted).folder).model
    for copy in copies:
        assert (copy.calibration, list(copy.camera_bias.names)) == (adapted.calibration, sorted(NAMES))
        np.testing.assert_array_equal(copy.camera_bias.table, adapted.camera_bias.table)
    preset = keras_reid.load(keras_reid.export(adapted, tmp_path / "preset", format="preset"), "float32")
    np.testing.assert_allclose(preset.embed(IMAGES, CAMERAS), adapted.embed(IMAGES, CAMERAS), atol=0.02)


def test_a_gallery_knows_a_camera_from_its_model(adapted, model, tmp_path):
    distances = []
    for name, own in (("plain", model), ("adapted", adapted)):
        gallery = Gallery(tmp_path / name, own)
        gallery.add(TRACKLETS[::3], camera="door")
        named, unnamed = (gallery.search(TRACKLETS[1::3], 1, camera=camera) for camera in (NAMES[1], None))
        distances.append([np.mean([result.hits[0].distance for result in results]) for results in (named, unnamed)])
    assert distances[0][0] == distances[0][1]
    assert distances[1][0] < distances[1][1]


def test_onnx_and_openvino_take_cameras_or_none(adapted, tmp_path):
    onnx, openvino = (keras_reid.export(adapted, tmp_path / kind, format=kind) for kind in ("onnx", "openvino"))
    session = onnxruntime.InferenceSession(onnx / "model.onnx")
    compiled = portable.import_openvino().Core().compile_model(openvino / "model.xml", "CPU", portable.FLOAT32)
    inputs = {"pixels": load_frames(IMAGES, (64, 32))[:, None], "lengths": np.ones(5, np.int32)}
    numbers = np.int32([*(metadata_of(onnx)["cameras"].index(name) + 1 for name in NAMES), 0, 99])
    for given, cameras in ((inputs, None), (inputs | {"cameras": numbers}, CAMERAS)):
        for found in (session.run(None, given)[0], compiled.create_infer_request().infer(given)["embedding"]):
            np.testing.assert_allclose(found, adapted.embed(IMAGES, cameras), atol=3e-3)
