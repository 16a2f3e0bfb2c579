"""Looking at a dataset before training on it. No TensorFlow is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from keras_reid.api.outputs import is_contact_sheet
from keras_reid.data.checks import Findings, check_dataset
from keras_reid.data.images import contact_sheet
from keras_reid.data.records import Dataset, Tracklet, by_person, evenly, group, people_of
from keras_reid.data.splits import hold_out
from keras_reid.datasets import read_dataset, split_dataset
from keras_reid.errors import InputError
from keras_reid.files import atomic, require_replaceable
from keras_reid.settings.commands import Inspect
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath

SHEET_PEOPLE, SHEET_FRAMES = 20, 16


@dataclass
class Inspection:
    """A dataset as `train` would read it, and where its contact sheet goes."""

    dataset: Dataset
    sheet: Path | None

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """People, cameras, tracklets and frames: in all, by split and by camera."""
        data = self.dataset
        parts = {"all": data.tracklets, "train": data.train, "query": data.query, "gallery": data.gallery}
        parts |= {f"camera {name}": own for name, own in group(data.tracklets, lambda t: t.camera).items() if name}
        return {name: _count(own) for name, own in parts.items() if own}

    @cached_property
    def findings(self) -> Findings:
        """What would spoil a run. Reads every image, and draws the contact sheet if all can be read."""
        findings = check_dataset(self.dataset)
        if self.sheet and not findings.unreadable:
            people = evenly(list(by_person(self.dataset.tracklets).values()), SHEET_PEOPLE)
            with atomic(self.sheet) as scratch:
                contact_sheet([evenly([f for t in own for f in t.frames], SHEET_FRAMES) for own in people]).save(
                    scratch
                )
        try:
            hold_out(self.dataset.train, 0, 0)
        except InputError as error:
            findings.warnings.append(str(error))
        if self.dataset.train and not self.dataset.test:
            findings.warnings.append("Nobody is in the test, so training will report no accuracy.")
        return findings


def _count(tracklets: Sequence[Tracklet]) -> dict[str, int]:
    return {
        "people": len(people_of(t for t in tracklets if t.person and not t.junk and not t.distractor)),
        "cameras": len({t.camera for t in tracklets if t.camera}),
        "tracklets": len(tracklets),
        "frames": sum(len(t.frames) for t in tracklets),
    }


@takes(Inspect)
def inspect(data: StrPath = "", **values: Any) -> Inspection:
    """Read a dataset as `train` would.

    Returns:
        Its `counts`, and the `findings` that would spoil a run.
    """
    settings = check(Inspect, values, {"data": data})
    if settings.out:
        require_replaceable(Path(settings.out), is_contact_sheet, "out")
    dataset = read_dataset(settings.source())
    if "" not in people_of(dataset.tracklets):
        dataset = split_dataset(dataset, settings.source())
    return Inspection(dataset, Path(settings.out) if settings.out else None)
