"""Writing and running the SavedModel that TensorFlow Serving loads."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_reid.console import log, track
from keras_reid.data.records import Tracklet, evenly
from keras_reid.exporting.ranking import Enrolled
from keras_reid.exporting.signatures import Signatures
from keras_reid.exporting.validation import requests_for, validate_saved_model
from keras_reid.exporting.versions import metadata_of
from keras_reid.layers.frames import load_frames
from keras_reid.models.model import ReIDModel

WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_saved_model(model: ReIDModel, folder: Path, gallery: Enrolled | None = None) -> None:
    signatures = Signatures(model, gallery)
    # tf.saved_model.save would write Keras 3 variables that the C++ loader cannot find.
    archive = keras.export.ExportArchive()
    archive.add_variable_collection("model_weights", signatures.variables)
    for name, (function, specs) in signatures.endpoints().items():
        named = [tf.TensorSpec.from_spec(spec, key) for key, spec in specs.items()]
        archive.add_endpoint(name, tf.function(function, autograph=False), named)
    archive.write_out(str(folder), verbose=False)
    _write_warm_up(model, folder / WARM_UP_FILE, gallery)
    validate_saved_model(folder, model, gallery)


def served_embeddings(version: Path, tracklets: Sequence[Tracklet]) -> np.ndarray:
    """Embed with the SavedModel itself, so that any export can be the one to beat."""
    metadata, loaded = metadata_of(version), tf.saved_model.load(str(version))
    size, rows = (metadata["network"]["height"], metadata["network"]["width"]), []
    for tracklet in track(tracklets, "Embedding with the served version", len(tracklets)):
        pixels = load_frames(evenly(tracklet.frames, metadata["descriptor"]["frames"]), size)
        inputs = {"pixels": tf.constant(pixels[None]), "lengths": tf.constant([len(pixels)])}
        rows.append(loaded.signatures["embed_pixels"](**inputs)["embedding"].numpy())
    return np.concatenate(rows)


def _write_warm_up(model: ReIDModel, path: Path, gallery: Enrolled | None) -> None:
    """Record one request for each signature, which the server runs before it takes traffic."""
    if not importlib.util.find_spec("tensorflow_serving"):
        log("No warm-up records were written: they need the 'serving' extra.")
        return
    from tensorflow_serving.apis import prediction_log_pb2

    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, inputs in requests_for(model, gallery).items():
            record = prediction_log_pb2.PredictionLog()
            request = record.predict_log.request
            request.model_spec.signature_name = name
            for key, array in inputs.items():
                request.inputs[key].CopyFrom(tf.make_tensor_proto(array))
            writer.write(record.SerializeToString())
