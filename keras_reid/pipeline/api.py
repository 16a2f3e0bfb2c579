"""The pipeline's commands."""

from collections.abc import Iterator

from keras_reid.pipeline.definition import resolve, steps_of
from keras_reid.pipeline.kubeflow import compile_pipeline
from keras_reid.pipeline.runner import Outcome, run
from keras_reid.settings.parse import Values


def outcomes(values: Values) -> Iterator[Outcome]:
    """Run a pipeline, or compile it for Kubeflow, and yield what became of each step."""
    settings = resolve(values)
    if settings.kubeflow:
        compile_pipeline(settings, list(steps_of(settings)))
        yield Outcome("pipeline", "compiled", settings.kubeflow)
    else:
        yield from run(values)
