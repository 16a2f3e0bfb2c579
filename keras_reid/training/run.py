"""The run folder, and the settings that a run ends up with. No TensorFlow is imported."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

import yaml

from keras_reid.errors import InputError
from keras_reid.files import FORMAT_VERSION, digest, file_digest, visible, write_json, write_text
from keras_reid.models.backbones.registry import BACKBONES, taps_of
from keras_reid.models.card import Card, model_file, read_card
from keras_reid.settings.parse import Values, check, flatten, merge, read_yaml
from keras_reid.settings.recipe import recipe
from keras_reid.settings.schema import Train

T = TypeVar("T", bound=Train)
# These may change between the commands of one run. Data is compared by content instead of by path.
FREE_KEYS = {"stage", "out", "data", "tracks", "precision", "cache_mb", "checkpoint_seconds"}


def absolute(path: str) -> str:
    return os.path.abspath(path) if path and os.path.exists(path) else path


def layered(values: Values, schema: type[T]) -> T:
    """Return the recipe, overridden by the source model's settings, overridden by the user's values."""
    asked, inherited = check(schema, values), {}
    name = asked.recipe
    if asked.model:
        card = read_card(asked.model)
        name = values.get("recipe", card.recipe)
        inherited = {"network": card.network.model_dump()}
        if asked.training.keep_source:
            inherited |= _kept_from(card, check(schema, recipe(name)))
    settings = check(schema, recipe(name), inherited, values)
    for key in _decided_by_source(inherited["network"]["backbone"]) if inherited else ():
        if getattr(settings.network, key) != inherited["network"][key]:
            raise InputError(f"{asked.model} has network.{key}={inherited['network'][key]}, which cannot change.")
    network = settings.network
    given_taps = "taps" in merge(values).get("descriptor", {})
    if (
        network.backbone in BACKBONES
        and not given_taps
        and not {*settings.descriptor.taps} <= {*BACKBONES[network.backbone].taps}
    ):
        settings = settings.replace(descriptor=settings.descriptor.replace(taps=[]))
    taps_of(network, settings.descriptor)
    return _with_absolute_paths(settings)


def _kept_from(source: Card, usual: Train) -> Values:
    """Return the settings under which the source's metric still applies. The recipe may add taps to it."""
    added = {key: True for key in ("heads", "lomo") if getattr(usual.descriptor, key)}
    return {
        "descriptor": source.descriptor.model_dump() | added,
        "metric": {"normalise": source.normalise},
        "training": {"keep_worse": False},
    }


def _decided_by_source(backbone: str) -> list[str]:
    size = ["height", "width"] if backbone in BACKBONES and BACKBONES[backbone].fixes_size else []
    return ["backbone", "geometry", "thin", "unit", "reduction", *size]


def _with_absolute_paths(settings: T) -> T:
    model = absolute(settings.model) if settings.model and model_file(settings.model) else settings.model
    network = settings.network.replace(weights=absolute(settings.network.weights))
    return settings.replace(
        data=absolute(settings.data), tracks=absolute(settings.tracks), model=model, network=network
    )


def start_digest(settings: Train) -> str:
    """Return a hash of the files that a run's first weights come from."""
    source = model_file(settings.model) if settings.model else Path(settings.network.weights)
    return digest(file_digest(source) if source and source.is_file() else settings.network.backbone)


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.config, self.checkpoints = self.folder / "config.yaml", self.folder / "checkpoints"
        self._record = self.folder / "run.json"

    @classmethod
    def named_by(cls, values: Values) -> "Run":
        asked = check(Train, values)
        return cls(asked.out or Path("runs", Path(absolute(asked.data) or "demo").stem))

    @property
    def started(self) -> bool:
        return self.config.is_file() and self._record.is_file()

    @property
    def record(self) -> dict[str, Any]:
        return json.loads(self._record.read_text(encoding="utf-8"))

    @property
    def settings(self) -> Train:
        # A run that was begun before these settings existed must end as it began.
        return check(Train, {"data_rules": 1, "training.keep_source": False}, read_yaml(self.config))

    @property
    def source_model(self) -> str:
        """The model that the run was fine-tuned from, if there is one and it is still as it was."""
        settings = self.settings
        try:
            return settings.model if start_digest(settings) == self.record["first_weights"] else ""
        except InputError:  # It has been moved or removed.
            return ""

    def settings_for(self, values: Values) -> Train:
        """Return the settings of a new run, or the stored ones if `values` do not contradict them."""
        if not self.started:
            if self.folder.is_file() or set(visible(self.folder)) - {self._record}:
                raise InputError(f"{self.folder} already holds other files. Choose an empty or new out=.")
            return layered(values, Train).replace(out=str(self.folder))
        stored = self.settings
        wanted = _with_absolute_paths(check(Train, stored.model_dump(), values))
        accepted = [dict(flatten(known.model_dump())) for known in (stored, check(Train, self.record["asked"]))]
        for key, value in flatten(wanted.model_dump()):
            if key not in FREE_KEYS and all(value != known[key] for known in accepted):
                raise InputError(
                    f"{self.folder} holds a different run, with {key}={accepted[1][key]} and not {value}. "
                    "Choose another out=."
                )
        return stored.replace(**wanted.model_dump(include=FREE_KEYS) | {"out": str(self.folder)})

    def require_same(self, **digests: str) -> None:
        for name, value in digests.items():
            if self.started and self.record[name] != value:
                raise InputError(
                    f"{self.folder} holds a different run: its {name.replace('_', ' ')} are not these. "
                    "Choose another out=."
                )

    def write(self, asked: Train, resolved: Train, **digests: str) -> None:
        asked_first = self.record["asked"] if self.started else asked.model_dump()
        write_json(self._record, {"format_version": FORMAT_VERSION, "asked": asked_first, **digests})
        write_text(self.config, yaml.safe_dump(resolved.model_dump(), sort_keys=False, allow_unicode=True))
