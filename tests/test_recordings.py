"""Cameras, tracks and frames keep their identity."""

import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import yaml
from PIL import Image
from stand_ins import entries
from support import TINY, cli, record

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.data.images import read_image
from keras_reid.datasets import read_dataset
from keras_reid.settings.schema import Source
from keras_reid.video.cameras import camera_of

LENGTH = 20


def tracklets(path, **values):
    return read_dataset(Source(data=str(path), **values)).tracklets


def recording(path, person):
    """Write one person's visit, as track 1, to a video and the track file beside it."""
    path = Path(path)
    record(path.with_name("new"), {1: (person, 0, 0)})
    path.with_name("new").joinpath("video.mkv").replace(path)
    path.with_name("new").joinpath("tracks.txt").replace(path.with_suffix(".txt"))
    path.with_name("new").rmdir()


def grey(number):
    return np.full((64, 64, 3), 10 * number, np.uint8)


def boxes_in(path, frames):
    path.write_text("".join(f"{frame},1,9,9,16,32\n" for frame in frames))


def counter(path, codec, stamps=range(LENGTH), damaged=(), dropped=(), boxes=LENGTH):
    """Write a video whose brightness is each frame's number, and a box in each of the first frames."""
    with av.open(str(path), "w") as container:
        pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream, packets = container.add_stream(codec, 25, width=64, height=64, pix_fmt=pixels), []
        for number, stamp in enumerate(stamps, 1):
            frame = av.VideoFrame.from_ndarray(grey(number), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            packets += stream.encode(frame)
        for number, packet in enumerate(packets + stream.encode(None), 1):
            if number in damaged:
                packet.update(b"\7" * packet.size)
            if number not in dropped:
                container.mux(packet)
    boxes_in(path.with_suffix(".txt"), range(1, boxes + 1))
    return path


def shown(path, **values):
    """Return, by each crop's frame number, the number that its picture shows."""
    dataset = read_dataset(Source(data=str(path), **values))
    return {int(crop[-10:-4]): round(read_image(crop).mean() / 10) for crop in dataset.tracklets[0].frames}


@pytest.mark.parametrize(
    ("path", "camera"),
    [
        ("door/0900.avi", "door"),
        ("door/2026-03-01/09-00-00.mp4", "door"),
        ("door/2026/03/01/clip2.mp4", "door"),
        ("monday/door.mp4", "door"),
        ("door_20260301T090000Z.mp4", "door"),
        ("door/AVCHD/BDMV/STREAM/00001.MTS", "door"),
        ("c001/vdo.avi", "c001"),
        ("train/MOT17-02/img1", "MOT17-02"),
        ("cam2.mp4", "cam2"),
        ("2.mp4", "2"),
    ],
)
def test_a_camera_is_the_same_from_every_folder_above(path, camera):
    video = Path("/site/nvr", path)
    assert {camera_of(video, root) for root in [None, *video.parents[: path.count("/") + 1]]} == {camera}


def test_more_recordings_add_only_their_own_tracks(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for person, name in enumerate(["door/0900", "door/1000", "hall/0900", "hall/1000"]):
        recording(f"nvr/{name}.mkv", person)
    assert keras_reid.index(model, "nvr/door/0900.mkv", gallery="g") == 1
    assert keras_reid.index(data="nvr", gallery="g") == 3
    before = entries(Gallery("g"))
    recording("nvr/back/0900.mkv", 4)
    recording("nvr/back/0300.mkv", 4)
    Path("nvr/back/0300.txt").write_text("")
    assert [keras_reid.index(data=data, gallery="g") for data in ("nvr/hall", "nvr")] == [0, 1]
    assert entries(Gallery("g"))[:4] == before
    recording("nvr/door/0900.mkv", 5)  # the next day
    assert keras_reid.index(data="nvr/door/0900.mkv", gallery="g", camera="front") == 1
    found = entries(Gallery("g"))
    assert [entry.camera for entry in found] == ["door", "door", "hall", "hall", "back", "front"]
    assert len({entry.person for entry in found}) == 6


def test_tracks_indexed_under_the_earlier_rules_are_not_doubled(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(Path("door"), {1: (1, 0, 0), 2: (2, 0, 1)})
    Path("door/gt.txt").write_text(Path("door/tracks.txt").read_text().replace("0.90", "0", 1).replace("0.90", "1"))
    assert keras_reid.index(model, "door", gallery="g", data_rules=1) == 2
    assert [entry.person for entry in entries(Gallery("g"))] == ["video:1", "video:2"]
    assert [keras_reid.index(data=Path("door").absolute(), gallery="g") for _ in range(2)] == [0, 0]
    assert [(e.person, e.camera) for e in entries(Gallery("g"))] == [(t.person, "door") for t in tracklets("door")]


def test_a_run_from_before_data_rules_trains_on(tmp_path):
    record(tmp_path / "door", {track: (track, track // 4 * 6, track % 4) for track in range(8)})
    keras_reid.train(tmp_path / "door", out=tmp_path / "run", stage=1, data_rules=1, **TINY)
    config = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
    del config["data_rules"], config["camera"]
    (tmp_path / "run/config.yaml").write_text(yaml.safe_dump(config))
    assert len(keras_reid.train(out=tmp_path / "run", stage=2).card.stages) == 2


@pytest.mark.parametrize("name", ["a.MTS", "a.m2ts", "a.h264", "a.mp4", "a.avi", "a.mkv"])
def test_every_container_gives_every_frame(tmp_path, name):
    assert shown(counter(tmp_path / name, "libx264")) == {number: number for number in range(1, LENGTH + 1)}


@pytest.mark.parametrize("boxes", [12, LENGTH])
@pytest.mark.parametrize("loss", ["damaged", "dropped"])
@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.avi", "mpeg4"), ("a.mkv", "mjpeg")])
def test_frames_keep_their_numbers_after_a_lost_packet(tmp_path, capsys, name, codec, loss, boxes):
    found = shown(counter(tmp_path / name, codec, boxes=boxes, **{loss: [6]}))
    assert list(found) == [number for number in range(1, boxes + 1) if number != 6]
    assert all(abs(number - picture) <= (codec != "mjpeg") for number, picture in found.items())
    assert found[boxes] == boxes or codec != "mjpeg"
    assert f"1 of {boxes} boxes were passed over" in capsys.readouterr().err


def test_damage_at_either_end_costs_only_its_own_frames(tmp_path):
    assert shown(counter(tmp_path / "a.avi", "mjpeg", damaged=[1])) == {n: n for n in range(2, LENGTH + 1)}
    assert shown(counter(tmp_path / "b.mkv", "ffv1", damaged=[LENGTH])) == {n: n for n in range(1, LENGTH)}


def test_damage_with_no_time_stamps_is_refused(tmp_path):
    with pytest.raises(InputError, match="damaged near frame"):
        shown(counter(tmp_path / "a.avi", "libx264", damaged=[6]))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("stamps", [[*range(8), *range(90, 102)], np.cumsum([1, 3, 2, 1] * 5).tolist()])
def test_frames_at_an_uneven_rate_are_counted(tmp_path, name, stamps):
    assert shown(counter(tmp_path / name, "libx264", stamps, boxes=15)) == {n: n for n in range(1, 16)}


@pytest.mark.parametrize(
    ("name", "missing"),
    [("{:06}".format, 3), ("{:06}".format, 1), (lambda n: f"cam1_{n - 1}", 3), (lambda n: f"IMG_{n + 4500}", 3)],
)
def test_images_are_frames_by_their_numbers(tmp_path, name, missing):
    (tmp_path / "img1").mkdir()
    numbers = [number for number in range(1, 9) if number != missing]
    for number in numbers:
        Image.fromarray(grey(number)).save(tmp_path / f"img1/{name(number)}.png")
    shutil.copy(tmp_path / f"img1/{name(2)}.png", tmp_path / f"img1/{name(2)} - Copy.png")
    boxes_in(tmp_path / "gt.txt", range(1, 9))
    assert shown(tmp_path) == {number: number for number in numbers}


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_turns_and_mirrors(tmp_path, turns, mirrored):
    picture = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = container.add_stream("png", 25, width=24, height=16, pix_fmt="rgb24")
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        for frame in (av.VideoFrame.from_ndarray(picture, "rgb24"), None):
            container.mux(stream.encode(frame))
    (tmp_path / "a.txt").write_text("1,1,1,1,24,24\n")
    dataset, expected = read_dataset(Source(data=str(tmp_path))), np.rot90(picture, turns)
    np.testing.assert_array_equal(read_image(dataset.tracklets[0].frames[0]), expected[:, :: -1 if mirrored else 1])


def test_inspect_shows_how_boxes_were_read(tmp_path, capsys):
    counter(tmp_path / "a.avi", "mjpeg")
    (tmp_path / "a.txt").write_text("1,1,40,10,56,50\n")
    output = cli(capsys, "inspect", data=tmp_path)[1]
    for part in ("width, height for want of a header", "56 wide and 50 high", "100% of boxes", "x1,y1,x2,y2"):
        assert part in output


def test_yolo_labels_are_named(tmp_path):
    counter(tmp_path / "a.avi", "mjpeg").with_suffix(".txt").unlink()
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a_1.txt").write_text("0 0.5 0.5 0.1 0.3 7\n")
    for values in ({}, {"tracks": str(tmp_path / "labels")}):
        with pytest.raises(InputError, match="YOLO labels"):
            tracklets(tmp_path, **values)
