import pytest
from PIL import Image
from support import cli, frames

from keras_reid import InputError
from keras_reid.data import tables
from keras_reid.data.manifest import read_manifest
from keras_reid.settings.parse import check, read_words
from keras_reid.settings.schema import Train
from keras_reid.video.tracks import read_tracks

CLEAN = "path,person,camera\nsub/a.png,007,north\nsub/b.png,7,north\nsub/é.png,Zoë,süd\n"
TRACKS = "1,3,10.5,20,30,40,-1,-1,-1,-1\n2,3,11,21,30,40,-1,-1,-1,-1\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a", "b", "é", "2", "10"):
        Image.fromarray(frames(0)[0]).save(tmp_path / f"sub/{name}.png")

    def read(text, encoding="utf-8", **options):
        (tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "m.csv", **options)

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("path,person,camera", " Path , PERSON,Camera "), "utf-8"),
        ("Lobby cameras, March\n\n" + CLEAN.replace("\n", "\n,,\n"), "utf-8"),
        (CLEAN.replace("\n", ",note\n"), "utf-8"),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.replace("é", "e\u0301").replace("ë", "e\u0308"), "utf-8"),
    ],
)
def test_manifests_as_spreadsheets_save_them(read, text, encoding):
    expected = read(CLEAN)
    assert [tracklet.person for tracklet in expected] == ["007", "7", "Zoë"]
    assert [(t.frames, t.person, t.camera) for t in read(text, encoding)] == [
        (t.frames, t.person, t.camera) for t in expected
    ]


def test_rows_group_into_tracklets_in_natural_order(read):
    text = "path,person,tracklet,time\nsub/10.png,a,1,\nsub/a.png,b,1,\nsub/2.png,a,1,2026-01-01T02:00+02:00\n"
    first, second = read(text)
    assert (first.name, len(first.frames), first.time) == ("sub/2.png", 2, "2026-01-01T00:00:00+00:00")
    assert second.person == "b"


def test_every_problem_is_reported_at_once(read):
    text = "path,person,split,time\nsub/gone.png,a,train,\nsub/a.png,,train,\n\nsub/b.png,b,val,01/02/2026\n"
    with pytest.raises(InputError) as error:
        read(text, need_people=True)
    for part in ("row 2: there is no file", "row 3: 'person' is empty", "row 5: split 'val'", "row 5: time"):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("path\n", "no rows"),
        ("path,camera_id\nsub/a.png,1\n", "rename column"),
        ("path,person\nsub/a.png,Doe, J\n", "more cells"),
    ],
)
def test_unclear_manifests_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_manifest_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TRACKS.replace("\n", "\r\n\r\n"),
        TRACKS.replace(",", ";").replace(".", ","),
        TRACKS.replace(",", " "),
        "frame,id,left,top,width,height\n" + TRACKS.replace(",", ", "),
    ],
)
def test_track_files_as_people_save_them(tmp_path, text):
    (tmp_path / "t.txt").write_text(text, encoding="utf-8")
    assert [box[:7] for box in read_tracks(tmp_path / "t.txt")] == [
        (1, 3, 10.5, 20, 30, 40, True),
        (2, 3, 11, 21, 30, 40, True),
    ]


def test_ground_truth_flags_and_bad_tracks(tmp_path):
    path = tmp_path / "gt.txt"
    path.write_text("1,1,1,1,9,9,1,1,0.5\n1,2,1,1,9,9,0,1,1\n1,3,1,1,9,9,1,3,1\n")
    assert [box.considered for box in read_tracks(path)] == [True, False, False]
    path.write_text("0,1,1,1,9,9\n1,-1,1,1,9,9\n1,1,1,1,9,9\n1,1,1,1,9,9\n")
    with pytest.raises(InputError, match=r"(?s)row 1: frames count.*row 2: id -1.*row 4: id 1 is already"):
        read_tracks(path)


def test_yaml_then_words(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text(
        "out: 007\ndata: no\ntraining:\n  people: 8\n  rates: [1e-3, 1, 1, 1]\nmetric.size: 64\n", "utf-8-sig"
    )
    settings = check(Train, read_words([str(path), "training.people=6", "descriptor.taps=[a,b]"]))
    assert (settings.out, settings.data, settings.training.people, settings.metric.size) == ("007", "no", 6, 64)
    assert (settings.training.rates[0], settings.descriptor.taps) == (0.001, ["a", "b"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2\n", "duplicate key"),
        ("a: [\n", "line 2"),
        ("- 1\n", "key: value"),
        ("backbone: vgg16\n", "network.backbone"),
    ],
)
def test_bad_yaml(tmp_path, capsys, text, cause):
    (tmp_path / "s.yaml").write_text(text)
    status, _, errors = cli(capsys, "train", tmp_path / "s.yaml")
    assert (status, cause in errors) == (2, True)


@pytest.mark.parametrize("arguments", [("--data", "x"), (".",)])
def test_a_flag_or_a_bare_folder_is_told_the_form(capsys, arguments):
    status, _, errors = cli(capsys, "train", *arguments)
    assert (status, "Write key=value" in errors) == (2, True)
