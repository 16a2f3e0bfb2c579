"""Delimited text in and out."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from keras_reid.errors import InputError

MAX_BYTES, MAX_ROWS = 200_000_000, 2_000_000
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference, since almost any bytes are valid in the last


class Table:
    """A text file within the limits, read a line at a time."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Split it.")
        contents = path.read_bytes()
        if max(map(contents.count, (b"\n", b"\r"))) > MAX_ROWS + HEADER_WITHIN:
            raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split it.")
        readings = charset_normalizer.from_bytes(
            contents, cp_isolation=ENCODINGS, threshold=math.inf, language_threshold=1
        )
        if not readings:
            raise InputError(f"{path} is not text. Save it as CSV in UTF-8.")
        self.path = path
        self.encoding = min((reading.encoding for reading in readings), key=ENCODINGS.index)

    def open(self) -> TextIO:
        return self.path.open(encoding=self.encoding.replace("utf_8", "utf_8_sig"))

    def head(self) -> list[tuple[int, str]]:
        """Return the first lines that are not blank, with their numbers."""
        with self.open() as file:
            filled = ((number, line) for number, line in enumerate(file, 1) if line.strip(DELIMITERS + " \n"))
            return list(islice(filled, HEADER_WITHIN))

    def rows(self, delimiter: str, first: int = 1) -> Iterator[tuple[int, list[str]]]:
        """Yield each row from line `first` on that is not blank, with the number of the line that it starts on."""
        number = first
        with self.open() as file:
            # The empty line at the end makes a quote that is left open in the last row span two lines.
            lines, copies = tee(chain(islice(file, first - 1, None), [""]))
            reader = _reader(lines, delimiter)
            try:
                for row in reader:
                    own = list(islice(copies, first + reader.line_num - number))
                    if len(own) > 1:  # A row may span lines only if its quotes are in perfect order.
                        next(_reader(own, delimiter, strict=True))
                    if any(cells := [cell.strip() for cell in row]):
                        yield number, cells
                    number += len(own)
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, row {number}: a quote opens and does not close ({error}). Remove it, or close it."
                ) from error


def read_text(path: Path) -> str:
    with Table(path).open() as file:
        return file.read()


def split_line(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line[: csv.field_size_limit()]], delimiter), [])]


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return CSV in which no text cell can run as a spreadsheet formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return buffer.getvalue()


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
