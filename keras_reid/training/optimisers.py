"""Each stage's optimiser, and each weight's learning rate."""

import math
from typing import Any

import keras
import tensorflow as tf

from keras_reid.models.features import TRAINED_PARTS, FeatureExtractor
from keras_reid.models.weights import named_weights
from keras_reid.settings.schema import Training

# A backbone's own weights tolerate far smaller steps than new units do.
FINETUNE_RATE_SHARE = 0.05
WARM_UP_SHARE = 0.1
WEIGHT_DECAY = 0.05


def learning_rates(training: Training, stage: int, extractor: FeatureExtractor) -> dict[str, float]:
    """Return the highest rate of each weight that a stage trains, in the order of the extractor's weights."""
    parts, rate = TRAINED_PARTS[training.method][stage], training.rates[stage - 1]
    if training.method == "finetune" and stage in (2, 3):
        rate *= FINETUNE_RATE_SHARE
    added_rate = training.added_rate if training.added_rate and "base" in parts else rate
    rates = dict.fromkeys(extractor.named_weights(*parts), added_rate)
    pretrained = [layer for layer in extractor.layers_of("base") if layer.weights] if "base" in parts else []
    for position, layer in enumerate(pretrained):
        share = training.layer_decay ** (len(pretrained) - 1 - position) if position >= training.frozen else 0
        rates |= dict.fromkeys(named_weights([layer]), rate * share)
    return {
        name: rates[name]
        for name, weight in extractor.named_weights(*parts).items()
        if weight.trainable and rates[name]
    }


class _OwnRates(keras.optimizers.Optimizer):
    """An optimiser whose schedule peaks at 1, and is multiplied by each weight's own rate."""

    def build_for(self, weights: list[Any], rates: list[float]) -> None:
        self.build(weights)
        self._rates = tuple(rates)

    def rate_of(self, weight: Any, scheduled: Any) -> Any:
        return scheduled * self._rates[self._get_variable_index(weight)]


class SGD(_OwnRates, keras.optimizers.SGD):
    def update_step(self, gradient: Any, weight: Any, scheduled: Any) -> None:
        super().update_step(gradient, weight, self.rate_of(weight, scheduled))


class AdamW(_OwnRates, keras.optimizers.Adam):
    """AdamW by TensorFlow's own kernel. Keras's takes a dozen passes over the weights, a fifth of a step's time."""

    def update_step(self, gradient: Any, weight: Any, scheduled: Any) -> None:
        position, rate = self._get_variable_index(weight), self.rate_of(weight, scheduled)
        step = tf.cast(self.iterations + 1, tf.float32)
        weight.assign(weight * (1 - WEIGHT_DECAY * rate))
        tf.raw_ops.ResourceApplyAdam(
            var=weight.handle,
            m=self._momentums[position].value.handle,
            v=self._velocities[position].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )


def optimiser_for(training: Training, stage: int, weights: list[Any], rates: list[float]) -> _OwnRates:
    """Return a built optimiser: SGD at fixed rates, or AdamW with a warm-up and a cosine decay."""
    steps = training.steps[stage - 1]
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        1 / 25, max(steps - warm_up, 1), warmup_target=1.0, warmup_steps=warm_up
    )
    optimiser = SGD(1.0, momentum=0.9) if training.optimiser == "sgd" else AdamW(schedule)
    optimiser.build_for(weights, rates)
    return optimiser
