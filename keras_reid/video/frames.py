"""Decoding a recording: a video file, or a folder of images."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.data.folders import images_in
from keras_reid.data.images import read_image
from keras_reid.errors import InputError, import_extra
from keras_reid.video.numbering import Timeline, number_images, read_timeline

Picture = Callable[[], np.ndarray]  # so that frames with no box are never converted


def numbered_frames(video: Path, wanted: Collection[int]) -> Iterator[tuple[int, Picture]]:
    """Yield the frames that can be read, with their numbers from 1, up to the last that is `wanted`."""
    last = max(wanted)
    if video.is_dir():
        images = number_images(_image_folder(video), wanted)
        _require_length(video, max(images), last)
        yield from ((number, partial(read_image, path)) for number, path in sorted(images.items()) if number <= last)
        return
    with _opened(video) as container:
        timeline = read_timeline(container, video, last)
    if timeline:
        _require_length(video, timeline.numbers[-1], last)
    reached = 0
    # Frame threads are faster, but a damaged packet near the end takes with it the frames that are under way.
    for threads in ("AUTO", "SLICE"):
        for number, frame in _decode(video, timeline, threads):
            if reached < number <= last and not frame.is_corrupt:
                yield number, partial(_upright, frame)
            reached = max(reached, number)
            if reached >= last:
                return
    if not timeline or not reached:
        _require_length(video, reached, last)


def picture_size(video: Path) -> tuple[int, ...]:
    if video.is_dir():
        return read_image(_image_folder(video) / images_in(_image_folder(video))[0]).shape[:2]
    with _opened(video) as container:
        return _upright(next(filter(None, _frames(container)))).shape[:2]


def _image_folder(video: Path) -> Path:
    return video / "img1" if (video / "img1").is_dir() else video


def _require_length(video: Path, length: int, last: int) -> None:
    if length < last:
        raise InputError(f"The tracks reach frame {last}, but {video} ends at {length}. Are they this recording's?")


@contextmanager
def _opened(video: Path) -> Iterator[Any]:
    av = import_extra("av", "av")
    try:
        with video.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
            yield container
    except (av.FFmpegError, IndexError, FileNotFoundError) as error:
        raise InputError(f"{video} cannot be read as a video ({error}). Check the file.") from error


def _frames(container: Any) -> Iterator[Any]:
    """Yield each frame, and None for each packet that cannot be decoded."""
    av = import_extra("av", "av")
    for packet in container.demux(video=0):
        try:
            yield from packet.decode()
        except av.FFmpegError:
            yield None


def _decode(video: Path, timeline: Timeline | None, threads: str) -> Iterator[tuple[int, Any]]:
    count, origin = 0, 0
    with _opened(video) as container:
        container.streams.video[0].codec_context.thread_type = threads
        for frame in _frames(container):
            if timeline and frame and frame.pts is not None:
                # A recording may start between key frames, with packets that no decoder shows.
                origin = origin or timeline.number(min(frame.pts, timeline.first_key))
                yield timeline.number(frame.pts) - origin + 1, frame
            elif frame and not timeline:
                count += 1
                yield count, frame
            elif count:
                raise InputError(
                    f"{video} is damaged near frame {count + 1}, and has no time stamps to number later frames by. "
                    "Encode it again, and track the copy."
                )


def _upright(frame: Any) -> np.ndarray:
    """Return RGB pixels as a player shows them. The display matrix takes (x, y) to (ax + cy, bx + dy)."""
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.transpose(1, 0, 2), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
