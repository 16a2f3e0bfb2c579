"""From videos and their track files to tracklets of crops."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_reid.console import log, track
from keras_reid.data.folders import images_in, subfolders
from keras_reid.data.images import encode, read_image
from keras_reid.data.records import Tracklet, group
from keras_reid.errors import InputError, import_extra
from keras_reid.files import visible
from keras_reid.video.tracks import Box, read_tracks

VIDEO_SUFFIXES = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv")


class Recording(NamedTuple):
    camera: str
    video: Path  # a video file, or a folder of frames
    tracks: Path


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def find_recordings(path: Path, tracks: str = "") -> list[Recording]:
    """Return the recordings in a file, a folder, or a folder of one folder for each camera."""
    if path.is_file():
        videos = [path] if is_video(path) else []
    else:
        videos = _videos_in(path) or ([path] if tracks and images_in(path) else [])
    if tracks:
        if len(videos) != 1:
            raise InputError(f"tracks= goes with exactly one video or frame folder, and {path} has {len(videos)}.")
        return [Recording(videos[0].stem, videos[0], Path(tracks))]
    if path.is_dir() and not videos:
        videos = [video for name in subfolders(path) for video in _videos_in(path / name)]
    found = [(video, _tracks_beside(video)) for video in videos]
    if path.is_dir() and not any(file for _, file in found) and (images_in(path) or subfolders(path)):
        return []  # a folder of images with a stray video in it
    for video, file in found:
        if not file:
            raise InputError(f"No track file is beside {video}. Name it {video.stem}.txt or gt.txt, or give tracks=.")
    names = camera_names(videos)
    return [Recording(name, video, file) for name, (video, file) in zip(names, found, strict=True) if file]


def camera_names(videos: Sequence[Path]) -> list[str]:
    """Name cameras after their folders where each has its own, or else their files, or else their positions."""
    folders = [video.absolute().parent.name for video in videos] if len(videos) > 1 else []
    for names in (folders, [video.stem for video in videos]):
        if len(set(names)) == len(videos):
            return names
    return [f"camera{position}" for position in range(1, len(videos) + 1)]


def _videos_in(folder: Path) -> list[Path]:
    return [folder / "img1"] if (folder / "img1").is_dir() else list(filter(is_video, visible(folder)))


def _tracks_beside(video: Path) -> Path | None:
    names = [f"{video.stem}.txt", f"{video.stem}.csv"]
    if len(_videos_in(video.parent)) == 1:
        names += ["gt.txt", "gt/gt.txt", "tracks.txt", "tracker.txt"]
    return next(filter(Path.is_file, (video.parent / name for name in names)), None)


def _frames(video: Path) -> Iterator[Callable[[], np.ndarray]]:
    """Yield a reader for each frame, so that frames with no box are never converted."""
    if video.is_dir():
        folder = video / "img1" if (video / "img1").is_dir() else video
        yield from (partial(read_image, folder / name) for name in images_in(folder))
        return
    av = import_extra("av", "av")
    try:
        with video.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
            container.streams.video[0].thread_type = "AUTO"
            for frame in container.decode(video=0):
                yield lambda frame=frame: np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))  # type: ignore[misc]
    except (av.FFmpegError, IndexError, FileNotFoundError) as error:
        raise InputError(f"{video} cannot be read as a video ({error}). Check the file.") from error


def picture_size(video: Path) -> tuple[int, ...]:
    return next(_frames(video))().shape[:2]


def _crop(pixels: np.ndarray, box: Box) -> np.ndarray:
    top, bottom = (max(round(edge - 1), 0) for edge in (box.top, box.top + box.height))
    left, right = (max(round(edge - 1), 0) for edge in (box.left, box.left + box.width))
    return pixels[top:bottom, left:right]


def crop_tracks(recording: Recording, boxes: Sequence[Box], folder: Path) -> dict[int, tuple[str, ...]]:
    """Decode a recording once, write each box to `folder` as a PNG, and return the files of each track."""
    by_frame = group((box for box in boxes if box.considered), lambda box: box.frame)
    last, number, outside = max(by_frame), 0, 0
    files: dict[int, list[str]] = {}
    folder.mkdir(parents=True)
    frames = zip(range(1, last + 1), _frames(recording.video), strict=False)
    for number, read in track(frames, "Cropping", last):
        if number not in by_frame:
            continue
        pixels = read()
        for box in by_frame[number]:
            if not (crop := _crop(pixels, box)).size:
                outside += 1
                continue
            path = folder / f"{box.track}_{number:06}.png"
            path.write_bytes(encode(crop))
            files.setdefault(box.track, []).append(str(path))
    if number < last:
        raise InputError(f"{recording.tracks} reaches frame {last}, but {recording.video} ends at {number}.")
    if not files:
        raise InputError(f"No box of {recording.tracks} is inside the picture. Boxes must be in pixels.")
    if outside:
        log(f"{recording.tracks}: {outside} boxes have no pixel inside the picture and were passed over.")
    return {track_id: tuple(files[track_id]) for track_id in sorted(files)}


def read_recordings(recordings: Sequence[Recording], global_ids: bool, scratch: Path) -> list[Tracklet]:
    boxes = [read_tracks(recording.tracks) for recording in recordings]
    tracklets = []
    for position, recording in enumerate(recordings):
        by_track = group((box for box in boxes[position] if box.considered), lambda box: box.track)
        for track_id, frames in crop_tracks(recording, boxes[position], scratch / str(position)).items():
            person = str(track_id) if global_ids else f"{recording.camera}:{track_id}"
            tracklets.append(
                Tracklet(
                    frames,
                    f"{recording.video}#{track_id}",
                    person,
                    recording.camera,
                    recording=str(recording.video),
                    first_frame=min(by_track[track_id]).frame,
                    last_frame=max(by_track[track_id]).frame,
                )
            )
    return tracklets
