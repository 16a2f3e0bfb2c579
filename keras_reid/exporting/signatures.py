"""The SavedModel's signatures: from encoded frames to embeddings, distances and probabilities."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_reid.calibration.thresholds import tfp
from keras_reid.exporting.decoding import decode, require
from keras_reid.exporting.ranking import Enrolled, Ranking
from keras_reid.layers.frames import choose_frames
from keras_reid.layers.kernel import kernel_distance
from keras_reid.models.model import ReIDModel
from keras_reid.models.stream import BATCH

MAX_REQUEST_FRAMES = 4096
FRAMES, CAMERAS = tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None], tf.string)
PIXELS = {"pixels": tf.TensorSpec([None, None, None, None, 3], tf.uint8), "lengths": tf.TensorSpec([None], tf.int32)}
WITH_CAMERAS = "_with_cameras"
Endpoint = tuple[Callable[..., dict[str, Any]], dict[str, tf.TensorSpec]]


class Signatures:
    def __init__(self, model: ReIDModel, gallery: Enrolled | None = None) -> None:
        tfp()  # Its first import fails inside a traced function.
        self.model, self.ranking = model, Ranking(gallery) if gallery else None
        self.variables = [*model.weights, *(self.ranking.variables if self.ranking else ())]
        self._from_encoded = tf.function(self._embed_encoded, input_signature=[FRAMES], autograph=False)
        self._from_pixels = tf.function(self._embed_pixels, input_signature=list(PIXELS.values()), autograph=False)

    def endpoints(self) -> dict[str, Endpoint]:
        """Return each signature twice, since TensorFlow Serving's REST API lets no request leave an input out."""
        plain: dict[str, Endpoint] = {
            "score": (self.score, {"query": FRAMES, "gallery": FRAMES}),
            "embed": (self.embed, {"frames": FRAMES}),
            "embed_pixels": (self.embed_pixels, PIXELS),
        }
        if self.ranking:
            plain["rank"] = self.rank, {"frames": FRAMES}
        with_cameras = {
            name + WITH_CAMERAS: (function, specs | dict.fromkeys(camera_inputs(name), CAMERAS))
            for name, (function, specs) in plain.items()
        }
        return {"serving_default": plain["score"]} | plain | with_cameras

    def embed(self, frames: Any, cameras: Any = None) -> dict[str, Any]:
        return {"embedding": self._in_cameras(self._from_encoded(frames), cameras)}

    def embed_pixels(self, pixels: Any, lengths: Any, cameras: Any = None) -> dict[str, Any]:
        return {"embedding": self._in_cameras(self._from_pixels(pixels, lengths), cameras)}

    def score(self, query: Any, gallery: Any, query_cameras: Any = None, gallery_cameras: Any = None) -> dict[str, Any]:
        width = tf.maximum(tf.shape(query)[1], tf.shape(gallery)[1])
        with require(tf.shape(query)[0] == tf.shape(gallery)[0], "query and gallery need the same number of rows."):
            both = tf.concat(
                [tf.pad(x, [[0, 0], [0, width - tf.shape(x)[1]]], constant_values="") for x in (query, gallery)], 0
            )
        a, b = tf.split(self._from_encoded(both), 2)
        a, b = self._in_cameras(a, query_cameras), self._in_cameras(b, gallery_cameras)
        outputs = self._scored(tf.reduce_sum(tf.square(a - b), axis=1))
        if self.model.cohort is not None:
            relative = kernel_distance(a, b, self.model.cohort, self.model.widths, paired=True)
            outputs |= {f"kernel_{name}": x for name, x in self._scored(relative, "kernel").items()}
        return outputs

    def rank(self, frames: Any, cameras: Any = None) -> dict[str, Any]:
        assert self.ranking
        cameras = tf.fill(tf.shape(frames)[:1], "") if cameras is None else cameras
        with _one_camera_each(frames, cameras):
            return self.ranking(self._from_encoded(frames), tf.identity(cameras))

    def _in_cameras(self, embeddings: Any, cameras: Any) -> Any:
        if cameras is None:
            return embeddings
        with _one_camera_each(embeddings, cameras):
            return self.model.in_cameras(tf.identity(embeddings), cameras)

    def _scored(self, distance: Any, scorer: str = "distance") -> dict[str, Any]:
        return {"distance": distance, "probability": self.model.card.calibrations[scorer].probability(distance)}

    def _embed_pixels(self, pixels: Any, lengths: Any) -> Any:
        return self.model({"pixels": pixels, "lengths": self._checked(lengths)}, batch_size=BATCH)

    def _checked(self, lengths: Any) -> Any:
        """Return the lengths of a request's tracklets, once they are known to be within the limits."""
        limit = self.model.card.descriptor.frames
        used = tf.reduce_sum(tf.cast(tf.minimum(lengths, limit) if limit else lengths, tf.int64))
        with (
            require((tf.size(lengths) > 0) & tf.reduce_all(lengths > 0), "Every tracklet needs at least one frame."),
            require(used <= MAX_REQUEST_FRAMES, f"A request may use at most {MAX_REQUEST_FRAMES} frames."),
        ):
            return tf.identity(lengths)

    def _embed_encoded(self, frames: Any) -> Any:
        """Decode only the frames that the model would choose."""
        present, size = tf.strings.length(frames) > 0, self.model.extractor.size
        lengths = self._checked(tf.reduce_sum(tf.cast(present, tf.int32), axis=1))
        tracklet_ids, positions = choose_frames(lengths, self.model.card.descriptor.frames)
        starts = tf.gather(tf.cumsum(lengths, exclusive=True), tracklet_ids)
        encoded = tf.gather(tf.boolean_mask(frames, present), starts + positions)
        spec = tf.TensorSpec((*size, 3), tf.uint8)
        pixels = tf.map_fn(lambda frame: decode(frame, size), encoded, fn_output_signature=spec)
        return self.model.embed_frames(pixels, tracklet_ids, batch_size=BATCH)


def camera_inputs(signature: str) -> tuple[str, ...]:
    """Return the inputs that a signature gains with cameras."""
    return ("query_cameras", "gallery_cameras") if signature == "score" else ("cameras",)


def _one_camera_each(tracklets: Any, cameras: Any) -> Any:
    return require(tf.size(cameras) == tf.shape(tracklets)[0], "Each tracklet needs one camera, or an empty string.")
