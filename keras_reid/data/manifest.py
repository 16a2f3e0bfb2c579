"""The CSV manifest: columns path, person, camera, tracklet, split and time."""

import os
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from keras_reid.data.records import Tracklet, group, label
from keras_reid.data.tables import DELIMITERS, read_rows, read_text
from keras_reid.errors import InputError, raise_all

COLUMNS = ("path", "person", "camera", "tracklet", "split", "time")
SPLITS = ("train", "query", "gallery", "test")
HEADER_WITHIN = 20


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
    header, lines = _header(read_text(path), path)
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
        problems += [f"row {number}: {problem}." for problem in found]
        rows.append(row)
    groups = group(rows, lambda row: (row.person, row.camera, row.tracklet) if row.tracklet else row.number)
    for members in groups.values():
        if other := next((row for row in members if row.split != members[0].split), None):
            problems.append(f"row {other.number}: its tracklet has another split in row {members[0].number}.")
    raise_all(str(path), problems if rows else ["it has no rows below the header."])
    return [_tracklet(members) for members in groups.values()]


def _header(text: str, path: Path) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    for delimiter in DELIMITERS:
        lines = read_rows(text, delimiter, path)
        for number, cells in islice(lines, HEADER_WITHIN):
            header = [cell.casefold() for cell in cells]
            if "path" in header:
                raise_all(f"{path}, row {number}", list(_header_problems(header)))
                return header, lines
    raise InputError(f"{path} has no header row with a 'path' column. The columns are {', '.join(COLUMNS)}.")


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
    person, camera, tracklet = (label(values[key]) for key in COLUMNS[1:4])
    return Row(number, file, values["path"], person, camera, tracklet, split, time), problems


def _tracklet(rows: list[Row]) -> Tracklet:
    rows = natsorted(rows, key=lambda row: row.file) if len(rows) > 1 else rows
    first = rows[0]
    time = min((row.time for row in rows if row.time), default="")
    return Tracklet(tuple(row.file for row in rows), first.path, first.person, first.camera, first.split, time)
