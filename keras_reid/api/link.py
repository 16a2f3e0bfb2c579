"""Giving a tracker's tracks global ids."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_reid.api.link_outputs import LinkOutputs
from keras_reid.association.linking import link_tracks
from keras_reid.association.motion import continuing, returning, simultaneous
from keras_reid.data.images import contact_sheet
from keras_reid.data.records import evenly, group, readable
from keras_reid.data.tables import to_csv
from keras_reid.datasets import MANIFEST
from keras_reid.errors import InputError
from keras_reid.models.model import ReIDModel, load, name_of
from keras_reid.settings.commands import Link
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import StrPath
from keras_reid.video.cameras import camera_of, distinct_names
from keras_reid.video.finding import Recording
from keras_reid.video.frames import picture_size
from keras_reid.video.recordings import crop_tracks
from keras_reid.video.tracks import Box, read_tracks, relabelled

Track = tuple[int, int]  # the camera's position, and the tracker's id
SHEET_FRAMES = 12
MAX_TRACKS = 10_000


@dataclass(frozen=True)
class Linked:
    """Global `ids` by the camera's position and the tracker's id, the track `files`, and the `manifest` of crops."""

    ids: dict[Track, int]
    files: list[Path]
    manifest: Path

    def __str__(self) -> str:
        return (
            f"Linked {len(self.ids)} tracks into {len(set(self.ids.values()))} people: "
            f"{', '.join(map(str, self.files))}\n"
            f"Check the sheets beside {self.manifest}, correct it, and pass it to train."
        )


@takes(Link)
def link(model: StrPath | ReIDModel = "", **values: Any) -> Linked:
    """Write `tracks` again as `out` with global ids, and beside them crops, contact sheets and a manifest.

    Returns:
        Each track's new id, and the files that were written.
    """
    settings = check(Link, values, {"model": name_of(model)} if model else {})
    recordings, files, folder = _places(settings)
    outputs = LinkOutputs(folder, files)
    boxes = [read_tracks(recording.tracks) for recording in recordings]
    rows = {
        (camera, id): own
        for camera, found in enumerate(boxes)
        for id, own in group(found, lambda box: box.track).items()
    }
    if len(rows) > MAX_TRACKS:
        raise InputError(f"{len(rows):,} tracks are over the limit of {MAX_TRACKS:,}. Link shorter recordings.")
    loaded = load(model or settings.model, settings.precision)
    with outputs.replacing() as (scratch, scratch_files):
        crops = {
            (camera, id): frames
            for camera, recording in enumerate(recordings)
            for id, frames in crop_tracks(recording, boxes[camera], scratch / "crops" / str(camera + 1)).items()
        }
        people = _people(crops, rows, recordings, loaded, settings)
        numbers: dict[Any, int] = {}
        in_order = sorted(rows, key=lambda track: (track[0], min(box.frame for box in rows[track]), track[1]))
        ids = {track: numbers.setdefault(people.get(track, track), len(numbers) + 1) for track in in_order}
        _write_for_review(scratch, recordings, crops, ids)
        for camera, file in enumerate(scratch_files):
            new_ids = {id: new for (own, id), new in ids.items() if own == camera}
            file.write_text(relabelled(recordings[camera].tracks, new_ids), "utf-8", newline="")
    return Linked(ids, files, folder / MANIFEST)


def _people(
    crops: dict[Track, tuple[str, ...]],
    rows: dict[Track, list[Box]],
    recordings: list[Recording],
    model: ReIDModel,
    settings: Link,
) -> dict[Track, int]:
    cameras, tracks = [camera for camera, _ in crops], [rows[track] for track in crops]
    apart = simultaneous(cameras, tracks)
    barred = None
    if not (len(recordings) > 1 if settings.returns is None else settings.returns):
        barred = returning(cameras, tracks, [picture_size(recording.video) for recording in recordings])
    people = link_tracks(
        model.embed(list(crops.values())),
        [str(camera) for camera in cameras],
        model.calibration,
        settings.false_alarms,
        apart=apart,
        barred=barred,
        continuing=continuing(cameras, tracks),
    )
    return dict(zip(crops, people.tolist(), strict=True))


def _places(settings: Link) -> tuple[list[Recording], list[Path], Path]:
    videos, tracks, files = (
        [Path(path) for path in paths] for paths in (settings.video, settings.tracks, settings.out)
    )
    if settings.camera and len(settings.camera) != len(videos):
        raise InputError("Give as camera= one name for each video.")
    root = Path(os.path.commonpath([os.path.abspath(video.parent) for video in videos]))
    cameras = settings.camera or [camera_of(video, root) for video in videos]
    names = distinct_names(videos)
    if len(files) == 1 and (len(videos) > 1 or files[0].is_dir()):
        files, folder = [files[0] / f"{name}.txt" for name in names], files[0] / "people"
    else:
        folder = files[0].with_name(f"{files[0].stem}-people")
    if not len(videos) == len(tracks) == len(set(files)):
        raise InputError("Give one track file for each video, and as out= either a file for each or one folder.")
    if {file.resolve() for file in files} & {path.resolve() for path in videos + tracks}:
        raise InputError("out= would overwrite an input file. Choose another name.")
    return [Recording(*own) for own in zip(cameras, videos, tracks, strict=True)], files, folder


def _write_for_review(
    folder: Path, recordings: list[Recording], crops: dict[Track, tuple[str, ...]], ids: dict[Track, int]
) -> None:
    (folder / "sheets").mkdir()
    rows = []
    shares_cameras = len({recording.camera for recording in recordings}) < len(recordings)
    for person, tracks in sorted(group(crops, ids.__getitem__).items()):
        contact_sheet([evenly(crops[track], SHEET_FRAMES) for track in tracks]).save(
            folder / "sheets" / f"{person}.jpg"
        )
        for camera, id in tracks:
            paths = (Path(frame).relative_to(folder).as_posix() for frame in crops[camera, id])
            tracklet = f"{camera + 1}_{id}" if shares_cameras else id
            rows += [[path, person, readable(recordings[camera].camera), tracklet] for path in paths]
    (folder / MANIFEST).write_text(to_csv(["path", "person", "camera", "tracklet"], rows), "utf-8-sig", newline="")
