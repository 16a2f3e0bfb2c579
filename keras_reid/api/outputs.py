"""Telling a command's earlier output, which it may replace, from a file of the user's own."""

import zipfile
from pathlib import Path

from keras_reid.data.images import contact_sheet, read_image
from keras_reid.errors import InputError

HEAD_BYTES = 2048
NEARLY_WHITE = 230  # after JPEG


def _begins_with_all(path: Path, *marks: bytes) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return all(mark in head for mark in marks)


def _is_page(path: Path, title: bytes) -> bool:
    return _begins_with_all(path, b"default-src 'none'; img-src data:;", b"<title>" + title)


def is_search_page(path: Path) -> bool:
    return _is_page(path, b"Search results")


def is_run_page(path: Path) -> bool:
    return _is_page(path, b"Report on ")


def is_metrics(path: Path) -> bool:
    return _begins_with_all(path, b'"format_version"', b'"dataset"', b'"protocol"')


def is_embeddings(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as arrays:
        return set(arrays.namelist()) == {"embeddings.npy", "paths.npy", "people.npy", "cameras.npy"}


def is_contact_sheet(path: Path) -> bool:
    """Whether an image is a whole number of a sheet's cells, with their white margin."""
    try:
        pixels = read_image(path)
    except InputError:
        return False
    width, height = contact_sheet([[pixels]]).size
    return pixels.shape[0] % height == pixels.shape[1] % width == 0 and pixels[0].mean() > NEARLY_WHITE
