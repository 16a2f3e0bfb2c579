"""The built-in components. Those that need TensorFlow import it when they run, so a cached run never does."""

import shutil
from dataclasses import astuple, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from keras_reid import runtime
from keras_reid.data.checks import require_sound
from keras_reid.data.records import Dataset, Tracklet
from keras_reid.datasets import labelled_dataset
from keras_reid.errors import InputError, Rejected
from keras_reid.exporting.server_config import register
from keras_reid.exporting.versions import (
    METADATA_FILE,
    WITHDRAWN,
    metadata_of,
    next_version,
    served_version,
    versions,
)
from keras_reid.files import digest, file_digest, folder_digest, write_json
from keras_reid.pipeline import artifacts as kinds
from keras_reid.pipeline.component import component
from keras_reid.settings.commands import Pipeline
from keras_reid.settings.schema import Source
from keras_reid.training.run import start_digest
from keras_reid.video.finding import find_recordings

Side = Literal["train", "test"]
TRAINING = ("network", "descriptor", "training", "seed", "model", "minutes", "precision", "cache_mb")


def _work() -> ModuleType:
    runtime.start()
    from keras_reid.pipeline import work

    return work


def _side(dataset: Dataset, side: Side) -> list[Tracklet]:
    return dataset.train if side == "train" else dataset.test


def _contents(tracklets: list[Tracklet], paths: bool) -> str:
    return digest(
        [digest(astuple(t if paths else replace(t, frames=())), list(map(file_digest, t.frames))) for t in tracklets]
    )


def _watch_data(settings: Pipeline, side: Side) -> str:
    if not settings.data:
        return "synthetic"
    if Path(settings.data).exists() and (found := find_recordings(Path(settings.data), settings.tracks)):
        return digest([folder_digest(path) for recording in found for path in (recording.video, recording.tracks)])
    return _contents(_side(labelled_dataset(settings.source()), side), paths=True)


@component(uses=list(Source.model_fields), watch=_watch_data)
def example_gen(out: kinds.Examples, settings: Pipeline, side: Side) -> None:
    """Reads one `side` of the data, `train` or `test`. It runs again when a file's contents change.

    Output: `Examples`.

    Example:
        test_examples: {component: ExampleGen, side: test}
    """
    dataset = labelled_dataset(settings.source())
    out.save(dataset, _side(dataset, side), _contents(_side(dataset, side), paths=False), settings.data)


@component()
def example_validator(out: kinds.Checks, train: kinds.Examples, test: kinds.Examples) -> None:
    """Decodes every image, and refuses data that would spoil training or the test.

    Inputs: `train` and `test` (Examples). Output: `Checks`.
    """
    dataset = replace(train.load(), tracklets=train.load().tracklets + test.load().tracklets)
    findings = require_sound(dataset)
    if not dataset.testable:
        raise InputError(f"{dataset.name} has no test people with a match, so no model could be blessed.")
    out.write("leaked", sorted(findings.leaked))


def _watch_start(settings: Pipeline) -> list[Any]:
    return [start_digest(settings), settings.minutes and settings.last_stage]


@component(uses=TRAINING, watch=_watch_start, resumable=True)
def trainer(
    out: kinds.Stage, settings: Pipeline, train: kinds.Examples, checks: kinds.Checks, stage: kinds.Stage | None = None
) -> None:
    """Runs one stage, resuming from its last checkpoint.

    Inputs: `train` (Examples), `checks` (Checks), and the `stage` before it, if any. Output: `Stage`.
    """
    _work().train_stage(out, _work().job_of(settings, train, checks, stage))


@component(uses=TRAINING, watch=lambda settings: settings.metric.samples)
def embedder(
    out: kinds.Features,
    settings: Pipeline,
    train: kinds.Examples,
    checks: kinds.Checks,
    stage: kinds.Stage | None = None,
) -> None:
    """Extracts the training and validation people's features with the trained network.

    Inputs: `train` (Examples), `checks` (Checks) and the last `stage`. Output: `Features`.
    """
    _work().extract(out, _work().job_of(settings, train, checks, stage))


@component(uses=["metric", *TRAINING])
def metric_learner(
    out: kinds.FittedMetric, settings: Pipeline, train: kinds.Examples, checks: kinds.Checks, features: kinds.Features
) -> None:
    """Chooses the metric on the validation people, and fits it on everyone.

    Inputs: `train` (Examples), `checks` (Checks) and `features` (Features). Output: `FittedMetric`.
    """
    _work().learn_metric(out, _work().job_of(settings, train, checks, None), features)


@component(uses=["metric", "recipe", *TRAINING])
def calibrator(
    out: kinds.TrainedModel,
    settings: Pipeline,
    train: kinds.Examples,
    checks: kinds.Checks,
    features: kinds.Features,
    metric: kinds.FittedMetric,
    stage: kinds.Stage | None = None,
) -> None:
    """Calibrates the metric on the validation people, and joins it to the network.

    Inputs: `train`, `checks`, the last `stage`, `features` and `metric` (FittedMetric). Output: `TrainedModel`.
    """
    _work().calibrate(out, _work().job_of(settings, train, checks, stage), features, metric)


def _rival(settings: Pipeline, model: kinds.TrainedModel) -> tuple[str, str]:
    """Return the version to beat and its model: the one served, or the one that this very model replaced."""
    for version in reversed(versions(Path(settings.serving))):
        if (fingerprint := metadata_of(version)["model"]) != model.read("fingerprint"):
            return str(version), fingerprint
    return "", ""


@component(uses=["tolerance", "min_rank1"], watch=_rival)
def evaluator(out: kinds.Blessing, settings: Pipeline, model: kinds.TrainedModel, test: kinds.Examples) -> None:
    """Tests a candidate, writes its report, and compares it with the version being served.

    Inputs: `model` (TrainedModel) and `test` (Examples). Output: `Blessing`.
    """
    _work().bless(out, settings, model, test, _rival(settings, model)[0])


@component()
def infra_validator(out: kinds.ValidatedExport, model: kinds.TrainedModel) -> None:
    """Exports a SavedModel, and runs every signature in a fresh process.

    Input: `model` (TrainedModel). Output: `ValidatedExport`.
    """
    _work().export(out, model)


def _is_served(settings: Pipeline, export: kinds.ValidatedExport) -> bool:
    served = served_version(Path(settings.serving))
    return served is not None and metadata_of(served)["model"] == metadata_of(export.path)["model"]


@component(uses=["serving"], watch=_is_served, changes_watched=True)
def pusher(out: kinds.Pushed, settings: Pipeline, export: kinds.ValidatedExport, blessing: kinds.Blessing) -> None:
    """Copies a blessed export into `serving` as the next version, or raises `Rejected`.

    Inputs: `export` (ValidatedExport) and `blessing` (Blessing). Output: `Pushed`.
    """
    base, metadata, verdict = Path(settings.serving), metadata_of(export.path), blessing.read("verdict")
    if not _is_served(settings, export):
        if not verdict["blessed"]:
            raise Rejected(f"Not pushed: {verdict['reason']} See {blessing.path / 'report.html'}")
        if any(metadata_of(version)["model"] == metadata["model"] for version in versions(base / WITHDRAWN)):
            raise Rejected("Not pushed: this very model was rolled back before.")
        with next_version(base) as (scratch, _):
            if str(served_version(base) or "") != verdict["rival"]:
                raise Rejected("Not pushed: the served version changed after the comparison. Run the pipeline again.")
            shutil.copytree(export.path, scratch)
            write_json(
                scratch / METADATA_FILE,
                metadata | {"verdict": verdict, "made_by": [str(export.path), str(blessing.path)]},
            )
    register(base)
    out.write("version", str(served_version(base)))


BUILT_IN = {
    part.name: part
    for part in (
        example_gen,
        example_validator,
        trainer,
        embedder,
        metric_learner,
        calibrator,
        evaluator,
        infra_validator,
        pusher,
    )
}
