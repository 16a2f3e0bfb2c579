"""Replacing what `link` wrote before, and nothing else. No TensorFlow is imported."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keras_reid.datasets import MANIFEST
from keras_reid.errors import InputError, writing
from keras_reid.files import Scratch, atomic, file_digest, new_folders, require_replaceable, sync, write_json

OLD_NOTE = ".manifest.sha256"  # all that release 0.2.0 recorded


class LinkOutputs:
    """The track files, and the folder of crops, sheets and a manifest. Refuses at once to replace users' work.

    The hash of every file written is recorded beside the folder, so that the folder can be moved away.
    """

    def __init__(self, folder: Path, track_files: list[Path]) -> None:
        self.folder, self.track_files = folder, track_files
        self.record = folder.with_name(f".{folder.name}.written.json")
        self.written = self._recorded() if self.record.is_file() else self._written_by_old_release()
        if folder.is_file():
            raise InputError(f"{folder} is a file. Move it, or choose another out=.")
        if (folder / MANIFEST).exists() and not self._is_ours(folder / MANIFEST):
            raise InputError(f"{folder} holds your own changes. Move it, or choose another out=.")
        for file in track_files:
            require_replaceable(file, self._is_ours, "out")

    @contextmanager
    def replacing(self) -> Iterator[tuple[Path, list[Path]]]:
        """Yield a scratch folder and scratch track files, which take the outputs' places if the block ends well."""
        with new_folders(self.folder.parent), Scratch(self.folder.parent) as scratch, writing(self.folder):
            folder, track_files = scratch / "people", [scratch / f"{n}.txt" for n in range(len(self.track_files))]
            folder.mkdir()
            yield folder, track_files
            sync(scratch)
            sources = {self.folder / path.relative_to(folder): path for path in _files_in(folder)}
            self._replace(sources | dict(zip(self.track_files, track_files, strict=True)))

    def _replace(self, sources: dict[Path, Path]) -> None:
        new = {(self._name(target), file_digest(source)) for target, source in sources.items()}
        for target in sources:
            require_replaceable(target, self._is_ours, "out")
        present = _files_in(self.folder)
        earlier = set(filter(self._is_ours, present))
        self._require_same_crops(earlier, set(present) - earlier, new)
        # Until the end both sets are ours, so that the same command finishes the work after a kill.
        write_json(self.record, sorted(self.written | new))
        manifest = self.folder / MANIFEST
        manifest.unlink(missing_ok=True)
        for path in earlier - sources.keys():
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        for target in sorted(sources, key=lambda target: target == manifest):
            if target in self.track_files:  # These may be on another disk.
                with atomic(target) as copy:
                    copy.write_bytes(sources[target].read_bytes())
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                sources[target].replace(target)
        write_json(self.record, sorted(new))

    def _require_same_crops(self, earlier: set[Path], users: set[Path], new: set[tuple[str, str]]) -> None:
        """Refuse to change the crops under a manifest that the user has made from ours."""
        manifests = sorted(path for path in users if path.suffix.lower() == ".csv" and b"crops/" in path.read_bytes())
        crops = (path for path in earlier if path.is_relative_to(self.folder / "crops"))
        if manifests and any((self._name(crop), file_digest(crop)) not in new for crop in crops):
            raise InputError(f"{manifests[0]} names crops that these tracks would change. Choose another out=.")

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self.folder).encode(errors="backslashreplace").decode()

    def _is_ours(self, path: Path) -> bool:
        return path.is_file() and (self._name(path), file_digest(path)) in self.written

    def _recorded(self) -> set[tuple[str, str]]:
        return {(name, digest) for name, digest in json.loads(self.record.read_bytes())}

    def _written_by_old_release(self) -> set[tuple[str, str]]:
        """Return what an unedited manifest vouches for: its crops and sheets, and track files with its ids."""
        manifest, note = self.folder / MANIFEST, self.folder / OLD_NOTE
        if not (manifest.is_file() and note.is_file() and note.read_text() == file_digest(manifest)):
            return set()
        rows = list(csv.DictReader(manifest.read_text("utf-8-sig").splitlines()))
        paths = {manifest, note}
        paths |= {self.folder / name for row in rows for name in (row["path"], f"sheets/{row['person']}.jpg")}
        for camera, file in enumerate(self.track_files, 1):
            own = [row for row in rows if row["path"].startswith(f"crops/{camera}/")]
            frames_and_ids = {(str(int(Path(row["path"]).stem.split("_")[-1])), row["person"]) for row in own}
            lines = file.read_text("latin-1").splitlines() if file.is_file() else []
            if own and frames_and_ids <= {tuple(line.split(",")[:2]) for line in lines}:
                paths.add(file)
        return {(self._name(path), file_digest(path)) for path in paths if path.is_file()}


def _files_in(folder: Path) -> list[Path]:
    return list(filter(Path.is_file, folder.rglob("*")))
