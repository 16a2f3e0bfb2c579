"""Declaring a component: a function with typed inputs, one typed output, and parameters."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

from keras_reid.files import write_json


@dataclass(frozen=True)
class Artifact:
    """A folder that one step wrote. Subclass it to name a kind of artifact."""

    path: Path

    def read(self, name: str) -> Any:
        return json.loads((self.path / f"{name}.json").read_text(encoding="utf-8"))

    def write(self, name: str, value: Any) -> None:
        write_json(self.path / f"{name}.json", value)


@dataclass(frozen=True)
class Component:
    function: Callable[..., None]
    uses: Sequence[str]
    watch: Callable[..., Any] | None
    resumable: bool
    changes_watched: bool

    @property
    def name(self) -> str:
        return self.function.__name__.title().replace("_", "")

    @property
    def types(self) -> dict[str, Any]:
        return {
            name: kind for name, kind in get_type_hints(self.function).items() if name not in ("return", "settings")
        }

    @property
    def inputs(self) -> dict[str, type[Artifact]]:
        return {
            name: kind
            for name, hint in self.types.items()
            for kind in get_args(hint) or [hint]
            if name != "out" and inspect.isclass(kind) and issubclass(kind, Artifact)
        }


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call a function with those of the arguments that it takes."""
    return function(
        **{name: value for name, value in arguments.items() if name in inspect.signature(function).parameters}
    )


def component(
    uses: Sequence[str] = (),
    watch: Callable[..., Any] | None = None,
    resumable: bool = False,
    changes_watched: bool = False,
) -> Callable[[Callable[..., None]], Component]:
    """Make a function a component.

    Its argument `out` is the artifact to fill. Other `Artifact` arguments are its inputs, `settings` is
    the pipeline's settings, and the rest are parameters given in the step.

    Args:
        uses: the top-level settings that its result depends on.
        watch: takes any of the same arguments, and returns JSON that changes whenever something
            outside the pipeline that the result depends on does.
        resumable: keep what an interrupted attempt left in `out`.
        changes_watched: the function itself changes what `watch` sees, so look again once it is done.
    """
    return lambda function: Component(function, uses, watch, resumable, changes_watched)
