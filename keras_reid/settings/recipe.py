"""Named sets of settings."""

from pathlib import Path

from keras_reid.errors import InputError, suggestion
from keras_reid.settings.parse import Values, read_yaml

RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}


def recipe(name: str) -> Values:
    if name not in RECIPES:
        raise InputError(f"There is no recipe '{name}'. {suggestion(name, list(RECIPES))}")
    return read_yaml(RECIPES[name]) | {"recipe": name}
