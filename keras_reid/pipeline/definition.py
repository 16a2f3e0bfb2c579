"""From a pipeline's settings to its checked steps."""

import graphlib
import inspect
import re
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from keras_reid.errors import InputError, suggestion
from keras_reid.pipeline.component import Component
from keras_reid.pipeline.components import BUILT_IN
from keras_reid.settings.commands import Pipeline
from keras_reid.settings.parse import Values, merge
from keras_reid.training.run import layered


@dataclass(frozen=True)
class Step:
    component: Component
    inputs: dict[str, str]  # argument -> the step that makes it
    parameters: dict[str, Any]
    after: list[str]

    @property
    def upstream(self) -> list[str]:
        return [*self.inputs.values(), *self.after]


def resolve(values: Values) -> Pipeline:
    settings = layered(values, Pipeline)
    out = Path(settings.out or "runs/pipeline").resolve()
    return settings.replace(out=str(out), serving=str(Path(settings.serving or out / "serving").resolve()))


def _standard(last_stage: int) -> dict[str, dict[str, Any]]:
    steps: dict[str, dict[str, Any]] = {
        "train_examples": {"component": "ExampleGen", "side": "train"},
        "test_examples": {"component": "ExampleGen", "side": "test"},
        "checks": {"component": "ExampleValidator", "train": "train_examples", "test": "test_examples"},
    }
    trained = examples = {"train": "train_examples", "checks": "checks"}
    for stage in range(1, last_stage + 1):
        steps[f"stage{stage}"] = {"component": "Trainer", **trained}
        trained = trained | {"stage": f"stage{stage}"}
    return steps | {
        "features": {"component": "Embedder", **trained},
        "metric": {"component": "MetricLearner", "features": "features", **examples},
        "model": {"component": "Calibrator", "features": "features", "metric": "metric", **trained},
        "blessing": {"component": "Evaluator", "model": "model", "test": "test_examples"},
        "export": {"component": "InfraValidator", "model": "model"},
        "push": {"component": "Pusher", "export": "export", "blessing": "blessing"},
    }


def steps_of(settings: Pipeline) -> dict[str, Step]:
    """Return the standard steps and the user's, in an order that can run. The push waits for the user's."""
    specs = merge(_standard(settings.last_stage), settings.steps)
    steps = {name: _step(name, dict(spec)) for name, spec in specs.items()}
    for name, step in steps.items():
        for argument, source in step.inputs.items():
            if source not in steps:
                raise InputError(f"Step {name}: there is no step '{source}'. {suggestion(source, list(steps))}")
            wanted, made = step.component.inputs[argument], steps[source].component.types["out"]
            if not issubclass(made, wanted):
                raise InputError(
                    f"Step {name}: {argument} must be {wanted.__name__}, but {source} makes {made.__name__}."
                )
    order = _ordered(steps)
    later = {"push"}
    for name in order:
        later |= {name} if later & set(steps[name].upstream) else set()
    steps["push"].after.extend(name for name in settings.steps if name not in later)
    return {name: steps[name] for name in _ordered(steps)}


def _ordered(steps: dict[str, Step]) -> list[str]:
    try:
        return list(graphlib.TopologicalSorter({name: step.upstream for name, step in steps.items()}).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"The steps form a loop: {' -> '.join(error.args[1])}.") from error


def _step(name: str, spec: dict[str, Any]) -> Step:
    if not re.fullmatch(r"\w+", name):
        raise InputError(f"Step '{name}' may have only letters, digits and underscores in its name.")
    component = _component(name, spec.pop("component", ""))
    known = [key for key in component.types if key != "out"]
    for key in spec.keys() - set(known):
        raise InputError(f"Step {name}: {component.name} takes no '{key}'. {suggestion(key, known)}")
    for key in known:
        if key not in spec and inspect.signature(component.function).parameters[key].default is inspect.Parameter.empty:
            raise InputError(f"Step {name}: {component.name} needs '{key}'.")
    inputs = {key: spec.pop(key) for key in component.inputs if key in spec}
    try:
        parameters = {key: TypeAdapter(component.types[key]).validate_python(value) for key, value in spec.items()}
    except ValidationError as error:
        raise InputError(
            f"Step {name}: '{error.errors()[0]['input']}' is not valid. {error.errors()[0]['msg']}."
        ) from error
    return Step(component, inputs, parameters, [])


def _component(step: str, name: str) -> Component:
    file, _, function = name.rpartition(":")
    found = BUILT_IN.get(name)
    if Path(file).is_file():
        if (folder := str(Path(file).resolve().parent)) not in sys.path:
            sys.path.append(folder)  # so that it can import the modules beside it, as a script can
        found = runpy.run_path(file).get(function)
    if not isinstance(found, Component) or "out" not in found.types:
        raise InputError(
            f"Step {step}: '{name}' is not a component. Name one of {', '.join(BUILT_IN)}, "
            "or FILE.py:FUNCTION for a @component() with a typed 'out' argument."
        )
    return found
