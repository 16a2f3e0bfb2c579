"""The settings of a training run. A field's description is its line in `--help`."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

STAGES = (1, 2, 3, 4)


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        return [item.strip() for item in inner.split(",") if item.strip()]
    return (
        [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
        if isinstance(value, list | tuple)
        else value
    )


@dataclass(frozen=True)
class Given:
    """The type in which Python callers give a setting, where that is wider than the type that it is kept in."""

    type: Any


StrPath = str | os.PathLike[str]
Place = Annotated[str, Given(StrPath)]
Listed = BeforeValidator(_listed)
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=0)]
Precision = Literal["auto", "float32", "bfloat16"]


def option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def per_stage(default: Any, description: str) -> Any:
    return option(default, description, min_length=len(STAGES), max_length=len(STAGES))


class Group(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, validate_default=True
    )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Source(Group):
    """Where tracklets come from, and which people are kept for the test."""

    data: Place = option("", "a folder, manifest, video or image")
    pattern: str = option("", "how paths in a folder give labels, such as {camera}/{person}/*")
    tracks: Place = option("", "the track file of a video")
    camera: str = option("", "the one camera that all of the data comes from; by default, paths say which")
    global_ids: bool = option(False, "a tracker's id means the same person in every camera")
    split: int = option(0, "which of the dataset's splits, or of the seeded ones", ge=0)
    seed: int = option(0, "seeds splits, weights, batches and augmentation", ge=0, lt=2**31)
    test_share: float = option(0.25, "share of people tested where no split is given; 0 trains on all", ge=0, le=1)
    data_rules: int = option(2, "1 labels and splits people as release 0.2.0 did, and is set for its runs", ge=1, le=2)

    def source(self) -> "Source":
        return Source(**self.model_dump(include=set(Source.model_fields)))


class Network(Group):
    backbone: str = option("resnet50", "a pretrained network that keras_reid zoo lists, or none")
    weights: Place = option("", "a local safetensors file as its publisher saved it, or 'random'; else downloaded")
    height: int = option(192, "input height; 0 takes 128 or 160, whichever is nearer the data", ge=0, le=512)
    width: int = option(96, "input width; 0 takes 3/8 of the height", ge=0, le=512)
    geometry: Literal["cheap", "paper"] = option("cheap", "VGG16 with or without pool1")
    thin: int = option(1, "divides every channel count, for trials with random weights", ge=1, le=8)
    stripes: int = option(12, "horizontal stripes described", ge=1, le=32)
    parts: int = option(0, "most part heads, each on equally many stripes; 0 is one for each", ge=0)
    unit: Literal["normalised", "identity", "paper"] = option("normalised", "the kind of residual unit")
    reduction: int = option(4, "a unit's inner width is its channels divided by this", ge=1)
    head: Literal["cosine", "paper"] = option("cosine", "the classifier on each stripe")

    @model_validator(mode="after")
    def _large_enough(self) -> Self:
        if 0 < self.height < 64 or 0 < self.width < 32:
            raise ValueError("The input must be at least 64 high and 32 wide")
        return self


class Descriptor(Group):
    taps: Annotated[list[str], Listed] = option([], "layers described; empty takes the backbone's usual ones")
    heads: bool = option(False, "add the heads' output, the tap fc7")
    lomo: bool = option(False, "add LOMO's colour and texture histograms")
    sub_models: Literal["whole", "stripes"] = option("whole", "one sub-model a tap, or one more for each stripe")
    pooling: Literal["mean", "max"] = option("mean", "how a tracklet's frames are pooled")
    frames: int = option(16, "frames used, spread evenly over a tracklet; 0 uses every frame", ge=0)


class Training(Group):
    method: Literal["residual", "finetune"] = option("residual", "train units, or the backbone directly")
    optimiser: Literal["adamw", "sgd"] = option("adamw", "AdamW on a cosine schedule, or SGD at a fixed rate")
    rates: Annotated[list[Positive], Listed] = per_stage([3e-3, 1e-3, 1.5e-3, 1e-5], "learning rate of each stage")
    added_rate: float = option(0.0, "rate of units and heads while the backbone trains; 0 takes the backbone's", ge=0)
    layer_decay: float = option(1.0, "each pretrained layer's rate over that of the one above it", gt=0, le=1)
    frozen: int = option(0, "lowest pretrained layers that are never trained", ge=0)
    epochs: Annotated[list[Positive], Listed] = per_stage([4, 1, 23, 2], "passes over the frames in each stage")
    min_steps: int = option(0, "a shorter schedule is stretched towards this many steps in all", ge=0)
    max_steps: int = option(0, "a longer schedule is shrunk to this many steps in all; 0 sets no bound", ge=0)
    steps: Annotated[list[Count], Listed] = per_stage([0, 0, 0, 0], "steps of each stage; 0 follows epochs")
    people: int = option(16, "people in a batch", ge=2)
    images: int = option(2, "images of each person in a batch", ge=2)
    triplet: float = option(0.0, "weight of the triplet loss", ge=0)
    shift: float = option(0.0, "largest random shift and zoom, as a share of the image", ge=0, le=0.5)
    colour: float = option(0.0, "largest random change of log brightness and log gamma", ge=0, le=1)
    erase: float = option(0.0, "share of images with a random patch erased", ge=0, le=1)
    flip: bool = option(True, "mirror half of the images")
    keep_worse: bool = option(False, "keep a stage even if it hurts on validation people")
    keep_source: bool = option(True, "build on the heads, metric and thresholds of model=; false fits them anew")
    validation_share: float = option(0.15, "share of training people held out of every stage", ge=0, le=0.5)
    max_people: int = option(0, "train on no more than this many people; 0 takes all", ge=0)


class Metric(Group):
    method: Literal["xqda", "idbtca", "auto", "kissme", "tca", "euclidean"] = option(
        "xqda", "auto chooses between XQDA and IDB-TCA on validation people"
    )
    ridge: float = option(0.0, "XQDA's regulariser over the total within-person variance; 0 chooses", ge=0)
    size: int = option(1024, "most values in the embedding; 0 keeps every useful direction", ge=0)
    whiten: float = option(0.25, "divide each direction by its variance ratio to this power", ge=0, le=0.5)
    normalise: bool = option(True, "scale each sub-model's output to unit length")
    samples: int = option(3000, "most samples that the metric is fitted on", ge=16)
    cohort: int = option(0, "tracklets stored in the model for the exponential kernel", ge=0)


class Train(Source):
    out: Place = option("", "the run folder; by default runs/NAME, after the data")
    recipe: str = option("default", "a named set of settings: default, dinov2, fast, vgg16, paper or lomo")
    model: Place = option("", "a preset or run to start from")
    stage: Annotated[str, Given(str | int)] = option("1..3", "the stages to reach, such as 2 or 1..4")
    minutes: float = option(0.0, "a budget for the stages, turned once into training.steps", ge=0)
    precision: Precision = option("auto", "auto is bfloat16 on processors that have it")
    cache_mb: int = option(1024, "memory for decoded images, and again for frozen features", ge=1)
    checkpoint_seconds: float = option(60.0, "time between checkpoints", ge=0)
    network: Network = option(Network(), "the backbone, its input size, and its units and heads")
    descriptor: Descriptor = option(Descriptor(), "the features that describe a tracklet")
    training: Training = option(Training(), "the stages' schedule, batches and augmentation")
    metric: Metric = option(Metric(), "the metric that is fitted on the features")

    @field_validator("stage")
    @classmethod
    def _stage_range(cls, stage: str) -> str:
        if not re.fullmatch(r"[1-4](\.\.[1-4])?", stage) or stage[0] > stage[-1]:
            raise ValueError("Give a stage from 1 to 4, or a rising range such as 1..3")
        return stage

    @property
    def last_stage(self) -> int:
        return 0 if self.network.backbone == "none" else int(self.stage[-1])
