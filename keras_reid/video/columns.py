"""Which column of a track file holds what: by its header, or else as in MOTChallenge."""

import re
from dataclasses import dataclass
from pathlib import Path

from keras_reid.data.tables import DELIMITERS, Table, split_line
from keras_reid.errors import InputError

MOT = ("frame", "id", "left", "top", "width", "height", "flag", "class", "visibility")
BOX_COLUMNS, MOT15_COLUMNS = 6, 10
# Names are compared in lower case and without punctuation. Of two names in one header, the earlier here is used.
NAMES = {
    "frame": "frame frameid framenumber framenum frameno framenr frameindex frameidx fn",
    "id": "trackerid trackid trackingid track objectid objid targetid personid identity identitynumber tid id",
    "left": "left xmin x1 x0 xtl tlx topleftx xleft l x",
    "top": "top ymin y1 y0 ytl tly toplefty ytop t y",
    "width": "width w",
    "height": "height h",
    "right": "right xmax x2 xbr brx",
    "bottom": "bottom ymax y2 ybr bry",
    "centre x": "xc cx xcenter centerx xcentre centrex",
    "centre y": "yc cy ycenter centery ycentre centrey",
    "flag": "flag consider considered notignored active mark conf confidence score confidencescore",
    "class": "classid class cls categoryid category",
    "class name": "classname label name",
    "visibility": "visibility vis",
    "camera": "cameraid camera camid cam",
}
BOX_FORMS = (
    ("left", "top", "right", "bottom"),  # First, because a width beside corners may be the picture's.
    ("left", "top", "width", "height"),
    ("centre x", "centre y", "width", "height"),
)
BOX_PREFIX = re.compile(r"^(boundingbox|bbox|box|bb)")
NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """How to read the rows of one track file."""

    delimiter: str
    header: list[str]  # empty where the file has none
    first_row: int  # the line after the header or title
    places: dict[str, int]
    most_cells: int = MOT15_COLUMNS
    box: tuple[str, ...] = BOX_FORMS[1]
    frames_from: int = 1
    pixels_from: int = 1

    def named(self, cells: list[str]) -> dict[str, str]:
        return {name: cells[place] for name, place in self.places.items() if place < len(cells)}


def find_columns(table: Table) -> Columns:
    """Read the lines up to the first row of numbers. A header among them names the columns."""
    above: list[tuple[int, str]] = []
    for number, line in table.head():
        # Commas come last: beside another delimiter they are decimal commas.
        for delimiter in DELIMITERS[::-1] + " ":
            cells = split_line(line, delimiter)
            numbers = sum(map(bool, map(NUMBER.fullmatch, cells)))
            if numbers >= BOX_COLUMNS - 1 or numbers == len(cells) > 3:
                columns = _by_header(above, cells, delimiter, table.path)
                return columns or _by_position(number, cells, delimiter, table.path)
        above.append((number, line))
    if any(NUMBER.match(line) for _, line in above) or len(above) > BOX_COLUMNS:
        raise InputError(f"{table.path} does not start with rows of frame, id, left, top, width, height.")
    return Columns(",", [], above[-1][0] + 1 if above else 1, {})


def _by_position(first_row: int, cells: list[str], delimiter: str, path: Path) -> Columns:
    if all(re.fullmatch(r"0\.\d+|[01](\.0*)?", cell) for cell in cells[1:5]) and "." in cells[1]:
        raise InputError(yolo_message(path))
    return Columns(delimiter, [], first_row, _mot_places(cells))


def _mot_places(cells: list[str]) -> dict[str, int]:
    count = max(place for place, cell in enumerate(cells, 1) if cell)
    names = MOT[:7] if count >= MOT15_COLUMNS else MOT  # MOT15 ends with x, y and z.
    return {name: place for place, name in enumerate(names)}


def _by_header(above: list[tuple[int, str]], cells: list[str], delimiter: str, path: Path) -> Columns | None:
    for number, line in reversed(above):
        header = max((split_line(line.lstrip("#% "), mark) for mark in (delimiter, ",")), key=_known_names)
        keys = _keys(header)
        is_title = _known_names(header) < 3 and (delimiter == " " or sum(map(bool, header)) < BOX_COLUMNS)
        if is_title:
            continue
        places = _places(keys)
        box = next((form for form in BOX_FORMS if set(form) <= places.keys()), ())
        missing = [name for name in ("frame", "id") if name not in places] + ["box"] * (not box)
        if missing:
            raise InputError(
                f"{path}, row {number}: the header names no {' and no '.join(missing)}. "
                "Name the columns frame, id, and either left, top, width, height or x1, y1, x2, y2."
            )
        if twice := [keys[place] for place in places.values() if keys.count(keys[place]) > 1]:
            raise InputError(f"{path}, row {number}: there are two '{twice[0]}' columns. Remove one.")
        is_index = keys[places["frame"]] in ("frameindex", "frameidx")
        is_supervision = {"xmin", "trackerid"} <= set(keys)
        most_cells = len(header)
        if [places.get(name) for name in MOT[:BOX_COLUMNS]] == list(range(len(header))):
            places, most_cells = _mot_places(cells), MOT15_COLUMNS  # The header stops short of MOTChallenge's rest.
        frames_from, pixels_from = int(not is_index), int(not is_supervision)
        return Columns(delimiter, header, number + 1, places, most_cells, box, frames_from, pixels_from)
    return None


def _keys(header: list[str]) -> list[str]:
    return [BOX_PREFIX.sub("", re.sub(r"\(.*\)|[\W_]", "", cell.casefold())) for cell in header]


def _known_names(header: list[str]) -> int:
    return len(_places(_keys(header)))


def _places(keys: list[str]) -> dict[str, int]:
    if {"x0", "x1"} <= set(keys):  # Here x1 is the second corner.
        keys = [{"x1": "x2", "y1": "y2"}.get(key, key) for key in keys]
    found = {column: [keys.index(name) for name in names.split() if name in keys] for column, names in NAMES.items()}
    return {column: places[0] for column, places in found.items() if places}


def yolo_message(path: Path) -> str:
    return (
        f"{path} holds YOLO labels, which have a file for each frame and sizes as shares of the picture. "
        "Write the tracks as one file of frame, id, left, top, width, height, in pixels."
    )
