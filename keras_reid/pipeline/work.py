"""The components' work that needs TensorFlow: artifacts in, the command's own functions, artifacts out."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from keras_reid.api.export import write_version
from keras_reid.data.checks import check_dataset
from keras_reid.evaluation.assessment import assess
from keras_reid.files import read_header, read_tensors, write_tensors
from keras_reid.metric.selection import Plan
from keras_reid.metric.solvers import Choice
from keras_reid.models.card import MODEL_FILE
from keras_reid.models.model import load
from keras_reid.pipeline import artifacts as kinds
from keras_reid.pipeline.blessing import verdict
from keras_reid.ranking.cmc import Labels
from keras_reid.settings.commands import Evaluate, Export, Pipeline
from keras_reid.training.crossfit import cross_calibrate
from keras_reid.training.fitting import Fitted, Fitter, Samples
from keras_reid.training.job import Job
from keras_reid.training.stages import Trainer, last_checkpoint

ARRAYS = "arrays.safetensors"


def _job(settings: Pipeline, train: kinds.Examples, checks: kinds.Checks) -> Job:
    return Job.prepare(settings, train.load(), set(checks.read("leaked")))


def _trainer(job: Job, stage: kinds.Stage | None) -> Trainer:
    return job.trainer(last_checkpoint(stage.path) if stage else None)


def train_stage(
    out: kinds.Stage, settings: Pipeline, train: kinds.Examples, checks: kinds.Checks, previous: kinds.Stage | None
) -> None:
    if last_checkpoint(out.path):
        return
    if previous:
        settings = settings.replace(training=settings.training.replace(steps=previous.read("steps")))
    job = _job(settings, train, checks)
    if not previous:
        job.schedule()
    out.write("steps", job.settings.training.steps)
    _trainer(job, previous).run_next_stage(out.path)


def describe(
    out: kinds.Features, settings: Pipeline, train: kinds.Examples, checks: kinds.Checks, stage: kinds.Stage | None
) -> None:
    samples = _trainer(_job(settings, train, checks), stage).describer.samples(settings.metric.samples)
    labels = {"owners": samples.owners, "held_out": samples.held_out, **samples.labels._asdict()}
    write_tensors(out.path / ARRAYS, samples.pooled, {name: x.tolist() for name, x in labels.items()})


def _fitter(settings: Pipeline, features: kinds.Features) -> Fitter:
    header = {name: np.array(x) for name, x in read_header(features.path / ARRAYS).items()}
    labels = Labels(header["people"], header["views"])
    samples = Samples(read_tensors(features.path / ARRAYS), labels, header["owners"], header["held_out"])
    return Fitter(samples, settings.descriptor.sub_models, settings.metric)


def learn_metric(out: kinds.FittedMetric, settings: Pipeline, features: kinds.Features) -> None:
    fitter = _fitter(settings, features)
    plan = fitter.choose()
    fitted = fitter.fit(plan, np.ones_like(fitter.samples.held_out))
    write_tensors(out.path / ARRAYS, fitted.weights, {"gains": fitted.gains, **asdict(plan)})


def calibrate(
    out: kinds.TrainedModel,
    settings: Pipeline,
    train: kinds.Examples,
    checks: kinds.Checks,
    stage: kinds.Stage | None,
    features: kinds.Features,
    metric: kinds.FittedMetric,
) -> None:
    header, fitter, job = (
        read_header(metric.path / ARRAYS),
        _fitter(settings, features),
        _job(settings, train, checks),
    )
    plan = Plan({tap: Choice(**choice) for tap, choice in header["choices"].items()}, header["shares"])
    fitted = Fitted(read_tensors(metric.path / ARRAYS), header["gains"])
    calibrations = cross_calibrate(fitter, plan, settings.descriptor)
    model = job.model(_trainer(job, stage), fitter.samples, plan, fitted, calibrations)
    model.save(out.path / MODEL_FILE)
    out.write("fingerprint", model.fingerprint)


def bless(out: kinds.Blessing, settings: Pipeline, model: kinds.TrainedModel, test: kinds.Examples, rival: str) -> None:
    candidate, dataset = load(model.path, "float32"), test.load()
    assess(candidate, dataset, check_dataset(dataset), Evaluate(model=candidate.name)).write(out.path)
    served = Path(rival) if rival else None
    out.write("verdict", verdict(candidate, served, dataset, settings.tolerance, settings.min_rank1) | {"rival": rival})


def export(out: kinds.ValidatedExport, model: kinds.TrainedModel) -> None:
    write_version(load(model.path, "float32"), out.path, Export(model=str(model.path), out=str(out.path)))
