"""Evaluating a run or a preset."""

from os import PathLike
from pathlib import Path
from typing import Any

from keras_reid.console import log
from keras_reid.data.checks import require_sound, without
from keras_reid.datasets import labelled_dataset
from keras_reid.errors import InputError
from keras_reid.evaluation.assessment import REPORT_FILE, assess
from keras_reid.evaluation.table import tap_table
from keras_reid.models.model import ReIDModel, load, name_of
from keras_reid.settings.commands import Evaluate
from keras_reid.settings.parse import check
from keras_reid.settings.schema import Train
from keras_reid.training.cluster import cluster, on_every_worker
from keras_reid.training.people import People
from keras_reid.training.run import Run, absolute


@on_every_worker
def evaluate(
    model: str | PathLike[str] | ReIDModel, data: str | PathLike[str] | None = None, **values: Any
) -> dict[str, Any]:
    """Test a model, write metrics.json and report.html, and return the metrics.

    With no data, a run is tested on its own test people.
    """
    writes = cluster().is_chief
    values |= {"model": name_of(model)} | ({} if data is None else {"data": data})
    settings = check(Evaluate, values)
    loaded, run = load(model, settings.precision), Run(settings.model)
    trained = run.settings if settings.model and run.started else None
    if trained:
        own_data = absolute(settings.data) in ("", trained.data)
        inherited = trained.source().model_dump(include=None if own_data else {"split", "seed"})
        settings = check(Evaluate, inherited, values)
    elif not settings.data:
        raise InputError("This model has no test people of its own. Give data=.")
    dataset = labelled_dataset(settings.source())
    findings = require_sound(dataset)
    if not dataset.testable:
        raise InputError(f"{dataset.name} has no test people with a match. Give data= that has, or test_share=1.")
    assessment = assess(loaded, dataset, findings, settings)
    if settings.table:
        people = People.of(without(dataset.train, findings.leaked), trained or Train())
        assessment.metrics["table"] = tap_table(loaded.to_stored(), dataset, people)
    folder = Path(settings.out) if settings.out else None
    if trained and not folder:
        own = run.record["test_images"] == findings.test_digest
        folder = run.folder if own else run.folder / "evaluations" / f"{dataset.name}-{findings.test_digest[:8]}"
    if folder and writes:
        assessment.write(folder)
        log(f"Wrote {folder / REPORT_FILE}")
    return assessment.metrics
