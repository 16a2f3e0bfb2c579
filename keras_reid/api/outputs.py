"""Telling a command's earlier output, which it may replace, from a file of the user's own."""

import zipfile
from pathlib import Path

HEAD_BYTES = 2048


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
