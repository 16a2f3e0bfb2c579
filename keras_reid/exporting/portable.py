"""ONNX and OpenVINO files of the embedding model: `pixels` [B, T, H, W, 3] and `lengths` [B] to `embedding`."""

import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from keras_reid.data.images import Frame
from keras_reid.errors import import_extra
from keras_reid.exporting.int8 import quantised
from keras_reid.exporting.validation import TOLERANCE, probes, require_close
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

    @tf.function(autograph=False)
    def embed(pixels: Any, lengths: Any) -> dict[str, Any]:
        return {"embedding": model({"pixels": pixels, "lengths": lengths})}

    handlers: dict[str, Any] = dict.fromkeys(("UnsortedSegmentSum", "UnsortedSegmentMax"), (_scatter, []))
    with muted():
        tf2onnx.convert.from_function(embed, specs, OPSET, custom_op_handlers=handlers, output_path=str(path))


def write_onnx(model: ReIDModel, folder: Path) -> None:
    runtime, path = import_extra("onnxruntime", "onnx"), folder / "model.onnx"
    runtime.disable_telemetry_events()
    _to_onnx(model, path)
    tracklets, inputs = probes(model.extractor.size)
    [found] = runtime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(["embedding"], inputs)
    require_close("embedding", found, model.embed(tracklets))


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
    tracklets, inputs = probes(model.extractor.size)
    found = openvino.Core().compile_model(path, "CPU", FLOAT32)(inputs)["embedding"]
    require_close("embedding", found, model.embed(tracklets), INT8_TOLERANCE if int8_frames else TOLERANCE)
