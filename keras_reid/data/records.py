"""The one record that every layout is read into."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
ENOUGH_CROSS_CAMERA_PEOPLE = 20


@dataclass(frozen=True, slots=True)
class Tracklet:
    """Frames of one person in one camera. A still image is a tracklet of one frame."""

    frames: tuple[str, ...]
    name: str  # the first frame, as the user wrote it
    person: str = ""
    camera: str = ""
    split: str = ""  # train, query, gallery, or test for both query and gallery
    time: str = ""
    junk: bool = False  # in the gallery, but neither right nor wrong
    distractor: bool = False  # in the gallery and always wrong; those who share its label are not one person
    recording: str = ""  # the same for tracks that were cut from one recording, and empty for other tracklets
    first_frame: int | None = None  # where the whole track starts and ends in its recording, counted from 1
    last_frame: int | None = None


@dataclass(frozen=True)
class Dataset:
    name: str
    tracklets: list[Tracklet]
    multi_shot: bool = False  # the published protocol compares single frames, not pooled tracklets
    scratch: Any = field(default=None, repr=False)  # keeps temporary frames alive
    notes: Sequence[str] = ()  # how track files were understood

    def of(self, *splits: str) -> list[Tracklet]:
        return [tracklet for tracklet in self.tracklets if tracklet.split in splits]

    @property
    def train(self) -> list[Tracklet]:
        return self.of("train")

    @property
    def query(self) -> list[Tracklet]:
        return self.of("query", "test")

    @property
    def gallery(self) -> list[Tracklet]:
        return self.of("gallery", "test")

    @property
    def test(self) -> list[Tracklet]:
        return [tracklet for tracklet in self.of("query", "gallery", "test") if not tracklet.junk]

    @property
    def testable(self) -> bool:
        """Whether a query can be both right and wrong."""
        return len(people_of(self.test)) > 1 and len(unmatched(self.test)) < len(self.query)


def readable(name: str) -> str:
    """Return a file's name as valid text, with bytes that are not UTF-8 taken as Latin-1."""
    return name if name.isascii() else re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def label(text: str) -> str:
    """Return the one spelling of labels that look the same, whatever their spaces and Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by_person(tracklets: Iterable[Tracklet]) -> dict[str, list[Tracklet]]:
    return group(tracklets, lambda tracklet: tracklet.person)


def people_of(tracklets: Iterable[Tracklet]) -> set[str]:
    return {tracklet.person for tracklet in tracklets}


def codes(labels: Any) -> np.ndarray:
    """Number the distinct labels from 0, in sorted order."""
    if isinstance(labels, list) and all(isinstance(text, str) for text in labels):
        # An array of text would hold every label at the length of the longest, several times over.
        numbers = {text: number for number, text in enumerate(sorted(set(labels)))}
        return np.fromiter(map(numbers.get, labels), np.intp, len(labels))
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def is_cross_camera(people: Any, cameras: Any) -> bool:
    """Whether enough people cross cameras for cross-camera pairs to be the ones that count."""
    people = codes(people)
    pairs = np.unique(np.stack([people, codes(cameras)], axis=1), axis=0)
    crossing = np.count_nonzero(np.bincount(pairs[:, 0]) > 1)
    repeated = np.count_nonzero(np.bincount(people) > 1)
    return bool(crossing and crossing >= min(repeated / 2, ENOUGH_CROSS_CAMERA_PEOPLE))


def labels_of(tracklets: Sequence[Tracklet]) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return person and view codes, and whether views are cameras.

    A person is only ever matched across views. Where people do not cross cameras, each tracklet is a view.
    """
    people, cameras = codes([t.person for t in tracklets]), codes([t.camera for t in tracklets])
    crossing = is_cross_camera(people, cameras)
    return people, cameras if crossing else np.arange(len(tracklets)), crossing


def unmatched(test: Sequence[Tracklet]) -> list[Tracklet]:
    """Return the queries whose person is in no other view of the gallery."""
    rows = list(zip(test, labels_of(test)[1], strict=True))
    views = defaultdict(set)
    for tracklet, view in rows:
        if tracklet.split != "query":
            views[tracklet.person].add(view)
    return [t for t, view in rows if t.split != "gallery" and not views[t.person] - {view}]


def spread(slots: Any, length: Any, kept: Any) -> Any:
    """Return the frame that fills each of `kept` slots, evenly over `length`. Takes integers or tensors."""
    return (2 * slots + 1) * length // (2 * kept)


def evenly(items: Sequence[T], limit: int) -> list[T]:
    """Return at most `limit` items, evenly spread. A limit of 0 keeps all."""
    kept = min(limit or len(items), len(items))
    return [items[spread(slot, len(items), kept)] for slot in range(kept)]


def cut(tracklet: Tracklet, pieces: int) -> list[Tracklet]:
    """Cut a tracklet into at most `pieces` runs of consecutive frames."""
    length = len(tracklet.frames)
    pieces = min(pieces, length)
    return [
        replace(tracklet, frames=tracklet.frames[i * length // pieces : (i + 1) * length // pieces])
        for i in range(pieces)
    ]
