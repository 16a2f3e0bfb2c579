"""The CSV manifest: columns path, person, camera, tracklet, split and time."""

import os
import sys
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from keras_reid.console import log
from keras_reid.data.images import is_image
from keras_reid.data.records import Tracklet, group, label
from keras_reid.data.tables import DELIMITERS, Table, split_line
from keras_reid.errors import SHOWN_PROBLEMS, InputError, raise_all

COLUMNS = ("path", "person", "camera", "tracklet", "split", "time")
SPLITS = ("train", "query", "gallery", "test")


class Row(NamedTuple):
    number: int
    file: str
    path: str
    person: str
    camera: str
    tracklet: str
    split: str
    time: str


def utc(time: datetime) -> str:
    """Return ISO text that sorts by time. A time with no zone is taken as UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="seconds")


def read_manifest(path: Path, need_people: bool = False) -> list[Tracklet]:
    """Return a manifest's tracklets in order of first appearance, or report all of its problems."""
    table = Table(path)
    header, delimiter, lines = _header(table)
    if need_people and "person" not in header:
        raise InputError(f"{path} has no 'person' column, which this command needs. Add one.")
    required = ["path", *(["person"] if need_people else []), *(["split"] if "split" in header else [])]
    rows, problems = [], []
    for number, cells in lines:
        if [cell.casefold() for cell in cells] == header:  # manifests joined end to end
            continue
        values = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
        row, found = _row(number, values, path.parent)
        found += [f"'{column}' is empty" for column in required if not values[column]]
        if any(cells[len(header) :]):
            found.append("it has more cells than the header; quote cells that hold the delimiter")
        if any(_holds_rows(cell, delimiter) for cell in cells if "\n" in cell):
            found = ["a quote takes in the rows below it; remove the quote"]
        problems += [f"row {number}: {problem}." for problem in found]
        rows.append(row)
        if len(problems) >= SHOWN_PROBLEMS * 10:
            raise_all(f"{path}, up to row {number}", problems)
    groups = group(rows, lambda row: (row.person, row.camera, row.tracklet) if row.tracklet else row.number)
    for members in groups.values():
        if other := next((row for row in members if row.split != members[0].split), None):
            problems.append(f"row {other.number}: its tracklet has another split in row {members[0].number}.")
    problems += [f"{problem}. Spell it one way." for problem in _two_spellings(rows, "camera")]
    for problem in islice(_two_spellings(rows, "person"), SHOWN_PROBLEMS):  # Generated ids may differ by case alone.
        log(f"{path}, {problem}, and they are read as two people.")
    raise_all(str(path), problems if rows else ["it has no rows below the header."])
    rows.clear()  # so that each row is freed as its tracklet is made
    return [_tracklet(groups.pop(key)) for key in list(groups)]


def _two_spellings(rows: list[Row], column: str) -> Iterator[str]:
    """Yield each label that differs from an earlier one only by case or a final full stop."""
    spellings: dict[str, str] = {}
    for name, number in {getattr(row, column): row.number for row in rows}.items():
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            yield f"row {number}: {column} '{name}' is also written '{other}'"


def _header(table: Table) -> tuple[list[str], str, Iterator[tuple[int, list[str]]]]:
    """Return the column names, the delimiter and the rows below the header."""
    for (number, line), delimiter in product(table.head(), DELIMITERS):
        if "path" in split_line(line.casefold(), delimiter):
            lines = table.rows(delimiter, number)
            header = [cell.casefold() for cell in next(lines)[1]]
            if any(_holds_rows(cell, delimiter) for cell in header):
                raise InputError(f"{table.path}, row {number}: a quote takes in the rows below it. Remove the quote.")
            raise_all(f"{table.path}, row {number}", list(_header_problems(header)))
            return header, delimiter, lines
    raise InputError(f"{table.path} has no header row with a 'path' column. The columns are {', '.join(COLUMNS)}.")


def _holds_rows(cell: str, delimiter: str) -> bool:
    """Whether a quoted cell is whole rows between two stray quotes, and not a note of several lines."""
    rows = [line.split(delimiter) for line in cell.split("\n")]
    return len(rows) > 1 and any(is_image(os.path.basename(part.strip())) for row in rows if row[1:] for part in row)


def _header_problems(header: list[str]) -> Iterator[str]:
    extra = [name for name in header if name not in COLUMNS]
    for column in COLUMNS:
        if header.count(column) > 1:
            yield f"there are two '{column}' columns. Remove one."
        # Passing over 'camera_id' as an extra column would silently change the protocol.
        if column not in header and (near := get_close_matches(column, extra, n=1, cutoff=0.8)):
            yield f"rename column '{near[0]}' to '{column}', or to something unlike it if it means another thing."


def _row(number: int, values: dict[str, str], folder: Path) -> tuple[Row, list[str]]:
    problems = []
    written = os.path.join(folder, values["path"].replace("\\", "/"))
    spellings = (written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written))
    file = next(filter(os.path.isfile, spellings), "")
    if values["path"] and not file:
        problems.append(f"there is no file {written}")
    split, time = values["split"].casefold(), values["time"]
    if split and split not in SPLITS:
        problems.append(f"split '{values['split']}' is not one of {', '.join(SPLITS)}")
    try:
        time = time and utc(datetime.fromisoformat(time))
    except ValueError:
        problems.append(f"time '{time}' is not ISO 8601, such as 2026-03-01T14:30:00Z")
    person, camera, tracklet = (sys.intern(label(values[key])) for key in COLUMNS[1:4])
    return Row(number, file, values["path"], person, camera, tracklet, sys.intern(split), sys.intern(time)), problems


def _tracklet(rows: list[Row]) -> Tracklet:
    rows = natsorted(rows, key=lambda row: row.file) if len(rows) > 1 else rows
    first = rows[0]
    time = min((row.time for row in rows if row.time), default="")
    return Tracklet(tuple(row.file for row in rows), first.path, first.person, first.camera, first.split, time)
