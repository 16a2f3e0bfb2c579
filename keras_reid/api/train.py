"""Training: the stages, then the metric, its calibration and the test."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from keras_reid.console import log
from keras_reid.data.checks import require_sound
from keras_reid.data.records import people_of
from keras_reid.datasets import labelled_dataset
from keras_reid.evaluation.assessment import assess, stored_metrics
from keras_reid.files import locked
from keras_reid.models.card import MODEL_FILE, read_card
from keras_reid.models.model import ReIDModel, load
from keras_reid.models.stored import StoredModel
from keras_reid.settings.commands import Evaluate
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import Values, merge
from keras_reid.settings.schema import StrPath, Train
from keras_reid.training.cluster import cluster, on_every_worker
from keras_reid.training.job import Job
from keras_reid.training.run import Run, start_digest
from keras_reid.training.stages import last_checkpoint


class Trained(NamedTuple):
    folder: Path
    precision: Any
    metrics: dict[str, Any]


@takes(Train)
def train(data: StrPath | None = None, **values: Any) -> ReIDModel:
    """Train, or carry on, the run in `out`. With no data, use the synthetic demo.

    A setting that is left out comes from the run if it has begun, and else from the recipe.

    Returns:
        The trained model. The run folder also holds it, with metrics.json and report.html.

    Example:
        model = keras_reid.train("my_cameras", out="runs/lobby", training={"people": 8})
    """
    trained = train_run(merge(values, {} if data is None else {"data": data}))
    return load(trained.folder, trained.precision)


@on_every_worker
def train_run(values: Values) -> Trained:
    writes = cluster().is_chief
    run = Run.named_by(values)
    asked = run.settings_for(values)
    dataset = labelled_dataset(asked.source())
    findings = require_sound(dataset)
    job = Job(asked, dataset, findings.leaked)
    digests = {"training_images": findings.training_digest, "first_weights": start_digest(asked)}
    counts = [len(people_of(side)) for side in (job.people.train, job.people.validation, dataset.test)]
    log("{}: {} people train, {} validate and {} are tested.".format(dataset.name, *counts))
    if not job.people.validation and not job.prior:
        log("No people are set aside for validation, so the metric and the probability use fixed defaults.")
    cluster().agreed(0)  # Every worker has read the folder before the chief writes to it.
    with locked(run.folder) if writes else nullcontext():
        run.settings_for(values)  # again, now that no one else can write
        run.require_same(**digests)
        job.checkpoint = last_checkpoint(run.checkpoints)
        job.schedule()
        history = job.trainer.history
        cluster().agreed(0)
        if writes:
            run.write(asked, job.settings, test_images=findings.test_digest, **digests)
        while len(history) < job.settings.last_stage:
            job.trainer.run_next_stage(run.checkpoints)
        if (run.folder / MODEL_FILE).exists() and read_card(run.folder).stages == history:
            model = StoredModel.read(run.folder)
        else:
            model = job.finish()
            if writes:
                model.save(run.folder / MODEL_FILE)
        del job  # and with it the cached features
        metrics = stored_metrics(run.folder, model, findings)
        if not cluster().agreed(bool(metrics)):
            settings = Evaluate(model=str(run.folder))
            assessment = assess(ReIDModel(model, settings.precision), dataset, findings, settings, asked.model)
            assessment.write(run.folder if writes else None)
            metrics = assessment.metrics
        cluster().agreed(0)  # The model is written before any worker opens it.
    return Trained(run.folder, asked.precision, metrics)
