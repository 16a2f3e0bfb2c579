"""Evaluating a run or a preset."""

from pathlib import Path
from typing import Any

from keras_reid.api.outputs import is_metrics, is_run_page
from keras_reid.console import log
from keras_reid.data.checks import require_sound, without
from keras_reid.datasets import labelled_dataset
from keras_reid.errors import InputError
from keras_reid.evaluation.assessment import METRICS_FILE, REPORT_FILE, assess
from keras_reid.evaluation.table import tap_table
from keras_reid.files import require_replaceable
from keras_reid.models.model import ReIDModel, load, name_of, stored_model
from keras_reid.settings.commands import Evaluate
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath, Train
from keras_reid.training.cluster import cluster, on_every_worker
from keras_reid.training.people import People
from keras_reid.training.run import Run, absolute

OPTIONS = ("ap", "table", "kernel", "rerank", "precision")


@takes(Evaluate)
@on_every_worker
def evaluate(model: StrPath | ReIDModel, data: StrPath | None = None, **values: Any) -> dict[str, Any]:
    """Test a model, and write metrics.json and report.html. With no data, a run is tested on its own test people.

    Returns:
        What metrics.json holds, such as `rank1` and `mAP` in percent.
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
    # A model that was trained on in Python is no longer the run's own.
    is_run = trained and loaded.fingerprint == stored_model(settings.model).fingerprint
    folder = _output_folder(settings, run if is_run else None, dataset.name, findings.test_digest)
    assessment = assess(loaded, dataset, findings, settings, run.source_model if is_run else "")
    if settings.table:
        people = People.of(without(dataset.train, findings.leaked), trained or Train())
        assessment.metrics["table"] = tap_table(loaded.to_stored(), dataset, people)
    if folder and writes:
        assessment.write(folder)
        log(f"Wrote {folder / REPORT_FILE}")
    return assessment.metrics


def _output_folder(settings: Evaluate, run: Run | None, dataset: str, test_digest: str) -> Path | None:
    """Return where to write. A run's own metrics are those of its own test people, with the default options."""
    chosen = settings.model_dump(include=set(OPTIONS), exclude_defaults=True)
    options = [key if value is True else value for key, value in chosen.items()]
    is_own = run and not options and run.record["test_images"] == test_digest
    if settings.out:
        folder = Path(settings.out)
        if Run(folder).started and not (run and is_own and folder.samefile(run.folder)):
            raise InputError(f"{folder} holds a run, whose own metrics would be lost. Choose another out=.")
    elif run:
        folder = run.folder if is_own else run.folder / "evaluations" / "-".join([dataset, test_digest[:8], *options])
    else:
        return None
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder as out=.")
    require_replaceable(folder / METRICS_FILE, is_metrics, "out")
    require_replaceable(folder / REPORT_FILE, is_run_page, "out")
    return folder
