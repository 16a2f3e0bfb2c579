"""Finding recordings, and the track file of each."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from keras_reid.console import log
from keras_reid.data.folders import MAX_DEPTH, images_in, subfolders, walk
from keras_reid.errors import InputError
from keras_reid.video.cameras import camera_of
from keras_reid.video.columns import yolo_message

VIDEO_SUFFIXES = (
    *(".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mxf", ".dav"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)
LONE_TRACK_FILES = ("gt.txt", "gt/gt.txt", "tracks.txt", "tracker.txt")


class Recording(NamedTuple):
    camera: str
    video: Path  # a video file, or a folder of frames
    tracks: Path


def find_recordings(path: Path, tracks: str = "") -> list[Recording]:
    """Return the recordings in a file, or in a folder at any depth. A folder of images has none."""
    if tracks:
        videos = [path] * _is_video(path.name) if path.is_file() else _videos_in(path) or [path] * bool(images_in(path))
        if len(videos) != 1:
            raise InputError(f"tracks= goes with exactly one video or frame folder, and {path} has {len(videos)}.")
        return [Recording(camera_of(videos[0]), videos[0], Path(tracks))]
    if path.is_file():
        found = {path: _tracks_beside(path, _videos_in(path.parent) == [path])} if _is_video(path.name) else {}
    else:
        found = dict(_search(path, MAX_DEPTH))
    tracked = {video: file for video, file in found.items() if file}
    if not tracked and (not found or (path.is_dir() and not (path / "img1").is_dir() and any(walk(path)))):
        return []  # a folder of images, perhaps with a stray video in it
    untracked, depths = [video for video in found if video not in tracked], {len(video.parts) for video in tracked}
    for video in untracked:
        if (labels := video.with_name("labels")).is_dir() and not tracked:
            raise InputError(yolo_message(labels))
        if not tracked or len(video.parts) in depths:
            raise InputError(f"No track file is beside {video}. Name it {video.stem}.txt or gt.txt, or give tracks=.")
    if untracked:
        log(f"{path}: {len(untracked)} videos with no track file were passed over, such as {untracked[0]}.")
    root = path if path.is_dir() else None
    return [Recording(camera_of(video, root), video, file) for video, file in tracked.items()]


def _is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) and not name.startswith(".")


def _videos_in(folder: Path) -> list[Path]:
    names = os.listdir(folder)
    if "img1" in names and (folder / "img1").is_dir():
        return [folder / "img1"]
    return [folder / name for name in sorted(filter(_is_video, names)) if (folder / name).is_file()]


def _search(folder: Path, depth: int) -> Iterator[tuple[Path, Path | None]]:
    videos = _videos_in(folder)
    yield from ((video, _tracks_beside(video, len(videos) == 1)) for video in videos)
    for name in subfolders(folder) if depth else ():
        yield from _search(folder / name, depth - 1)


def _tracks_beside(video: Path, is_alone: bool) -> Path | None:
    names = [f"{video.stem}.{suffix}" for suffix in ("txt", "csv", "TXT", "CSV")] + [*LONE_TRACK_FILES] * is_alone
    return next(filter(Path.is_file, (video.parent / name for name in names)), None)
