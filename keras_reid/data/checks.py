"""What would spoil a run."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from keras_reid.console import log, track
from keras_reid.data.images import read_image
from keras_reid.data.records import Dataset, Tracklet, labels_of, people_of, unmatched
from keras_reid.errors import InputError, raise_all
from keras_reid.files import digest

TRACKLETS_AT_ONCE = 256
LOGGED_WARNINGS = 5


@dataclass
class Findings:
    """What is wrong with a dataset: `errors` stop a run, and `warnings` do not."""

    errors: list[str] = field(default_factory=list)  # training refuses to start
    warnings: list[str] = field(default_factory=list)
    unreadable: int = 0
    leaked: set[str] = field(default_factory=set)  # training frames that are copies of test frames
    training_digest: str = ""  # of the training people's labels and pixels
    test_digest: str = ""


def image_digest(frame: str) -> str:
    """Return a short hash of the pixels, which survives a change of name or of lossless format."""
    return hashlib.sha256(read_image(frame).tobytes()).hexdigest()[:16]


def label_digest(person: str) -> str:
    return digest(person)[:16]


def seen_in(tracklets: Sequence[Tracklet], images: Collection[str]) -> set[str]:
    """Return the people who have a tracklet that starts with one of the hashed images."""
    return {t.person for t in tracklets if images and image_digest(t.frames[0]) in images}


def _digests(tracklet: Tracklet) -> list[str | InputError]:
    results: list[str | InputError] = []
    for frame in tracklet.frames:
        try:
            results.append(image_digest(frame))
        except InputError as error:
            results.append(error)
    return results


def _read_all(tracklets: Sequence[Tracklet]) -> Iterator[tuple[Tracklet, list[str | InputError]]]:
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(tracklets), TRACKLETS_AT_ONCE):
            batch = tracklets[start : start + TRACKLETS_AT_ONCE]
            yield from zip(batch, pool.map(_digests, batch), strict=True)


def check_dataset(dataset: Dataset) -> Findings:
    """Decode every frame once, and report what is broken, repeated or on both sides."""
    findings = Findings()
    first: dict[str, tuple[Tracklet, str]] = {}
    sides: dict[bool, list[str]] = {True: [], False: []}
    # Test images come first, so that it is always a training image that is found to be the copy.
    tracklets = dataset.test + dataset.train + dataset.of("")
    for tracklet, results in track(_read_all(tracklets), "Checking images", len(tracklets)):
        labelled = digest(tracklet.person, tracklet.camera, tracklet.split, list(map(str, results)))
        sides[tracklet.split == "train"].append(labelled)
        for frame, result in zip(tracklet.frames, results, strict=True):
            if isinstance(result, InputError):
                findings.errors.append(str(result))
                findings.unreadable += 1
            else:
                _compare(findings, tracklet, frame, *first.setdefault(result, (tracklet, frame)))
    findings.training_digest, findings.test_digest = digest(sides[True]), digest(sides[False])
    for person in sorted(people_of(dataset.train) & people_of(dataset.test)):
        findings.errors.append(f"'{person}' is in both training and test. Keep each person on one side.")
    if dataset.test:
        findings.warnings += _test_warnings(dataset)
    return findings


def _compare(findings: Findings, tracklet: Tracklet, frame: str, other: Tracklet, twin: str) -> None:
    """Note what it means that `frame` has the pixels of the earlier `twin`."""
    if tracklet.split == "train" and other.split != "train":
        if frame == twin:
            findings.errors.append(f"{frame} is listed in both training and test. Keep it on one side.")
        else:
            findings.leaked.add(frame)
            findings.warnings.append(
                f"{frame} and {twin} are the same image, in both training and test. Training leaves it out."
            )
    elif other.person != tracklet.person:
        findings.warnings.append(f"{frame} and {twin} are the same image under two people.")
    elif other is not tracklet and tracklet.split not in ("train", ""):
        findings.warnings.append(f"{frame} and {twin} are the same image, which may be matched with itself.")


def without(tracklets: Sequence[Tracklet], leaked: Collection[str]) -> list[Tracklet]:
    kept = (replace(t, frames=tuple(frame for frame in t.frames if frame not in leaked)) for t in tracklets)
    return [tracklet for tracklet in kept if tracklet.frames] if leaked else list(tracklets)


def _test_warnings(dataset: Dataset) -> Iterator[str]:
    if lost := unmatched(dataset.test):
        yield f"{len(lost)} of {len(dataset.query)} queries have no possible match, such as {lost[0].name}."
    if not dataset.testable:
        yield "No test can be run: it needs two test people, one of them with a match."
    elif not labels_of(dataset.test)[2]:
        yield "Test people do not cross cameras, so this is not a cross-camera test."


def require_sound(dataset: Dataset) -> Findings:
    """Check a dataset before long work: log its warnings, and raise its errors."""
    findings = check_dataset(dataset)
    raise_all(dataset.name, findings.errors)
    for warning in findings.warnings[-LOGGED_WARNINGS:]:
        log(f"Warning: {warning}")
    if len(findings.warnings) > LOGGED_WARNINGS:
        log(f"keras_reid inspect lists all {len(findings.warnings)} warnings.")
    return findings
