"""From videos and their track files to tracklets of crops."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_reid.console import log, track
from keras_reid.data.checks import image_digest
from keras_reid.data.images import encode
from keras_reid.data.records import Tracklet, group, readable
from keras_reid.errors import InputError
from keras_reid.files import digest
from keras_reid.settings.schema import Source
from keras_reid.video.cameras import distinct_names, recording_name
from keras_reid.video.finding import Recording
from keras_reid.video.frames import numbered_frames, picture_size
from keras_reid.video.tracks import Box, NobodyTracked, TrackFile, read_track_file

TAG_DIGITS = 6


def read_recordings(recordings: Sequence[Recording], source: Source, scratch: Path) -> tuple[list[Tracklet], list[str]]:
    """Return a tracklet for each track, and for each recording a sentence on how its boxes were read."""
    tracklets, notes = [], []
    old_cameras = distinct_names([recording.video for recording in recordings])
    for position, file in _track_files(recordings, source).items():
        recording = recordings[position]
        boxes = [box for box in file.boxes if box.considered]
        own = _tracklets(recording, boxes, crop_tracks(recording, boxes, scratch / str(position)))
        for track_id, tracklet in own.items():
            if source.data_rules == 1:
                tracklet = replace(tracklet, person=f"{old_cameras[position]}:{track_id}", camera=old_cameras[position])
            tracklets.append(replace(tracklet, person=str(track_id)) if source.global_ids else tracklet)
        notes.append(f"{recording.tracks} was {file.reading}. {_describe(boxes, picture_size(recording.video))}")
    return tracklets, notes


def _track_files(recordings: Sequence[Recording], source: Source) -> dict[int, TrackFile]:
    """Read every track file before any video. An hour in which nobody passed does not stop the others."""
    files, empty = {}, []
    for position, recording in enumerate(recordings):
        try:
            files[position] = read_track_file(recording.tracks, mot15_flags=source.data_rules > 1)
        except NobodyTracked as error:
            empty.append(error)
    if not files:
        raise empty[0]
    for message in empty:
        log(f"{message} Its recording was passed over.")
    return files


def _tracklets(recording: Recording, boxes: Sequence[Box], crops: dict[int, tuple[str, ...]]) -> dict[int, Tracklet]:
    """Label tracks as door/0900@3fa2c1:7. Names and ids come round again, so a hash of the first crop is added."""
    name, by_track = recording_name(recording.video), group(boxes, lambda box: box.track)
    tags = {track_id: image_digest(frames[0])[:TAG_DIGITS] for track_id, frames in crops.items()}
    recording_id = f"{name}@{digest(list(tags.values()))[: 2 * TAG_DIGITS]}"
    return {
        track_id: Tracklet(
            frames,
            readable(f"{recording.video}#{track_id}"),
            f"{name}@{tags[track_id]}:{track_id}",
            recording.camera,
            recording=recording_id,
            first_frame=min(by_track[track_id]).frame,
            last_frame=max(by_track[track_id]).frame,
        )
        for track_id, frames in crops.items()
    }


def _describe(boxes: Sequence[Box], size: tuple[int, ...]) -> str:
    """Return the figures that give away columns that were read as the wrong thing."""
    left, top, width, height = np.fromiter((box[2:6] for box in boxes), np.dtype((float, 4))).T
    outside = np.mean((np.minimum(left, top) < 0) | (left + width > size[1] + 2) | (top + height > size[0] + 2))
    text = (
        f"A typical box is {np.median(width):.0f} wide and {np.median(height):.0f} high in a picture of "
        f"{size[1]}×{size[0]}, and {outside:.0%} of boxes reach outside it."
    )
    if outside > 0.5 or np.median(width) > np.median(height):
        text += " That is unlike people: if the columns are corners, use the header frame,id,x1,y1,x2,y2."
    return text


def _crop(pixels: np.ndarray, box: Box) -> np.ndarray:
    top, bottom = (max(round(edge - 1), 0) for edge in (box.top, box.top + box.height))
    left, right = (max(round(edge - 1), 0) for edge in (box.left, box.left + box.width))
    return pixels[top:bottom, left:right]


def crop_tracks(recording: Recording, boxes: Sequence[Box], folder: Path) -> dict[int, tuple[str, ...]]:
    """Decode a recording once, write each box to `folder` as a PNG, and return the files of each track."""
    by_frame = group((box for box in boxes if box.considered), lambda box: box.frame)
    total, lost = sum(map(len, by_frame.values())), Counter[str]()
    files: dict[int, list[str]] = {}
    folder.mkdir(parents=True)
    for number, read in track(numbered_frames(recording.video, set(by_frame)), "Cropping", max(by_frame)):
        if number not in by_frame:
            continue
        pixels = read()
        for box in by_frame.pop(number):
            if not (crop := _crop(pixels, box)).size:
                lost["have no pixel inside the picture"] += 1
                continue
            path = folder / f"{box.track}_{number:06}.png"
            path.write_bytes(encode(crop))
            files.setdefault(box.track, []).append(str(path))
    if by_frame:
        lost[f"are in missing or damaged frames, such as {min(by_frame)}"] = sum(map(len, by_frame.values()))
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in lost.items())
    if not files:
        raise InputError(f"No box of {recording.tracks} can be cut from {recording.video}: {reasons}.")
    if lost:
        log(f"{recording.tracks}: {lost.total():,} of {total:,} boxes were passed over: {reasons}.")
    return {track_id: tuple(files[track_id]) for track_id in sorted(files)}
