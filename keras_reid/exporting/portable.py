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
from keras_reid.data.records import spread
from keras_reid.errors import import_extra
from keras_reid.exporting.int8 import quantised
from keras_reid.exporting.validation import TOLERANCE, probes, require_close
from keras_reid.layers.frames import load_frames
from keras_reid.models.model import Model
from keras_reid.runtime import muted

OPSET = 18
INT8_TOLERANCE = 0.6
FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}


def _embed(model: Model, pixels: Any, lengths: Any) -> Any:
    """As the SavedModel's `embed_pixels`, but pooling through a mask: ONNX has no segment operations."""
    descriptor, slots = model.card.descriptor, tf.shape(pixels)[1]
    kept = tf.minimum(lengths, descriptor.frames or slots)[:, None]
    slot = tf.range(tf.minimum(slots, descriptor.frames or slots))[None]
    positions = (
        spread(tf.minimum(slot, kept - 1), lengths[:, None], kept) + slots * tf.range(tf.shape(pixels)[0])[:, None]
    )
    frames = tf.gather(tf.reshape(pixels, (-1, *pixels.shape[2:])), tf.reshape(positions, [-1]))
    weights = (tf.cast(slot < kept, tf.float32) / tf.cast(kept, tf.float32))[..., None, None]
    pooled = {}
    for tap, x in model.streamer.describer(tf.cast(frames, tf.float32), training=False).items():
        x = tf.reshape(x, (-1, tf.shape(slot)[1], *x.shape[1:]))
        pooled[tap] = tf.reduce_sum(weights * x, 1) if descriptor.pooling == "mean" else tf.reduce_max(x, 1)
    return model.embedder(pooled)


def _count_by_scatter(graph: Any, node: Any, *_: Any) -> None:
    """Convert LOMO's histogram to one ScatterElements; tf2onnx's own form is quadratic in size."""
    values, slots, size = node.input
    # OpenVINO overflows while bounding a product of unknown sizes, unless Abs hides where the size comes from.
    size = graph.make_node("Abs", [size]).output[0]
    axes = graph.make_const(f"{node.name}_axes", np.array([0], np.int64)).output[0]
    shape = graph.make_node("Unsqueeze", [graph.make_node("Cast", [size], {"to": 7}).output[0], axes]).output[0]
    node.type, node.domain = "ScatterElements", ""
    node.attr.clear()
    node.set_attr("reduction", "add")
    graph.replace_inputs(node, [graph.make_node("ConstantOfShape", [shape]).output[0], slots, values])


def _to_onnx(model: Model, path: Path) -> None:
    tf2onnx = import_extra("tf2onnx", "onnx")
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    specs = [
        tf.TensorSpec((None, None, *model.streamer.size, 3), tf.uint8, "pixels"),
        tf.TensorSpec([None], tf.int32, "lengths"),
    ]
    model.embedder  # noqa: B018 (its variables must exist before tracing)
    function = tf.function(lambda pixels, lengths: {"embedding": _embed(model, pixels, lengths)}, autograph=False)
    handlers: dict[str, Any] = {"UnsortedSegmentSum": (_count_by_scatter, [])}
    with muted():
        tf2onnx.convert.from_function(function, specs, OPSET, custom_op_handlers=handlers, output_path=str(path))


def write_onnx(model: Model, folder: Path) -> None:
    runtime, path = import_extra("onnxruntime", "onnx"), folder / "model.onnx"
    runtime.disable_telemetry_events()
    _to_onnx(model, path)
    tracklets, inputs = probes(model.streamer.size)
    [found] = runtime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(["embedding"], inputs)
    require_close("embedding", found, model.embed(tracklets))


def import_openvino() -> ModuleType:
    # OpenVINO reports its own import unless its telemetry package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return import_extra("openvino", "openvino")


def write_openvino(model: Model, folder: Path, int8_frames: Sequence[Frame] = ()) -> None:
    openvino, path = import_openvino(), folder / "model.xml"
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "model.onnx")
        _to_onnx(model, source)
        graph = openvino.Core().read_model(source)
        if int8_frames:
            graph = quantised(graph, load_frames(int8_frames, model.streamer.size))
        openvino.save_model(graph, path, compress_to_fp16=False)
    tracklets, inputs = probes(model.streamer.size)
    found = openvino.Core().compile_model(path, "CPU", FLOAT32)(inputs)["embedding"]
    require_close("embedding", found, model.embed(tracklets), INT8_TOLERANCE if int8_frames else TOLERANCE)
