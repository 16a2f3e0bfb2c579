"""From `key=value` words and YAML files to checked settings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from keras_reid.errors import InputError, raise_all, suggestion

Values = dict[str, Any]
S = TypeVar("S", bound=BaseModel)


def read_yaml(path: Path) -> Values:
    """Read every value as text, so that `007` and `no` survive until the key's type is known."""
    try:
        values = YAML(typ="base").load(path.read_bytes()) or {}
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"There is no file {path}. Settings are a YAML file, then key=value words.") from error
    except MarkedYAMLError as error:
        raise InputError(f"{path}, line {error.problem_mark.line + 1} is not valid YAML: {error.problem}.") from error
    except YAMLError as error:
        raise InputError(f"{path} is not text in UTF-8. Save it again.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'.")
    return values


def settings_file(word: str) -> Path:
    """Return the file that a word names: the user's own, or else a pipeline that ships with the package."""
    package, name = Path(__file__).parents[1], f"{Path(word).stem}.yaml"
    shipped = [package / "pipeline/definitions" / name, package.parent / "pipelines" / name]
    places = [Path(word), *(shipped if str(Path(word).parent) in (".", "pipelines") else [])]
    return next(filter(Path.is_file, places), Path(word))


def read_words(words: Sequence[str]) -> Values:
    """Return the values of an optional YAML file, overridden by the `key=value` words after it."""
    values: Values = {}
    for position, word in enumerate(words):
        key, equals, value = word.partition("=")
        if equals:
            values = merge(values, {key: os.path.expanduser(value)})
        elif position == 0 and not word.startswith("-") and not settings_file(word).is_dir():
            values = merge(read_yaml(settings_file(word)))
        else:
            raise InputError(f"'{word}' is not a setting. Write key=value, and quote values with spaces. See --help.")
    return values


def merge(*layers: Mapping[str, Any]) -> Values:
    """Merge nested or dotted keys into nested values. Later layers win."""
    merged: Values = {}
    for key, value in (item for layer in layers for item in layer.items()):
        key, dot, rest = str(key).partition(".")
        if dot:
            value = {rest: value}
        if isinstance(value, Mapping):
            earlier = merged.get(key)
            value = merge(earlier if isinstance(earlier, dict) else {}, value)
        merged[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def existing_paths(text: str) -> list[str] | None:
    """Cut text at the commas that leave the names of existing files, or return None if there is no such way."""
    if os.path.exists(text.strip()):
        return [text.strip()]
    for comma in (position for position, character in enumerate(text) if character == ","):
        if os.path.exists(first := text[:comma].strip()) and (rest := existing_paths(text[comma + 1 :])):
            return [first, *rest]
    return None


def keys_of(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key with its pydantic field."""
    for name, field in schema.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys_of(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def check(schema: type[S], *layers: Mapping[str, Any]) -> S:
    """Return the merged layers as typed settings, or report everything that is wrong with them."""
    lists = {key for key, field in schema.model_fields.items() if get_origin(field.annotation) is list}
    # A Path is one item, whatever commas it holds.
    layers = tuple({k: [v] if k in lists and isinstance(v, os.PathLike) else v for k, v in x.items()} for x in layers)
    try:
        return schema.model_validate(merge(*layers))
    except ValidationError as error:
        raise_all("Settings", [_explain(schema, problem) for problem in error.errors()])
        raise


def _explain(schema: type[BaseModel], problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = [name for name, _ in keys_of(schema)]
        key = next(flatten({key: problem["input"]}), (key,))[0]
        nested = [name for name in known if name.endswith(f".{key}")]
        return f"there is no key '{key}'. " + (f"Did you mean '{nested[0]}'?" if nested else suggestion(key, known))
    if problem["type"] == "missing":
        return f"{key}=... is required."
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}={problem['input']} is not valid. {reason}." if key else f"{reason}."
