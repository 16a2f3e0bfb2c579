"""Giving each picture of a recording the number that its track file knows it by, though some are missing."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.console import log
from keras_reid.data.folders import images_in
from keras_reid.data.records import group
from keras_reid.errors import InputError

MISSING_AT_START = 10  # A folder that starts later than this may be an excerpt, whose tracks count from 1 again.
STEADY_SHARE = 0.75
PAUSE_SECONDS = 1.0


def number_images(folder: Path, wanted: Collection[int]) -> dict[int, Path]:
    """Return a folder's images by the numbers in their names, or in order where those are not the `wanted` frames."""
    names = images_in(folder)
    if not names:
        raise InputError(f"{folder} holds no JPEG, PNG, BMP, WebP or TIFF images.")
    alike = max(group(names, lambda name: re.sub(r"\d+", "#", Path(name).stem)).values(), key=len)
    fields = zip(*(map(int, re.findall(r"\d+", Path(name).stem)) for name in alike), strict=True)
    counters = [field for field in fields if len(set(field)) > 1]
    if len(counters) != 1 or len(alike) <= len(names) / 2:
        return {number: folder / name for number, name in enumerate(names, 1)}
    first, last = min(counters[0]), max(counters[0])
    named = {number + (first == 0): folder / name for number, name in zip(counters[0], alike, strict=True)}
    if len(named) < len(names):
        other = min(set(names) - {path.name for path in named.values()})
        log(f"{folder}: {len(names) - len(named)} images outside the sequence were passed over, such as {other}.")
    if max(wanted) < first and last - first < 2 * len(named):  # an excerpt
        return {number - first + 1: path for number, path in named.items()}
    if max(wanted) <= len(named) and sum(number in named for number in wanted) < len(wanted) / 2:  # thinned, or times
        return dict(enumerate(named.values(), 1))
    if first > MISSING_AT_START and min(wanted) < first and max(wanted) <= len(named):
        raise InputError(
            f"{folder} starts at image {first} and its tracks at frame {min(wanted)}, so it is unclear which image "
            "is which frame. Number the images as the track file does."
        )
    return named


@dataclass(frozen=True)
class Timeline:
    """The time stamps of a video's frames, in order, and their numbers."""

    stamps: np.ndarray
    numbers: np.ndarray
    first_key: float

    def number(self, stamp: float) -> int:
        return int(self.numbers[min(int(np.searchsorted(self.stamps, stamp)), len(self.stamps) - 1)])


def read_timeline(container: Any, video: Path, last_wanted: int) -> Timeline | None:
    """Number a video's packets without decoding them. Return None where they have no stamps to go by."""
    stream = container.streams.video[0]
    if not stream.guessed_rate or (container.format.name == "avi" and stream.codec_context.has_b_frames):
        return None  # AVI stamps follow the order of decoding.
    packets = np.fromiter(
        ((p.pts, p.dts, p.is_keyframe, p.is_discard) for p in container.demux(stream) if p.size), np.dtype((float, 4))
    )
    shown, decoded, is_key, is_discarded = packets.T
    stamps = np.sort(shown[is_discarded == 0])
    steps = np.diff(stamps) * float(stream.time_base * stream.guessed_rate)
    if len(stamps) < 2 or not (steps > 0).all() or (np.diff(decoded) < 0).any() or np.median(steps) < STEADY_SHARE:
        return None  # no stamps, a clock that was reset, or a packet for each field of an interlaced frame
    lengths = np.ones(len(steps), int)
    is_steady = np.mean(np.abs(steps - 1) < 0.1) >= STEADY_SHARE
    if is_steady and (gaps := int((np.rint(steps) - 1).clip(0).sum())):
        are_brief = steps.max() <= PAUSE_SECONDS * stream.guessed_rate
        are_lost = stream.frames > len(packets) if stream.frames else are_brief
        # A recorder that skips frames leaves gaps too, and then a tracker counts the frames that are there.
        if last_wanted > len(stamps) or (are_lost and last_wanted != len(stamps)):
            lengths = np.rint(steps).astype(int).clip(1)
            log(f"{video}: {gaps:,} frames are missing, and later frames keep their numbers.")
        else:
            log(f"{video}: the clock skips {gaps:,} frames, which were taken as never recorded and are not numbered.")
    keys = shown[is_key == 1]
    return Timeline(stamps, np.cumsum([1, *lengths]), keys.min() if len(keys) else np.inf)
