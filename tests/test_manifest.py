import csv
import io
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from PIL import Image
from support import cli, frames

from keras_reid import InputError
from keras_reid.data import tables
from keras_reid.data.manifest import read_manifest
from keras_reid.settings.commands import Link
from keras_reid.settings.parse import check, read_words
from keras_reid.settings.schema import Train

CLEAN = "path,person,camera\nsub/a.png,007,north\nsub/b.png,7,north\nsub/é.png,Zoë,süd\n"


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


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_manifest_size_is_limited(read, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 10)
    with pytest.raises(InputError, match="limit"):
        read(CLEAN * 10)


@pytest.mark.parametrize("name", ["Иван", "é", "李", "Ωμέγα", "Zoë", "Иван" * 3])
def test_a_short_utf8_manifest_is_utf8(read, name):
    assert read(f"path,person\nsub/a.png,{name}\n")[0].person == name


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ('path,note\nsub/a.png,\nsub/b.png,"tall\nsub/2.png,\n', 3),
        ('path,note\nsub/a.png,"tall\nsub/b.png,\nsub/2.png,6 ft 2"\n', 2),
        ('note;path\n"tall;sub/a.png\n2";sub/b.png\n', 2),
        ('path,note,camera\nsub/a.png,"tall,north', 2),
        ('path,"note\nsub/a.png,2"\nsub/b.png,\n', 1),
    ],
)
def test_a_stray_quote_is_refused_by_its_row(read, text, row):
    with pytest.raises(InputError, match=f"row {row}: a quote"):
        read(text)


@pytest.mark.parametrize("seed", range(25))
def test_any_table_that_a_csv_writer_saves_is_read_whole_or_refused(read, seed):
    random = Random(seed)
    encoding, delimiter = random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), random.choice(",;\t|")
    names = ["007", "Zoë", "Doe, J; Jr", 'the "tall" one', "a|b", *["Иван"] * (encoding != "cp1252")]
    rows = [
        {
            "path": f"sub/{random.choice(['a', 'b', 'é'])}.png",
            "person": random.choice(names),
            "camera": random.choice(names),
            "note": random.choice(["", "two\nlines, here", '6 ft 2"', "see\nb.png"]),
        }
        for _ in range(random.randint(1, 9))
    ]
    buffer, columns = io.StringIO(), random.sample(list(rows[0]), 4)
    writer = csv.DictWriter(buffer, columns, delimiter=delimiter, lineterminator=random.choice(["\n", "\r\n"]))
    writer.writeheader()
    writer.writerows(rows)
    text, expected = buffer.getvalue(), [(row["path"], row["person"], row["camera"]) for row in rows]
    assert [(t.name, t.person, t.camera) for t in read(text, encoding)] == expected
    for start in [match.end() for match in re.finditer(f"[\n{delimiter}]", text)]:
        with suppress(InputError):
            assert len(read(f'{text[:start]}"{text[start:]}', encoding)) == len(rows)


@pytest.mark.parametrize("kind", [str, Path])
def test_a_path_with_brackets_and_commas_is_one_path(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    given = {"video": "[cam1] lobby, east.mp4", "tracks": "[cam1] lobby, east.txt", "out": "[new] a, b.txt"}
    for name in (given["video"], given["tracks"], "b.mp4", "b.txt"):
        Path(name).touch()
    settings = check(Link, {key: kind(name) for key, name in given.items()})
    assert (settings.video, settings.tracks, settings.out) == tuple([name] for name in given.values())
    several = check(Link, {"video": given["video"] + ",b.mp4", "tracks": "[b.txt, c.txt]", "out": Path("x, y")})
    assert (several.video, several.tracks, several.out) == ([given["video"], "b.mp4"], ["b.txt", "c.txt"], ["x, y"])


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


def test_a_label_in_two_spellings_is_not_silently_two(tmp_path, capsys):
    (tmp_path / "a.png").touch()
    (path := tmp_path / "manifest.csv").write_text("path,person,camera\na.png,x,door\na.png,x,DOOR.\n")
    with pytest.raises(InputError, match=r"row 3: camera 'DOOR\.' is also written 'door'"):
        read_manifest(path)
    path.write_text("path,person\na.png,aB\na.png,Ab\n")
    assert [tracklet.person for tracklet in read_manifest(path)] == ["aB", "Ab"]
    assert "read as two people" in capsys.readouterr().err
