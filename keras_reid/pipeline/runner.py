"""Running the steps whose causes have changed."""

import inspect
import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from keras_reid import __version__
from keras_reid.console import log
from keras_reid.errors import InputError
from keras_reid.files import digest, folder_digest, locked
from keras_reid.pipeline.code import code_digest
from keras_reid.pipeline.component import call
from keras_reid.pipeline.definition import Step, resolve, steps_of
from keras_reid.pipeline.lineage import STEPS, Execution, Lineage
from keras_reid.settings.commands import Pipeline
from keras_reid.settings.parse import Values, flatten
from keras_reid.training.run import Run


class Outcome(NamedTuple):
    """What became of a pipeline's step, and why."""

    step: str
    status: str  # cached, ran, would run or compiled
    detail: str

    def __str__(self) -> str:
        return f"{self.step}: {self.status} ({self.detail})"


def run(values: Values, until: str = "") -> Iterator[Outcome]:
    """Run a pipeline, or only as far as the step `until`, and yield what became of each step."""
    settings = resolve(values)
    steps, folder = steps_of(settings), Path(settings.out)
    if Run(folder).started:
        raise InputError(f"{folder} holds a run of train. Choose another out=.")
    runner = Runner(settings)
    with nullcontext() if settings.dry_run else locked(folder):
        for name, step in steps.items():
            yield runner.take(name, step)
            if name == until:
                return


class Runner:
    def __init__(self, settings: Pipeline) -> None:
        self.settings, self.lineage = settings, Lineage(Path(settings.out))
        self.root = Path(settings.out, STEPS)
        self.done: dict[str, Execution] = {}

    def take(self, name: str, step: Step) -> Outcome:
        if waiting := [source for source in step.upstream if source not in self.done]:
            return Outcome(name, "would run", f"if {waiting[0]} gives something new")
        inputs = {
            key: step.component.inputs[key](self.root / self.done[source].folder) for key, source in step.inputs.items()
        }
        arguments = {"settings": self.settings, **inputs, **step.parameters}
        causes = self._causes(step, arguments)
        cached = self.lineage.latest("key", digest(name, causes))
        if (
            cached
            and (self.root / cached.folder).is_dir()
            and folder_digest(self.root / cached.folder) == cached.contents
        ):
            self.done[name] = cached
            return Outcome(name, "cached", str(self.root / cached.folder))
        reason = "its output was changed or removed" if cached else _why(causes, self.lineage.latest("step", name))
        if self.settings.dry_run:
            return Outcome(name, "would run", reason)
        log(f"Running {name}: {reason}")
        folder = self.root / f"{name}-{digest(name, causes)[:16]}"
        if cached and folder.exists():
            _set_aside(folder)
        elif not step.component.resumable:
            shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
        folder.mkdir(parents=True, exist_ok=True)
        call(step.component.function, arguments | {"out": step.component.types["out"](folder)})
        causes = self._causes(step, arguments) if step.component.changes_watched else causes
        sources = [self.done[source].folder for source in step.inputs.values()]
        self.done[name] = Execution(digest(name, causes), name, folder.name, folder_digest(folder), causes, sources)
        self.lineage.record(self.done[name])
        return Outcome(name, "ran", f"{reason}; {folder}")

    def _causes(self, step: Step, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return everything that the step's result depends on."""
        component = step.component
        causes = {
            "component": component.name,
            "code": code_digest(Path(inspect.getfile(component.function))),
            "version": __version__,
            "settings": self.settings.model_dump(include=set(component.uses)) | step.parameters,
            "inputs": {key: self.done[source].contents for key, source in step.inputs.items()},
            "watched": component.watch and call(component.watch, arguments),
        }
        return to_jsonable_python(causes)


def _set_aside(folder: Path) -> None:
    """Keep a finished output that someone has changed, since it may hold files of theirs."""
    names = (folder.with_name(f"{folder.name}-changed-{number}") for number in count(1))
    kept = folder.rename(next(name for name in names if not name.exists()))
    log(f"{folder} was changed after it was written, and is now {kept}.")


def _why(causes: dict[str, Any], before: Execution | None) -> str:
    if not before:
        return "it has not run before"
    old, words = dict(flatten(before.causes)), {"watched": "the files or the served version that it reads"}
    changed = [words.get(key, key.removeprefix("settings.")) for key, value in flatten(causes) if old.get(key) != value]
    return f"changed: {', '.join(changed) or 'its inputs'}"
