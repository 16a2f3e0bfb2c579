"""The training loop, with its checkpoints."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_reid.console import log, track
from keras_reid.errors import InputError
from keras_reid.files import Arrays, read_header, read_tensors, write_tensors
from keras_reid.training.board import LossBoard
from keras_reid.training.learner import Learner


def run_steps(learner: Learner, batches: Callable[[range], Any], checkpoint: Path, writes: bool) -> list[float]:
    """Train to the end of the stage, from `checkpoint` if it exists. Return every step's loss."""
    settings, label = learner.settings, f"Stage {learner.stage}"
    losses: list[float] = []
    if checkpoint.exists():
        learner.restore(read_tensors(checkpoint))
        losses = read_header(checkpoint)["losses"]
        log(f"{label}: resuming at step {len(losses)}")
    steps = range(len(losses), settings.training.steps[learner.stage - 1])
    board = LossBoard(checkpoint.parent / "tensorboard" if writes else None, f"loss/stage{learner.stage}")
    saved = time.monotonic()
    for step, batch in zip(track(steps, label, len(steps)), batches(steps), strict=True):
        losses.append(float(learner.step(batch, tf.constant(step))))
        _require_finite({"loss": np.array(losses[-1])}, label, step)
        board.write(step, losses[-1])
        if time.monotonic() - saved >= settings.checkpoint_seconds:
            state = _require_finite(learner.state(), label, step)
            if writes:
                write_tensors(checkpoint, state, {"losses": losses})
            saved = time.monotonic()
    board.close()
    _require_finite(learner.learned(), label, steps.stop)
    return losses


def _require_finite(arrays: Arrays, label: str, step: int) -> Arrays:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(
            f"{label} diverged: the loss is not finite at step {step}. The last good checkpoint is kept. "
            "Train into a new out= with lower training.rates."
        )
    return arrays
