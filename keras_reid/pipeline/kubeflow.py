"""Compiling a pipeline for Kubeflow Pipelines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_reid.errors import import_extra
from keras_reid.files import atomic
from keras_reid.settings.commands import Pipeline


def run_step(settings: str, step: str) -> None:
    # Kubeflow copies this function's source into each container, so it imports what it needs.
    import json

    from keras_reid.pipeline.runner import run

    for outcome in run(json.loads(settings), until=step):
        print(outcome)


def kubeflow_pipeline(settings: Pipeline, steps: Sequence[str]) -> Any:
    """Return a pipeline of one task a step. Tasks share `out`, where each finds the earlier steps cached."""
    dsl = import_extra("kfp.dsl", "kfp")
    component = dsl.component(run_step, base_image=settings.image, install_kfp_package=False)
    resolved = settings.model_dump_json(exclude={"kubeflow", "dry_run"})

    def keras_reid() -> None:
        earlier: list[Any] = []
        for step in steps:
            # Kubeflow's own cache would not notice a changed image.
            task = component(settings=resolved, step=step).set_display_name(step).set_caching_options(False)
            earlier = [task.after(*earlier)]

    return dsl.pipeline(keras_reid, name="keras-reid")


def compile_pipeline(settings: Pipeline, steps: Sequence[str]) -> None:
    with atomic(Path(settings.kubeflow)) as scratch:
        import_extra("kfp.compiler", "kfp").Compiler().compile(kubeflow_pipeline(settings, steps), str(scratch))
