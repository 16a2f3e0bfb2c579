"""Each command: its settings, the function that it calls and how the result is printed.

Settings are checked before the function is looked up, because that imports TensorFlow.
"""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel

import keras_reid
from keras_reid import runtime
from keras_reid.cli import printing
from keras_reid.errors import raise_all
from keras_reid.settings import commands as schemas
from keras_reid.settings.parse import Values, check
from keras_reid.settings.schema import Group, Train


class Command(NamedTuple):
    summary: str
    schema: type[BaseModel]
    run: Callable[[Values], None]

    def __call__(self, values: Values) -> None:
        check(self.schema, values)
        self.run(values)


def _train(values: Values) -> None:
    from keras_reid.training.run import Run

    Run.named_by(values).settings_for(values)
    runtime.start()
    from keras_reid.api.train import train_run

    trained = train_run(values)
    if _is_chief():
        printing.print_metrics(trained.metrics)
        print(f"The model and report.html are in {trained.folder}")


def _evaluate(values: Values) -> None:
    metrics = keras_reid.evaluate(**values)
    if _is_chief():
        printing.print_metrics(metrics)


def _embed(values: Values) -> None:
    path = keras_reid.embed(**values)
    if _is_chief():
        print(path)


def _is_chief() -> bool:
    """Of several workers, only one prints the results."""
    from keras_reid.training.cluster import cluster

    return cluster().is_chief


def _inspect(values: Values) -> None:
    inspection = keras_reid.inspect(**values)
    printing.print_table(inspection.dataset.name, inspection.counts)
    for note in inspection.dataset.notes:
        print(f"Note: {note}")
    findings = inspection.findings
    for warning in findings.warnings:
        print(f"Warning: {warning}")
    raise_all(inspection.dataset.name, findings.errors)
    print("Every image can be read.")


def _pipeline(values: Values) -> None:
    from keras_reid.pipeline.api import outcomes

    for outcome in outcomes(values):
        print(outcome, flush=True)


COMMANDS = {
    "train": Command("Train a model, fit its metric and test it", Train, _train),
    "evaluate": Command("Test a run or preset, and write its report", schemas.Evaluate, _evaluate),
    "repeat": Command(
        "Train and test on several splits",
        schemas.Repeat,
        lambda values: printing.print_summary(keras_reid.repeat(**values)),
    ),
    "export": Command(
        "Write a SavedModel, ONNX or OpenVINO files, or a preset",
        schemas.Export,
        lambda values: print(keras_reid.export(**values)),
    ),
    "embed": Command("Write embeddings to an .npz file", schemas.Embed, _embed),
    "index": Command(
        "Add tracklets to a gallery",
        schemas.Index,
        lambda values: print(f"Added {keras_reid.index(**values)} entries to {values['gallery']}"),
    ),
    "search": Command(
        "Find people in a gallery",
        schemas.Search,
        lambda values: printing.print_results(keras_reid.search(**values), values.get("format", "table")),
    ),
    "delete": Command(
        "Erase a person, or old entries, from a gallery",
        schemas.Delete,
        lambda values: print(keras_reid.delete(**values)),
    ),
    "reindex": Command(
        "Move a gallery to another model",
        schemas.Reindex,
        lambda values: print(f"Embedded {keras_reid.reindex(**values)} entries again"),
    ),
    "link": Command(
        "Give a tracker's tracks global ids", schemas.Link, lambda values: print(keras_reid.link(**values))
    ),
    "inspect": Command("Count a dataset, and find what would spoil a run", schemas.Inspect, _inspect),
    "zoo": Command("List the presets", Group, lambda _: printing.print_zoo(keras_reid.zoo())),
    "pipeline": Command("Retrain what changed, and push the model if it is better", schemas.Pipeline, _pipeline),
    "lineage": Command(
        "Show the data and settings behind a served version",
        schemas.Served,
        lambda values: printing.print_yaml(keras_reid.lineage(**values)),
    ),
    "rollback": Command(
        "Withdraw the served version",
        schemas.Served,
        lambda values: print(f"Now serving {keras_reid.rollback(**values)}"),
    ),
}
