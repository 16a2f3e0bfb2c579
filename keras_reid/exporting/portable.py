"""ONNX and OpenVINO files of the embedding model: `pixels` [B, T, H, W, 3] and `lengths` [B] to `embedding`.

An adapted model also takes `cameras` [B], which may be left out. OpenVINO cannot compare text, so a camera is
its number, from 1, in the model's list of them.
"""

import logging
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_reid.calibration.adaptation import without_bias
from keras_reid.data.images import Frame
from keras_reid.errors import import_extra
from keras_reid.exporting.int8 import quantised
from keras_reid.exporting.validation import TOLERANCE, probe_cameras, probes, require_close
from keras_reid.files import Arrays
from keras_reid.layers.frames import load_frames
from keras_reid.models.model import ReIDModel
from keras_reid.runtime import muted

OPSET, ONNX_INT64 = 18, 7
INT8_TOLERANCE = 0.6
FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}


def _scatter(graph: Any, node: Any, *_: Any) -> None:
    """Convert a segment sum or maximum to one ScatterElements; tf2onnx's own form is quadratic in size."""

    def make(kind: str, *inputs: str, **attributes: Any) -> str:
        return graph.make_node(kind, list(inputs), attributes).output[0]

    def integers(name: str, values: Sequence[int]) -> str:
        return graph.make_const(f"{node.name}_{name}", np.array(values, np.int64)).output[0]

    values, segments, count = node.input
    row, is_sum = graph.get_shape(values)[1:], node.type == "UnsortedSegmentSum"
    # OpenVINO overflows while bounding a product of unknown sizes, unless Abs hides where the size comes from.
    count = make("Unsqueeze", make("Cast", make("Abs", count), to=ONNX_INT64), integers("axes", [0]))
    shape = make("Concat", count, integers("row", row), axis=0) if row else count
    fill = import_extra("onnx.numpy_helper", "onnx").from_array(np.array([0 if is_sum else -3e38], np.float32))
    if row:
        column = make("Reshape", segments, integers("column", [-1] + [1] * len(row)))
        segments = make("Expand", column, make("Shape", values))
    node.type, node.domain = "ScatterElements", ""
    node.attr.clear()
    node.set_attr("reduction", "add" if is_sum else "max")
    graph.replace_inputs(node, [make("ConstantOfShape", shape, value=fill), segments, values])


def _to_onnx(model: ReIDModel, path: Path) -> None:
    tf2onnx = import_extra("tf2onnx", "onnx")
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    specs = [
        tf.TensorSpec((None, None, *model.extractor.size, 3), tf.uint8, "pixels"),
        tf.TensorSpec([None], tf.int32, "lengths"),
    ]
    if (bias := model.camera_bias).names:
        specs.append(tf.TensorSpec([None], tf.int32, "cameras"))

    @tf.function(autograph=False)
    def embed(pixels: Any, lengths: Any, cameras: Any = None) -> dict[str, Any]:
        embeddings = model({"pixels": pixels, "lengths": lengths})
        if cameras is None:
            return {"embedding": embeddings}
        rows = tf.concat([cameras, tf.zeros_like(lengths)], 0)[: tf.size(lengths)]  # An input left out is empty.
        is_known = (rows > 0) & (rows < len(bias.table))
        return {"embedding": without_bias(embeddings, bias, rows * tf.cast(is_known, tf.int32), ops)}

    handlers: dict[str, Any] = dict.fromkeys(("UnsortedSegmentSum", "UnsortedSegmentMax"), (_scatter, []))
    with muted():
        tf2onnx.convert.from_function(embed, specs, OPSET, custom_op_handlers=handlers, output_path=str(path))


def _make_cameras_optional(path: Path) -> None:
    onnx = import_extra("onnx", "onnx")
    saved = onnx.load(path)
    saved.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(0, np.int32), "cameras"))
    onnx.save(saved, path)


def _require_agreement(model: ReIDModel, run: Callable[[Arrays], np.ndarray], tolerance: float = TOLERANCE) -> None:
    tracklets, inputs = probes(model.extractor.size)
    require_close("embedding", run(inputs), model.embed(tracklets), tolerance)
    if (bias := model.camera_bias).names:
        cameras = probe_cameras(model)
        found = run(inputs | {"cameras": bias.rows(cameras)})
        require_close("embedding", found, model.embed(tracklets, cameras), tolerance)


def write_onnx(model: ReIDModel, folder: Path) -> None:
    runtime, path = import_extra("onnxruntime", "onnx"), folder / "model.onnx"
    runtime.disable_telemetry_events()
    _to_onnx(model, path)
    if model.camera_offsets:
        _make_cameras_optional(path)
    with muted():  # It warns of any input with a default.
        session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    _require_agreement(model, lambda inputs: session.run(["embedding"], inputs)[0])


def import_openvino() -> ModuleType:
    # OpenVINO reports its own import unless its telemetry package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return import_extra("openvino", "openvino")


def write_openvino(model: ReIDModel, folder: Path, int8_frames: Sequence[Frame] = ()) -> None:
    openvino, path = import_openvino(), folder / "model.xml"
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "model.onnx")
        _to_onnx(model, source)
        graph = openvino.Core().read_model(source)
        if int8_frames:
            graph = quantised(graph, load_frames(int8_frames, model.extractor.size))
        openvino.save_model(graph, path, compress_to_fp16=False)
    compiled = openvino.Core().compile_model(path, "CPU", FLOAT32)
    _require_agreement(
        model, lambda inputs: compiled(inputs)["embedding"], INT8_TOLERANCE if int8_frames else TOLERANCE
    )
