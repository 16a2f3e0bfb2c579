import gzip
import json
import os
import shutil

import numpy as np
import pytest
import scipy.io
from PIL import Image
from support import SHARED, TINY, cli, frames, rows_of, write_manifest

import keras_reid
from keras_reid import InputError
from keras_reid.data import images
from keras_reid.data.images import read_image
from keras_reid.data.records import people_of, unmatched
from keras_reid.data.splits import hashed_sides
from keras_reid.datasets import labelled_dataset, read_dataset
from keras_reid.settings.schema import Source

LAYOUTS = SHARED / "layouts"
real_data = [pytest.mark.real_data, pytest.mark.skipif(not SHARED.exists(), reason="no benchmark data")]


def needs_data(test):
    return real_data[0](real_data[1](test))


def tree(root, names):
    for folder in {os.path.dirname(name) for name in names}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        open(os.path.join(root, name), "w").close()
    return root


def opened(path, **values):
    return labelled_dataset(Source(data=str(path), **values))


def test_folders_by_depth_and_by_pattern(tmp_path):
    tree(
        tmp_path,
        ["Zoë/c1/t/10.JPG", "Zoë/c1/t/2.jpg", "Zoë/c1/t/._2.jpg", "Zoë/c1/t/Thumbs.db", "b/c2/t/1.png", ".DS_Store"],
    )
    found = {t.person: t for t in read_dataset(Source(data=str(tmp_path))).tracklets}
    assert [os.path.basename(frame) for frame in found["Zoë"].frames] == ["2.jpg", "10.JPG"]
    swapped = read_dataset(Source(data=str(tmp_path), pattern="{camera}/{person}/t/*")).tracklets
    assert sorted((t.person, t.camera) for t in swapped) == [("c1", "Zoë"), ("c1", "Zoë"), ("c2", "b")]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a/1.png", "b/c/1.png"], "one depth"),
        ([f"cam{c}/p{p}/1.png" for c in range(2) for p in range(9)], "cameras may come first"),
        (["1.png", "2.png"], "who is in each image"),
        (["notes.txt"], "no JPEG"),
        (["crops/person/1.jpg", "crops/car/1.jpg"], "who is in each image"),
        (["cam1/1.jpg", "cam2/1.jpg"], "who is in each image"),
        (["train/a.jpg", "test/b.jpg"], "who is in each image"),
        (["train/a/1.jpg", "test/b/1.jpg", "extra/c/1.jpg"], "extra/ beside"),
        (["images/1.jpg", "labels/1.txt"], "YOLO"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        opened(tree(tmp_path, names))


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train/0001_c1s1_000000_00.jpg": ("0001", "1", "train"),
            "query/0002_c1s1_000000_00.jpg": ("0002", "1", "query"),
            "gallery/0002_c2s1_000000_00.jpg": ("0002", "2", "gallery"),
        },
        {"set/Train/0001/0001_c3_f01.jpg": ("0001", "3", "train"), "set/val/02/a.jpg": ("02", "", "test")},
        {"train/0001/a.jpg": ("0001", "", "train"), "train/0002/a.jpg": ("0002", "", "train")},
        {"query/a/x/1.jpg": ("a", "x", "query"), "test/a/y/1.jpg": ("a", "y", "gallery")},
        {"all/0001_c1s1_0_0.jpg": ("0001", "1", ""), "all/0002_c2s1_0_0.jpg": ("0002", "2", "")},
        {"person/7/1.jpg": ("7", "", ""), "person/8/1.jpg": ("8", "", "")},
        {"test/1.jpg": ("test", "", ""), "person/1.jpg": ("person", "", ""), "person2/1.jpg": ("person2", "", "")},
        {"Zoë/süd/1.jpg": ("Zoë", "süd", "")},
    ],
)
def test_folders_that_name_a_split_or_a_class_are_not_people(tmp_path, expected):
    tree(tmp_path, [os.fsdecode(name.encode("latin-1")) for name in expected])
    assert {
        t.name: (t.person, t.camera, t.split) for t in read_dataset(Source(data=str(tmp_path))).tracklets
    } == expected


def test_a_detectors_other_classes_are_counted_and_passed_over(tmp_path, capsys):
    tree(tmp_path, ["crops/person/1.jpg", "crops/car/1.jpg", "crops/dog/1.jpg"])
    [tracklet] = read_dataset(Source(data=str(tmp_path), camera="door")).tracklets
    assert (tracklet.person, tracklet.camera, "2 images" in capsys.readouterr().err) == ("", "door", True)


def test_one_camera_is_not_put_in_place_of_several(network):
    with pytest.raises(InputError, match="several cameras"):
        read_dataset(Source(data=str(network), camera="door"))


def test_a_few_people_still_give_a_test_except_in_an_earlier_run(tmp_path):
    tree(tmp_path, [f"{person}/{shot}.png" for person in range(10) for shot in range(2)])
    assert (opened(tmp_path).testable, len(people_of(opened(tmp_path).train))) == (True, 8)
    assert opened(tmp_path, data_rules=1).test == opened(tmp_path, test_share=0).test == []
    assert "Nobody is in the test" in keras_reid.inspect(tmp_path, test_share=0).findings.warnings[-1]


@pytest.mark.parametrize("folder", ["", "gallery/"])
def test_junk_and_distractors_are_never_trained_on(tmp_path, folder):
    tree(tmp_path, [f"{folder}{person}_c{camera}s1_0_0.jpg" for person in ("-1", "0000", "0001") for camera in "12"])
    assert people_of(opened(tmp_path, test_share=0).train) == {"0001"}


def test_a_latin1_folder_is_trained_on_and_evaluated(network, tmp_path):
    data = shutil.copytree(network, tmp_path / os.fsdecode(b"caf\xe9"))
    for person in list(data.iterdir()):
        person.rename(data / (person.name + os.fsdecode(b"\xeb")))
    keras_reid.train(data, out=tmp_path / "run", stage=1, **TINY)
    assert keras_reid.evaluate(tmp_path / "run")["dataset"] == "café"


def test_nobody_changes_sides_as_people_are_added():
    few, many = (hashed_sides({str(n) for n in range(count)}, 0.25, 0, 0)[1] for count in (100, 2000))
    assert few == {person for person in many if int(person) < 100}
    assert 430 < len(many) < 570


def test_manifest_folders_and_market_names_embed_alike(run, network, tmp_path):
    rows, market = rows_of(network), tmp_path / "market"
    market.mkdir()
    for number, row in enumerate(rows):
        shutil.copy(row["path"], market / f"0{row['person']}_c{row['camera'][-1]}s1_{number:06}_00.png")
    found = [
        np.load(keras_reid.embed(run, data, out=tmp_path / f"{number}.npz"))
        for number, data in enumerate((write_manifest(tmp_path / "m.csv", rows), network, market))
    ]
    assert found[0]["paths"].tolist() == [row["path"] for row in rows]
    assert found[0]["embeddings"].dtype == np.float32
    for other in found[1:]:
        np.testing.assert_array_equal(other["embeddings"], found[0]["embeddings"])


def test_market_junk_distractors_and_cameras(tmp_path):
    names = [
        "bounding_box_train/0002_c1s1_000451_03.jpg",
        "bounding_box_train/Thumbs.db",
        "query/0001_c1s1_001051_00.jpg",
    ]
    names += [f"bounding_box_test/{start}s1_000001_00.jpg" for start in ("-1_c1", "0000_c2", "0001_c1", "0001_c3")]
    dataset = opened(tree(tmp_path / "Market-1501-v15.09.15", names).parent)
    assert (len(dataset.train), len(dataset.query), len(dataset.gallery)) == (1, 1, 4)
    assert (people_of(dataset.test), unmatched(dataset.test)) == ({"0000", "0001"}, [])


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGBA", "png"), ("P", "bmp"), ("P", "png"), ("L", "tif"), ("CMYK", "tif"), ("RGB", "webp")]
)
def test_images_as_they_come(tmp_path, mode, suffix):
    grey = np.repeat(np.arange(0, 256, 51, dtype=np.uint8), 12).reshape(6, 4, 3)
    Image.fromarray(grey).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"a.{suffix}", lossless=True)
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), grey)


def test_sixteen_bits_and_the_pixel_limit(tmp_path, monkeypatch):
    Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 100).all()
    monkeypatch.setattr(images, "MAX_PIXELS", 15)
    with pytest.raises(InputError, match="over the limit"):
        read_image(tmp_path / "a.png")


def test_inspect_counts_draws_and_finds_what_would_spoil_a_run(network, tmp_path, capsys):
    status, output, _ = cli(capsys, "inspect", data=network, out=tmp_path / "sheet.png")
    assert (status, output.splitlines()[1].split()) == (0, ["all", "48", "2", "192", "192"])
    assert Image.open(tmp_path / "sheet.png").height > 1000
    rows = [row | {"split": "train" if row["person"] < "036" else "test"} for row in rows_of(network)]
    (tmp_path / "broken.png").write_text("not an image")
    Image.fromarray(frames(99)[0]).save(tmp_path / "lonely.png")
    rows += [
        rows[0] | {"person": "twin"},
        rows[0] | {"path": str(tmp_path / "broken.png")},
        rows[4] | {"split": "gallery"},
        rows[-1] | {"path": str(tmp_path / "lonely.png"), "person": "lonely", "split": "query"},
    ]
    status, output, errors = cli(capsys, "inspect", data=write_manifest(tmp_path / "m.csv", rows))
    assert status == 2
    for finding in (
        "under two people",
        "1 of 49 queries",
        "broken.png cannot be read",
        "'001' is in both",
        "listed in both",
    ):
        assert finding in output + errors


@needs_data
@pytest.mark.parametrize(("name", "counts"), [("cuhk01", (485, 486, 3884)), ("viper", (316, 316, 1264))])
def test_still_benchmarks(name, counts):
    dataset = opened(SHARED / name, split=3)
    assert (len(people_of(dataset.train)), len(dataset.query), sum(len(t.frames) for t in dataset.tracklets)) == counts
    assert people_of(dataset.test) == set(json.loads((SHARED / name / "splits.json").read_text())[3]["test"])


@needs_data
@pytest.mark.parametrize(
    ("name", "key", "people", "count"), [("ilids-vid", "ilidsvid", 300, 42459), ("prid2011", "prid", 178, 38466)]
)
def test_video_benchmarks_have_the_official_splits(tmp_path, name, key, people, count):
    names = gzip.decompress((LAYOUTS / name / "files.txt.gz").read_bytes()).decode().split()
    folders = sorted({path.split("/")[3] for path in names})
    tree(tmp_path, names + ["prid_2011/multi_shot/cam_a/person_0201/0001.png"] * (key == "prid"))
    shutil.copytree(LAYOUTS / "ilids-vid/train-test people splits", tmp_path / "train-test people splits")
    official = scipy.io.loadmat(tmp_path / f"train-test people splits/train_test_splits_{key}.mat")["ls_set"]
    for split, row in enumerate(official):
        dataset = opened(tmp_path, split=split)
        assert people_of(dataset.query) == {folders[position - 1] for position in row[: people // 2]}
    assert (len(dataset.tracklets), sum(len(t.frames) for t in dataset.tracklets)) == (2 * people, count)
    if key == "prid":
        shutil.copy(LAYOUTS / name / "splits_prid2011.json", tmp_path)
        assert people_of(opened(tmp_path, split=9).query) == people_of(dataset.query)


@needs_data
def test_mars_keeps_its_queries_in_the_gallery(tmp_path):
    shutil.copytree(LAYOUTS / "mars/info", tmp_path / "info")
    (tmp_path / "info").chmod(0o755)
    (tmp_path / "bbox_train").mkdir()
    for half in ("train", "test"):
        rows = scipy.io.loadmat(tmp_path / f"info/tracks_{half}_info.mat")[f"track_{half}_info"].tolist()
        names = (f"{p:04}C{c}T{t:04}F{f:03}.jpg" for t, (a, b, p, c) in enumerate(rows) for f in range(1, b - a + 2))
        (tmp_path / f"info/{half}_name.txt").write_text("\n".join(names))
    dataset = opened(tmp_path)
    assert (len(dataset.train), len(dataset.gallery), len(dataset.query)) == (8298, 12180, 1980)
    assert (sum(t.junk for t in dataset.gallery), unmatched(dataset.test)) == (870, [])
    assert len(opened(tmp_path, test_share=0).train) == 8298 + 12180 - 870 - 3248


@needs_data
def test_pets09_gives_multi_frame_tracklets():
    dataset = opened(SHARED / "pets09")
    assert (len(people_of(dataset.tracklets)), sum(len(t.frames) for t in dataset.tracklets)) == (
        19,
        4650 - 174,
    )  # less the ignored
    assert dataset.testable
    assert min(len(tracklet.frames) for tracklet in dataset.tracklets) > 1
