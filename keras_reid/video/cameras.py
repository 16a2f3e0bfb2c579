"""Naming a camera from a recording's path alone, so that no other file can change the name."""

import os
import re
from pathlib import Path

from keras_reid.data.records import label, readable

DATE = r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])[-_.]?[0-3]\d"
STAMP = re.compile(rf"[-_. ]*(?<!\d)({DATE}|\d{{9}})([-_.: T]*\d+)*Z?")
DATED_FOLDERS = re.compile(rf"/({DATE}[-_.:TZ\d ]*|(19|20)\d\d([-_]?[01]\d)?)(/\d\d)*(?=/)")
# These say when something was recorded, or what it is, but not where.
PLACELESS = re.compile(
    r"""(video|vdo|vid|movie|mov|img|mvi|out|output|stream|capture)([-_ ]?\d{3,})? | img1 | images | frames
    | (clip|rec|record|recording|part|segment|seg|chunk|day|session|take)[-_ ]?\d*
    | videos | clips | recordings | footage | data | raw | train | test | \d\dh\d*
    | (mon|tues|wednes|thurs|fri|satur|sun)day | morning | afternoon | evening | night | today | yesterday
    | avchd | bdmv | private | dcim""",
    re.IGNORECASE | re.VERBOSE,
)
TIME_FOLDER = re.compile(r"([01]\d|2[0-3])[-_.:]?(00|15|30|45)([-_.:]?00)?")
NUMBERED_FILE = re.compile(r"[\W\d_]{4,}")


def camera_of(video: Path, root: Path | None = None) -> str:
    """Return the camera of a video or frame folder that was found in the folder `root`.

    It is the nearest name that says where: of a folder below `root`, else of the file, else of any folder above.
    """
    video = Path(os.path.abspath(video))
    folders = _places(video.parent)
    below_root = folders[len(_places(Path(os.path.abspath(root)))) :] if root else []
    names = [*below_root[-1:], _place_in_file_name(video), *folders[-1:], _stem(video)]
    return label(readable(next(filter(None, names))))


def recording_name(video: Path) -> str:
    """Return a short name, such as lobby or door/0900, that does not depend on which folder was asked for."""
    name = _stem(video) if _place_in_file_name(video) else f"{camera_of(video)}/{_stem(video)}"
    return label(readable(name))


def distinct_names(videos: list[Path]) -> list[str]:
    """Tell videos apart by their folders where each has its own, or else their files, or else their positions."""
    folders = [video.absolute().parent.name for video in videos] if len(videos) > 1 else []
    for names in (folders, [video.stem for video in videos]):
        if len(set(names)) == len(videos):
            return names
    return [f"camera{position}" for position in range(1, len(videos) + 1)]


def _stem(video: Path) -> str:
    return Path(os.path.abspath(video)).name if video.is_dir() else video.stem


def _places(folder: Path) -> list[str]:
    names = DATED_FOLDERS.sub("", f"{folder.as_posix()}/").split("/")
    return [name for name in names if name and not PLACELESS.fullmatch(name) and not TIME_FOLDER.fullmatch(name)]


def _place_in_file_name(video: Path) -> str:
    name = STAMP.sub("", _stem(video)).strip("-_. ")
    return "" if PLACELESS.fullmatch(name) or NUMBERED_FILE.fullmatch(name) else name
