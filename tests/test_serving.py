import base64
import io
import json
import runpy
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from google.protobuf import text_format
from PIL import Image
from support import ROOT, TINY_VGG, cli, frames
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

import keras_reid
from keras_reid import InputError
from keras_reid.data.images import encode
from keras_reid.exporting import portable, validation
from keras_reid.exporting.decoding import decode
from keras_reid.exporting.signatures import MAX_REQUEST_FRAMES, Signatures
from keras_reid.layers.frames import load_frames


@pytest.fixture(scope="module")
def exported(run, network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    keras_reid.index(run, network, gallery=folder / "gallery", precision="float32")
    return keras_reid.export(run, folder / "lobby", gallery=folder / "gallery", top=3)


@pytest.fixture(scope="module")
def signatures(exported):
    loaded = tf.saved_model.load(str(exported))
    yield loaded.signatures


def padded(tracklets, width):
    return np.array([own + [b""] * (width - len(own)) for own in tracklets])


def test_a_process_without_the_package_gives_the_python_apis_results(exported, model):
    queries = [[encode(x, "JPEG") for x in frames(person, count=count)] for person, count in ((1, 41), (2, 1))]
    gallery = [[encode(x) for x in frames(person, 1, 2)] for person in (1, 3)]
    pixels = np.stack([frames(4, count=9), frames(5, count=9)])
    answers = validation.replay(
        exported,
        {
            "serving_default": {"query": padded(queries, 50), "gallery": padded(gallery, 2)},
            "embed_pixels": {"pixels": pixels, "lengths": np.array([9, 2], np.int32)},
            "rank": {"frames": padded(gallery, 3)},
        },
    )
    scores = model.score(queries, gallery)
    np.testing.assert_allclose(answers["serving_default/distance"], np.diag(scores.distance), atol=2e-3)
    np.testing.assert_allclose(answers["serving_default/probability"], np.diag(scores.probability), atol=2e-3)
    np.testing.assert_allclose(answers["embed_pixels/embedding"], model.embed([pixels[0], pixels[1, :2]]), atol=1e-3)
    assert (answers["rank/ids"].shape, answers["rank/ids"][:, 0].tolist()) == ((2, 3), [b"001", b"003"])


def test_rank_gives_the_verdicts_of_search(exported, model):
    queries = [[encode(frames(person, camera, 3)[shot])] for person in (1, 2, 90) for camera, shot in ((0, 0), (1, 2))]
    queries += [[encode(frames(person, 2)[0])] for person in range(100, 120)]
    cameras = (["cam1", "cam2", "", "unknown"] * 7)[:26]
    requests = {"frames": np.array(queries)}
    answers = validation.replay(exported, {"rank": requests, "rank_with_cameras": requests | {"cameras": cameras}})
    gallery = keras_reid.Gallery(exported.parents[1] / "gallery", model)
    for name, camera in (("rank", None), ("rank_with_cameras", cameras)):
        hits = [result.hits for result in gallery.search(queries, top=3, camera=camera)]
        assert answers[f"{name}/ids"].astype(str).tolist() == [[hit.person for hit in own] for own in hits]
        for output in ("distance", "probability", "match"):
            expected = [[getattr(hit, output) for hit in own] for own in hits]
            np.testing.assert_allclose(answers[f"{name}/{output}"], expected, atol=3e-3)
        assert 0 < answers[f"{name}/match"].mean() < 0.5
    assert np.abs(answers["rank/distance"] - answers["rank_with_cameras/distance"]).max() > 0.01


def test_padding_and_batching_change_nothing(signatures):
    a, b = ([encode(x) for x in frames(person, count=3)] for person in (1, 2))
    alone = signatures["embed"](frames=tf.constant([a]))["embedding"]
    batched = signatures["embed"](frames=tf.constant(padded([b] * 12 + [[b"", *a]], 7)))["embedding"]
    np.testing.assert_allclose(batched[-1:], alone, atol=1e-4)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("order", ["<", ">"])
def test_the_graph_turns_images_upright_as_pillow_does(format, order):
    for orientation in range(1, 9):
        exif, buffer = Image.Exif(), io.BytesIO()
        exif.endian, exif[0x010F], exif[0x0112] = order, "maker", orientation
        Image.fromarray(frames(1)[0]).save(buffer, format, exif=exif)
        difference = (
            decode(buffer.getvalue(), (64, 32)).numpy().astype(int) - load_frames([buffer.getvalue()], (64, 32))[0]
        )
        assert np.abs(difference).max() <= 1


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (lambda png: [[png], [b""]], "at least one frame"),
        (lambda png: [[encode(frames(0)[0], "BMP")]], "JPEG or a PNG"),
        (lambda png: [[png[:300]]], "Invalid PNG"),
        (lambda png: [[encode(frames(0)[0], "JPEG")[:900]]], "(?i)jpeg"),
        (lambda png: [[png[:16] + (20_000).to_bytes(4) * 2 + png[24:]]], "at most 64,000,000 pixels"),
        (lambda png: [[b"x"]] * (MAX_REQUEST_FRAMES + 1), "at most 4096 frames"),
    ],
)
def test_bad_requests_get_errors_and_never_scores(signatures, request_, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        signatures["embed"](frames=tf.constant(request_(encode(frames(0)[0]))))


def test_the_folder_is_what_tensorflow_serving_expects(exported):
    graph = saved_model_pb2.SavedModel.FromString((exported / "saved_model.pb").read_bytes()).meta_graphs[0]
    nodes = [
        *graph.graph_def.node,
        *(node for function in graph.graph_def.library.function for node in function.node_def),
    ]
    assert len(nodes) > 100
    assert not [
        node.op for node in nodes if "PyFunc" in node.op or "_XlaMustCompile" in node.attr or node.op.startswith("Xla")
    ]
    assert [list(graph.signature_def[name].inputs) for name in ("embed", "rank")] == [["frames"]] * 2
    for name in set(graph.signature_def) - {"__saved_model_init_op"}:
        for tensor in [*graph.signature_def[name].inputs.values(), *graph.signature_def[name].outputs.values()]:
            assert tensor.tensor_shape.dim[0].size == -1
            assert tf.as_dtype(tensor.dtype) in (tf.string, tf.float32, tf.uint8, tf.int32, tf.bool)
    config = text_format.Parse(
        (exported.parents[1] / "models.config").read_text(), model_server_config_pb2.ModelServerConfig()
    )
    assert [(own.name, own.base_path) for own in config.model_config_list.config] == [("lobby", "/models/lobby")]


def answer(signatures, request):
    inputs = {name: tf.constant(tf.make_ndarray(tensor)) for name, tensor in request.inputs.items()}
    return signatures[request.model_spec.signature_name](**inputs)


def test_warm_up_records_run(exported, signatures):
    records = tf.data.TFRecordDataset(str(exported / "assets.extra/tf_serving_warmup_requests"))
    requests = [prediction_log_pb2.PredictionLog.FromString(x.numpy()).predict_log.request for x in records]
    assert {request.model_spec.signature_name for request in requests if answer(signatures, request)} == set(signatures)


def test_the_example_clients_requests_fit_the_signatures(signatures, model, network):
    query, gallery = [network / "001/cam1/0.png", network / "001/cam1/1.png"], [network / "002/cam2/0.png"]
    client, expected = (runpy.run_path(str(ROOT / "docs/client.py")), model.score([query], [gallery]).distance[0])
    np.testing.assert_allclose(
        answer(signatures, client["grpc_request"]("lobby", query, gallery))["distance"], expected, atol=1e-3
    )
    body = json.loads(client["rest_body"](query, gallery))
    inputs = {
        key: tf.constant([[base64.b64decode(x["b64"]) for x in row]]) for key, row in body["instances"][0].items()
    }
    np.testing.assert_allclose(signatures[body["signature_name"]](**inputs)["distance"], expected, atol=1e-3)


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="no tensorflow_model_server")
def test_tensorflow_serving_itself(exported, model, network):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        rest, grpc = a.getsockname()[1], b.getsockname()[1]
    flags = [f"--rest_api_port={rest}", f"--port={grpc}", "--model_name=lobby", f"--model_base_path={exported.parent}"]
    image, score = [network / "001/cam1/0.png"], runpy.run_path(str(ROOT / "docs/client.py"))["score_by_rest"]
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for _ in range(60):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{rest}/v1/models/lobby").close()
                    break
                except OSError:
                    time.sleep(1)
            assert score(f"127.0.0.1:{rest}", "lobby", image, image)["distance"] == pytest.approx(0, abs=1e-4)
        finally:
            server.kill()


def test_a_failed_validation_leaves_no_version(run, tmp_path, monkeypatch):
    other = keras_reid.load(run, "float32")
    other.backbone.set_weights([-x if x.ndim > 1 else x for x in other.backbone.get_weights()])
    convert = portable._to_onnx
    monkeypatch.setattr(portable, "_to_onnx", lambda _, path: convert(other, path))
    with pytest.raises(RuntimeError, match="differs"):
        keras_reid.export(run, tmp_path / "lobby", format="onnx")
    assert not (tmp_path / "lobby").exists()


def test_onnx_and_openvino_match_keras(run, model, exported, network, tmp_path):
    tracklets = [frames(1, count=9), frames(2, count=9)[:3]]
    inputs = {
        "pixels": np.stack([load_frames((own * 3)[:9], (64, 32)) for own in tracklets]),
        "lengths": np.array([9, 3], np.int32),
    }
    onnx = onnxruntime.InferenceSession(keras_reid.export(run, tmp_path / "onnx", format="onnx") / "model.onnx")
    np.testing.assert_allclose(onnx.run(None, inputs)[0], model.embed(tracklets), atol=3e-3)
    for version, (int8, tolerance) in enumerate([("", 3e-3), (network, 0.2)], 1):
        path = keras_reid.export(run, tmp_path / "openvino", format="openvino", int8=int8)
        compiled = portable.import_openvino().Core().compile_model(path / "model.xml", "CPU", portable.FLOAT32)
        np.testing.assert_allclose(compiled(inputs)["embedding"], model.embed(tracklets), atol=tolerance)
        assert path.name == str(version)
    operations = compiled.get_runtime_model().get_ordered_ops()
    kinds = [(op.rt_info["layerType"].astype(str), op.rt_info["runtimePrecision"].astype(str)) for op in operations]
    convolutions = [precision for kind, precision in kinds if kind == "Convolution"]
    assert len(convolutions) >= 15
    assert set(convolutions) <= {"u8", "i8"}
    assert {precision for kind, precision in kinds if kind == "FullyConnected"} == {"f32"}
    assert sys.modules["openvino_telemetry"] is None
    with pytest.raises(InputError, match="holds savedmodel"):
        keras_reid.export(run, exported.parent, format="onnx")


def test_kernel_landmarks_and_a_cohort_export_and_are_declared(network, tmp_path, capsys):
    model = keras_reid.train(
        network, out=tmp_path / "run", recipe="lomo", network={"height": 64}, metric={"cohort": 20}
    )
    assert "personal data" in cli(capsys, "export", model=tmp_path / "run", out=tmp_path / "served")[2]
    a, b = [[encode(x)] for x in frames(1) + frames(2)], [[encode(x)] for x in frames(1, 1) + frames(5, 1)]
    answers = validation.replay(tmp_path / "served/1", {"score": {"query": np.array(a), "gallery": np.array(b)}})
    np.testing.assert_allclose(
        answers["score/kernel_distance"], np.diag(model.score(a, b, kernel=True).distance), atol=0.01
    )
    assert (
        "no one's features"
        in cli(capsys, "export", model=tmp_path / "run", out=tmp_path / "preset", format="preset")[2]
    )


def test_max_pooling_stripes_and_the_head_tap_agree_in_the_graph(network, tmp_path):
    values = TINY_VGG | {"descriptor.taps": "fc7,pool4", "descriptor.pooling": "max", "metric.normalise": False}
    model, long = keras_reid.train(network, out=tmp_path, stage=1, **values), frames(3, count=40)
    found = Signatures(model).embed(tf.constant([[encode(x) for x in long]]))["embedding"]
    np.testing.assert_allclose(found, model.embed([long]), atol=1e-3)
