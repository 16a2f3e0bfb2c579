import numpy as np
import pytest
from PIL import Image
from support import cli, frames, record

import keras_reid
from keras_reid import InputError
from keras_reid.association.linking import Likeness, mend, reidentify
from keras_reid.association.motion import continuing, returning, simultaneous
from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.images import read_image
from keras_reid.data.records import people_of
from keras_reid.datasets import read_dataset
from keras_reid.settings.schema import Source
from keras_reid.video.tracks import Box, read_tracks


def test_crops_match_boxes_from_video_and_from_frames(tmp_path):
    pictures = record(tmp_path / "north", {1: (5, 0, 2)})
    (tmp_path / "south/img1").mkdir(parents=True)
    for number, picture in enumerate(pictures, 1):
        Image.fromarray(picture).save(tmp_path / f"south/img1/{number}.png")
    (tmp_path / "south/gt.txt").write_text("10,1,-9.4,101,200,50\n")
    dataset = read_dataset(Source(data=str(tmp_path)))
    north, south = dataset.tracklets
    np.testing.assert_array_equal([read_image(frame) for frame in north.frames], frames(5, count=6))
    assert read_image(south.frames[0]).shape == (28, 190, 3)
    assert [(t.camera, t.first_frame, t.last_frame) for t in dataset.tracklets] == [("north", 1, 6), ("south", 10, 10)]
    assert len(people_of(dataset.tracklets)) == len({t.recording for t in dataset.tracklets}) == 2
    assert people_of(read_dataset(Source(data=str(tmp_path), global_ids=True)).tracklets) == {"1"}
    (tmp_path / "south/gt.txt").write_text("13,1,1,1,9,9\n")
    with pytest.raises(InputError, match="ends at 12"):
        read_dataset(Source(data=str(tmp_path)))


def link_tracks(likeness, apart, near, rate):
    return reidentify(likeness, apart, mend(likeness, apart, near, rate), rate)


def walk(frames, start=0.0):
    """A track of a person 100 high, who is at `start` in frame 0 and walks 10 a frame."""
    return [Box(frame, 0, start + 10 * frame, 0, 40, 100) for frame in frames]


@pytest.mark.parametrize("seed", range(8))
def test_simultaneous_tracks_are_never_joined_even_through_a_third(seed):
    random = np.random.default_rng(seed)
    tracks = [walk(range(start, start + 8)) for start in random.integers(50, size=7)]
    apart = simultaneous([0] * 7, tracks)
    likeness = Likeness(np.zeros((7, 4), "float32"), np.zeros_like(apart), Calibration())
    people = link_tracks(likeness, apart, continuing([0] * 7, tracks) & bool(seed % 2), 0.1)
    assert not (apart & (people[:, None] == people)).any()
    assert apart.any()
    assert len(set(people)) < 7


def test_a_track_that_continues_another_needs_less_likeness():
    tracks = [
        walk(range(10)),
        walk(range(15, 25)),
        walk(range(15, 25), 900),
        walk(range(200, 210)),
        walk(range(15, 25)),
    ]
    cameras, calibration = [0, 0, 0, 0, 1], Calibration()
    near, apart = continuing(cameras, tracks), simultaneous(cameras, tracks)
    assert np.argwhere(near).tolist() == [[0, 1], [1, 0]]
    equally_alike = np.eye(5, dtype="float32") * (calibration.threshold(0.05) / 2) ** 0.5
    people = link_tracks(Likeness(equally_alike, apart, calibration), apart, near, 0.1)
    assert (people[0] == people[1], len(set(people))) == (True, 4)


def test_leaving_the_picture_is_told_from_being_lost_in_it():
    lost, found, leaves, enters = walk(range(20)), walk(range(25, 40)), walk(range(45, 76)), walk(range(80, 99), -800)
    returns = returning([0] * 4, [lost, found, leaves, enters], [(100, 800)])
    assert np.argwhere(np.triu(returns)).tolist() == [[0, 3], [1, 3], [2, 3]]


def test_link_joins_tracks_and_writes_labels_to_correct(run, tmp_path, capsys):
    record(tmp_path / "a", {7: (1, 0, 0), 8: (2, 0, 1), 9: (1, 6, 2), 10: (3, 6, 3)})
    record(tmp_path / "b", {7: (2, 0, 0), 8: (4, 6, 0)}, camera=1)
    inputs = {
        key: ",".join(str(tmp_path / camera / name) for camera in "ab")
        for key, name in (("video", "video.mkv"), ("tracks", "tracks.txt"))
    }
    assert cli(capsys, "link", model=run, out=tmp_path / "out", **inputs)[0] == 0
    before, after = (read_tracks(tmp_path / name) for name in ("a/tracks.txt", "out/a.txt"))
    assert [box._replace(track=0) for box in before] == [box._replace(track=0) for box in after]
    assert [box.track for box in after[::6]] == [1, 2, 1, 3]
    assert [box.track for box in read_tracks(tmp_path / "out/b.txt")[::6]] == [2, 4]
    manifest = tmp_path / "out/people/manifest.csv"
    assert keras_reid.inspect(manifest).counts["all"] == {"people": 4, "cameras": 2, "tracklets": 6, "frames": 36}
    assert len(list((tmp_path / "out/people/sheets").iterdir())) == 4
    corrected = manifest.read_bytes().replace(b",4,b,", b",3,b,")
    manifest.with_name("manifest-corrected.csv").write_bytes(corrected)
    assert cli(capsys, "link", model=run, out=tmp_path / "out", **inputs)[0] == 0
    assert keras_reid.inspect(manifest.with_name("manifest-corrected.csv")).counts["all"]["people"] == 3
    manifest.write_bytes(corrected)
    assert "your own changes" in cli(capsys, "link", model=run, out=tmp_path / "out", **inputs)[2]
    assert "overwrite an input" in cli(capsys, "link", model=run, out=inputs["tracks"], **inputs)[2]
