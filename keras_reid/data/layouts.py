"""What the folders and names of users' images mean, where no pattern says so."""

import re
from collections.abc import Collection
from pathlib import Path

from keras_reid.console import log
from keras_reid.data.records import group
from keras_reid.errors import InputError

PATTERN_BY_DEPTH = ("*", "{person}/*", "{person}/{camera}/*", "{person}/{camera}/{tracklet}/*")
MARKET_NAME = re.compile(r"(?:.*/)?(?P<person>-1|\d+)_c(?P<camera>\d+)(s\d+)?_[^/]*")
SPLIT_FOLDER = re.compile(r"(?:bounding_box_|images?_)?(train|val|test|query|probe|gallery)(?:ing|id|idation)?")
CAMERA_FOLDER = re.compile(r"cam(era)?[-_ ]?\d+|cam(era)?[-_ ][a-z]", re.IGNORECASE)
CONTAINERS = ("images", "imgs", "crops")
DETECTED_PEOPLE = ("person", "pedestrian")

Parts = dict[str, tuple[str, str]]  # for each path, its split and the part of it that holds labels


def labelled_parts(root: Path, paths: list[str]) -> Parts:
    """Take off the leading folders that name a split or a detector's class, and so no person."""
    rests = {path: path for path in paths}
    while all("/" in rest for rest in rests.values()):
        folders = group(rests, {path: rest.partition("/")[0] for path, rest in rests.items()}.__getitem__)
        rests = {path: rest.partition("/")[2] for path, rest in rests.items()}
        if splits := _splits(root, folders):
            return {path: (splits[name], rests[path]) for name, own in folders.items() for path in own}
        people = [name for name in folders if name.casefold().startswith(DETECTED_PEOPLE)]
        if len(people) == 1 and people[0].casefold() in DETECTED_PEOPLE:
            if others := [name for name in folders if name not in people]:
                count = len(paths) - len(folders[people[0]])
                log(f"{root}: {count:,} images of a detector's other classes were passed over, such as {others[0]}/.")
            return {path: ("", rests[path]) for path in folders[people[0]]}
        if len(folders) > 1:
            break
    containers = {path.partition("/")[0] for path in paths}
    if len(containers) == 1 and containers.pop() in CONTAINERS:
        if (root / "labels").is_dir():
            raise InputError(f"{root} holds whole pictures with YOLO labels. Give crops of people, or tracks.")
        return {path: ("", path.partition("/")[2]) for path in paths}
    return {path: ("", path) for path in paths}


def _splits(root: Path, folders: Collection[str]) -> dict[str, str]:
    found = {name: match[1] for name in folders if (match := SPLIT_FOLDER.fullmatch(name.casefold()))}
    words = {word.replace("probe", "query") for word in found.values()}
    if len(found) < len(folders):
        if len(words) > 1:
            raise InputError(
                f"{root} has {min(set(folders) - set(found))}/ beside {', '.join(found)}, which name splits. "
                "Move it out, or give pattern= or a manifest."
            )
        return {}
    meanings = {
        "probe": "query",
        "test": "gallery" if "query" in words and "gallery" not in words else "test",
        "val": "train" if words & {"test", "query"} else "test",  # Training sets its own validation people aside.
    }
    return {name: meanings.get(word, word) for name, word in found.items()}


def infer_pattern(root: Path, paths: list[str], in_splits: bool) -> str | re.Pattern[str]:
    """Return the pattern that gives the labels of `paths`."""
    if all(matches := [MARKET_NAME.fullmatch(path) for path in paths]):
        held = {(match.string.partition("/")[0], match["person"]) for match in matches if match}
        are_folders_people = "/" in "".join(paths) and len(held) == len(dict(held))
        if in_splits or not are_folders_people:
            return MARKET_NAME
    examples = {path.count("/"): path for path in paths}
    if len(examples) > 1 or max(examples) >= len(PATTERN_BY_DEPTH):
        raise InputError(
            f"The layout of {root} is not clear from paths like {' and '.join(examples.values())}. Keep "
            f"every image at one depth, as {', '.join(PATTERN_BY_DEPTH[1:])}, or give pattern= or a manifest."
        )
    [depth] = examples
    cameras_first = all(CAMERA_FOLDER.fullmatch(path.partition("/")[0]) for path in paths)
    if depth == 1 and cameras_first:
        return "{camera}/*"
    if depth >= 2:
        pairs = {tuple(path.split("/")[:2]) for path in paths}
        outer, inner = (len(set(names)) for names in zip(*pairs, strict=True))
        if cameras_first or len(pairs) > inner > 2 * outer:
            raise InputError(
                f"{root} has {outer} folders that share {inner} subfolder names, so cameras may come first. "
                f"Say which with pattern='{{camera}}/{{person}}/{'{tracklet}/' * (depth - 2)}*' "
                f"or pattern='{PATTERN_BY_DEPTH[depth]}'."
            )
    return PATTERN_BY_DEPTH[depth]
