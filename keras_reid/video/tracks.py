"""Track files: MOTChallenge rows, or any table whose header names a frame, an id and a box."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_reid.console import log
from keras_reid.data.records import group
from keras_reid.data.tables import Table
from keras_reid.errors import SHOWN_PROBLEMS, InputError, raise_all
from keras_reid.video.classes import Marks, left_out
from keras_reid.video.columns import BOX_COLUMNS, MOT, NUMBER, Columns, find_columns, yolo_message

NO_ID = -1
NO_ID_CELLS = ("", "none", "nan", "null")
THOUSANDS_POINT = re.compile(r"[1-9]\.\d{3}(,\d+)?")
MAX_DIGITS = 40
EXACT_FLOAT_DIGITS = 15


class Box(NamedTuple):
    """One row. Frames and pixels count from 1."""

    frame: int
    track: int
    left: float
    top: float
    width: float
    height: float
    considered: bool = True


class TrackFile(NamedTuple):
    boxes: list[Box]  # the rows that have an id
    reading: str  # how the columns were understood, for the user to check


class NobodyTracked(InputError):
    """A sound track file with no person in it."""


def read_tracks(path: Path) -> list[Box]:
    return read_track_file(path).boxes


def read_track_file(path: Path, mot15_flags: bool = True) -> TrackFile:
    """Read a track file, and log how many rows do not count and why."""
    if path.is_dir():
        raise InputError(yolo_message(path) if any(path.glob("*_*.txt")) else f"{path} is a folder. Name a track file.")
    table = Table(path)
    columns = find_columns(table)
    if not mot15_flags and "class" not in columns.places:
        columns.places.pop("flag", None)
    _refuse_thousands_points(table, columns)
    boxes, marks = _parse(table, columns)
    reasons, counts = left_out(set(marks), path, bool(columns.header)), Counter[str]()
    frames_from = min(columns.frames_from, min(boxes).frame) if boxes else 1
    for position, (box, mark) in enumerate(zip(boxes, marks, strict=True)):
        reason = reasons.get(mark) or _flaw(box)
        counts[reason] += 1
        if reason or not frames_from:
            boxes[position] = box._replace(frame=box.frame + 1 - frames_from, considered=not reason)
    passed_over = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if reason)
    tracked = [box for box in boxes if box.track != NO_ID]
    if boxes and not tracked:
        raise InputError(f"{path} holds detections, which have no id or id -1. Run a tracker first.")
    if not counts[""]:
        raise NobodyTracked(f"{path} has no row of a tracked person{f': {passed_over}' * bool(boxes)}.")
    if all(box.width <= 1 and box.height <= 1 for box in tracked):
        raise InputError(f"{path} gives boxes as shares of the picture, as YOLO does. Give them in pixels.")
    if not columns.header and _are_corners(tracked):
        raise InputError(
            f"{path} seems to hold corners where width and height belong. "
            "Add the header frame,id,x1,y1,x2,y2, or else frame,id,left,top,width,height."
        )
    if passed_over:
        log(f"{path}: {len(boxes) - counts['']:,} of {len(boxes):,} rows were passed over: {passed_over}.")
    names = ", ".join(("frame", "id", *columns.box))
    origin = "by its header" if columns.header else "for want of a header"
    return TrackFile(tracked, f"read as {names} {origin}, with frames from {frames_from}")


def _rows(table: Table, columns: Columns) -> Iterator[tuple[int, list[str]]]:
    for number, cells in table.rows(columns.delimiter, columns.first_row):
        if cells != columns.header:  # files joined end to end
            yield number, cells


def _refuse_thousands_points(table: Table, columns: Columns) -> None:
    """Refuse a file whose only points look like those of 1.100 for 1100. One like 10.5 shows that they are decimal."""
    suspect = ""
    for number, cells in _rows(table, columns) if columns.delimiter != "," else ():
        row = columns.named(cells)
        for cell in (cell for name in ("frame", "id", *columns.box) if "." in (cell := row.get(name, ""))):
            if not THOUSANDS_POINT.fullmatch(cell):
                return
            suspect = suspect or f"row {number}: '{cell}'"
    if suspect:
        raise InputError(f"{table.path}, {suspect} may be thousands or a decimal. Save numbers without separators.")


def _parse(table: Table, columns: Columns) -> tuple[list[Box], list[Marks]]:
    boxes, marks, problems = [], [], []
    shared: dict[Marks, Marks] = {}
    rows_by_frame: dict[int, dict[int, int]] = {}
    cameras: set[str] = set()
    for number, cells in _rows(table, columns):
        row = columns.named(cells)
        cameras.add(row.get("camera", ""))
        if len(cameras) > 1:
            raise InputError(f"{table.path} has rows of several cameras. Write a file for each recording.")
        try:
            _check_shape(cells, columns)
            box, mark = _box(row, columns), _marks(row)
            earlier = rows_by_frame.setdefault(box.frame, {}).setdefault(box.track, number)
            if earlier != number and box.track != NO_ID:
                raise ValueError(f"id {box.track} is already in frame {box.frame}, in row {earlier}")
        except ValueError as error:
            if not columns.header and _is_camera_first(cells):
                raise InputError(
                    f"{table.path} has AI City's rows, which begin camera, id, frame. Write a file for each "
                    "camera, with the header camera,id,frame,left,top,width,height,x_world,y_world."
                ) from error
            problems.append(f"row {number}: {error}.")
            if len(problems) == SHOWN_PROBLEMS - 1:
                raise_all(str(table.path), [*problems, "later rows were not checked."])
            continue
        boxes.append(box)
        marks.append(shared.setdefault(mark, mark))
    raise_all(str(table.path), problems)
    return boxes, marks


def _check_shape(cells: list[str], columns: Columns) -> None:
    while not cells[-1]:
        cells.pop()
    for cell in (cell for cell in cells if columns.delimiter in cell):  # It was in quotes.
        if "\n" in cell and cell.count(columns.delimiter) >= BOX_COLUMNS - 1:
            raise ValueError("a quote takes in the rows below it; remove the quote")
        if re.fullmatch(r"\d{1,3},\d{3}", cell):
            raise ValueError(f"'{cell}' may be thousands or a decimal; save numbers without commas")
    if not (0 if columns.header else BOX_COLUMNS) <= len(cells) <= columns.most_cells:
        expected = "frame, id, left, top, width, height and up to 4 more"
        raise ValueError(f"it has {len(cells)} cells, not {'those of the header' if columns.header else expected}")


def _box(row: Mapping[str, str], columns: Columns) -> Box:
    frame = _whole(row.get("frame", ""), "frame")
    if frame < (0 if columns.header else 1):
        raise ValueError("frames count from 1; add 1 to every frame number")
    track = NO_ID if row.get("id", "").casefold() in NO_ID_CELLS else max(_whole(row["id"], "id"), NO_ID)
    left, top, width, height = (_number(row.get(name, ""), name) for name in columns.box)
    if "right" in columns.box:
        width, height = width - left, height - top
    if "centre x" in columns.box:
        left, top = left - width / 2, top - height / 2
    shift = 1 - columns.pixels_from
    return Box(frame, track, left + shift, top + shift, width, height)


def _number(cell: str, name: str) -> float:
    try:
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{name} '{cell}' is not a finite number")


def _whole(cell: str, name: str) -> int:
    """Read digits exactly, since a float would give neighbouring 64-bit ids one value."""
    if cell.isdecimal() and len(cell) <= MAX_DIGITS:
        return int(cell)
    try:
        number = Decimal(cell.replace(",", "."))
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or number.adjusted() > MAX_DIGITS or number != int(number):
        raise ValueError(f"{name} '{cell}' is not a whole number")
    if number.adjusted() >= EXACT_FLOAT_DIGITS and "e" in cell.casefold():
        raise ValueError(f"{name} '{cell}' has lost its last digits; save it in full")
    return int(number)


def _marks(row: Mapping[str, str]) -> Marks:
    flag, category, visibility = (_optional(row.get(name, "")) for name in MOT[BOX_COLUMNS:])
    if isinstance(category, float):
        category = int(category) if category.is_integer() else None
    name = _optional(row.get("class name", ""))
    return Marks(
        bool(flag) if flag in (0, 1) else None,
        name if isinstance(name, str) else category,
        visibility >= 0 if isinstance(visibility, float) else None,
    )


def _optional(cell: str) -> float | str | None:
    return _number(cell, "cell") if NUMBER.fullmatch(cell) else cell or None


def _flaw(box: Box) -> str:
    return "have no id" if box.track == NO_ID else "have no width or no height" * (box.width <= 0 or box.height <= 0)


def _is_camera_first(cells: list[str]) -> bool:
    """Whether a row has nine cells, with a height where a confidence belongs."""
    whole = [cell.partition(".")[0] for cell in cells[: BOX_COLUMNS + 1]]
    return len(cells) == len(MOT) and all(map(str.isdecimal, cells[:3] + whole[-1:])) and int(whole[-1]) > 1


def _are_corners(boxes: Sequence[Box]) -> bool:
    """Whether widths follow the left edge, as right edges do, in someone who walks further than they are wide."""
    if not all(box.width >= box.left and box.height >= box.top for box in boxes):
        return False
    for own in group(boxes, lambda box: box.track).values():
        left, right = np.array([(box.left, box.width) for box in own]).T
        if np.ptp(left) > np.median(right - left) and np.std(right - left) < np.std(right) / 2:
            return True
    return False


def relabelled(path: Path, ids: Mapping[int, int]) -> str:
    """Return a track file as CSV with new ids, and its header and other cells as they were."""
    table, buffer = Table(path), io.StringIO()
    columns, writer = find_columns(table), csv.writer(buffer, lineterminator="\n")
    writer.writerows([columns.header] if columns.header else [])
    for _, cells in _rows(table, columns):
        _check_shape(cells, columns)
        track = _box(columns.named(cells), columns).track
        if track != NO_ID:
            cells[columns.places["id"]] = str(ids[track])
        writer.writerow(cell.replace(",", ".") if NUMBER.fullmatch(cell) else cell for cell in cells)
    return buffer.getvalue()
