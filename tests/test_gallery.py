import csv
import io
import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from support import ROOT, cli, frames, record, rows_of, write_manifest

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.calibration.thresholds import Calibration
from keras_reid.exporting.versions import metadata_of, versions
from keras_reid.gallery.search import CAUTION, Options, Searcher
from keras_reid.gallery.store import DATABASE, Entry, create_database, transaction


@pytest.fixture
def gallery(model, network, tmp_path):
    """Twelve people from the second camera, indexed on two days."""
    rows = [
        row | {"time": f"2026-03-0{1 + i % 2}"}
        for i, row in enumerate(rows_of(network)[:48])
        if row["camera"] == "cam2"
    ]
    names = {"000": "=1+1", "001": "<script>x</script>", "002": "person-to-forget"}
    rows = [row | {"person": names.get(row["person"], row["person"])} for row in rows]
    keras_reid.index(model, write_manifest(tmp_path / "m.csv", rows), gallery=tmp_path / "gallery", precision="float32")
    return Gallery(tmp_path / "gallery", model, "float32")


def negated(model):
    card = model.card.model_copy(update={"gains": {tap: -gain for tap, gain in model.card.gains.items()}})
    return keras_reid.ReIDModel(replace(model.to_stored(), card=card), "float32")


def test_search_finds_known_people_and_matches_strangers_as_rarely_as_promised(model, tmp_path):
    """The model has seen neither these people nor these cameras, and a third of the crops are tiny."""

    def crops(people, camera):
        images = [frames(person, camera)[0] for person in people]
        return [image if number % 3 else image[::4, ::4] for number, image in enumerate(images)]

    gallery = Gallery(tmp_path, model)
    gallery.add(crops(range(100, 200), 2), camera="door")
    gallery.add(crops(range(200, 300), 3), camera="hall")
    for camera, name in ((2, "door"), (2, None), (4, None)):
        assert (
            np.mean([result.matched for result in gallery.search(crops(range(300, 550), camera), camera=name)]) < 0.15
        )
    again = [frames(person, 2, 2)[1] for person in range(101, 200, 3)]
    results = gallery.search(again, camera="door")
    assert np.mean([r.matched and r.hits[0].id == id for id, r in zip(range(2, 101, 3), results, strict=True)]) > 0.4
    assert not results[0].cautious


def test_the_querys_camera_comes_from_its_data_or_from_a_setting(gallery, network, tmp_path):
    gallery.add([frames(person, 3) for person in range(100, 130)], camera="yard")
    image = network / "005/cam1/0.png"
    listed = write_manifest(tmp_path / "q.csv", [{"path": image, "camera": "yard"}])

    def distance(query, **values):
        return keras_reid.search(gallery.folder, query, precision="float32", **values)[0].hits[0].distance

    [nearest] = gallery.nearest(gallery.model.embed([image]), [""], camera=["yard"])
    assert distance(listed) == distance(image, camera="yard") == nearest.hits[0].distance != distance(image)
    assert distance(listed, camera="elsewhere") == distance(image)
    with pytest.raises(InputError, match="a row for each name"):
        gallery.nearest(np.zeros((1, 3)), [""])


def test_a_change_of_camera_reaches_a_gallery_that_is_open(gallery, network):
    image = network / "005/cam2/0.png"
    gallery.search(image, engine="faiss")
    Gallery(gallery.folder, gallery.model).add([image], camera="yard")
    for engine in ("exact", "faiss"):
        assert [hit.person for hit in gallery.search(image, cameras="yard", engine=engine)[0].hits] == ["005"]


def test_tracks_are_stored_with_when_they_were_in_view_until_deleted(model, tmp_path):
    record(tmp_path / "door", {1: (1, 0, 0), 2: (2, 3, 1)})
    keras_reid.index(model, tmp_path / "door", gallery=tmp_path / "gallery")
    gallery = Gallery(tmp_path / "gallery", model)
    with gallery.open() as store:
        assert [span[1:] for span in store.spans(store.ids()).values()] == [(1, 6), (4, 9)]
        person = store.entry(1).person
    gallery.delete(person)
    with gallery.open() as store:
        assert list(store.spans(np.array([1, 2]))) == [2]


def test_too_little_evidence_is_said_in_every_format(gallery, network, tmp_path, capsys):
    asked = {"gallery": gallery.folder, "query": network / "020/cam1/0.png", "report": tmp_path / "r.html"}
    for cautious in (True, False):
        table, csv_errors = cli(capsys, "search", **asked)[1], cli(capsys, "search", format="csv", **asked)[2]
        assert [CAUTION in text for text in (table, csv_errors, asked["report"].read_text())] == [cautious] * 3
        assert json.loads(cli(capsys, "search", format="json", **asked)[1])[0]["cautious"] == cautious
        gallery.add([frames(person) for person in range(100, 140)])


def test_adding_and_filters(gallery, tmp_path):
    assert keras_reid.index(data=tmp_path / "m.csv", gallery=gallery.folder) == 0
    assert gallery.add([frames(70)], person="new", camera="door") == 1
    [everywhere], [door] = (gallery.search(frames(5), cameras=cameras) for cameras in ([], ["door"]))
    assert [hit.person for hit in door.hits] == ["new"]
    assert len(everywhere.hits) == 10
    gallery.add([frames(71)], person="newer", camera="door")
    assert {hit.person for hit in gallery.search(frames(5), cameras=["door"])[0].hits} == {"new", "newer"}
    with pytest.raises(InputError, match="Did you mean 'door'"):
        gallery.search(frames(5), cameras=["dor"])


def test_formats_keep_names_as_text(gallery, network, tmp_path, capsys):
    asked = {"gallery": gallery.folder, "query": network / "000/cam2/0.png", "top": 24}
    rows = list(
        csv.DictReader(io.StringIO(cli(capsys, "search", format="csv", report=tmp_path / "r.html", **asked)[1]))
    )
    assert (rows[0]["person"], rows[0]["match"], len(rows)) == ("'=1+1", "True", 24)
    assert "<script>" not in (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in (tmp_path / "r.html").read_text()
    assert json.loads(cli(capsys, "search", format="json", **asked)[1])[0]["hits"][0]["person"] == "=1+1"
    assert cli(capsys, "search", **asked)[1].splitlines()[0].endswith(": =1+1")


def test_deletion_leaves_no_bytes_behind(gallery):
    gallery.search(frames(2), engine="faiss")
    with gallery.open() as store:
        vector = store.vectors(np.array([5]))[0]
        assert store.entry(5).person == "person-to-forget"

    def traces():
        stored = b"".join(path.read_bytes() for path in gallery.folder.iterdir())
        return [
            b"person-to-forget" in stored,
            vector[:8].tobytes() in stored,
            bool(list(gallery.folder.glob("*.index"))),
        ]

    assert all(traces())
    assert gallery.delete("person-to-forget") == 2
    assert not any(traces())
    assert (gallery.delete(before=datetime(2026, 3, 2)), len(gallery)) == (11, 11)
    with pytest.raises(InputError, match="what to delete"):
        gallery.delete()


def test_deletion_names_exports_and_replaces_them(gallery, model, tmp_path, capsys):
    version = keras_reid.export(model, tmp_path / "served", gallery=gallery.folder)
    gallery.add([frames(70)], person="later")
    assert keras_reid.delete(gallery.folder, person="later") == (1, [])
    assert f"{version} still holds" in cli(capsys, "delete", gallery=gallery.folder, person="person-to-forget")[1]
    assert keras_reid.delete(gallery.folder, reexport=True) == (0, [])
    [fresh] = versions(tmp_path / "served")
    assert (fresh.name, metadata_of(fresh)["gallery_entries"]) == ("2", 22)


def test_a_gallery_refuses_another_model_until_reindexed(gallery, model, network, tmp_path):
    other = negated(model)
    with pytest.raises(InputError, match="another model"):
        keras_reid.index(other, network, gallery=gallery.folder)
    gallery.add([frames(70), shutil.copy(network / "040/cam1/0.png", tmp_path / "lost.png")], person="late")
    (tmp_path / "lost.png").rename(tmp_path / "away.png")
    with pytest.raises(InputError, match=r"lost\.png"):
        keras_reid.reindex(gallery.folder, other)
    assert gallery.search(frames(70))[0].hits[0].distance < 1e-3
    (tmp_path / "away.png").rename(tmp_path / "lost.png")
    assert keras_reid.reindex(gallery.folder, other, precision="float32") == 26
    assert Gallery(gallery.folder, precision="float32").search(frames(70))[0].hits[0].distance < 1e-3
    with pytest.raises(InputError, match="another model"):
        gallery.search(frames(70))


def test_two_writers_and_a_killed_one_lose_nothing(gallery, model):
    def write(start):
        return sum(Gallery(gallery.folder, model, "float32").add([frames(start + n)]) for n in range(10))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(write, (100, 200))) == [10, 10]
    killed = f"""
import os, pathlib
from keras_reid.gallery.store import transaction
with transaction(pathlib.Path({str(gallery.folder)!r}), write=True) as store:
    store.run("PRAGMA cache_size = 1")
    store.delete(store.matching(None, "9999"))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", killed], check=False).returncode == -9
    assert len(gallery) == 44
    assert sqlite3.connect(gallery.folder / "gallery.sqlite").execute("PRAGMA integrity_check").fetchone() == ("ok",)


def ids_of(results):
    return np.array([[hit.id for hit in result.hits] for result in results])


def test_faiss_agrees_with_exact_search_as_the_gallery_grows(gallery, model):
    random = np.random.default_rng(0)
    centres = random.normal(size=(100, sum(model.widths))).astype("float32")
    for batch in range(2):
        with gallery.open(write=True) as store:
            for row, x in enumerate(centres.repeat(10, 0)):
                entry = Entry(0, "", f"c{row % 5}", "", "")
                store.add(entry, f"{batch} {row}", [], x + random.normal(0, 0.3, x.shape))
        for cameras in ([], ["c1"]):
            exact, fast = (
                gallery.nearest(centres[:20], [""] * 20, 2, cameras, engine=name) for name in ("exact", "faiss")
            )
            assert np.mean(ids_of(exact) == ids_of(fast)) >= 0.9


@pytest.mark.parametrize(("size", "count"), [(7, 1), (40, 9), (40, 75), (601, 6000)])
def test_faiss_takes_any_size_and_replaces_an_earlier_kind_of_index(tmp_path, size, count):
    random = np.random.default_rng(0)
    centres = random.normal(size=(-(-count // 10), size)).astype("float32")
    create_database(tmp_path / DATABASE, size=size, epoch=0)
    (tmp_path / "faiss-0-1-pq.index").write_text("release 0.2.0 coded vectors with their cameras' biases")
    (tmp_path / "faiss-0-1.index").write_text("release 0.1.0 kept 8-bit vectors under this name")

    def search(engine):
        searcher, options = Searcher(tmp_path, Calibration(), {}), Options(5, (), 0.1, engine)
        return ids_of(searcher.search(store, centres[:30], *[[""] * len(centres[:30])] * 2, options))

    with transaction(tmp_path, write=True) as store:
        for row, x in enumerate(centres.repeat(10, 0)[:count]):
            store.add(Entry(0, "", "", "", ""), str(row), [], x + random.normal(0, 0.7, size))
            if row == 0:
                search("faiss")
        store.run("UPDATE sqlite_sequence SET seq = seq + 50")  # so that ids are not positions
        store.add(Entry(0, "", "", "", ""), "last", [], centres[0])
        search("faiss")
        exact, fast = map(search, ("exact", "faiss"))
    assert np.mean([np.isin(a, b).mean() for a, b in zip(exact, fast, strict=True)]) >= 0.95
    assert [path.name.endswith("-centred.index") for path in tmp_path.glob("*.index")] == [True]


def test_what_format_version_1_stored_still_opens(tmp_path):
    """tests/stored/ was written by release 0.1.0, from synthetic people. Never write it again."""
    stored = Gallery(shutil.copytree(ROOT / "tests/stored/gallery-1", tmp_path / "gallery"), precision="float32")
    for person in (1, 2):
        [best] = stored.search(frames(person), top=1)[0].hits
        assert (best.person, best.distance) == (str(person), pytest.approx(0, abs=1e-4))
    assert stored.reindex(negated(stored.model)) == 2
