"""Deleting does only what was asked, and a deleted person is gone or the user is told where they remain."""

import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from stand_ins import StandIn, contents, entries, labels_in, picture, stand_ins  # noqa: F401
from support import cli

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.data.records import Tracklet
from keras_reid.exporting.versions import roll_back, versions
from keras_reid.gallery.store import Entry
from keras_reid.settings.commands import Served

pytestmark = pytest.mark.usefixtures("stand_ins")


@pytest.fixture
def gallery(stand_ins):  # noqa: F811
    gallery = Gallery("site/galleries/staff", StandIn())
    gallery.add(
        Tracklet((picture(day),), "", person, time=f"2020-03-0{day}T12:00:00+00:00")
        for day, person in enumerate(["ann", "bob", "0"], 1)
    )
    return gallery


def export(gallery, out="site/served/lobby"):
    return keras_reid.export(gallery.model, out, gallery=gallery.folder).resolve()


@pytest.mark.parametrize("blank", ["", " ", "\r", "\t\n", "\u3000"])
@pytest.mark.parametrize("others", [{}, {"before": "2030-01-01"}])
def test_a_blank_person_deletes_nothing(gallery, blank, others, capsys):
    status, _, errors = cli(capsys, "delete", gallery=gallery.folder, person=blank, reexport=True, **others)
    assert (status, "blank" in errors) == (2, True)
    with pytest.raises(InputError, match="blank"):
        gallery.delete(blank, **others)
    assert len(gallery) == 3


@pytest.mark.parametrize(
    ("before", "count"),
    [
        ("20200301143000", 1),
        ("20200301T1130", 0),
        ("20300301", 3),
        (20200303, 2),
        (date(2020, 3, 2), 1),
        ("2020-03-02 13:00+02:00", 1),
        ("2020-03-02T13:00Z", 2),
    ],
)
def test_times_are_read_as_iso_8601(gallery, before, count):
    assert gallery.delete(before=before, dry_run=True) == count
    assert keras_reid.delete(gallery.folder, before=before) == (count, [])


@pytest.mark.parametrize("before", ["1900000000", 1.9e9, "2030", "2030030114300", "", "03/01/2030", "2030-13-01"])
def test_other_times_are_refused(gallery, before):
    for delete in (gallery.delete, lambda **values: keras_reid.delete(gallery.folder, **values)):
        with pytest.raises(InputError, match="before="):
            delete(person="ann", before=before)
    assert len(gallery) == 3


def test_a_number_is_a_label_even_zero(gallery):
    assert gallery.delete(0, "2030-01-01") == 1
    gallery.add([picture(7)], person=np.int64(7))
    assert keras_reid.delete(gallery.folder, person=7) == (1, [])
    assert [entry.person for entry in entries(gallery)] == ["ann", "bob"]


def test_a_dry_run_says_what_would_go_and_changes_no_byte(gallery, capsys):
    first, second = export(gallery), export(gallery)
    before = contents(".")
    output = cli(capsys, "delete", "--dry-run", gallery=gallery.folder, person="ann", reexport=True)[1]
    assert output == f"Would delete 1 entries.\nWould remove {first}.\nWould export again in place of {second}.\n"
    assert keras_reid.delete(gallery.folder, person="ann", dry_run=True) == (1, [first, second])
    assert contents(".") == before


def test_deleting_needs_no_tensorflow(gallery):
    export(gallery), keras_reid.export(gallery.model, "site/served/lobby")
    script = "import sys; from keras_reid.cli.main import main; main(); print('tensorflow' in sys.modules)"
    words = ["delete", f"gallery={gallery.folder}", "person=ann", "reexport=true"]
    lines = subprocess.check_output([sys.executable, "-c", script, *words], text=True).splitlines()
    assert (lines[0], lines[-1]) == ("Deleted 1 entries.", "False")
    assert [version.name for version in versions(Path("site/served/lobby"))] == ["2"]


def test_a_mistyped_gallery_is_not_made():
    with pytest.raises(InputError, match="not a gallery"):
        keras_reid.delete("typo", person="ann")
    assert not Path("typo").exists()


def test_a_removed_versions_number_is_never_used_again(gallery):
    base = keras_reid.export(gallery.model, "lobby").parent
    export(gallery, base)
    roll_back(Served(serving="lobby"))
    assert keras_reid.delete(gallery.folder, person="ann") == (1, [Path("lobby/withdrawn/2").resolve()])
    assert keras_reid.delete(gallery.folder, reexport=True) == (0, [])
    shutil.rmtree(keras_reid.export(StandIn(2), base))
    assert keras_reid.export(StandIn(2), base).name == "4"
    assert keras_reid.delete(gallery.folder, person="bob", reexport=True) == (1, [])
    assert [version.name for version in versions(base) + versions(base / "withdrawn")] == ["1", "4"]


def test_an_export_that_moved_is_reported_until_found_and_its_successor_is_spared(gallery):
    version = export(gallery)
    version.parent.rename("elsewhere")
    assert keras_reid.delete(gallery.folder, person="ann") == (1, [version])
    other = Gallery("other", StandIn())
    other.add([picture(9)], person="zoe")
    assert export(other) == version
    assert f"{version} still holds deleted entries, and cannot be found" in str(
        keras_reid.delete(gallery.folder, reexport=True)
    )
    assert keras_reid.delete(gallery.folder, exports=".") == (0, [Path("elsewhere/1").resolve()])
    assert keras_reid.delete(gallery.folder, reexport=True) == (0, [])
    assert [labels_in(own) for own in [*versions(Path("elsewhere")), version]] == [["bob", "0"], ["zoe"]]


def test_a_missing_export_is_forgotten_only_when_asked(gallery):
    shutil.rmtree(version := export(gallery))
    assert keras_reid.delete(gallery.folder, person="ann", reexport=True) == (1, [version])
    assert keras_reid.delete(gallery.folder, forget_missing=True) == (0, [])
    assert keras_reid.delete(gallery.folder, person="bob") == (1, [])


@pytest.mark.parametrize(
    ("source", "folder", "base"),
    [("site", "moved/galleries/staff", "moved/served/lobby"), ("site/galleries/staff", "moved", "site/served/lobby")],
)
def test_exports_are_found_after_a_move(gallery, source, folder, base, capsys):
    export(gallery)
    Path(source).rename("moved")
    assert Gallery(folder).delete("ann") == 1
    assert f"{Path(base, '1').resolve()} still holds" in capsys.readouterr().err
    assert keras_reid.delete(folder, reexport=True) == (0, [])
    assert list(map(labels_in, versions(Path(base)))) == [["bob", "0"]]


@pytest.mark.parametrize(("source", "folder"), [("site", "copy/galleries/staff"), ("site/galleries/staff", "copy")])
def test_a_copy_of_a_gallery_names_the_originals_exports_and_leaves_them(gallery, source, folder):
    version = export(gallery)
    shutil.copytree(source, "copy")
    assert keras_reid.delete(folder, person="ann", reexport=True) == (1, [version])
    keras_reid.delete(folder, reexport=True)
    assert list(map(labels_in, versions(version.parent))) == [["ann", "bob", "0"]]
    assert not Path("copy/served/lobby/1").exists()


def test_users_files_in_a_version_and_in_a_gallery_are_kept(gallery):
    version, mine = export(gallery), [gallery.folder / name for name in ("faiss-mine.index", "model-mine.safetensors")]
    for path in [version / "notes.txt", *mine]:
        path.write_text("mine")
    keras_reid.delete(gallery.folder, person="ann", reexport=True)
    gallery.reindex(StandIn(2))
    assert not version.exists()
    assert [path.read_text() for path in [version.with_name("kept-from-1") / "notes.txt", *mine]] == ["mine"] * 3


def test_rollback_moves_only_exports():
    for name in ("001", "002"):
        Path("people", name).mkdir(parents=True)
    with pytest.raises(InputError, match="not a version"):
        roll_back(Served(serving="people"))
    assert sorted(path.name for path in Path("people").iterdir()) == ["001", "002"]


KILLED_EXPORT = """
import os, pathlib, sys
from keras_reid.exporting.versions import next_version
from keras_reid.gallery.exports import recording_export
with next_version(pathlib.Path("site/served/lobby")) as (scratch, version):
    with recording_export(pathlib.Path("site/galleries/staff"), version, 10):
        scratch.write_text("ann")
        os.kill(os.getpid(), 9)
"""


def test_what_a_killed_first_export_left_is_cleared_even_after_a_move(gallery):
    assert subprocess.run([sys.executable, "-c", KILLED_EXPORT], check=False).returncode == -9
    Path("site").rename("moved")
    assert b"ann" in contents("moved/served").values()
    assert keras_reid.delete("moved/galleries/staff", person="ann") == (1, [])
    assert b"ann" not in contents("moved").values()


@pytest.mark.parametrize("seed", range(3))
def test_no_byte_of_a_deleted_entry_stays_in_a_gallery_of_many_pages(gallery, seed):
    random, gone = np.random.default_rng(seed), set()
    for turn in range(4):
        with gallery.open(write=True) as store:
            for row, person in enumerate(random.integers(10 * turn, 60, size=800)):
                name = f"<person-{person}>"
                store.add(
                    Entry(0, name, f"c{row % 3}", "", name * (row % 5)),
                    name + random.bytes(8).hex(),
                    [name],
                    np.ones(12),
                )
        for person in range(10 * turn, 10 * turn + 10):
            assert gallery.delete(f"<person-{person}>")
            gone.add(f"<person-{person}>".encode())
        stored = b"".join(contents(gallery.folder).values())
        assert [name for name in gone if name in stored] == []
