"""Turning `data=PATH` into a dataset."""

from dataclasses import replace
from pathlib import Path

from keras_reid.data.benchmarks import read_benchmark
from keras_reid.data.folders import read_folder
from keras_reid.data.images import is_image
from keras_reid.data.manifest import read_manifest
from keras_reid.data.records import Dataset, Tracklet, label, people_of, readable
from keras_reid.data.splits import MIN_TEST_PEOPLE, assign, cut_lone_tracks, hashed_sides, listed_sides
from keras_reid.data.synthetic import write_network
from keras_reid.errors import InputError
from keras_reid.files import Scratch
from keras_reid.settings.schema import Source
from keras_reid.video.finding import find_recordings
from keras_reid.video.recordings import read_recordings

DEMO = "synthetic demo network"
MANIFEST = "manifest.csv"


def read_dataset(source: Source, need_people: bool = False) -> Dataset:
    """Return the tracklets as they are stored. Crops and drawings live as long as the dataset does."""
    dataset = _read(source, need_people)
    if not (camera := label(readable(source.camera))):
        return dataset
    named = sorted({tracklet.camera for tracklet in dataset.tracklets if not tracklet.recording} - {""})
    if len(named) > 1:
        raise InputError(f"{dataset.name} has several cameras, such as {named[0]} and {named[1]}. Leave out camera=.")
    return replace(dataset, tracklets=[replace(tracklet, camera=camera) for tracklet in dataset.tracklets])


def _read(source: Source, need_people: bool) -> Dataset:
    if not source.data:
        scratch = Scratch()
        return Dataset(DEMO, read_folder(write_network(Path(scratch.name))), scratch=scratch)
    path = Path(source.data)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    name = readable(path.resolve().name)
    if path.is_dir() and source.pattern:
        return Dataset(name, read_folder(path, source.pattern))
    if (path / MANIFEST).is_file() and not source.tracks:
        return Dataset(name, read_manifest(path / MANIFEST, need_people))
    if recordings := find_recordings(path, source.tracks):
        scratch = Scratch()
        tracklets, notes = read_recordings(recordings, source, Path(scratch.name))
        return Dataset(name, tracklets, scratch=scratch, notes=notes)
    if path.is_dir():
        return read_benchmark(path, source) or Dataset(name, read_folder(path))
    if is_image(path.name):
        return Dataset(name, [Tracklet((str(path),), readable(source.data))])
    return Dataset(name, read_manifest(path, need_people))


def split_dataset(dataset: Dataset, source: Source) -> Dataset:
    """Give every person a side, unless the data has done so."""
    tracklets, is_old = dataset.tracklets, source.data_rules == 1
    if is_old:
        tracklets = [replace(t, distractor=False, junk=t.junk and bool(t.split)) for t in tracklets]
    people = people_of(t for t in tracklets if not t.junk and not t.distractor)
    if "" in people:
        raise InputError(
            f"{source.data} does not say who is in each image. Use a folder for each person, "
            "a pattern= with {person}, or a manifest."
        )
    if not any(tracklet.split for tracklet in tracklets):
        path = Path(source.data)
        listing = (path if path.is_dir() else path.parent) / "splits.json"
        if source.data and source.test_share and listing.is_file():
            sides = listed_sides(listing, source.split, people)
        else:
            sides = hashed_sides(people, source.test_share, source.split, source.seed, 0 if is_old else MIN_TEST_PEOPLE)
        tracklets = assign(tracklets, sides)
    elif not source.test_share:
        tracklets = [replace(t, split="train") for t in tracklets if not t.junk and not t.distractor]
    return replace(dataset, tracklets=cut_lone_tracks(tracklets))


def labelled_dataset(source: Source) -> Dataset:
    return split_dataset(read_dataset(source, need_people=True), source)
