"""A gallery's records, in SQLite. No TensorFlow is imported."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_reid.errors import InputError
from keras_reid.files import FORMAT_VERSION

DATABASE = "gallery.sqlite"
BUSY_SECONDS = 600
ROWS_AT_ONCE = 8192
SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, person TEXT, camera TEXT, time TEXT, path TEXT, digest TEXT UNIQUE);
CREATE INDEX entries_by_camera ON entries (camera);
CREATE TABLE embeddings (id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, vector BLOB);
-- A frame is the path of a file, or a PNG where there is no lasting file.
CREATE TABLE frames (id INTEGER REFERENCES entries ON DELETE CASCADE, frame);
CREATE INDEX frames_by_entry ON frames (id);
CREATE TABLE exports (path TEXT PRIMARY KEY, last_id INTEGER, top INTEGER, stale INTEGER DEFAULT 0);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Entry(NamedTuple):
    id: int
    person: str
    camera: str
    time: str
    path: str


def create_database(path: Path, **facts: Any) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())


@contextmanager
def transaction(folder: Path, write: bool = False) -> Iterator["Store"]:
    """Yield one consistent view of the gallery. Changes are kept only if the block ends well."""
    if not (folder / DATABASE).is_file():
        raise InputError(f"{folder} is not a gallery. Make one with keras_reid index.")
    with closing(sqlite3.connect(folder / DATABASE, BUSY_SECONDS)) as database, database:
        try:
            version = database.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise InputError(f"{folder / DATABASE} is damaged ({error}). Restore it from a copy.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer keras_reid. Upgrade to open it.")
        # Deleted rows are overwritten with zeros, and not just unlinked.
        database.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;")
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield Store(database)


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.run = database.execute

    def metadata(self, name: str) -> Any:
        return self.run("SELECT value FROM facts WHERE name = ?", [name]).fetchone()[0]

    def set_metadata(self, **facts: Any) -> None:
        for name, value in facts.items():
            self.run("UPDATE facts SET value = ? WHERE name = ?", [value, name])

    @property
    def state(self) -> tuple[int, int]:
        """The number of deletions and re-embeddings so far, and the last id. Any change alters one of them."""
        return self.metadata("epoch"), self.run("SELECT coalesce(max(id), 0) FROM entries").fetchone()[0]

    def ids(self, cameras: Sequence[str] = ()) -> np.ndarray:
        query = "SELECT id FROM entries" + (" WHERE camera IN (SELECT value FROM json_each(?))" if cameras else "")
        rows = self.run(query + " ORDER BY id", [json.dumps(list(cameras))] if cameras else [])
        return np.fromiter((row[0] for row in rows), np.int64)

    def cameras(self) -> list[str]:
        return [row[0] for row in self.run("SELECT DISTINCT camera FROM entries")]

    def entry(self, id: int) -> Entry:
        return Entry(*self.run("SELECT id, person, camera, time, path FROM entries WHERE id = ?", [int(id)]).fetchone())

    def frames(self, id: int) -> list[str | bytes]:
        return [row[0] for row in self.run("SELECT frame FROM frames WHERE id = ? ORDER BY rowid", [int(id)])]

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """Return the embeddings [n, d] of rising ids."""
        vectors = np.empty((len(ids), self.metadata("size")), np.float32)
        query = "SELECT vector FROM embeddings WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"
        for start in range(0, len(ids), ROWS_AT_ONCE):
            rows = self.run(query, [json.dumps(ids[start : start + ROWS_AT_ONCE].tolist())])
            vectors[start : start + ROWS_AT_ONCE].reshape(-1)[:] = np.frombuffer(
                b"".join(row[0] for row in rows), "<f4"
            )
        return vectors

    def put_vector(self, id: int, vector: np.ndarray) -> None:
        self.run("REPLACE INTO embeddings VALUES (?, ?)", [int(id), vector.astype("<f4").tobytes()])

    def has(self, digest: str) -> bool:
        return bool(self.run("SELECT 1 FROM entries WHERE digest = ?", [digest]).fetchone())

    def add(self, entry: Entry, digest: str, frames: Sequence[str | bytes], vector: np.ndarray) -> bool:
        """Add an entry under a new id, unless the same one is there."""
        if self.has(digest):
            return False
        id = self.run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", [*entry[1:], digest]).lastrowid or 0
        self.put_vector(id, vector)
        for frame in frames:
            self.run("INSERT INTO frames VALUES (?, ?)", [id, frame])
        return True

    def delete(self, person: str, before: str) -> int:
        """Delete the entries that meet every condition given, and mark the exports that hold any."""
        where, values = "(? = '' OR person = ?) AND (? = '' OR time < ?)", [person, person, before, before]
        self.run(f"UPDATE exports SET stale = 1 WHERE last_id >= (SELECT min(id) FROM entries WHERE {where})", values)
        return self.run(f"DELETE FROM entries WHERE {where}", values).rowcount

    def note_export(self, path: Path, last_id: int, top: int) -> None:
        self.run("REPLACE INTO exports VALUES (?, ?, ?, 0)", [str(path), last_id, top])

    def stale_exports(self) -> dict[Path, int]:
        return {Path(path): top for path, top in self.run("SELECT path, top FROM exports WHERE stale ORDER BY rowid")}
