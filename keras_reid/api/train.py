"""Training: the stages, then the metric, its calibration and the test."""

from contextlib import nullcontext
from os import PathLike
from typing import Any

import numpy as np

from keras_reid.console import log
from keras_reid.data.checks import require_sound
from keras_reid.data.records import people_of
from keras_reid.datasets import labelled_dataset
from keras_reid.evaluation.assessment import assess, is_current
from keras_reid.files import locked
from keras_reid.models.card import MODEL_FILE, read_card
from keras_reid.models.model import Model, load
from keras_reid.settings.commands import Evaluate
from keras_reid.settings.parse import merge
from keras_reid.training.cluster import cluster, on_every_worker
from keras_reid.training.crossfit import cross_calibrate
from keras_reid.training.fitting import Fitter
from keras_reid.training.job import Job
from keras_reid.training.run import Run, start_digest
from keras_reid.training.stages import Trainer, history_of, last_checkpoint


@on_every_worker
def train(data: str | PathLike[str] | None = None, **values: Any) -> Model:
    """Train, or carry on, the run in `out`, and return its model. With no data, use the synthetic demo.

    Keywords are the command's settings; a group is a dict, as in `training={"people": 8}`.
    """
    writes = cluster().is_chief
    values = merge(values, {} if data is None else {"data": data})
    run = Run.named_by(values)
    asked = run.settings_for(values)
    dataset = labelled_dataset(asked.source())
    findings = require_sound(dataset)
    job = Job.prepare(asked, dataset, findings.leaked)
    digests = {"training_images": findings.training_digest, "first_weights": start_digest(asked)}
    counts = [len(people_of(side)) for side in (job.people.train, job.people.validation, dataset.test)]
    log("{}: {} people train, {} validate and {} are tested.".format(dataset.name, *counts))
    if not job.people.validation:
        log("No people are set aside for validation, so the metric and the probability use fixed defaults.")
    cluster().agreed(0)  # Every worker has read the folder before the chief writes to it.
    with locked(run.folder) if writes else nullcontext():
        run.settings_for(values)  # again, now that no one else can write
        run.require_same(**digests)
        checkpoint = last_checkpoint(run.checkpoints)
        job.schedule(done=len(history_of(checkpoint)))
        trainer = job.trainer(checkpoint)
        cluster().agreed(0)
        if writes:
            run.write(asked, job.settings, test_images=findings.test_digest, **digests)
        while len(trainer.history) < job.settings.last_stage:
            trainer.run_next_stage(run.checkpoints)
        if (run.folder / MODEL_FILE).exists() and read_card(run.folder).stages == trainer.history:
            model = load(run.folder, job.settings.precision)
        else:
            model = finish(job, trainer)
            if writes:
                model.save(run.folder / MODEL_FILE)
        model.name = str(run.folder)
        del trainer  # and with it the cached features
        if not cluster().agreed(is_current(run.folder, model, findings)):
            assess(model, dataset, findings, Evaluate(model=str(run.folder))).write(run.folder if writes else None)
    return model


def finish(job: Job, trainer: Trainer) -> Model:
    """Choose and calibrate the metric on validation people, then fit it on everyone."""
    settings = job.settings
    samples = trainer.describer.samples(settings.metric.samples)
    log(f"Fitting the metric on {len(samples.owners)} samples")
    fitter = Fitter(samples, settings.descriptor.sub_models, settings.metric)
    plan = fitter.choose()
    calibrations = cross_calibrate(fitter, plan, settings.descriptor)
    return job.model(trainer, samples, plan, fitter.fit(plan, np.ones_like(samples.held_out)), calibrations)
