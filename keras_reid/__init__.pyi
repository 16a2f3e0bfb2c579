# Written by tools/make_stub.py from the settings' schemas. Do not edit.
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypedDict

from keras_reid import layers as layers
from keras_reid.api.delete import Deletion
from keras_reid.api.inspect import Inspection
from keras_reid.api.link import Linked
from keras_reid.api.zoo import zoo as zoo
from keras_reid.errors import InputError as InputError
from keras_reid.errors import Rejected as Rejected
from keras_reid.gallery.gallery import Gallery as Gallery
from keras_reid.gallery.search import Result
from keras_reid.models.backbone import Backbone as Backbone
from keras_reid.models.model import ReIDModel as ReIDModel
from keras_reid.models.model import load as load
from keras_reid.pipeline.runner import Outcome
from keras_reid.settings.schema import StrPath

__version__: str

class _Network(TypedDict, total=False):
    backbone: str  # a pretrained network that keras_reid zoo lists, or none
    weights: StrPath  # a local safetensors file as its publisher saved it, or 'random'; else downloaded
    height: int  # input height; 0 takes 128 or 160, whichever is nearer the data
    width: int  # input width; 0 takes 3/8 of the height
    geometry: Literal["cheap", "paper"]  # VGG16 with or without pool1
    thin: int  # divides every channel count, for trials with random weights
    stripes: int  # horizontal stripes described
    parts: int  # most part heads, each on equally many stripes; 0 is one for each
    unit: Literal["normalised", "identity", "paper"]  # the kind of residual unit
    reduction: int  # a unit's inner width is its channels divided by this
    head: Literal["cosine", "paper"]  # the classifier on each stripe

class _Descriptor(TypedDict, total=False):
    taps: Sequence[str] | str  # layers described; empty takes the backbone's usual ones
    heads: bool  # add the heads' output, the tap fc7
    lomo: bool  # add LOMO's colour and texture histograms
    sub_models: Literal["whole", "stripes"]  # one sub-model a tap, or one more for each stripe
    pooling: Literal["mean", "max"]  # how a tracklet's frames are pooled
    frames: int  # frames used, spread evenly over a tracklet; 0 uses every frame

class _Training(TypedDict, total=False):
    method: Literal["residual", "finetune"]  # train units, or the backbone directly
    optimiser: Literal["adamw", "sgd"]  # AdamW on a cosine schedule, or SGD at a fixed rate
    rates: Sequence[float] | str  # learning rate of each stage
    added_rate: float  # rate of units and heads while the backbone trains; 0 takes the backbone's
    layer_decay: float  # each pretrained layer's rate over that of the one above it
    frozen: int  # lowest pretrained layers that are never trained
    epochs: Sequence[float] | str  # passes over the frames in each stage
    min_steps: int  # a shorter schedule is stretched towards this many steps in all
    max_steps: int  # a longer schedule is shrunk to this many steps in all; 0 sets no bound
    steps: Sequence[int] | str  # steps of each stage; 0 follows epochs
    people: int  # people in a batch
    images: int  # images of each person in a batch
    triplet: float  # weight of the triplet loss
    shift: float  # largest random shift and zoom, as a share of the image
    colour: float  # largest random change of log brightness and log gamma
    erase: float  # share of images with a random patch erased
    flip: bool  # mirror half of the images
    keep_worse: bool  # keep a stage even if it hurts on validation people
    keep_source: bool  # build on the heads, metric and thresholds of model=; false fits them anew
    validation_share: float  # share of training people held out of every stage
    max_people: int  # train on no more than this many people; 0 takes all

class _Metric(TypedDict, total=False):
    method: Literal[
        "xqda", "idbtca", "auto", "kissme", "tca", "euclidean"
    ]  # auto chooses between XQDA and IDB-TCA on validation people
    ridge: float  # XQDA's regulariser over the total within-person variance; 0 chooses
    size: int  # most values in the embedding; 0 keeps every useful direction
    whiten: float  # divide each direction by its variance ratio to this power
    normalise: bool  # scale each sub-model's output to unit length
    samples: int  # most samples that the metric is fitted on
    cohort: int  # tracklets stored in the model for the exponential kernel

def delete(
    gallery: StrPath,
    *,
    person: str | int | None = None,
    before: date | str | None = None,
    reexport: bool = False,
    exports: StrPath = "",
    forget_missing: bool = False,
    dry_run: bool = False,
) -> Deletion:
    """Erase a person's entries, those older than a time, or with both only that person's old ones.

    Args:
        gallery: the gallery folder.
        person: delete this person's entries.
        before: delete entries older than this ISO 8601 time; with no zone, UTC.
        reexport: replace exported versions that hold the entries by one without them.
        exports: a folder to look through for exported versions that have moved.
        forget_missing: stop reporting exported versions that cannot be found.
        dry_run: show what would be deleted, and change nothing.

    Returns:
        The number erased, and the exported versions that still hold erased entries.
    """

def embed(
    model: StrPath | ReIDModel,
    data: StrPath,
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    out: StrPath,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
) -> Path:
    """Write `embeddings`, `paths`, `people` and `cameras` to `out`, one row for each tracklet.

    Args:
        model: a run folder or a preset's name.
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        out: the .npz file.
        precision: auto is bfloat16 on processors that have it.

    Returns:
        The .npz file.
    """

def evaluate(
    model: StrPath | ReIDModel,
    data: StrPath | None = None,
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    out: StrPath = "",
    ap: Literal["mean", "trapezoid"] = "mean",
    table: bool = False,
    kernel: bool = False,
    rerank: bool = False,
    precision: Literal["auto", "float32", "bfloat16"] = "float32",
) -> dict[str, Any]:
    """Test a model, and write metrics.json and report.html. With no data, a run is tested on its own test people.

    Args:
        model: a run folder or a preset's name.
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        out: a folder for metrics.json and report.html; by default, one in the run.
        ap: the formula for average precision.
        table: add the RTL paper's B7 to H4 table, fitted on the training people.
        kernel: add the exponential kernel over the query set.
        rerank: add k-reciprocal re-ranking.
        precision: float32 gives what an export gives.

    Returns:
        What metrics.json holds, such as `rank1` and `mAP` in percent.
    """

def export(
    model: StrPath | ReIDModel,
    out: StrPath,
    *,
    format: Literal["savedmodel", "onnx", "openvino", "preset"] = "savedmodel",
    gallery: StrPath = "",
    top: int = 10,
    int8: StrPath = "",
) -> Path:
    """Write `out/<next integer>/` in float32, once it has been run and compared with the model.

    Args:
        model: a run folder or a preset's name.
        out: the folder that receives the next numbered version.
        format: what to write.
        gallery: a gallery to put in the SavedModel, for the rank signature.
        top: matches that the rank signature returns.
        int8: for OpenVINO: images from your cameras to quantise the backbone on.

    Returns:
        The new version's folder, or the preset's.
    """

def index(
    model: StrPath | ReIDModel = "",
    data: StrPath = "",
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    gallery: StrPath,
    keep_images: bool = False,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
) -> int:
    """Add a dataset's tracklets to a gallery, which is made if need be.

    Args:
        model: a run folder or a preset's name; an existing gallery knows its own.
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        gallery: the gallery folder.
        keep_images: store the pictures in the gallery, so that reindex never needs the files.
        precision: auto is bfloat16 on processors that have it.

    Returns:
        The number of new entries.
    """

def inspect(
    data: StrPath = "",
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    out: StrPath = "",
) -> Inspection:
    """Read a dataset as `train` would.

    Args:
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        out: a .png or .jpg file for a contact sheet.

    Returns:
        Its `counts`, and the `findings` that would spoil a run.
    """

def lineage(serving: StrPath, *, version: int = 0) -> dict[str, Any]:
    """Tell the data and settings behind an exported version.

    Args:
        serving: a folder of exported versions, such as saved_models/lobby.
        version: a version; 0 is the one being served.

    Returns:
        What the version says of itself and, if a pipeline pushed it, all the `steps` behind it.
    """

def link(
    model: StrPath | ReIDModel = "",
    *,
    video: StrPath | Sequence[StrPath],
    tracks: StrPath | Sequence[StrPath],
    out: StrPath | Sequence[StrPath],
    camera: Sequence[str] | str = [],
    returns: bool | None = None,
    false_alarms: float = 0.1,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
) -> Linked:
    """Write `tracks` again as `out` with global ids, and beside them crops, contact sheets and a manifest.

    Args:
        model: a run folder or a preset's name.
        video: a video or frame folder for each camera.
        tracks: a track file for each camera.
        out: a track file to write for each camera.
        camera: a name for each camera; by default, paths say which.
        returns: join people who leave the picture and come back; by default, with several cameras.
        false_alarms: share of tracks that may be joined to a stranger's.
        precision: auto is bfloat16 on processors that have it.

    Returns:
        Each track's new id, and the files that were written.
    """

def reindex(
    gallery: StrPath,
    model: StrPath | ReIDModel,
    *,
    drop_missing: bool = False,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
) -> int:
    """Move a gallery to another model, by embedding its entries' images again.

    Args:
        gallery: the gallery folder.
        model: a run folder or a preset's name.
        drop_missing: delete the entries whose image files are gone or have changed.
        precision: auto is bfloat16 on processors that have it.

    Returns:
        The number of entries.
    """

def repeat(
    data: StrPath | None = None,
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    out: StrPath = "",
    recipe: str = "default",
    model: StrPath = "",
    stage: str | int = "1..3",
    minutes: float = 0.0,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    cache_mb: int = 1024,
    checkpoint_seconds: float = 60.0,
    network: _Network = {},
    descriptor: _Descriptor = {},
    training: _Training = {},
    metric: _Metric = {},
    splits: Sequence[int] | str = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
) -> dict[str, Any]:
    """Train and test in `out/split-K` for each of `splits`.

    Args:
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        out: the run folder; by default runs/NAME, after the data.
        recipe: a named set of settings: default, dinov2, fast, vgg16, paper or lomo.
        model: a preset or run to start from.
        stage: the stages to reach, such as 2 or 1..4.
        minutes: a budget for the stages, turned once into training.steps.
        precision: auto is bfloat16 on processors that have it.
        cache_mb: memory for decoded images, and again for frozen features.
        checkpoint_seconds: time between checkpoints.
        network: the backbone, its input size, and its units and heads.
        descriptor: the features that describe a tracklet.
        training: the stages' schedule, batches and augmentation.
        metric: the metric that is fitted on the features.
        splits: the splits to train and test.

    Returns:
        What `out/summary.json` holds: each measure on `each` split, its `mean` and its sample `deviation`.
    """

def rollback(serving: StrPath, *, version: int = 0) -> Path:
    """Withdraw the served version, or every one after `version`.

    Args:
        serving: a folder of exported versions, such as saved_models/lobby.
        version: a version; 0 is the one being served.

    Returns:
        The folder of the version that is served now.
    """

def run_pipeline(
    file: StrPath | None = None,
    *,
    data: StrPath = "",
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    out: StrPath = "",
    recipe: str = "default",
    model: StrPath = "",
    stage: str | int = "1..3",
    minutes: float = 0.0,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    cache_mb: int = 1024,
    checkpoint_seconds: float = 60.0,
    network: _Network = {},
    descriptor: _Descriptor = {},
    training: _Training = {},
    metric: _Metric = {},
    serving: StrPath = "",
    tolerance: float = 0.0,
    min_rank1: float = 0.0,
    steps: dict[str, dict[str, Any]] = {},
    dry_run: bool = False,
    kubeflow: StrPath = "",
    image: str = "keras-reid:latest",
) -> list[Outcome]:
    """Run the steps whose data, settings or code have changed, and push the model if it is better.

    Args:
        file: a YAML file of settings, or the name of a shipped pipeline; keywords override it.
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        out: the run folder; by default runs/NAME, after the data.
        recipe: a named set of settings: default, dinov2, fast, vgg16, paper or lomo.
        model: a preset or run to start from.
        stage: the stages to reach, such as 2 or 1..4.
        minutes: a budget for the stages, turned once into training.steps.
        precision: auto is bfloat16 on processors that have it.
        cache_mb: memory for decoded images, and again for frozen features.
        checkpoint_seconds: time between checkpoints.
        network: the backbone, its input size, and its units and heads.
        descriptor: the features that describe a tracklet.
        training: the stages' schedule, batches and augmentation.
        metric: the metric that is fitted on the features.
        serving: the folder of served versions; by default OUT/serving.
        tolerance: points of mAP that a candidate may lose to the served version.
        min_rank1: the least rank-1 that may be pushed.
        steps: your own steps, by name.
        dry_run: show what would run and why, and run nothing.
        kubeflow: compile to this Kubeflow Pipelines YAML file instead of running.
        image: the container image of Kubeflow's steps.

    Returns:
        What became of each step.

    Raises:
        Rejected: the new model is worse than the served one, which stays.
    """

def search(
    gallery: StrPath,
    query: StrPath,
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    top: int = 10,
    cameras: Sequence[str] | str = [],
    false_alarms: float = 0.1,
    engine: Literal["exact", "faiss"] = "exact",
    format: Literal["table", "json", "csv"] = "table",
    report: StrPath = "",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
) -> list[Result]:
    """Find the nearest entries of a gallery to each tracklet in `query`.

    Args:
        gallery: the gallery folder.
        query: a folder, manifest, video or image.
        pattern: how paths in the query folder give labels.
        tracks: the track file of a query video.
        camera: the camera that saw the queries; by default, the one that their data names.
        top: entries listed for each query.
        cameras: search only these cameras.
        false_alarms: share of strangers that may get a match.
        engine: faiss is approximate, for large galleries.
        format: how results are printed.
        report: an HTML file that shows the matches.
        precision: auto is bfloat16 on processors that have it.

    Returns:
        A result for each tracklet, with its `hits`, nearest first, and whether any `matched`.

    Example:
        [result] = search("galleries/lobby", "visitor.jpg", top=5)
    """

def train(
    data: StrPath | None = None,
    *,
    pattern: str = "",
    tracks: StrPath = "",
    camera: str = "",
    global_ids: bool = False,
    split: int = 0,
    seed: int = 0,
    test_share: float = 0.25,
    data_rules: int = 2,
    out: StrPath = "",
    recipe: str = "default",
    model: StrPath = "",
    stage: str | int = "1..3",
    minutes: float = 0.0,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    cache_mb: int = 1024,
    checkpoint_seconds: float = 60.0,
    network: _Network = {},
    descriptor: _Descriptor = {},
    training: _Training = {},
    metric: _Metric = {},
) -> ReIDModel:
    """Train, or carry on, the run in `out`. With no data, use the synthetic demo.

    A setting that is left out comes from the run if it has begun, and else from the recipe.

    Args:
        data: a folder, manifest, video or image.
        pattern: how paths in a folder give labels, such as {camera}/{person}/*.
        tracks: the track file of a video.
        camera: the one camera that all of the data comes from; by default, paths say which.
        global_ids: a tracker's id means the same person in every camera.
        split: which of the dataset's splits, or of the seeded ones.
        seed: seeds splits, weights, batches and augmentation.
        test_share: share of people tested where no split is given; 0 trains on all.
        data_rules: 1 labels and splits people as release 0.2.0 did, and is set for its runs.
        out: the run folder; by default runs/NAME, after the data.
        recipe: a named set of settings: default, dinov2, fast, vgg16, paper or lomo.
        model: a preset or run to start from.
        stage: the stages to reach, such as 2 or 1..4.
        minutes: a budget for the stages, turned once into training.steps.
        precision: auto is bfloat16 on processors that have it.
        cache_mb: memory for decoded images, and again for frozen features.
        checkpoint_seconds: time between checkpoints.
        network: the backbone, its input size, and its units and heads.
        descriptor: the features that describe a tracklet.
        training: the stages' schedule, batches and augmentation.
        metric: the metric that is fitted on the features.

    Returns:
        The trained model. The run folder also holds it, with metrics.json and report.html.

    Example:
        model = train("my_cameras", out="runs/lobby", training={"people": 8})
    """

find = search
