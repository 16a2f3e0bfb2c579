"""One stage's network, heads and optimiser, and its training step."""

from typing import Any

import tensorflow as tf

from keras_reid.files import Arrays
from keras_reid.models.backbones.registry import HEAD_TAP
from keras_reid.models.features import TRAINED_PARTS, FeatureExtractor
from keras_reid.models.weights import arrays_of
from keras_reid.settings.schema import Train
from keras_reid.training.losses import identity_loss, triplet_loss
from keras_reid.training.optimisers import learning_rates, optimiser_for

OPTIMISER = "optimiser/"


def _gathered(x: Any, replicas: Any) -> Any:
    """Join every replica's rows. `all_gather` fails across CPU workers, so each fills its slot of a sum."""
    slots = tf.one_hot(replicas.replica_id_in_sync_group, replicas.num_replicas_in_sync)
    joined = replicas.all_reduce("SUM", tf.tensordot(slots, tf.cast(x, tf.float32), 0))
    return tf.cast(tf.reshape(joined, (-1, *x.shape[1:])), x.dtype)


class Learner:
    """Stage 1 takes the cached stripes of the top tap; later stages take images."""

    def __init__(self, settings: Train, stage: int, weights: Arrays, people: int, strategy: Any) -> None:
        self.settings, self.stage, self.strategy = settings, stage, strategy
        training = settings.training
        with strategy.scope():
            new_units = stage > 1 and training.method == "residual"
            self.extractor = FeatureExtractor(
                settings.network, [HEAD_TAP], weights, settings.precision, new_units, people, settings.seed
            )
            self.extractor.set_stage(stage, training.method)
            self.heads: Any = self.extractor.heads
            self.changing = self.extractor.named_weights(*TRAINED_PARTS[training.method][stage])
            rates = learning_rates(training, stage, self.extractor)
            self.trainable = [self.changing[name] for name in rates]
            self.optimiser = optimiser_for(training, stage, self.trainable, list(rates.values()))
        # A traced step would not notice a later change of `trainable`, so each stage traces its own.
        self.step = tf.function(self._step, autograph=False)

    def _step(self, batch: Any, step: Any) -> Any:
        losses = self.strategy.run(self._replica_step, (*batch, step))
        return self.strategy.reduce("MEAN", losses, axis=None)

    def _replica_step(self, inputs: Any, people: Any, step: Any) -> Any:
        replicas = tf.distribute.get_replica_context()
        count = replicas.num_replicas_in_sync
        with tf.GradientTape() as tape:
            stripes = inputs if self.stage == 1 else self.extractor.stripes(inputs, training=True)[self.extractor.top]
            if count > 1:  # Dropout, batch statistics and mining must see the whole batch.
                stripes, people = _gathered(stripes, replicas), _gathered(people, replicas)
            loss = self._loss(stripes, people, step)
            share = loss / count
        self.optimiser.apply(tape.gradient(share, self.trainable), self.trainable)
        return loss

    def _loss(self, stripes: Any, people: Any, step: Any) -> Any:
        draws = (8 * step + 2 * self.stage + draw for draw in (0, 1))

        def dropout(x: Any, rate: float) -> Any:
            return tf.nn.experimental.stateless_dropout(x, rate, [self.settings.seed, next(draws)], "philox")

        parts = self.heads(stripes, dropout=dropout)
        smoothing = 0.1 if self.settings.network.head == "cosine" else 0.0
        loss = identity_loss(self.heads.logits(parts, dropout), people, smoothing)
        if weight := self.settings.training.triplet:
            loss += weight * parts.shape[1] * triplet_loss(parts, people)
        return loss

    def learned(self) -> Arrays:
        return arrays_of(self.changing)

    def state(self) -> Arrays:
        return self.learned() | {f"{OPTIMISER}{i}": v.numpy() for i, v in enumerate(self.optimiser.variables)}

    def restore(self, state: Arrays) -> None:
        for name, variable in self.changing.items():
            variable.assign(state[name])
        for position, variable in enumerate(self.optimiser.variables):
            variable.assign(state[f"{OPTIMISER}{position}"])
