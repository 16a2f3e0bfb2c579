"""Users' own folders of images."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from keras_reid.data.images import is_image
from keras_reid.data.layouts import MARKET_NAME, infer_pattern, labelled_parts
from keras_reid.data.records import Tracklet, group, label, readable
from keras_reid.errors import InputError

LABELS = ("person", "camera", "tracklet")
SYSTEM_FOLDERS = (".", "__MACOSX", "@eaDir")
MAX_DEPTH = 8


def images_in(folder: str | Path) -> list[str]:
    """Return the names of a folder's images, in the order that people number them."""
    return natsorted(filter(is_image, os.listdir(folder)))


def subfolders(folder: str | Path) -> list[str]:
    with os.scandir(folder) as entries:
        return natsorted(e.name for e in entries if e.is_dir() and not e.name.startswith(SYSTEM_FOLDERS))


def walk(root: Path, prefix: str = "") -> Iterator[str]:
    """Yield every image below `root`, as a relative path with forward slashes."""
    if prefix.count("/") > MAX_DEPTH:
        raise InputError(f"{root / prefix} is more than {MAX_DEPTH} folders deep. Does a link form a loop?")
    yield from (prefix + name for name in images_in(root / prefix))
    for name in subfolders(root / prefix):
        yield from walk(root, f"{prefix}{name}/")


def read_folder(root: Path, pattern: str = "") -> list[Tracklet]:
    paths = list(walk(root))
    if not paths:
        raise InputError(f"{root} holds no JPEG, PNG, BMP, WebP or TIFF images.")
    parts = {path: ("", path) for path in paths} if pattern else labelled_parts(root, paths)
    expressions = {}
    for split, own in group(parts.values(), lambda part: part[0]).items():
        found = pattern or infer_pattern(root, [rest for _, rest in own], bool(split))
        expressions[split] = _compile(found) if isinstance(found, str) else found

    def key(path: str) -> tuple[str, str, str, str]:
        split, rest = parts[path]
        match = expressions[split].fullmatch(unicodedata.normalize("NFC", readable(rest)))
        if not match:
            raise InputError(f"{root / path} does not fit pattern={pattern}. Move it, or change the pattern.")
        labels = {name: label(text) for name, text in match.groupdict().items()}
        return labels.get("person", ""), labels.get("camera", ""), split, labels.get("tracklet", path)

    tracklets = [
        Tracklet(tuple(os.path.join(root, path) for path in frames), readable(frames[0]), person, camera, split)
        for (person, camera, split, _), frames in group(parts, key).items()
    ]
    return with_market_roles(tracklets) if MARKET_NAME in expressions.values() else tracklets


def with_market_roles(tracklets: list[Tracklet]) -> list[Tracklet]:
    """Mark person -1 as junk, and person 0 as distractors where they are only ever in a gallery."""
    has_junk = any(t.person == "-1" for t in tracklets)
    zero_splits = {t.split for t in tracklets if not t.person.strip("0")}
    has_distractors = zero_splits == {"gallery"} or (has_junk and zero_splits == {""})
    return [
        replace(t, junk=t.person == "-1", distractor=has_distractors and not t.person.strip("0"))
        for t in tracklets
        if t.person != "-1" or t.split not in ("train", "query")
    ]


def _compile(pattern: str) -> re.Pattern[str]:
    names = re.findall(r"\{(.*?)\}", pattern)
    if not set(names) <= set(LABELS) or len(set(names)) < len(names):
        raise InputError(f"pattern={pattern} may name {{person}}, {{camera}} and {{tracklet}}, once each.")
    escaped = re.escape(readable(pattern).replace("\\", "/")).replace(r"\*", "[^/]*")
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+?)", escaped))
