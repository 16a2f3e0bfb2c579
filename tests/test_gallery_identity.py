"""A gallery knows an entry by its pixels, and opens what release 0.2.0 stored."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from stand_ins import STORED_MODEL, StandIn, contents, entries, picture, saved, stand_ins  # noqa: F401
from support import ROOT

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.data.records import Tracklet
from keras_reid.exporting.server_config import BATCHING, register


@pytest.fixture
def gallery(stand_ins):  # noqa: F811
    for number, person in enumerate(["ann", "bob"]):
        saved(f"site/images/{person}/door/0.png", number)
    keras_reid.index(StandIn(), "site/images", gallery="site/gallery")
    return Gallery("site/gallery")


def nearest(gallery, number, **options):
    [best] = gallery.search(picture(number), top=1, **options)[0].hits
    return best.person if best.distance < 1e-6 else None


def test_moved_renamed_and_converted_images_are_the_same_entries(gallery):
    shutil.rmtree("site/images")
    saved("new/ann/door/a.bmp", 0), saved("new/bob/door/b.png", 1)
    assert keras_reid.index(data="new", gallery=gallery.folder) == 0
    assert [Path(entry.path).name for entry in entries(gallery)] == ["a.bmp", "b.png"]
    assert gallery.reindex(StandIn(2)) == 2
    assert gallery.add([picture(0), Image.fromarray(picture(1))]) == 0
    assert [nearest(gallery, number) for number in (0, 1)] == ["ann", "bob"]


def test_images_that_moved_with_the_gallery_are_found(gallery):
    Path("site").rename("moved")
    assert keras_reid.reindex("moved/gallery", StandIn(2)) == 2


def test_kept_images_need_no_files(gallery):
    keras_reid.index(data="site/images", gallery=gallery.folder, keep_images=True)
    keras_reid.index(data="site/images", gallery=gallery.folder)
    shutil.rmtree("site/images")
    assert gallery.reindex(StandIn(2)) == 2


def test_an_overwritten_file_never_passes_for_the_old_entry(gallery):
    saved("site/images/ann/door/0.png", 5)
    keras_reid.find(gallery.folder, saved("query.png", 0), report="page.html")
    assert len(re.findall("data:image/jpeg", Path("page.html").read_text())) == 2  # the query and bob
    with pytest.raises(InputError, match=r"ann/door/0\.png is gone or has changed"):
        gallery.reindex(StandIn(2))
    assert nearest(gallery, 0) == "ann"
    assert keras_reid.reindex(gallery.folder, StandIn(2), drop_missing=True) == 1
    assert [nearest(Gallery(gallery.folder), number) for number in (5, 1)] == [None, "bob"]


def test_a_corrected_label_replaces_the_old_but_a_blank_or_a_trackers_id_does_not(gallery, capsys):
    assert nearest(gallery, 0, cameras="door") == "ann"
    assert gallery.add([picture(0)], person="anna", camera="hall") == 0
    assert "1 entries were already there under other labels" in capsys.readouterr().err
    assert (nearest(gallery, 0, cameras="door"), nearest(gallery, 0, cameras="hall")) == (None, "anna")
    assert gallery.add([picture(0)]) == gallery.add([picture(0)], person="hall/0900:7") == 0
    assert [entry.person for entry in entries(gallery)] == ["anna", "bob"]


def test_one_picture_under_two_labels_keeps_the_first_and_says_so(gallery, capsys):
    twice = [Tracklet((picture(5),), "", person) for person in ("cy", "di")]
    assert (gallery.add(twice), gallery.add(twice), nearest(gallery, 5)) == (1, 0, "cy")
    assert "1 tracklets show the same pixels" in capsys.readouterr().err


def test_a_model_that_uses_other_frames_adds_no_tracklet_twice(gallery):
    long = [picture(number) for number in range(10, 19)]
    assert gallery.add([long]) == 1
    gallery.reindex(StandIn(frames=2))
    assert gallery.add([long]) == 0
    assert gallery.add([long[4]]) == 1


def test_generators_keep_their_labels_and_numbers_are_labels(gallery):
    tracklets = [Tracklet((picture(n), picture(n + 10)), f"track {n}", f"p{n}") for n in (5, 6)]
    assert gallery.add(iter(tracklets), camera=3) == 2
    assert gallery.add((frame for frame in map(picture, [7])), person=0, camera=None) == 1
    for cameras in (3, "3", iter([3]), np.array([3])):
        results = gallery.search(iter(tracklets), cameras=cameras)
        assert [(result.query, result.hits[0].person) for result in results] == [("track 5", "p5"), ("track 6", "p6")]
    assert nearest(gallery, 7) == "0"


@pytest.mark.parametrize("value", [7.5, True, b"ann", ["ann"], "\udce9"], ids=ascii)
def test_what_is_not_a_label_is_refused(gallery, value):
    for attempt in (lambda: gallery.add([picture(5)], person=value), lambda: gallery.delete(value)):
        with pytest.raises(InputError, match="person"):
            attempt()


def test_a_file_name_that_is_not_utf_8_is_stored(gallery):
    assert gallery.add([saved("caf\udce9/0.png", 5)], person="cy") == 1
    assert gallery.reindex(StandIn(2)) == 3


def test_a_gallery_keeps_a_models_precision(tmp_path):
    for precision in ("float32", "bfloat16"):
        model = keras_reid.load(STORED_MODEL, precision)
        assert Gallery(tmp_path, model).model is model
    assert Gallery(tmp_path, model, "float32").model.precision == "float32"


@pytest.fixture
def site(tmp_path):
    """Release 0.2.0 wrote this in another folder, from synthetic people. Never write it again.

    Three entries are files and one is a track's crops. The export's graph and the gallery's model are left out.
    """
    site = shutil.copytree(ROOT / "tests/stored/site-0.2.0", tmp_path / "renamed")
    shutil.copy(STORED_MODEL, site / "gallery")
    return site


def test_an_old_gallery_is_read_without_a_write(site):
    before = contents(site)
    [result] = keras_reid.find(site / "gallery", site / "images/2/0.png", cameras="door", report=site.parent / "r.html")
    assert (result.hits[0].person, "data:," in (site.parent / "r.html").read_text()) == ("bob", False)
    assert keras_reid.delete(site / "gallery", person="ann", dry_run=True) == (1, [site / "served/lobby/1"])
    assert contents(site) == before


def test_old_entries_are_known_after_a_move_and_under_new_labels(site, tmp_path):
    gallery = Gallery(site / "gallery", precision="float32")
    files = [(site / f"images/{number}/0.png").rename(tmp_path / f"file{number}.png") for number in (1, 2)]
    shutil.copy(files[0], site / "images/2/0.png")
    with pytest.raises(InputError, match=r"2 problems"):
        gallery.reindex(gallery.model)
    with gallery.open() as store:
        crops = store.frames(4)
    assert gallery.add([files[0], site / "images/3/0.png"]) == gallery.add([files[1]], person="robert") == 0
    assert gallery.add([crops], person="door/0900:7", camera="door") == 0
    assert [entry.person for entry in entries(gallery)] == ["ann", "robert", "cy", "door/0900:7"]
    assert gallery.reindex(gallery.model) == 4


def test_an_old_export_is_removed_only_if_it_holds_the_gallerys_own_embeddings(site):
    version = site / "served/lobby/1"
    withdrawn = shutil.copytree(version, site / "served/lobby/withdrawn/1")
    with Gallery(site / "gallery").open() as store:
        vector = store.vectors(np.array([3])).tobytes()
    [data] = version.glob("variables/*.data-*")
    data.write_bytes(data.read_bytes().replace(vector, vector[::-1]))
    (version / "variables/variables.index").write_text("another gallery's checksums")
    assert keras_reid.delete(site / "gallery", person="ann") == (1, [withdrawn])
    assert keras_reid.delete(site / "gallery", before="2100-01-01", reexport=True) == (3, [])
    assert (version.exists(), withdrawn.exists()) == (True, False)


def test_an_old_export_that_cannot_be_proved_is_named_and_kept(site):
    with Gallery(site / "gallery").open(write=True) as store:  # as after an earlier reindex
        store.set_metadata(model="another")
    deletion = keras_reid.delete(site / "gallery", person="ann", reexport=True)
    assert (deletion, "cannot be proved" in str(deletion)) == ((1, [site / "served/lobby/1"]), True)
    assert (site / "served/lobby/1/variables").exists()


def test_an_old_batching_config_is_brought_up_to_date(site):
    listed = (site / "served/models.config").read_text()
    register(site / "served/lobby")
    assert [(site / "served" / name).read_text() for name in ("models.config", "batching.config")] == [listed, BATCHING]
