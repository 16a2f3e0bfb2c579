"""Users' own folders of images."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted

from keras_reid.data.images import is_image
from keras_reid.data.records import Tracklet, group, label
from keras_reid.errors import InputError

LABELS = ("person", "camera", "tracklet")
PATTERN_BY_DEPTH = ("*", "{person}/*", "{person}/{camera}/*", "{person}/{camera}/{tracklet}/*")
MARKET_NAME = re.compile(r"(?P<person>-1|\d+)_c(?P<camera>\d+)(s\d+)?_.*")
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
    expression = _compile(pattern) if pattern else _infer(root, paths)

    def key(path: str) -> tuple[str, str, str]:
        match = expression.fullmatch(unicodedata.normalize("NFC", path))
        if not match:
            raise InputError(f"{root / path} does not fit pattern={pattern}. Move it, or change the pattern.")
        labels = {name: label(text) for name, text in match.groupdict().items()}
        return labels.get("person", ""), labels.get("camera", ""), labels.get("tracklet", path)

    return [
        Tracklet(tuple(os.path.join(root, path) for path in frames), frames[0], person, camera)
        for (person, camera, _), frames in group(paths, key).items()
    ]


def _compile(pattern: str) -> re.Pattern[str]:
    names = re.findall(r"\{(.*?)\}", pattern)
    if not set(names) <= set(LABELS) or len(set(names)) < len(names):
        raise InputError(f"pattern={pattern} may name {{person}}, {{camera}} and {{tracklet}}, once each.")
    escaped = re.escape(pattern.replace("\\", "/")).replace(r"\*", "[^/]*")
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+?)", escaped))


def _infer(root: Path, paths: list[str]) -> re.Pattern[str]:
    examples = {path.count("/"): path for path in paths}
    if len(examples) > 1 or max(examples) >= len(PATTERN_BY_DEPTH):
        raise InputError(
            f"The layout of {root} is not clear from paths like {' and '.join(examples.values())}. Keep "
            f"every image at one depth, as {', '.join(PATTERN_BY_DEPTH[1:])}, or give pattern= or a manifest."
        )
    [depth] = examples
    if depth == 0 and all(map(MARKET_NAME.fullmatch, paths)):
        return MARKET_NAME
    if depth >= 2:
        pairs = {tuple(path.split("/")[:2]) for path in paths}
        outer, inner = (len(set(names)) for names in zip(*pairs, strict=True))
        if len(pairs) > inner > 2 * outer:
            raise InputError(
                f"{root} has {outer} folders that share {inner} subfolder names, so cameras may come first. "
                f"Say which with pattern='{{camera}}/{{person}}/{'{tracklet}/' * (depth - 2)}*' "
                f"or pattern='{PATTERN_BY_DEPTH[depth]}'."
            )
    return _compile(PATTERN_BY_DEPTH[depth])
