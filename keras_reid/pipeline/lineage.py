"""The record of finished steps, in SQLite: the cache, and the history of every served version."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from keras_reid.exporting.versions import chosen_version, metadata_of
from keras_reid.files import FORMAT_VERSION
from keras_reid.settings.commands import Served
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath

DATABASE, STEPS = "lineage.sqlite", "steps"
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS executions (
    key TEXT PRIMARY KEY, step TEXT, folder TEXT, contents TEXT, causes TEXT, inputs TEXT, finished TEXT);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Execution(NamedTuple):
    key: str  # a hash of the causes
    step: str
    folder: str
    contents: str  # a hash of the folder
    causes: dict[str, Any]
    inputs: list[str]  # their folders
    finished: str = ""


class Lineage:
    def __init__(self, folder: Path) -> None:
        self.path = folder / DATABASE

    def latest(self, column: str, value: str) -> Execution | None:
        if not self.path.exists():
            return None
        with closing(sqlite3.connect(self.path)) as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                return None
            row = database.execute(
                f"SELECT * FROM executions WHERE {column} = ? ORDER BY rowid DESC", [value]
            ).fetchone()
        return row and Execution(*row[:4], json.loads(row[4]), json.loads(row[5]), row[6])  # type: ignore[call-arg]

    def record(self, done: Execution) -> None:
        row = [
            *done[:4],
            json.dumps(done.causes),
            json.dumps(done.inputs),
            datetime.now(UTC).isoformat(timespec="seconds"),
        ]
        with closing(sqlite3.connect(self.path)) as database, database:
            database.executescript(SCHEMA)
            database.execute("REPLACE INTO executions VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _located(step: Path, version: Path) -> Path:
    """Return where a step's folder is now, if the project has moved since it served this version."""
    moved = (place.joinpath(*step.parts[-n:]) for place in version.resolve().parents for n in range(2, len(step.parts)))
    return next((folder for folder in moved if (folder.parents[1] / DATABASE).is_file() and folder.is_dir()), step)


@takes(Served)
def lineage(serving: StrPath, **values: Any) -> dict[str, Any]:
    """Tell the data and settings behind an exported version.

    Returns:
        What the version says of itself and, if a pipeline pushed it, all the `steps` behind it.
    """
    version = chosen_version(check(Served, values, {"serving": serving}))
    metadata = metadata_of(version)
    story = {"version": str(version)} | {
        key: metadata.get(key) for key in ("model", "recipe", "trained_on", "metric", "verdict")
    }
    steps: dict[str, Any] = {}
    pending = [_located(Path(folder), version) for folder in metadata.get("made_by", [])]
    for folder in pending:
        done = Lineage(folder.parents[1]).latest("folder", folder.name)
        if done and done.step not in steps:
            steps[done.step] = {"finished": done.finished, "folder": str(folder), **done.causes}
            pending += [folder.with_name(name) for name in done.inputs]
    return story | (
        {"steps": dict(reversed(steps.items()))} if steps else {key: metadata[key] for key in ("network", "descriptor")}
    )
