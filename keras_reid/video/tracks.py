"""Track files in the MOTChallenge format."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_reid.data.tables import DELIMITERS, read_rows, read_text
from keras_reid.errors import InputError, raise_all

BOX_COLUMNS, GROUND_TRUTH_COLUMNS, MOT15_COLUMNS = 6, 9, 10
PEDESTRIAN = 1


class Box(NamedTuple):
    """One row. Frames and pixels count from 1."""

    frame: int
    track: int
    left: float
    top: float
    width: float
    height: float
    considered: bool
    cells: tuple[str, ...]


def read_tracks(path: Path) -> list[Box]:
    text = read_text(path)
    # Commas come last: beside another delimiter they are decimal commas.
    delimiter = next((mark for mark in DELIMITERS[::-1] if text.count(mark) >= BOX_COLUMNS - 1), " ")
    boxes: list[Box] = []
    problems: list[str] = []
    seen: dict[tuple[int, int], int] = {}
    for number, cells in read_rows(text, delimiter, path):
        if not seen and not problems and not cells[0].lstrip("+-")[:1].isdigit():
            continue  # a title or header
        try:
            box = _box(cells)
        except ValueError as error:
            problems.append(f"row {number}: {error}.")
            continue
        if (earlier := seen.setdefault((box.frame, box.track), number)) != number:
            problems.append(f"row {number}: id {box.track} is already in frame {box.frame}, in row {earlier}.")
        boxes.append(box)
    raise_all(str(path), problems)
    if not any(box.considered for box in boxes):
        raise InputError(f"{path} has no pedestrian rows of frame, id, left, top, width, height.")
    return boxes


def _box(cells: list[str]) -> Box:
    while not cells[-1]:
        cells.pop()
    cells = [cell.replace(",", ".") for cell in cells]
    if not BOX_COLUMNS <= len(cells) <= MOT15_COLUMNS:
        raise ValueError(f"it has {len(cells)} cells, not frame, id, left, top, width, height and up to 4 more")
    frame, track, left, top, width, height, *rest = numbers = [float(cell) for cell in cells]
    if not all(map(math.isfinite, numbers)) or not frame.is_integer() or not track.is_integer():
        raise ValueError("frame and id must be whole numbers, and the box finite")
    if frame < 1:
        raise ValueError("frames count from 1; add 1 to every frame number")
    if track < 0:
        raise ValueError(f"id {track:.0f} marks a detection; run a tracker first")
    if width <= 0 or height <= 0:
        raise ValueError("width and height must be above 0")
    is_ground_truth = len(cells) == GROUND_TRUTH_COLUMNS and rest[0] in (0, 1) and rest[1] >= PEDESTRIAN
    considered = not is_ground_truth or rest[:2] == [1, PEDESTRIAN]
    return Box(int(frame), int(track), left, top, width, height, considered, tuple(cells))


def relabelled(boxes: Sequence[Box], ids: dict[int, int]) -> str:
    """Return the rows with new ids and nothing else changed."""
    return "".join(",".join([box.cells[0], str(ids[box.track]), *box.cells[2:]]) + "\n" for box in boxes)
