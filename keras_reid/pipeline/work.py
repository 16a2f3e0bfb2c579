"""The components' work that needs TensorFlow: artifacts in, the steps of a `Job`, artifacts out."""

from functools import partial
from pathlib import Path

from keras_reid.api.export import write_version
from keras_reid.data.checks import check_dataset
from keras_reid.evaluation.assessment import assess
from keras_reid.evaluation.comparison import Rival, verdict
from keras_reid.exporting.saved_model import served_embeddings
from keras_reid.exporting.versions import metadata_of
from keras_reid.models.card import MODEL_FILE
from keras_reid.models.model import load
from keras_reid.pipeline.artifacts import (
    Blessing,
    Checks,
    Examples,
    Features,
    FittedMetric,
    Stage,
    TrainedModel,
    ValidatedExport,
)
from keras_reid.settings.commands import Evaluate, Export, Pipeline
from keras_reid.training.fitting import LearnedMetric
from keras_reid.training.job import Job
from keras_reid.training.samples import Samples
from keras_reid.training.stages import last_checkpoint

ARRAYS = "arrays.safetensors"


def job_of(settings: Pipeline, train: Examples, checks: Checks, stage: Stage | None) -> Job:
    if stage:
        settings = settings.replace(training=settings.training.replace(steps=stage.read("steps")))
    return Job(settings, train.load(), set(checks.read("leaked")), last_checkpoint(stage.path) if stage else None)


def train_stage(out: Stage, job: Job) -> None:
    if last_checkpoint(out.path):
        return
    if not job.checkpoint:
        job.schedule()
    out.write("steps", job.settings.training.steps)
    job.trainer.run_next_stage(out.path)


def extract(out: Features, job: Job) -> None:
    job.samples().save(out.path / ARRAYS)


def learn_metric(out: FittedMetric, job: Job, features: Features) -> None:
    job.fitter(Samples.read(features.path / ARRAYS)).fit_metric().save(out.path / ARRAYS)


def calibrate(out: TrainedModel, job: Job, features: Features, metric: FittedMetric) -> None:
    fitter = job.fitter(Samples.read(features.path / ARRAYS))
    model = job.calibrated_model(fitter, LearnedMetric.read(metric.path / ARRAYS))
    model.save(out.path / MODEL_FILE)
    out.write("fingerprint", model.fingerprint)


def bless(out: Blessing, settings: Pipeline, model: TrainedModel, test: Examples, served: str) -> None:
    candidate, dataset, version = load(model.path, "float32"), test.load(), Path(served)
    assess(candidate, dataset, check_dataset(dataset), Evaluate(model=candidate.origin), settings.model).write(out.path)
    rival = Rival(version.name, metadata_of(version), partial(served_embeddings, version)) if served else None
    out.write("verdict", verdict(candidate, rival, dataset, settings.tolerance, settings.min_rank1) | {"rival": served})


def export(out: ValidatedExport, model: TrainedModel) -> None:
    write_version(load(model.path, "float32"), out.path, Export(model=str(model.path), out=str(out.path)))
