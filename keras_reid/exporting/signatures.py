"""The SavedModel's signatures: from encoded frames to embeddings, distances and probabilities."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_reid.calibration.thresholds import tfp
from keras_reid.exporting.decoding import decode, require
from keras_reid.layers.frames import chosen, pool, resize
from keras_reid.layers.kernel import kernel_distance
from keras_reid.layers.xqda import squared_distances
from keras_reid.models.model import COHORT, Model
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
    def __init__(self, model: Model, gallery: Enrolled | None = None) -> None:
        self.model, self.gallery = model, gallery
        self.size, self.descriptor = model.streamer.size, model.card.descriptor
        self.variables = [*model.streamer.describer.weights, *model.embedder.weights]
        if gallery:  # Variables, because a graph's constants may not pass 2 GB.
            self.enrolled, self.ids = (tf.Variable(x, trainable=False) for x in (gallery.embeddings, gallery.ids))
            self.variables += [self.enrolled, self.ids]
        pixels, owners = tf.TensorSpec((None, *self.size, 3), tf.uint8), tf.TensorSpec([None], tf.int32)
        self._from_pixels = tf.function(self._embed_frames, input_signature=[pixels, owners], autograph=False)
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
        shape = tf.shape(pixels)
        fits = (tf.size(lengths) == shape[0]) & tf.reduce_all(lengths <= shape[1])
        with require(fits, "lengths needs one value for each tracklet, none above its number of frames."):
            picks = self._picks(tf.identity(lengths))
        frames = tf.gather_nd(pixels, picks)
        frames = tf.cond(tf.reduce_all(shape[2:4] == self.size), lambda: frames, lambda: resize(frames, self.size))
        return {"embedding": self._from_pixels(frames, picks[:, 0])}

    def score(self, query: Any, gallery: Any) -> dict[str, Any]:
        width = tf.maximum(tf.shape(query)[1], tf.shape(gallery)[1])
        with require(tf.shape(query)[0] == tf.shape(gallery)[0], "query and gallery need the same number of rows."):
            both = tf.concat(
                [tf.pad(x, [[0, 0], [0, width - tf.shape(x)[1]]], constant_values="") for x in (query, gallery)], 0
            )
        a, b = tf.split(self._from_encoded(both), 2)
        outputs = self._scored(tf.reduce_sum(tf.square(a - b), axis=1))
        if COHORT in self.model.arrays:
            relative = kernel_distance(a, b, self.model.arrays[COHORT], self.model.widths, paired=True)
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
        match = tfp().distributions.Bernoulli(logits=self.model.card.calibrations[scorer].log_odds(distance))
        return {"distance": distance, "probability": match.mean()}

    def _picks(self, lengths: Any) -> Any:
        with require((tf.size(lengths) > 0) & tf.reduce_all(lengths > 0), "Every tracklet needs at least one frame."):
            picks = chosen(tf.identity(lengths), self.descriptor.frames)
        with require(
            tf.shape(picks)[0] <= MAX_REQUEST_FRAMES, f"A request may use at most {MAX_REQUEST_FRAMES} frames."
        ):
            return tf.identity(picks)

    def _embed_encoded(self, frames: Any) -> Any:
        present = tf.strings.length(frames) > 0
        lengths = tf.reduce_sum(tf.cast(present, tf.int32), axis=1)
        owners, positions = tf.unstack(self._picks(lengths), axis=1)
        encoded = tf.gather(
            tf.boolean_mask(frames, present), tf.gather(tf.cumsum(lengths, exclusive=True), owners) + positions
        )
        spec = tf.TensorSpec((*self.size, 3), tf.uint8)
        return self._from_pixels(
            tf.map_fn(lambda frame: decode(frame, self.size), encoded, fn_output_signature=spec), owners
        )

    def _embed_frames(self, frames: Any, owners: Any) -> Any:
        """Describe a batch at a time, so that a large request does not need a large network's activations."""
        describer, batches = self.model.streamer.describer, (tf.shape(frames)[0] + BATCH - 1) // BATCH

        def describe(batch: Any, so_far: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            described = describer(tf.cast(frames[batch * BATCH : (batch + 1) * BATCH], tf.float32), training=False)
            return batch + 1, {tap: array.write(batch, described[tap]) for tap, array in so_far.items()}

        empty = {
            tap: tf.TensorArray(tf.float32, batches, infer_shape=False, element_shape=x.shape)
            for tap, x in describer.output.items()
        }
        arrays = tf.while_loop(lambda batch, _: batch < batches, describe, (0, empty), parallel_iterations=1)[1]
        described = {tap: array.concat() for tap, array in arrays.items()}
        return self.model.embedder(pool(described, owners, self.descriptor.pooling))
