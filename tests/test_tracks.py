"""Track files are read as they were meant, or refused with the cause."""

from random import Random

import pytest

from keras_reid import InputError
from keras_reid.video.tracks import Box, read_tracks, relabelled

TRACKS = "1,3,10.5,20,30,40,-1,-1,-1,-1\n2,3,11,21,30,40,-1,-1,-1,-1\n"
SUPERVISION = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="lobby.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_tracks(tmp_path / name)

    return read


def rows(*endings):
    return "".join(f"1,{track},50,1,9,20,{ending}\n" for track, ending in enumerate(endings, 1))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TRACKS.replace("\n", "\r\n\r\n"),
        TRACKS.replace(",", ";").replace(".", ","),
        TRACKS.replace(",", " "),
        "Lobby tracks, 1 March 2026\n" + TRACKS,
        "frame,id,left,top,width,height\n" + TRACKS.replace(",", ", "),
        "# <frame>, <id>, <bb_left>, <bb_top>, <bb_width>, <bb_height>, <conf>, <x>, <y>, <z>\n" + TRACKS,
        "frame,id,x1,y1,x2,y2\n1,3,10.5,20,40.5,60\n2,3,11,21,41,61\n",
        "frame,id,x0,y0,x1,y1\n0,3,10.5,20,40.5,60\n1,3,11,21,41,61\n",
        ",Track ID,Frame,cx,cy,w,h\n0,3.0,1,25.5,40,30,40\n1,3.0,2,26,41,30,40\n",
        SUPERVISION + "9.5,19,39.5,59,0,0.9,3,person,0\n10,20,40,60,0,0.8,3,person,1\n1,1,5,5,0,0.3,,person,1\n",
    ],
)
def test_track_files_as_people_save_them(read, text):
    assert read(text) == [Box(1, 3, 10.5, 20, 30, 40), Box(2, 3, 11, 21, 30, 40)]


@pytest.mark.parametrize(
    ("name", "text", "counted"),
    [
        ("lobby.txt", rows("1,1,0.5", "0,1,1", "1,3,1"), [1]),
        ("lobby.txt", rows("0,1,-1", "1,1,-1"), [1, 2]),
        ("lobby.txt", rows("0,1,1", "0.8,1,1", "1,2,1"), [1, 2, 3]),
        ("gt.txt", rows("1,-4.1,7,0", "0,2,3,0"), [1]),
        ("gt.txt", rows("1,1", "1,3", "0,1"), [1]),
        ("lobby.txt", rows("1,-1,-1,-1", "0,-1,-1,-1"), [1]),
        ("tracker.txt", rows("1,-1,-1,-1", "0,-1,-1,-1"), [1, 2]),
        ("lobby.txt", rows("0,-1,-1,-1", "0,-1,-1,-1"), [1, 2]),
        ("lobby.csv", "frame,id,x,y,w,h,score,class_id\n" + rows("1,2", "1,0"), [2]),
        ("lobby.csv", "frame,id,x,y,w,h,label\n" + rows("car", "Person"), [2]),
        ("lobby.txt", "frame,id,left,top,width,height\n" + rows("1,1,0.5", "0,1,1"), [1]),
        ("lobby.txt", "1,1,50,1,0,20\n1,2,50,1,9,20\n", [2]),
    ],
)
def test_the_file_decides_which_rows_count_and_the_rest_are_reported(read, capsys, name, text, counted):
    boxes = read(text, name)
    assert [box.track for box in boxes if box.considered] == counted
    passed_over = len(boxes) - len(counted)
    assert (f"{passed_over} of {len(boxes)} rows were passed over" in capsys.readouterr().err) == bool(passed_over)


def test_labels_txt_names_the_classes(read, tmp_path):
    (tmp_path / "labels.txt").write_text("car\nperson\n")
    assert [box.considered for box in read(rows("1,1,1", "1,2,1"), "gt.txt")] == [False, True]
    (tmp_path / "labels.txt").write_text("car\nshopper\n")
    with pytest.raises(InputError, match="car, shopper, and none is 'person'"):
        read(rows("1,1,1", "1,2,1"), "gt.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,1,1,9,9\n1,x,1,1,9,9\n1,1,1,1,9,9\n1,1,1,1,9,9\n", r"(?s)row 1: frames count.*row 2.*row 4: id 1 is"),
        ("1,-1,1,1,9,9\n1,-1,5,5,9,9\n", "Run a tracker"),
        ("1,7.65587E+18,1,1,9,9\n", "lost its last digits"),
        ("1 4 0 113 17 64 128 -1 -1\n1 4 1 114 17 64 128 -1 -1\n", "AI City"),
        ("0 0.5 0.5 0.1 0.3 7\n", "YOLO"),
        ("1,1,0.5,0.5,0.1,0.3\n", "shares of the picture"),
        (SUPERVISION.replace(",frame_index", "") + "1,1,9,9,0,0.9,3,person\n", "names no frame"),
        ("a,b,c,d,e,f\n1,1,1,1,9,9\n", "names no frame and no id and no box"),
        ("camera,id,frame,x,y,w,h\n1,1,1,1,1,9,9\n2,1,2,1,1,9,9\n", "several cameras"),
        ("".join(f"{n},1,{10 * n},5,{10 * n + 30},90\n" for n in range(1, 9)), "corners"),
        ('frame,id,x,y,w,h,note\n1,1,1,1,9,9,\n2,1,1,1,9,9,"a\n3,1,1,1,9,9,2"\n', "row 3: a quote"),
        ("1,1,1,1\n" + TRACKS, "row 1: it has 4 cells"),
        ('1,1,"1,009",1,9,9\n', "thousands or a decimal"),
        ("", "no row"),
    ],
)
def test_unclear_track_files_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("seed", range(40))
def test_any_boxes_survive_any_form_and_new_ids(read, tmp_path, seed):
    random = Random(seed)
    ids = random.sample([0, 1, 7655866212567482369, 7655866212567482370, 2**64 - 1], 3)
    boxes = [
        Box(frame, track, *(random.randint(-20, 2000) / 4 for _ in "xy"), *(random.randint(8, 800) / 4 for _ in "wh"))
        for frame in random.sample(range(1, 99), 4)
        for track in ids
    ]
    form = random.choice(["x y w h", "x1 y1 x2 y2", "cx cy w h", "left top right bottom"])
    has_header = form != "x y w h" or random.random() < 0.5
    names = ["frame", "id", *form.split(), "conf"]
    names = random.sample(names, len(names)) if has_header else names
    table = [names] * has_header
    for frame, track, x, y, w, h, _ in boxes:
        values = {"x2": x + w, "right": x + w, "y2": y + h, "bottom": y + h, "cx": x + w / 2, "cy": y + h / 2}
        values |= {
            "frame": frame,
            "id": track,
            "w": w,
            "h": h,
            "conf": random.choice([0, 1, 0.5]) if frame % 2 else 0.5,
        }
        table.append([str(values.get(name, x if name in ("x", "x1", "left") else y)) for name in names])
    delimiter = random.choice([",", ", ", ";", "\t", " "])
    text = random.choice(["\n", "\r\n"]).join(map(delimiter.join, table))
    assert (
        read(text.replace(".", ",") if delimiter == ";" else text, encoding=random.choice(["utf-8", "utf-16"])) == boxes
    )
    new = {track: number for number, track in enumerate(ids)}
    assert read(relabelled(tmp_path / "lobby.txt", new)) == [box._replace(track=new[box.track]) for box in boxes]


def test_a_point_that_may_mark_thousands_is_refused(read):
    with pytest.raises(InputError, match=r"row 2: '1\.100' may be thousands"):
        read("1;3;990,5;20;30;40\n2;3;1.100;20;30;40\n")
    assert read("1 3 1.100 20.500 30 40\n") == [Box(1, 3, 1.1, 20.5, 30, 40)]
