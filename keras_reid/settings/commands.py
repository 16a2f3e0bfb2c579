"""The settings of every command but `train`."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from keras_reid.settings.parse import existing_paths
from keras_reid.settings.schema import Given, Group, Listed, Place, Precision, Source, StrPath, Train, option

MODEL = "a run folder or a preset's name"
PRECISION = "auto is bfloat16 on processors that have it"


def iso_time(value: Any) -> datetime | None:
    """Read a date, or a date and time, in ISO 8601. Digits alone are a date, and never seconds since 1970."""
    if value is None or isinstance(value, datetime):
        return value
    parts = re.fullmatch(r"(\d{4}-\d\d-\d\d|\d{8})(?:[Tt ](.+)|(\d{6}))?", str(value).strip())
    if not parts:
        raise ValueError("Write a date, such as 2026-03-01, or a time, such as 2026-03-01T14:30+01:00")
    return datetime.fromisoformat(f"{parts[1]}T{parts[2] or parts[3] or '00'}".upper())


Time = Annotated[datetime | None, BeforeValidator(iso_time), Given(date | str | None)]


class Evaluate(Source):
    model: Place = option(..., MODEL)
    out: Place = option("", "a folder for metrics.json and report.html; by default, one in the run")
    ap: Literal["mean", "trapezoid"] = option("mean", "the formula for average precision")
    table: bool = option(False, "add the RTL paper's B7 to H4 table, fitted on the training people")
    kernel: bool = option(False, "add the exponential kernel over the query set")
    rerank: bool = option(False, "add k-reciprocal re-ranking")
    precision: Precision = option("float32", "float32 gives what an export gives")


class Repeat(Train):
    splits: Annotated[list[int], Listed] = option(list(range(10)), "the splits to train and test", min_length=1)


class Export(Group):
    model: Place = option(..., MODEL)
    out: Place = option(..., "the folder that receives the next numbered version", min_length=1)
    format: Literal["savedmodel", "onnx", "openvino", "preset"] = option("savedmodel", "what to write")
    gallery: Place = option("", "a gallery to put in the SavedModel, for the rank signature")
    top: int = option(10, "matches that the rank signature returns", ge=1)
    int8: Place = option("", "for OpenVINO: images from your cameras to quantise the backbone on")

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        if (self.gallery and self.format != "savedmodel") or (self.int8 and self.format != "openvino"):
            raise ValueError("gallery= goes with format=savedmodel, and int8= with format=openvino")
        return self


class Embed(Source):
    data: Place = option(..., "a folder, manifest, video or image", min_length=1)
    model: Place = option(..., MODEL)
    out: Place = option(..., "the .npz file", pattern=r"\.npz$")
    precision: Precision = option("auto", PRECISION)


class Inspect(Source):
    out: Place = option("", "a .png or .jpg file for a contact sheet", pattern=r"^$|\.(png|jpe?g)$")


class Index(Source):
    data: Place = option(..., "a folder, manifest, video or image", min_length=1)
    gallery: Place = option(..., "the gallery folder", min_length=1)
    model: Place = option("", f"{MODEL}; an existing gallery knows its own")
    keep_images: bool = option(False, "store the pictures in the gallery, so that reindex never needs the files")
    precision: Precision = option("auto", PRECISION)


class Reindex(Group):
    gallery: Place = option(..., "the gallery folder")
    model: Place = option(..., MODEL)
    drop_missing: bool = option(False, "delete the entries whose image files are gone or have changed")
    precision: Precision = option("auto", PRECISION)


class Search(Group):
    gallery: Place = option(..., "the gallery folder")
    query: Place = option(..., "a folder, manifest, video or image", min_length=1)
    pattern: str = option("", "how paths in the query folder give labels")
    tracks: Place = option("", "the track file of a query video")
    top: int = option(10, "entries listed for each query", ge=1, le=1000)
    cameras: Annotated[list[str], Listed] = option([], "search only these cameras")
    false_alarms: float = option(0.1, "share of strangers that may get a match", gt=0, lt=1)
    engine: Literal["exact", "faiss"] = option("exact", "faiss is approximate, for large galleries")
    format: Literal["table", "json", "csv"] = option("table", "how results are printed")
    report: Place = option("", "an HTML file that shows the matches")
    precision: Precision = option("auto", PRECISION)


class Delete(Group):
    gallery: Place = option(..., "the gallery folder")
    person: Annotated[str | None, Given(str | int | None)] = option(None, "delete this person's entries")
    before: Time = option(None, "delete entries older than this ISO 8601 time; with no zone, UTC")
    reexport: bool = option(False, "replace exported versions that hold the entries by one without them")
    exports: Place = option("", "a folder to look through for exported versions that have moved")
    forget_missing: bool = option(False, "stop reporting exported versions that cannot be found")
    dry_run: bool = option(False, "show what would be deleted, and change nothing")


class Link(Group):
    video: Annotated[list[str], Listed, Given(StrPath | Sequence[StrPath])] = option(
        ..., "a video or frame folder for each camera", min_length=1
    )
    tracks: Annotated[list[str], Listed, Given(StrPath | Sequence[StrPath])] = option(
        ..., "a track file for each camera"
    )
    out: Annotated[list[str], Listed, Given(StrPath | Sequence[StrPath])] = option(
        ..., "a track file to write for each camera"
    )
    camera: Annotated[list[str], Listed] = option([], "a name for each camera; by default, paths say which")
    model: Place = option("resnet50-cuhk01", MODEL)
    returns: bool | None = option(
        None, "join people who leave the picture and come back; by default, with several cameras"
    )
    false_alarms: float = option(0.1, "share of tracks that may be joined to a stranger's", gt=0, le=0.5)
    precision: Precision = option("auto", PRECISION)

    @model_validator(mode="before")
    @classmethod
    def _names_with_commas(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A comma is part of a name where such a file exists, and wherever there is only one video."""
        texts = {key: values[key] for key in ("video", "tracks", "out", "camera") if isinstance(values.get(key), str)}
        lists = {key: paths for key in texts.keys() - {"camera"} if (paths := existing_paths(texts[key]))}
        videos = lists.get("video", values.get("video"))
        if isinstance(videos, list | tuple) and len(videos) == 1:
            lists |= {key: [text] for key, text in texts.items() if text and not re.fullmatch(r"\[.*\]", text)}
        return values | lists


class Served(Group):
    serving: Place = option(..., "a folder of exported versions, such as saved_models/lobby")
    version: int = option(0, "a version; 0 is the one being served", ge=0)


class Pipeline(Train):
    serving: Place = option("", "the folder of served versions; by default OUT/serving")
    tolerance: float = option(0.0, "points of mAP that a candidate may lose to the served version", ge=0)
    min_rank1: float = option(0.0, "the least rank-1 that may be pushed", ge=0, le=100)
    steps: dict[str, dict[str, Any]] = option({}, "your own steps, by name")
    dry_run: bool = option(False, "show what would run and why, and run nothing")
    kubeflow: Place = option("", "compile to this Kubeflow Pipelines YAML file instead of running")
    image: str = option("keras-reid:latest", "the container image of Kubeflow's steps")
