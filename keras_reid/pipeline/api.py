"""The pipeline's command."""

import os
from collections.abc import Iterator
from typing import Any

from keras_reid.pipeline.definition import resolve, steps_of
from keras_reid.pipeline.kubeflow import compile_pipeline
from keras_reid.pipeline.runner import Outcome, run
from keras_reid.settings.commands import Pipeline
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import Values, merge, read_yaml, settings_file
from keras_reid.settings.schema import StrPath


def outcomes(values: Values) -> Iterator[Outcome]:
    """Run a pipeline, or compile it for Kubeflow, and yield what became of each step."""
    settings = resolve(values)
    if settings.kubeflow:
        compile_pipeline(settings, list(steps_of(settings)))
        yield Outcome("pipeline", "compiled", settings.kubeflow)
    else:
        yield from run(values)


@takes(Pipeline, file="a YAML file of settings, or the name of a shipped pipeline; keywords override it")
def run_pipeline(file: StrPath | None = None, **values: Any) -> list[Outcome]:
    """Run the steps whose data, settings or code have changed, and push the model if it is better.

    Returns:
        What became of each step.

    Raises:
        Rejected: the new model is worse than the served one, which stays.
    """
    return list(outcomes(merge(read_yaml(settings_file(os.fspath(file))) if file else {}, values)))
