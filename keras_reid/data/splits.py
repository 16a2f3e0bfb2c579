"""Which people train, which validate and which are tested."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from keras_reid.data.records import Tracklet, by_person, cut, label, labels_of, people_of
from keras_reid.data.tables import read_text
from keras_reid.errors import InputError
from keras_reid.files import digest

Sides = tuple[Collection[str], Collection[str]]  # training people, test people
MIN_PEOPLE, MIN_TEST_PEOPLE = 4, 2
MIN_VALIDATION_PEOPLE, USEFUL_VALIDATION_PEOPLE, MAX_VALIDATION_PEOPLE = 6, 20, 200
PIECES_OF_A_LONE_TRACK = 4


def hash_fraction(person: str, *salt: object) -> float:
    """Return a number in [0, 1) that depends on nobody else, so people keep their side as data grows."""
    return int(digest(person, *salt)[:12], 16) / 16**12


def drawn(people: Iterable[str], count: int, *salt: object) -> set[str]:
    return set(sorted(people, key=lambda person: hash_fraction(person, *salt))[:count])


def hashed_sides(people: set[str], share: float, split: int, seed: int, least: int = MIN_TEST_PEOPLE) -> Sides:
    """Test about `share` of the people, but no fewer than `least` where training can spare them."""
    count = sum(hash_fraction(person, split, seed) < share for person in people)
    if share and len(people) - least >= MIN_PEOPLE:
        count = max(count, least)
    test = drawn(people, count, split, seed)
    return people - test, test


def pick(splits: Sequence[Sides], split: int, path: Path) -> Sides:
    if split >= len(splits):
        raise InputError(f"{path} holds splits 0 to {len(splits) - 1}. Choose one of them for split=.")
    return splits[split]


def listed_sides(path: Path, split: int, people: set[str]) -> Sides:
    """Read one split of a JSON list of {"train": [labels], "test": [labels]}."""
    try:
        splits = [
            ({*map(label, s["train"])}, {*map(label, s["test"])}) for s in json.loads(read_text(path), parse_int=str)
        ]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f'{path} must be a JSON list of {{"train": [...], "test": [...]}} ({error}).') from error
    train, test = pick(splits, split, path)
    if both := set(train) & set(test):
        raise InputError(f"{path}: split {split} has '{min(both)}' on both sides. Keep one.")
    if absent := {*train, *test} - people:
        raise InputError(f"{path}: split {split} names {len(absent)} people with no images, such as '{min(absent)}'.")
    return train, test


def assign(tracklets: Iterable[Tracklet], sides: Sides, probe: str = "") -> list[Tracklet]:
    """Set each tracklet's split. Test people are queried from the `probe` camera, or else from all."""
    train, test = map(set, sides)

    def split(tracklet: Tracklet) -> str:
        if tracklet.junk or tracklet.distractor:
            return "gallery" if test else ""
        if tracklet.person in test:
            return "test" if not probe else "query" if tracklet.camera == probe else "gallery"
        return "train" if tracklet.person in train else ""

    return [replace(tracklet, split=split(tracklet)) for tracklet in tracklets]


def cut_lone_tracks(tracklets: Sequence[Tracklet]) -> list[Tracklet]:
    """Cut up the track of each person who has only one, so that there is something to match."""
    if labels_of(tracklets)[2]:
        return list(tracklets)
    people = by_person(tracklets)
    lone = {person for person, own in people.items() if len(own) == 1 and own[0].split in ("train", "test")}
    return [piece for t in tracklets for piece in (cut(t, PIECES_OF_A_LONE_TRACK) if t.person in lone else [t])]


def matchable(tracklets: Sequence[Tracklet]) -> set[str]:
    """Return the people who appear in more than one view."""
    first: dict[str, int] = {}
    rows = zip(tracklets, labels_of(tracklets)[1], strict=True)
    return {t.person for t, view in rows if first.setdefault(t.person, view) != view}


def hold_out(
    train: Sequence[Tracklet], share: float, seed: int, max_people: int = 0
) -> tuple[list[Tracklet], list[Tracklet]]:
    """Return the tracklets that the network learns from, and those of the validation people."""
    if max_people:
        kept = drawn(people_of(train), max_people, "subset", seed)
        train = [tracklet for tracklet in train if tracklet.person in kept]
    eligible = matchable(train) if train else set()
    if len(eligible) < MIN_PEOPLE:
        raise InputError(
            f"Training needs at least {MIN_PEOPLE} people with two or more images, and there are "
            f"{len(eligible)}. Add people, or set test_share=0 to train on the test people too."
        )
    # A small set gives up to a quarter of its people, because a handful cannot support a threshold.
    wanted = max(round(share * len(eligible)), min(len(eligible) // 4, USEFUL_VALIDATION_PEOPLE))
    count = min(wanted, MAX_VALIDATION_PEOPLE) if share else 0
    held = drawn(eligible, count, "validation", seed) if count >= MIN_VALIDATION_PEOPLE else set()
    return [t for t in train if t.person not in held], [t for t in train if t.person in held]
