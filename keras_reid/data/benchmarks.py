"""The public benchmarks, recognised from their folders as they unpack."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_reid.data.folders import images_in, subfolders, with_market_roles
from keras_reid.data.layouts import MARKET_NAME
from keras_reid.data.records import Dataset, Tracklet, group, people_of
from keras_reid.data.splits import Sides, assign, drawn, listed_sides, pick
from keras_reid.data.tables import read_text
from keras_reid.errors import InputError
from keras_reid.settings.schema import Source

PRID_SHARED_PEOPLE = 200
# The public video protocol leaves these people out.
PRID_LEFT_OUT = {6, 19, 31, 52, 57, 62, 71, 94, 106, 120, 136, 138, 139, 142, 145, 158, 159, 166, 183, 190, 199, 200}


def read_benchmark(root: Path, source: Source) -> Dataset | None:
    """Return the benchmark that `root` is, or holds directly, if any."""
    readers: dict[str, Callable[[Path, Source], Dataset | None]] = {
        "campus": _cuhk01,
        "VIPeR": _viper,
        "i-LIDS-VID": _ilids_vid,
        "prid_2011": _prid2011,
        "mars": _mars,
        "Market-1501-v15.09.15": _market1501,
    }
    for inner, reader in readers.items():
        if dataset := reader(root / inner if (root / inner).is_dir() else root, source):
            return dataset
    return None


def _tracklet(root: Path, names: list[str], person: str, camera: str, split: str = "") -> Tracklet:
    return Tracklet(tuple(os.path.join(root, name) for name in names), names[0], person, camera, split)


def _beside(root: Path, *patterns: str) -> Iterator[Path]:
    return (path for pattern in patterns for folder in (root, root.resolve().parent) for path in folder.glob(pattern))


def _read_mat(path: Path, key: str) -> np.ndarray:
    import scipy.io  # slow to import, and rarely needed

    try:
        return scipy.io.loadmat(str(path))[key].astype(np.int64)
    except (OSError, KeyError, ValueError, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{path} does not hold '{key}'. Put the dataset's own file there.") from error


def _halves(root: Path, tracklets: list[Tracklet], source: Source, official: str = "") -> Sides:
    """Return the split from a JSON file, else from the official .mat file, else seeded halves."""
    people = people_of(tracklets)
    for path in _beside(root, "splits.json", *([f"splits_{official}*.json"] if official else [])):
        return listed_sides(path, source.split, people)
    name = f"train_test_splits_{official}.mat"
    for path in _beside(root, name, f"train-test people splits/{name}"):
        positions = _read_mat(path, "ls_set") - 1
        if positions.shape[1] != len(people):
            raise InputError(f"{path} splits {positions.shape[1]} people, but {root} has {len(people)}.")
        rows, half = np.array(sorted(people))[positions].tolist(), len(people) // 2
        return pick([(row[half:], row[:half]) for row in rows], source.split, path)
    train = drawn(people, len(people) // 2, source.split, source.seed)
    return train, people - train


def _cuhk01(root: Path, source: Source) -> Dataset | None:
    """971 people, 3,884 images. Shots 1 and 2 are the probe camera, 3 and 4 the gallery camera."""
    names = images_in(root)
    if not names or not all(re.fullmatch(r"\d{4}00[1-4]\.png", name) for name in names):
        return None
    views = group(names, lambda name: (name[:4], "a" if name[6] in "12" else "b"))
    tracklets = [_tracklet(root, frames, *view) for view, frames in views.items()]
    return Dataset("CUHK01", assign(tracklets, _halves(root, tracklets, source), probe="a"), multi_shot=True)


def _viper(root: Path, source: Source) -> Dataset | None:
    """632 people, 1,264 images. cam_a is the probe."""
    if subfolders(root) != ["cam_a", "cam_b"]:
        return None
    files = [(camera, name) for camera in ("cam_a", "cam_b") for name in images_in(root / camera)]
    if not files or not all(re.fullmatch(r"\d{3}_\d+\.\w+", name) for _, name in files):
        return None
    tracklets = [_tracklet(root, [f"{camera}/{name}"], name[:3], camera) for camera, name in files]
    return Dataset("VIPeR", assign(tracklets, _halves(root, tracklets, source), probe="cam_a"))


def _sequences(root: Path, inner: str, cameras: tuple[str, str]) -> list[Tracklet]:
    return [
        _tracklet(root, [f"{inner}/{camera}/{person}/{name}" for name in names], person, camera)
        for camera in cameras
        if (root / inner / camera).is_dir()
        for person in subfolders(root / inner / camera)
        if (names := images_in(root / inner / camera / person))
    ]


def _ilids_vid(root: Path, source: Source) -> Dataset | None:
    """300 people, 600 tracklets, 42,459 frames. cam1 is the probe."""
    if not (tracklets := _sequences(root, "sequences", ("cam1", "cam2"))):
        return None
    return Dataset("iLIDS-VID", assign(tracklets, _halves(root, tracklets, source, "ilidsvid"), probe="cam1"))


def _prid2011(root: Path, source: Source) -> Dataset | None:
    """The video protocol: 178 people, 38,466 frames. cam_a is the probe."""
    kept = {f"person_{number:04}" for number in set(range(1, PRID_SHARED_PEOPLE + 1)) - PRID_LEFT_OUT}
    if not (tracklets := [t for t in _sequences(root, "multi_shot", ("cam_a", "cam_b")) if t.person in kept]):
        return None
    return Dataset("PRID2011", assign(tracklets, _halves(root, tracklets, source, "prid"), probe="cam_a"))


def _only_split(root: Path, source: Source) -> None:
    if source.split:
        raise InputError(f"{root} has one official split. Leave split= at 0.")


def _mars(root: Path, source: Source) -> Dataset | None:
    """8,298 training and 12,180 test tracklets. The 1,980 queries stay in the gallery."""
    if not (root / "bbox_train").is_dir():
        return None
    _only_split(root, source)
    queries = set(_read_mat(root / "info/query_IDX.mat", "query_IDX").ravel() - 1)
    tracklets = []
    for half in ("train", "test"):
        listing = root / f"info/{half}_name.txt"
        names = [f"bbox_{half}/{name[:4]}/{name}" for name in read_text(listing).split()]
        rows = _read_mat(root / f"info/tracks_{half}_info.mat", f"track_{half}_info")
        if rows[:, 1].max() > len(names):
            raise InputError(f"{listing} lists {len(names)} frames of {rows[:, 1].max()}. Copy it again.")
        for row, (first, last, person, camera) in enumerate(rows):
            split = "train" if half == "train" else "test" if row in queries else "gallery"
            tracklet = _tracklet(root, names[first - 1 : last], f"{person:04}", str(camera), split)
            tracklets.append(replace(tracklet, junk=bool(person == -1), distractor=bool(person == 0)))
    return Dataset("MARS", tracklets)


def _market1501(root: Path, source: Source) -> Dataset | None:
    """12,936 training, 3,368 query and 19,732 gallery images."""
    folders = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
    if not all((root / folder).is_dir() for folder in folders):
        return None
    _only_split(root, source)
    tracklets = []
    for folder, split in folders.items():
        for name in images_in(root / folder):
            if not (match := MARKET_NAME.fullmatch(name)):
                raise InputError(f"{root / folder / name} is not named like 0001_c1s1_001051_00.jpg. Move it out.")
            tracklets.append(_tracklet(root, [f"{folder}/{name}"], match["person"], match["camera"], split))
    return Dataset("Market-1501", with_market_roles(tracklets))
