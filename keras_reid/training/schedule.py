"""How long each stage trains."""

import math

from keras_reid.settings.schema import Training

# A step's cost over a forward pass of the same batch. Stage 1 runs on cached features.
STEP_COSTS = (0.0, 2.0, 2.0, 4.0)
MAX_STRETCH = 2.5  # beyond this, a tiny set is only learned by heart


def steps_for(training: Training, frames: int) -> list[int]:
    """Return each stage's steps: its epochs over the frames, kept within the bounds on the total."""
    batches = math.ceil(frames / (training.people * training.images))
    total = sum(training.epochs) * batches
    stretched = max(total, min(training.min_steps, MAX_STRETCH * total))
    bounded = min(stretched, training.max_steps or math.inf)
    planned = (max(round(epochs * batches * bounded / total), 1) for epochs in training.epochs)
    return [given or steps for given, steps in zip(training.steps, planned, strict=True)]


def seconds_for(steps: list[int], stages: range, forward_seconds: float) -> float:
    return forward_seconds * sum(steps[stage - 1] * STEP_COSTS[stage - 1] for stage in stages)
