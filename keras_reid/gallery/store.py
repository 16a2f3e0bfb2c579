"""A gallery's records, in SQLite. No TensorFlow is imported."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_reid.errors import InputError, writing
from keras_reid.files import FORMAT_VERSION, locked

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
# What later releases add. Every writer runs these, and readers must do without them.
ADDITIONS = (
    # An entry that is listed here has a null `entries.digest`, which in 0.2.0 hashed its labels, paths and files.
    "CREATE TABLE IF NOT EXISTS pixels (id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, digest TEXT)",
    "CREATE INDEX IF NOT EXISTS pixels_by_digest ON pixels (digest)",
    # Takes over the rows of `exports`, where a second export to one path would replace the first.
    """CREATE TABLE IF NOT EXISTS exported (
        key INTEGER PRIMARY KEY AUTOINCREMENT, path, last_id INTEGER, top INTEGER, stale INTEGER,
        gallery DEFAULT '', identity TEXT DEFAULT '', finished INTEGER DEFAULT 1)""",
    "INSERT INTO exported (path, last_id, top, stale) SELECT path, last_id, top, stale FROM exports ORDER BY rowid",
    "DELETE FROM exports WHERE true",
)
StoredFrame = str | bytes


class Entry(NamedTuple):
    id: int
    person: str
    camera: str
    time: str
    path: str


def create_database(path: Path, **metadata: Any) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        database.executemany("INSERT INTO facts VALUES (?, ?)", metadata.items())


def _database(folder: Path) -> Path:
    if not (folder / DATABASE).is_file():
        raise InputError(f"{folder} is not a gallery. Make one with keras_reid index.")
    return folder / DATABASE


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keep other writers out of a gallery. Readers go on."""
    with locked(_database(folder).parent, wait=True):
        yield


@contextmanager
def transaction(folder: Path, write: bool = False) -> Iterator["Store"]:
    """Yield one consistent view of the gallery. Changes are kept only if the block ends well."""
    path = _database(folder)
    with writing(path) if write else nullcontext(), closing(sqlite3.connect(path, BUSY_SECONDS)) as database, database:
        try:
            version = database.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer keras_reid. Upgrade to open it.")
        # Deleted rows are overwritten with zeros, and not just unlinked.
        database.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;")
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        for statement in ADDITIONS if write else ():
            database.execute(statement)
        yield Store(database)


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.run = database.execute

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())

    def metadata(self, name: str, default: Any = None) -> Any:
        row = self.run("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return row[0] if row else default

    def set_metadata(self, **metadata: Any) -> None:
        for name, value in metadata.items():
            self.run("REPLACE INTO facts VALUES (?, ?)", [name, value])

    @property
    def epoch(self) -> int:
        """The number of deletions and re-embeddings so far. Within an epoch, embeddings are only appended."""
        return self.metadata("epoch")

    @property
    def revision(self) -> int:
        """The number of changes to entries' labels so far."""
        return self.metadata("revision", 0)

    @property
    def last_id(self) -> int:
        return self.run("SELECT coalesce(max(id), 0) FROM entries").fetchone()[0]

    def count(self) -> int:
        return self.run("SELECT count(*) FROM entries").fetchone()[0]

    def ids(self, cameras: Sequence[str] = ()) -> np.ndarray:
        query = "SELECT id FROM entries" + (" WHERE camera IN (SELECT value FROM json_each(?))" if cameras else "")
        rows = self.run(query + " ORDER BY id", [json.dumps(list(cameras))] if cameras else [])
        return np.fromiter((row[0] for row in rows), np.int64)

    def cameras(self) -> list[str]:
        return [row[0] for row in self.run("SELECT DISTINCT camera FROM entries")]

    def entry(self, id: int) -> Entry:
        return Entry(*self.run("SELECT id, person, camera, time, path FROM entries WHERE id = ?", [int(id)]).fetchone())

    def tracks(self) -> list[Entry]:
        """Return the entries that may be a recording's tracks, whose paths end with # and an id."""
        rows = self.run("SELECT id, person, camera, time, path FROM entries WHERE path GLOB '*#[0-9]*'")
        return [Entry(*row) for row in rows]

    def put_entry(self, entry: Entry) -> None:
        self.run("UPDATE entries SET person = ?, camera = ?, time = ?, path = ? WHERE id = ?", [*entry[1:], entry.id])
        self.set_metadata(revision=self.revision + 1)

    def put_frames(self, id: int, frames: Sequence[StoredFrame]) -> None:
        self.run("DELETE FROM frames WHERE id = ?", [int(id)])
        for frame in frames:
            self.run("INSERT INTO frames VALUES (?, ?)", [int(id), frame])

    def frames(self, id: int) -> list[StoredFrame]:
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

    def with_pixels(self, digest: str) -> list[int]:
        """Return the entries that show these pixels. Only release 0.2.0 made more than one."""
        return [row[0] for row in self.run("SELECT id FROM pixels WHERE digest = ? ORDER BY id", [digest])]

    def pixels(self, id: int) -> str:
        return self.run("SELECT digest FROM pixels WHERE id = ?", [int(id)]).fetchone()[0]

    def put_pixels(self, id: int, digest: str) -> None:
        self.run("REPLACE INTO pixels VALUES (?, ?)", [int(id), digest])
        self.run("UPDATE entries SET digest = NULL WHERE id = ? AND digest NOTNULL", [int(id)])

    def without_pixels(self) -> list[int]:
        """Return the entries of release 0.2.0 whose pixels have not been hashed yet."""
        return sorted(row[0] for row in self.run("SELECT id FROM entries WHERE digest > ''"))

    def old_digest(self, id: int) -> str | None:
        row = self.run("SELECT digest FROM entries WHERE id = ?", [int(id)]).fetchone()
        return row and row[0]

    def add(self, entry: Entry, digest: str, frames: Sequence[StoredFrame], vector: np.ndarray) -> None:
        """Add an entry under an id that was never used. `digest` is that of its pixels."""
        id = self.run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, NULL)", entry[1:]).lastrowid or 0
        self.put_pixels(id, digest)
        self.put_vector(id, vector)
        self.put_frames(id, frames)

    def matching(self, person: str | None, before: str | None) -> list[int]:
        """Return the entries that meet every condition given. With no condition, there are none."""
        conditions = {"person = ?": person, "time < ?": before}
        given = {condition: value for condition, value in conditions.items() if value is not None}
        rows = self.run(f"SELECT id FROM entries WHERE {' AND '.join(given) or 'false'}", list(given.values()))
        return sorted(row[0] for row in rows)

    def delete(self, ids: Sequence[int]) -> None:
        """Delete entries, and mark the exports that hold any."""
        self.run("UPDATE exported SET stale = 1 WHERE last_id >= ?", [min(ids)])
        self.run("DELETE FROM entries WHERE id IN (SELECT value FROM json_each(?))", [json.dumps(list(ids))])
