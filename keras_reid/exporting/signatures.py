"""The SavedModel's signatures: from encoded frames to embeddings, distances and probabilities."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_reid.exporting.decoding import decode, require
from keras_reid.layers.frames import choose_frames
from keras_reid.layers.kernel import kernel_distance
from keras_reid.layers.ops import squared_distances
from keras_reid.models.model import ReIDModel
from keras_reid.models.stream import BATCH

MAX_REQUEST_FRAMES = 4096
FRAMES = tf.TensorSpec([None, None], tf.string)
Endpoint = tuple[Callable[..., dict[str, Any]], dict[str, tf.TensorSpec]]


class Enrolled(NamedTuple):
    """A gallery to be served."""

    ids: list[str]
    embeddings: np.ndarray
    top: int
    threshold: float


class Signatures:
    def __init__(self, model: ReIDModel, gallery: Enrolled | None = None) -> None:
        self.model, self.gallery, self.variables = model, gallery, list(model.weights)
        if gallery:  # Variables, because a graph's constants may not pass 2 GB.
            self.enrolled, self.ids = (tf.Variable(x, trainable=False) for x in (gallery.embeddings, gallery.ids))
            self.variables += [self.enrolled, self.ids]
        self._from_encoded = tf.function(self._embed_encoded, input_signature=[FRAMES], autograph=False)

    def endpoints(self) -> dict[str, Endpoint]:
        pixels = {
            "pixels": tf.TensorSpec([None, None, None, None, 3], tf.uint8),
            "lengths": tf.TensorSpec([None], tf.int32),
        }
        score: Endpoint = self.score, {"query": FRAMES, "gallery": FRAMES}
        endpoints: dict[str, Endpoint] = {
            "serving_default": score,
            "score": score,
            "embed": (self.embed, {"frames": FRAMES}),
            "embed_pixels": (self.embed_pixels, pixels),
        }
        return endpoints | ({"rank": (self.rank, {"frames": FRAMES})} if self.gallery else {})

    def embed(self, frames: Any) -> dict[str, Any]:
        return {"embedding": self._from_encoded(frames)}

    def embed_pixels(self, pixels: Any, lengths: Any) -> dict[str, Any]:
        return {"embedding": self.model({"pixels": pixels, "lengths": self._checked(lengths)}, batch_size=BATCH)}

    def score(self, query: Any, gallery: Any) -> dict[str, Any]:
        width = tf.maximum(tf.shape(query)[1], tf.shape(gallery)[1])
        with require(tf.shape(query)[0] == tf.shape(gallery)[0], "query and gallery need the same number of rows."):
            both = tf.concat(
                [tf.pad(x, [[0, 0], [0, width - tf.shape(x)[1]]], constant_values="") for x in (query, gallery)], 0
            )
        a, b = tf.split(self._from_encoded(both), 2)
        outputs = self._scored(tf.reduce_sum(tf.square(a - b), axis=1))
        if self.model.cohort is not None:
            relative = kernel_distance(a, b, self.model.cohort, self.model.widths, paired=True)
            outputs |= {f"kernel_{name}": x for name, x in self._scored(relative, "kernel").items()}
        return outputs

    def rank(self, frames: Any) -> dict[str, Any]:
        assert self.gallery
        embeddings = self._from_encoded(frames)
        top = min(self.gallery.top, len(self.gallery.ids))
        rows = tf.math.top_k(-squared_distances(embeddings, self.enrolled), top).indices
        distance = tf.reduce_sum(tf.square(tf.gather(self.enrolled, rows) - embeddings[:, None]), axis=2)
        return {"ids": tf.gather(self.ids, rows), "match": distance < self.gallery.threshold, **self._scored(distance)}

    def _scored(self, distance: Any, scorer: str = "distance") -> dict[str, Any]:
        return {
            "distance": distance,
            "probability": tf.sigmoid(self.model.card.calibrations[scorer].log_odds(distance)),
        }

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
