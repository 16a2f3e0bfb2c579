"""The model that users hold, and the one graph from pixels to embedding."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from keras_reid.calibration.adaptation import adapted, without_bias
from keras_reid.calibration.cameras import CameraBias, Offsets
from keras_reid.calibration.sampling import sample
from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.labels import Label, as_labels, label_each
from keras_reid.errors import InputError
from keras_reid.files import read_tensors, write_tensors
from keras_reid.layers.frames import choose_frames, resize
from keras_reid.layers.kernel import kernel_distance
from keras_reid.layers.pooling import pool
from keras_reid.layers.projection import Projection
from keras_reid.models.backbones.registry import taps_of
from keras_reid.models.cameras import camera_rows
from keras_reid.models.card import KERAS_SUFFIX, Card, model_file, read_card
from keras_reid.models.features import FeatureExtractor
from keras_reid.models.stored import CAMERA, COHORT, METRIC, NETWORK, StoredModel, prefixed, without
from keras_reid.models.stream import Streamer, Tracklets, frames_of
from keras_reid.models.tracing import compiled, weight_sampler
from keras_reid.models.weights import arrays_of, named_weights, network_weights
from keras_reid.ranking.distances import distances

SPARE_WEIGHTS = "spare.safetensors"
Cameras = Iterable[Label] | Label


class Scores(NamedTuple):
    """Each query against each gallery tracklet: squared distances [q, g], and match probabilities at even odds."""

    distance: np.ndarray
    probability: np.ndarray


@keras.saving.register_keras_serializable("keras_reid")
class ReIDModel(keras.Model):
    """Maps images or tracklets to embeddings [n, d], whose squared Euclidean distance is the model's distance.

    Get one from `from_preset`, `keras_reid.load` or `keras_reid.train`. It is called on RGB in 0..255, of any
    size: images [n, h, w, 3], or a dict of `pixels` [n, t, h, w, 3] with optional `lengths` [n] and `cameras` [n].
    Cameras are names, and count once the model has been through `adapt`.

    Args:
        stored: the card and the weights.
        precision: the backbone's arithmetic: `float32`, `bfloat16`, or `auto` for bfloat16 where it is native.

    Attributes:
        backbone: a `keras.Model` from pixels of the model's size to feature maps. None for LOMO alone.
        origin: the run folder or preset that it was loaded from.

    Example:
        model = keras_reid.ReIDModel.from_preset("resnet18-cuhk01")
        model(np.zeros((2, 128, 64, 3)))
        model.embed(["a.jpg", ["b1.jpg", "b2.jpg"]])
    """

    def __init__(self, stored: StoredModel, precision: str = "auto", **kwargs: Any) -> None:
        if precision not in ("auto", "float32", "bfloat16"):
            raise InputError(f"precision must be auto, float32 or bfloat16, not {precision!r}.")
        super().__init__(**kwargs | {"dtype": "float32"})
        card, network = stored.card, network_weights(stored)
        self.precision, self.origin, self.supports_jit = precision, "", False
        self.extractor = FeatureExtractor(card.network, taps_of(card.network, card.descriptor), network, precision)
        self.projection = Projection(stored.under(METRIC), card.gains, card.descriptor.sub_models, card.normalise)
        self.cohort = None
        if COHORT in stored.arrays:
            self.cohort = self.add_weight(stored.arrays[COHORT].shape, "zeros", trainable=False, name=COHORT)
            self.cohort.assign(stored.arrays[COHORT])
        self.widths = tuple(self.projection.widths(self.extractor.shapes))  # each sub-model's part of the embedding
        self.streamer = Streamer(self.extractor, card.descriptor)
        specs = {tap: tf.TensorSpec((None, *shape)) for tap, shape in self.extractor.shapes.items()}
        self.project = compiled(lambda pooled: self.projection(pooled), specs)
        self._stored, self._whole = stored, replace(stored, arrays=stored.arrays | prefixed(network, NETWORK))
        self._sample = weight_sampler(self.weights)
        self._fingerprint = b"", ""
        self.built, self.trainable = True, kwargs.get("trainable", True)

    @classmethod
    def from_preset(cls, preset: "ModelLike", precision: str = "auto") -> Self:
        """Load a model.

        Args:
            preset: a name that `keras_reid.zoo()` lists, a run folder, a saved preset's folder or a `.keras` file.
            precision: `float32`, `bfloat16`, or `auto` for bfloat16 on processors that have it.
        """
        model = cls(stored_model(preset), precision)
        model.origin = name_of(preset)
        return model

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, Mapping):  # Keras would take a list of lengths or cameras for as many inputs.
            inputs = dict(inputs)
            if isinstance(cameras := inputs.get("cameras"), list | tuple | np.ndarray):
                inputs["cameras"] = as_labels(cameras, "cameras")
            inputs = {key: tf.constant(x) if isinstance(x, list | tuple) else x for key, x in inputs.items()}
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any, training: bool = False, batch_size: int = 0) -> Any:
        given = {key: x for key, x in inputs.items() if x is not None} if isinstance(inputs, Mapping) else {}
        pixels = given["pixels"] if given else inputs
        if unknown := given.keys() - {"pixels", "lengths", "cameras"}:
            raise InputError(f"The inputs are pixels, lengths and cameras, not {min(unknown)}.")
        if len(pixels.shape) not in (4, 5) or pixels.shape[-1] != 3:
            raise InputError(f"Pixels must be RGB [n, h, w, 3] or [n, t, h, w, 3], not {tuple(pixels.shape)}.")
        embeddings = self._embed_pixels(pixels, given.get("lengths"), training, batch_size)
        return self.in_cameras(embeddings, given["cameras"]) if "cameras" in given else embeddings

    def in_cameras(self, embeddings: Any, cameras: Any) -> Any:
        """Turn embeddings [n, d] that were made with no camera into those of `cameras` [n], in a graph."""
        if not (bias := self.camera_bias).names:
            return embeddings
        tf.debugging.Assert(tf.size(cameras) == tf.shape(embeddings)[0], ["cameras needs one value for each tracklet."])
        return without_bias(embeddings, bias, camera_rows(bias, tf.reshape(cameras, [-1])), keras.ops)

    def _embed_pixels(self, pixels: Any, lengths: Any, training: bool, batch_size: int) -> Any:
        count = tf.shape(pixels)[0]
        if len(pixels.shape) == 4:
            return self.embed_frames(pixels, tf.range(count), training, batch_size)
        slots = tf.shape(pixels)[1]
        lengths = tf.fill([count], slots) if lengths is None else tf.cast(lengths, tf.int32)
        fits = (tf.size(lengths) == count) & tf.reduce_all((lengths > 0) & (lengths <= slots))
        tf.debugging.Assert(fits, ["lengths needs one value for each tracklet, from 1 to its number of frames."])
        tracklet_ids, positions = choose_frames(lengths, self.card.descriptor.frames)
        frames = tf.gather_nd(pixels, tf.stack([tracklet_ids, positions], axis=1))
        return self.embed_frames(frames, tracklet_ids, training, batch_size)

    def embed_frames(self, frames: Any, tracklet_ids: Any, training: bool = False, batch_size: int = 0) -> Any:
        """Embed tracklets in a graph, from their chosen frames [m, h, w, 3] and the rising ids [m] of their tracklets.

        With a `batch_size`, a large request does not need a large network's activations all at once.
        """
        frames = resize(frames, self.extractor.size)
        if batch_size:
            features = self.extractor.in_batches(frames, batch_size)
        else:
            features = self.extractor(tf.cast(frames, tf.float32), training=training)
        return self.projection(pool(features, tracklet_ids, self.card.descriptor.pooling))

    def compute_output_spec(self, inputs: Any, *_: Any, **__: Any) -> Any:
        pixels = inputs["pixels"] if isinstance(inputs, Mapping) else inputs
        return keras.KerasTensor((pixels.shape[0], sum(self.widths)))

    @property
    def backbone(self) -> keras.Model | None:
        return self.extractor.backbone

    @property
    def card(self) -> Card:
        """The model's settings, calibration and history."""
        return self._stored.card

    @property
    def calibration(self) -> Calibration:
        return self.card.calibrations["distance"]

    @property
    def camera_offsets(self) -> Offsets:
        """What `adapt` has learnt, by camera."""
        return self._whole.under(CAMERA)

    @property
    def camera_bias(self) -> CameraBias:
        return CameraBias.of(self.camera_offsets, sum(self.widths))

    def adapt(self, tracklets: Tracklets, cameras: Cameras) -> None:
        """Learn each camera's bias from unlabelled tracklets, in place of any learnt before.

        The model then removes the bias wherever it is told the camera. Embeddings with no camera stay as they were.
        Thresholds and probabilities move to the strangers among these tracklets.

        Args:
            tracklets: as `embed` takes them. A few dozen people in each camera are enough.
            cameras: each one's camera. One that saw under five people is left out.
        """
        frames = frames_of(tracklets)
        names = np.array(label_each(cameras, len(frames), "cameras"))
        if len(set(names) - {""}) < 2:
            raise InputError("A camera's bias is how it differs from the others. Give tracklets of two or more.")
        some = sample(names)
        offsets, calibration = adapted(self.embed([frames[row] for row in some]), names[some], self.calibration)
        card = self.card.model_copy(update={"calibrations": self.card.calibrations | {"distance": calibration}})
        self._stored, self._whole = (
            StoredModel(card, without(stored.arrays, CAMERA) | prefixed(dict(offsets), CAMERA))
            for stored in (self._stored, self._whole)
        )
        self._fingerprint = b"", ""
        self.predict_function = self.test_function = self.train_function = None  # They were traced with the old biases.

    def set_stage(self, stage: int) -> None:
        """Freeze all that a stage of residual transfer learning does not train. Call `compile` afterwards.

        Args:
            stage: 1 trains the heads, 2 the residual units, 3 both, and 4 the pretrained weights too.
        """
        self.extractor.set_stage(stage)

    def embed(self, tracklets: Tracklets, cameras: Cameras = None) -> np.ndarray:
        """Return float32 embeddings [n, d], streaming any number of tracklets in bounded memory.

        Args:
            tracklets: each is a list of frames, or one frame. A frame is a path, encoded bytes, a Pillow
                image or an RGB uint8 array, of any size.
            cameras: one for all, or one for each. A camera that `adapt` has not learnt counts as none.
        """
        frames, bias = frames_of(tracklets), self.camera_bias
        rows = bias.rows(label_each(cameras, len(frames), "cameras"))
        runs = [self.project(pooled).numpy() for pooled in self.streamer.stream(frames, "Embedding")]
        embeddings = np.concatenate(runs) if runs else np.zeros((0, sum(self.widths)), np.float32)
        return without_bias(embeddings, bias, rows) if rows.any() else embeddings

    def score(
        self,
        queries: Tracklets,
        gallery: Tracklets,
        kernel: bool = False,
        query_cameras: Cameras = None,
        gallery_cameras: Cameras = None,
    ) -> Scores:
        """Compare every query with every gallery tracklet.

        Args:
            queries: tracklets, as `embed` takes them.
            gallery: the same.
            kernel: score by the exponential kernel, against the cohort that the model stores.
            query_cameras: as `embed` takes them.
            gallery_cameras: the same.
        """
        if kernel and self.cohort is None:
            raise InputError("This model has no cohort for the exponential kernel. Train with metric.cohort=200.")
        a, b = self.embed(queries, query_cameras), self.embed(gallery, gallery_cameras)
        matrix = np.asarray(kernel_distance(a, b, self.cohort, self.widths)) if kernel else distances(a, b)
        calibration = self.card.calibrations["kernel" if kernel else "distance"]
        return Scores(matrix, np.array(calibration.probability(tf.constant(matrix))))

    def threshold(self, false_accepts: float = 0.01) -> float:
        """Return the distance below which a pair is taken for one person.

        Args:
            false_accepts: the share of different people's pairs that may fall below it.
        """
        if not 0 < false_accepts <= 0.5:
            raise InputError(f"false_accepts must be above 0 and at most 0.5, not {false_accepts}.")
        if not self.calibration.supports(false_accepts):
            raise InputError(
                f"{self.calibration.different_pairs} validation pairs are too few to support a rate of "
                f"{false_accepts:g}. Choose a higher rate, or train on more people."
            )
        return self.calibration.threshold(false_accepts)

    def _named_weights(self) -> dict[str, Any]:
        named = prefixed(self.extractor.named_weights(), NETWORK)
        named |= prefixed(named_weights(self.projection.maps.values()), METRIC)
        return named if self.cohort is None else named | {COHORT: self.cohort}

    def to_stored(self) -> StoredModel:
        """Return the model as runs and galleries store it, with any training that it has had since it was loaded."""
        loaded = self._whole.arrays
        changed = {n: x for n, x in arrays_of(self._named_weights()).items() if not np.array_equal(x, loaded[n])}
        if not changed:
            return self._stored
        base_changed = self.card.base_changed or any(
            NETWORK + n in changed for n in self.extractor.named_weights("base")
        )
        card = self.card.model_copy(update={"holds_base": True, "base_changed": base_changed})
        return StoredModel(card, loaded | changed)

    @property
    def fingerprint(self) -> str:
        """A hash of everything that decides the embeddings."""
        # A gallery asks at every search, so the hash is kept until a sample of each weight shows a training step.
        if (sample := self._sample()) != self._fingerprint[0]:
            self._fingerprint = sample, self.to_stored().fingerprint
        return self._fingerprint[1]

    def get_config(self) -> dict[str, Any]:
        card = self.card.model_dump(mode="json") | {"holds_base": True}
        shapes = {name: list(variable.shape) for name, variable in self._named_weights().items()}
        return {
            "name": self.name,
            "trainable": self.trainable,
            "precision": self.precision,
            "card": card,
            "shapes": shapes,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Return a model of the same shape, whose weights are still to be loaded."""
        config = dict(config)
        blank = {name: np.zeros(shape, np.float32) for name, shape in config.pop("shapes").items()}
        return cls(StoredModel(Card(**config.pop("card")), blank), **config)

    def save_assets(self, folder: str) -> None:
        """Keep the stored weights that no layer holds: cameras' offsets, and heads for `train` to start from."""
        held = self._named_weights()
        write_tensors(Path(folder, SPARE_WEIGHTS), {n: x for n, x in self._whole.arrays.items() if n not in held}, {})

    def load_assets(self, folder: str) -> None:
        self._whole.arrays.update(read_tensors(Path(folder, SPARE_WEIGHTS)))


ModelLike = str | os.PathLike[str] | ReIDModel


def stored_model(model: ModelLike) -> StoredModel:
    """Return the stored form of a model, or of what a name or path holds."""
    if isinstance(model, ReIDModel):
        return model.to_stored()
    if (path := model_file(os.fspath(model))) and path.suffix == KERAS_SUFFIX:
        read_card(path)  # refuses any other Keras model
        return keras.saving.load_model(path, compile=False).to_stored()
    return StoredModel.read(os.fspath(model))


def name_of(model: ModelLike) -> str:
    return model.origin if isinstance(model, ReIDModel) else os.fspath(model)


def load(model: ModelLike, precision: str = "auto") -> ReIDModel:
    """Load a model.

    Args:
        model: a name that `zoo` lists, a run folder, a saved preset's folder, a `.keras` file or a model.
        precision: `float32`, `bfloat16`, or `auto` for bfloat16 on processors that have it.
    """
    if isinstance(model, ReIDModel) and model.precision == precision:
        return model
    return ReIDModel.from_preset(model, precision)
