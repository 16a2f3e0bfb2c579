"""What a model file says about itself, and where model files are found. No TensorFlow is imported."""

import json
import zipfile
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from keras_reid.calibration.presets import recalibrated
from keras_reid.calibration.thresholds import Calibration
from keras_reid.errors import InputError, suggestion
from keras_reid.files import read_header
from keras_reid.models.backbones.registry import BACKBONES, taps_of
from keras_reid.settings.parse import check
from keras_reid.settings.recipe import recipe
from keras_reid.settings.schema import Descriptor, Network, Train

MODEL_FILE, KERAS_SUFFIX = "model.safetensors", ".keras"
PRESETS = Path(__file__).with_name("presets")


class Card(BaseModel):
    """A model's settings, calibration and history."""

    recipe: str
    network: Network
    descriptor: Descriptor
    metric: dict[str, str]  # each tap's metric, in words
    gains: dict[str, float]
    normalise: bool = True
    calibrations: dict[str, Calibration] = {"distance": Calibration()}
    holds_base: bool = False  # else the backbone's pretrained weights are fetched on loading
    base_changed: bool = False
    trained_on: list[str] = []  # datasets, oldest first
    seen_people: list[str] = []  # short hashes of labels
    seen_images: list[str] = []  # short hashes of each training tracklet's first frame
    licence: str = ""
    stages: list[dict[str, Any]] = []  # each stage's losses and validation scores
    rank1: dict[str, float] = Field(
        default={}, validation_alias=AliasChoices("rank1", "figures")
    )  # a preset's, by dataset

    def after(self, source: "Card") -> "Card":
        """Return this card with what it inherits from the model that it was fine-tuned from."""
        inherited = {key: getattr(source, key) + getattr(self, key) for key in ("trained_on", "seen_images")}
        inherited["seen_people"] = sorted({*source.seen_people, *self.seen_people})
        inherited |= {"base_changed": source.base_changed or self.base_changed, "licence": source.licence}
        return self.model_copy(update=inherited)


def trained_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.safetensors"))}


def preset_names() -> list[str]:
    return [*trained_presets(), *BACKBONES]


def model_file(model: str | Path) -> Path | None:
    """Return the file of a run, a saved preset or a shipped one, or None for a plain pretrained backbone."""
    path = Path(model)
    if found := next(filter(Path.is_file, (path / MODEL_FILE, path)), None):
        return found
    if str(model) in preset_names():
        return trained_presets().get(str(model))
    if path.is_dir():
        raise InputError(f"{path} holds no {MODEL_FILE}. If its training was cut short, run train again.")
    raise InputError(f"'{model}' is neither a run folder nor a preset. {suggestion(str(model), preset_names())}")


def _card_in_keras_file(path: Path) -> Card:
    try:
        with zipfile.ZipFile(path) as archive:
            return Card(**json.loads(archive.read("config.json"))["config"]["card"])
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not a saved ReIDModel. Save that itself, not a model around it.") from error


def read_card(model: str | Path) -> Card:
    if path := model_file(model):
        if path.suffix == KERAS_SUFFIX:
            return _card_in_keras_file(path)
        header = read_header(path)
        if "card" not in header:
            raise InputError(f"{path} is a checkpoint, not a model. Give its run folder.")
        return Card(**recalibrated(header["card"], PRESETS))
    architecture = BACKBONES[str(model)]
    settings = check(
        Train, recipe(architecture.recipe), {"network.backbone": model, "descriptor": {"lomo": False, "heads": False}}
    )
    taps = taps_of(settings.network, settings.descriptor)
    return Card(
        recipe=architecture.recipe,
        network=settings.network,
        descriptor=settings.descriptor,
        metric=dict.fromkeys(taps, "Euclidean"),
        gains=dict.fromkeys(taps, len(taps) ** -0.5),
        licence=f"Pretrained weights {architecture.repository}: {architecture.licence}.",
        rank1=architecture.rank1,
    )
