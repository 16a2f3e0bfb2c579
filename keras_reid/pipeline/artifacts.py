"""The kinds of artifact that the built-in components pass to each other."""

import shutil
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from keras_reid.data.records import Dataset, Tracklet
from keras_reid.pipeline.component import Artifact


class Examples(Artifact):
    """One side of a dataset, with a hash of its files' contents."""

    def save(self, dataset: Dataset, tracklets: Sequence[Tracklet], contents: str, origin: str) -> None:
        if dataset.scratch:  # Crops and drawings would be gone before the next step.
            tracklets = [replace(t, frames=tuple(self._kept(dataset, frame) for frame in t.frames)) for t in tracklets]
        self.write("tracklets", list(map(astuple, tracklets)))
        counts = {"people": len({t.person for t in tracklets}), "tracklets": len(tracklets)}
        self.write(
            "about",
            {"name": dataset.name, "multi_shot": dataset.multi_shot, "data": origin, "contents": contents, **counts},
        )

    def _kept(self, dataset: Dataset, frame: str) -> str:
        relative = "frames" / Path(frame).relative_to(dataset.scratch.name)
        (self.path / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(frame, self.path / relative)
        return str(relative)

    def load(self) -> Dataset:
        about = self.read("about")
        tracklets = [
            Tracklet(tuple(str(self.path / f) for f in frames), *rest) for frames, *rest in self.read("tracklets")
        ]
        return Dataset(about["name"], tracklets, about["multi_shot"])


class Checks(Artifact):
    """The training frames to leave out."""


class Stage(Artifact):
    """A finished stage's checkpoint, and the run's step counts."""


class Features(Artifact):
    """The described training and validation people."""


class FittedMetric(Artifact):
    """What was chosen, and the metric fitted on everyone."""


class TrainedModel(Artifact):
    """A model folder, as `keras_reid.load` opens it."""


class Blessing(Artifact):
    """The candidate's report, and whether it may replace the served version."""


class ValidatedExport(Artifact):
    """A SavedModel that has run in the graph-mode loader."""


class Pushed(Artifact):
    """Which version serves the model."""
