"""Random sequences of gallery operations, against a plain model of them."""

import random
from pathlib import Path

import pytest
from stand_ins import StandIn, entries, labels_in, picture, saved, stand_ins  # noqa: F401

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.data.records import Tracklet
from keras_reid.exporting.versions import roll_back, versions
from keras_reid.settings.commands import Served

PEOPLE, DAYS = ["ann", "bob", "cy", "7"], ["2026-03-01", "2026-03-02", "2026-03-03"]


class World:
    """A project folder, and what it should hold."""

    def __init__(self, seed):
        self.random, self.root, self.step = random.Random(seed), Path("site").resolve(), 0
        self.entries = {}  # picture: (step at which it was added, person, day)
        self.files = {}  # picture: its file within the project, or None if that was overwritten
        self.exports = {}  # number: {step at which an entry was added: person}
        self.withdrawn, self.last_number = set(), 0
        Gallery(self.root / "gallery", StandIn())

    @property
    def gallery(self):
        return Gallery(self.root / "gallery")

    def place(self, number):
        return self.root / "served" / ("withdrawn" if number in self.withdrawn else "") / str(number)

    def served(self):
        return sorted(self.exports.keys() - self.withdrawn)

    def add(self):
        number, person, day = self.random.randrange(10), self.random.choice(PEOPLE), self.random.choice(DAYS)
        self.files[number] = f"images/{self.step}.png"
        path = str(saved(self.root / self.files[number], number))
        added = self.gallery.add([Tracklet((path,), path, person, time=f"{day}T12:00:00+00:00")])
        assert added == (number not in self.entries)
        self.entries[number] = (self.entries.get(number, [self.step])[0], person, day)

    def overwrite(self):
        if present := [number for number in self.entries if self.files[number]]:
            number = self.random.choice(present)
            saved(self.root / self.files[number], 99)
            self.files[number] = None

    def reindex(self):
        model, drop = StandIn(self.step + 2), self.random.random() < 0.5
        intact = {number: entry for number, entry in self.entries.items() if self.files[number]}
        if intact == self.entries or drop:
            assert self.gallery.reindex(model, drop) == len(intact)
            self.entries = intact
        else:
            with pytest.raises(InputError, match="gone or has changed"):
                self.gallery.reindex(model)

    def export(self):
        with_gallery = bool(self.entries) and self.random.random() < 0.7
        keras_reid.export(
            self.gallery.model, self.root / "served", gallery=self.root / "gallery" if with_gallery else ""
        )
        self.note_export(self.entries if with_gallery else {})

    def note_export(self, held):
        self.last_number += 1
        self.exports[self.last_number] = {step: person for step, person, _ in held.values()}

    def roll_back(self):
        if len(self.served()) > 1:
            roll_back(Served(serving=str(self.root / "served")))
            self.withdrawn.add(self.served()[-1])

    def move(self):
        target = Path(f"place{self.step}", *["deeper"] * self.random.randrange(2)).resolve()
        target.parent.mkdir(exist_ok=True)
        self.root = self.root.rename(target)

    def delete(self):
        person, before = self.random.choice(PEOPLE), self.random.choice(DAYS)
        asked = self.random.choice([{"person": person}, {"before": before}, {"person": person, "before": before}])
        reexport, dry_run = self.random.random() < 0.5, self.random.random() < 0.2
        kept = {
            number: (step, own, day)
            for number, (step, own, day) in self.entries.items()
            if own != asked.get("person", own) or day >= asked.get("before", "9999")
        }
        steps = {step for step, *_ in kept.values()}
        stale = [number for number, held in self.exports.items() if held.keys() - steps]
        deletion = keras_reid.delete(self.root / "gallery", reexport=reexport, dry_run=dry_run, **asked)
        assert deletion == (len(self.entries) - len(kept), [] if reexport else list(map(self.place, stale)))
        if not dry_run:
            self.entries = kept
        if reexport and not dry_run:
            if self.served() and self.served()[-1] in stale:
                self.note_export(kept)
            self.exports = {number: held for number, held in self.exports.items() if number not in stale}

    def check(self):
        gallery, base = self.gallery, self.root / "served"
        assert [(entry.person, entry.time[:10]) for entry in entries(gallery)] == [
            own[1:] for own in self.entries.values()
        ]
        results = gallery.search(list(map(picture, self.entries)), top=1)
        assert [(result.hits[0].person, result.hits[0].distance) for result in results] == [
            (person, 0) for _, person, _ in self.entries.values()
        ]
        found = {version: labels_in(version) for version in versions(base) + versions(base / "withdrawn")}
        assert found == {self.place(number): list(held.values()) for number, held in self.exports.items()}
        assert not list(self.root.rglob(".partial-*"))


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_does_what_the_plain_model_does(seed):
    world = World(seed)
    weights = {"add": 6, "delete": 3, "export": 3, "roll_back": 2, "reindex": 1, "move": 1, "overwrite": 1}
    for name in world.random.choices(list(weights), list(weights.values()), k=50):
        world.step += 1
        getattr(world, name)()
        world.check()
