"""Which rows of a track file are people who count. As in TrackEval, this is decided for the file, not the row."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from keras_reid.data.tables import read_text
from keras_reid.errors import InputError

PEOPLE = {"person", "persons", "pedestrian", "pedestrians", "people", "human"}
MOT_PEDESTRIAN, COCO_PERSON = 1, 0
LABELS_FILE = "labels.txt"
IGNORED, NOT_PEOPLE = "are flagged as ignored", "are not people"


class Marks(NamedTuple):
    """What a row says beside its box. A file has few different ones."""

    flag: bool | None  # None for a confidence, and where there is no such column
    category: int | str | None
    visible: bool | None  # whether the visibility is a share, which no tracker writes


def left_out(marks: Collection[Marks], path: Path, has_header: bool) -> dict[Marks, str]:
    """Return why rows do not count, for those of a file's `marks` that do not."""
    is_truth = _is_ground_truth(marks, path)
    categories = {mark.category for mark in marks}
    if all(isinstance(category, str) for category in categories):
        people = _named_people({category: str(category) for category in categories}, path)
    elif is_truth and all(isinstance(category, int) and category >= MOT_PEDESTRIAN for category in categories):
        people = _ground_truth_people(categories, path)
    elif has_header and len(categories) > 1 and categories & {COCO_PERSON, MOT_PEDESTRIAN}:
        people = {COCO_PERSON if COCO_PERSON in categories else MOT_PEDESTRIAN}
    else:
        people = categories
    ignored = {mark: IGNORED for mark in marks if is_truth and mark.flag is False}
    return ignored | {mark: NOT_PEOPLE for mark in marks if mark.category not in people}


def _is_ground_truth(marks: Collection[Marks], path: Path) -> bool:
    flags, words = {mark.flag for mark in marks}, set(re.findall(r"[a-z]+", path.stem.casefold()))
    if None in flags:
        return False
    if words & {"gt", "truth", "groundtruth"} or path.parent.name == "gt":
        return True
    if any(mark.visible is not None for mark in marks):
        return all(mark.visible for mark in marks)
    return flags == {True, False} and not words & {"tracker", "tracks", "result", "results"}


def _ground_truth_people(categories: set[int | str | None], path: Path) -> set[int | str | None]:
    """Return MOTChallenge's pedestrian class, or the people among the lines of CVAT's labels.txt."""
    labels = path.with_name(LABELS_FILE)
    if labels == path or not labels.is_file():
        return {MOT_PEDESTRIAN}
    names = filter(None, map(str.strip, read_text(labels).splitlines()))
    by_number: dict[int | str | None, str] = dict(enumerate(names, 1))
    if unnamed := categories - by_number.keys():
        raise InputError(f"{path} has class {min(map(str, unnamed))}, which {labels} has no line for. Add one.")
    return _named_people(by_number, labels)


def _named_people(names: dict[int | str | None, str], path: Path) -> set[int | str | None]:
    people = {category for category, name in names.items() if name.casefold() in PEOPLE}
    if not people and len(names) > 1:
        shown = ", ".join(sorted(names.values())[:5])
        raise InputError(f"{path} has classes such as {shown}, and none is 'person'. Rename those that are people.")
    return people or set(names)
