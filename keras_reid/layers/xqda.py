"""Keras layers that apply a fitted metric."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_reid.calibration.thresholds import tfp
from keras_reid.data.records import codes, is_cross_camera
from keras_reid.errors import InputError
from keras_reid.files import Arrays
from keras_reid.layers.ops import squared_distances
from keras_reid.metric.basis import LANDMARKS
from keras_reid.metric.solvers import MU, RIDGE, Choice, Problem
from keras_reid.ranking.cmc import Labels

RANK_BEFORE_ADAPT = 512


@keras.saving.register_keras_serializable("keras_reid")
class XQDA(keras.layers.Layer):
    """Maps features [n, d] to [n, rank], where squared Euclidean distance is the XQDA metric.

    Cross-view quadratic discriminant analysis: Liao, Hu, Zhu and Li, CVPR 2015.

    Args:
        rank: the output's size. By default `adapt` keeps every useful direction. A layer that is
            built before `adapt` takes min(d, 512), and fills unused columns with zeros.
        ridge: the regulariser, as a share of the total within-person variance.

    Example:
        metric = XQDA()
        metric.adapt(features, people, cameras)
        embeddings = metric(features)
    """

    def __init__(self, rank: int | None = None, ridge: float = RIDGE, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        if ridge <= 0:
            raise ValueError(f"ridge must be above 0, not {ridge}.")
        self.rank, self.ridge, self.adapted = rank, ridge, False

    def build(self, shape: tuple[int, ...]) -> None:
        self.rank = self.rank or min(shape[-1], RANK_BEFORE_ADAPT)
        self.mean = self.add_weight((shape[-1],), "zeros", trainable=False, name="mean")
        self.projection = self.add_weight((shape[-1], self.rank), "zeros", trainable=False, name="projection")
        self.ratios = self.add_weight((self.rank,), "zeros", trainable=False, name="ratios")

    def call(self, features: Any) -> Any:
        self._require_adapted()
        return ops.matmul(features - self.mean, self.projection)

    def _require_adapted(self) -> None:
        """The weights decide, since `set_weights` may have filled them. Zeros would make everyone match."""
        message = f"{type(self).__name__} has not been fitted. Call adapt(features, people) first."
        if not self.built or (not self.adapted and tf.executing_eagerly() and self.ratios[0] <= 0):
            raise InputError(message)
        if not self.adapted:
            tf.debugging.Assert(self.ratios[0] > 0, [message])

    def adapt(self, features: Any, people: Any, cameras: Any = None) -> None:
        """Fit the metric.

        Args:
            features: [n, d].
            people: n labels.
            cameras: n labels. With none, or one camera, any two samples of a person form a pair.
        """
        features = np.asarray(features, np.float32)
        cameras = np.zeros(len(people)) if cameras is None else cameras
        if features.ndim != 2 or not 0 < len(features) == len(people) == len(cameras):
            raise InputError(
                f"features must be [n, d] with n people and n cameras, not {features.shape} "
                f"with {len(people)} and {len(cameras)}."
            )
        views = codes(cameras) if is_cross_camera(people, cameras) else np.arange(len(people))
        problem, choice = self._problem(features, Labels(codes(people), views))
        self.load(problem.solve(choice, self.rank or 0).weights())

    def _problem(self, features: np.ndarray, labels: Labels) -> tuple[Problem, Choice]:
        return Problem(features, labels), Choice("xqda", self.ridge)

    def load(self, weights: Arrays) -> Self:
        """Take fitted weights, and their sizes too if the layer is not built yet."""
        if not self.built:
            self.rank = self.rank or len(weights["ratios"])
            self.build((0, weights.get("landmarks", weights["mean"]).shape[-1]))
        for variable in self.weights:
            array = weights[variable.name].astype(np.float32, copy=False)
            spare = [(0, full - used) for full, used in zip(variable.shape, array.shape, strict=True)]
            variable.assign(np.pad(array, spare) if array.shape != tuple(variable.shape) else array)
        self.adapted = bool(weights["ratios"].any())
        return self

    def distributions(self) -> tuple[Any, Any]:
        """Return the TFP Gaussians of the difference of two outputs: for one person, and for strangers."""
        self._require_adapted()
        ratios = ops.convert_to_tensor(self.ratios)
        used = ratios > 1  # unused columns get the same density twice, which cancels
        same, different = ops.where(used, 1 - 1 / ops.maximum(ratios, 1), 1), ops.where(used, ratios - 1, 1)
        gaussian = tfp().distributions.MultivariateNormalDiag
        return gaussian(scale_diag=ops.sqrt(same)), gaussian(scale_diag=ops.sqrt(different))

    def log_likelihood_ratio(self, a: Any, b: Any) -> Any:
        """Return log p(same person) − log p(different people) for pairs of features: [n, d] twice -> [n]."""
        same, different = self.distributions()
        difference = self(a) - self(b)
        return same.log_prob(difference) - different.log_prob(difference)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        return (*shape[:-1], self.rank)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rank": self.rank, "ridge": self.ridge}


@keras.saving.register_keras_serializable("keras_reid")
class IDBTCA(XQDA):
    """Projects so that each person's means in different cameras meet, then applies XQDA: [n, d] -> [n, rank].

    Liu, Zhang, Coleman and Chi, Electronics Letters 2018, with one projection for all people.

    Args:
        kernel: `linear` or `rbf`. The RBF form stores training samples as its landmarks.
        mu: the projection's regulariser, as a share of the total within-person variance.
        size: directions handed to XQDA. By default, as many as there are people.
        landmarks: the most samples that the RBF form stores.
        rank, ridge: as in `XQDA`.
    """

    def __init__(
        self, kernel: str = "rbf", mu: float = MU, size: int | None = None, landmarks: int = LANDMARKS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if kernel not in ("linear", "rbf") or mu <= 0:
            raise ValueError(f"kernel must be 'linear' or 'rbf' and mu above 0, not {kernel!r} and {mu}.")
        self.kernel, self.mu, self.size, self.landmarks = kernel, mu, size, landmarks

    def build(self, shape: tuple[int, ...]) -> None:
        if self.kernel == "rbf":
            self.points = self.add_weight((self.landmarks, shape[-1]), "zeros", trainable=False, name="landmarks")
            self.gamma = self.add_weight((), "zeros", trainable=False, name="gamma")
            shape = (0, self.landmarks)
        super().build(shape)

    def call(self, features: Any) -> Any:
        if self.kernel == "rbf":
            features = ops.exp(-self.gamma * squared_distances(features, self.points))
        return super().call(features)

    def _problem(self, features: np.ndarray, labels: Labels) -> tuple[Problem, Choice]:
        choice = Choice("idbtca", self.ridge, self.kernel, self.mu, self.size or int(labels.people.max()) + 1)
        return Problem(features, labels, self.landmarks), choice

    def load(self, weights: Arrays) -> Self:
        if not self.built and "landmarks" in weights:
            self.landmarks = len(weights["landmarks"])
        return super().load(weights)

    def get_config(self) -> dict[str, Any]:
        own = {"kernel": self.kernel, "mu": self.mu, "size": self.size, "landmarks": self.landmarks}
        return super().get_config() | own
