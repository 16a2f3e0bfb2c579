"""Scratch folders, signals, full disks, and outputs that must not replace users' files."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from stand_ins import STORED_MODEL, StandIn, contents, picture, saved, stand_ins  # noqa: F401
from support import TINY, cli, frames

import keras_reid
from keras_reid import Gallery, InputError
from keras_reid.api.link_outputs import LinkOutputs
from keras_reid.errors import writing
from keras_reid.files import Scratch, atomic, file_digest, locked
from keras_reid.runtime import muted
from keras_reid.training.board import LossBoard

STOPPED_COMMAND = """
import os, pathlib, sys, time
from keras_reid.cli import commands, main
from keras_reid.files import Scratch, atomic

def work(values):
    crops = Scratch()
    (crops.path / "crop").write_text("person")
    with atomic(pathlib.Path("out/1")) as partial:
        partial.write_text("person")
        os.kill(os.getpid(), int(sys.argv[1]))
        time.sleep(60)

commands.COMMANDS["zoo"] = commands.COMMANDS["zoo"]._replace(run=work)
sys.exit(main.main(["zoo"]))
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def stop(number):
    return subprocess.run([sys.executable, "-c", STOPPED_COMMAND, str(int(number))], check=False).returncode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unwinds_and_leaves_nothing(temporary, tmp_path, number):
    assert stop(number) == 128 + number
    assert list(tmp_path.rglob("*")) == [temporary]


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize("then", ["any command", "delete"])
def test_what_a_kill_leaves_is_cleared_and_live_work_is_not(temporary, tmp_path, then, capsys):
    gallery = Gallery("gallery", StandIn())
    with Scratch() as live:
        assert stop(signal.SIGKILL) == -9
        assert list(contents(tmp_path).values()).count(b"person") == 2
        gallery.delete("ann") if then == "delete" else cli(capsys, "zoo")
        assert live.is_dir()
    assert list(temporary.iterdir()) == list(Path("out").iterdir()) == []


@pytest.mark.usefixtures("stand_ins")
def test_delete_names_the_crops_that_an_earlier_release_left(temporary):
    old = Path(tempfile.mkdtemp(prefix="keras_reid-"))
    saved(old / "0/7_000001.png", 0)
    assert f"{old} holds crops" in str(keras_reid.delete(Gallery("gallery", StandIn()).folder, person="ann"))


def test_a_lock_clears_only_dead_scratch_folders(tmp_path):
    mine = [saved(tmp_path / name, 0) for name in (".partial-download/a.png", "sub/.partial-notes.png")]
    old = Path(tempfile.mkdtemp(prefix=".partial-", dir=tmp_path))
    (old / "3").mkdir()
    with atomic(tmp_path / "sub/live") as live:
        live.write_text("another writer's")
        with locked(tmp_path):
            assert not old.exists()
    assert all(path.exists() for path in [*mine, tmp_path / "sub/live"])


def test_standard_error_comes_back_whichever_muted_block_ends_first(capfd):
    first, second = muted(), muted()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    os.write(2, b"hidden")
    second.__exit__(None, None, None)
    os.write(2, b"shown")
    assert capfd.readouterr().err == "shown"


@contextmanager
def files_of_at_most(size):
    """Writes fail as on a full disk, in C++ libraries too."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("format", ["savedmodel", "onnx", "preset"])
def test_a_full_disk_in_export_is_named_and_leaves_nothing(tmp_path, format):
    gallery = Gallery(tmp_path / "gallery", STORED_MODEL)
    gallery.add(frames(1), person="ann")
    values = {"gallery": gallery.folder} if format == "savedmodel" else {}
    with pytest.raises(OSError, match="new/lobby") as caught, files_of_at_most(100_000):
        keras_reid.export(STORED_MODEL, tmp_path / "new/lobby", format=format, **values)
    assert (caught.value.errno, (tmp_path / "new").exists()) == (errno.EFBIG, False)
    assert keras_reid.delete(gallery.folder, person="ann") == (1, [])


def test_a_full_disk_ends_tensorboards_logs_and_nothing_else(tmp_path, capsys):
    for room in (0, 500):  # for its first record, and for later ones
        with files_of_at_most(room):
            board = LossBoard(tmp_path / f"logs-{room}", "loss")
            for step in range(100):
                board.write(step, 1.0)
            board.close()
        assert capsys.readouterr().err.count(f"logs-{room}") == 1


@pytest.mark.parametrize(("room", "name"), [(100, "run.json"), (10_000, "stage-1"), (200_000, "model.safetensors")])
def test_a_full_disk_in_training_is_named_and_the_run_carries_on(network, tmp_path, capsys, room, name):
    with files_of_at_most(room):
        status, _, errors = cli(capsys, "train", data=network, out=tmp_path, stage=1, **TINY)
    assert (status, name in errors.splitlines()[-1], "Traceback" in errors) == (1, True, False), errors
    assert cli(capsys, "train", data=network, out=tmp_path, stage=1, **TINY)[0] == 0


def test_other_failures_are_not_taken_for_a_full_disk(tmp_path):
    with pytest.raises(RuntimeError, match="differs"), writing(tmp_path / "x"):
        raise RuntimeError("differs")
    with pytest.raises(OSError, match="No space left"), writing(tmp_path / "x"):
        raise RuntimeError("basic_ios::clear: iostream error")


@pytest.mark.usefixtures("stand_ins")
def test_faiss_answers_on_a_full_disk_and_past_a_short_index(capsys):
    gallery = Gallery("gallery", StandIn())
    gallery.add(map(picture, range(40)))
    with files_of_at_most(500):
        assert gallery.search(picture(3), engine="faiss")[0].hits[0].id == 4
    assert ("could not be kept" in capsys.readouterr().err, list(Path("gallery").glob("*.index"))) == (True, [])
    Gallery("gallery").search(picture(3), engine="faiss")
    [index] = Path("gallery").glob("*.index")
    index.write_bytes(index.read_bytes()[:500])
    assert Gallery("gallery").search(picture(3), engine="faiss")[0].hits[0].id == 4


def test_outputs_replace_their_own_kind_and_nothing_of_the_users(network, tmp_path):
    image, gallery = network / "001/cam1/0.png", tmp_path / "gallery"
    keras_reid.index(STORED_MODEL, image, gallery=gallery)
    writers = {
        "page.html": lambda path: keras_reid.find(gallery, image, report=path),
        "all.npz": lambda path: keras_reid.embed(STORED_MODEL, image, out=path),
    }
    for name, write in writers.items():
        write(tmp_path / name), write(tmp_path / name)
        with (tmp_path / name).open("wb") as file:
            np.savez(file, mine=[1])
        with pytest.raises(InputError, match=name):
            write(tmp_path / name)
        assert list(np.load(tmp_path / name)) == ["mine"]


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_a_contact_sheet_replaces_a_sheet_and_not_a_photograph(network, tmp_path, name, capsys):
    assert [cli(capsys, "inspect", data=network, out=tmp_path / name)[0] for _ in range(2)] == [0, 0]
    photograph = saved(tmp_path / name, 0).read_bytes()
    assert cli(capsys, "inspect", data=network, out=tmp_path / name)[0] == 2
    assert (tmp_path / name).read_bytes() == photograph


def test_evaluate_keeps_a_runs_metrics_and_users_files(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    before = contents(copy)
    for options in ({"ap": "trapezoid"}, {"precision": "bfloat16"}, {"rerank": True}):
        keras_reid.evaluate(copy, **options)
        with pytest.raises(InputError, match="holds a run"):
            keras_reid.evaluate(copy, out=copy, **options)
    assert before.items() < contents(copy).items()
    assert len(list(copy.glob("evaluations/*/metrics.json"))) == 3
    (tmp_path / "metrics.json").write_text('{"loss": 1}')
    with pytest.raises(InputError, match=r"metrics\.json"):
        keras_reid.evaluate(copy, out=tmp_path)


def link(folder, crops):
    """Write what link would for track 7 in some frames, as person 1."""
    with LinkOutputs(folder / "people", [folder / "door.txt"]).replacing() as (scratch, [tracks]):
        names = [saved(scratch / f"crops/1/7_{frame:06}.png", frame).relative_to(scratch) for frame in crops]
        (scratch / "manifest.csv").write_text("path,person\n" + "".join(f"{name},1\n" for name in names))
        tracks.write_text("".join(f"{frame},1,0,0,4,2\n" for frame in crops))


@pytest.mark.parametrize("release", ["this", "0.2.0"])
def test_link_replaces_only_what_it_wrote(tmp_path, release):
    link(tmp_path, [1, 2])
    if release == "0.2.0":
        (tmp_path / ".people.written.json").unlink()
        (tmp_path / "people/.manifest.sha256").write_text(file_digest(tmp_path / "people/manifest.csv"))
    mine = saved(tmp_path / "people/crops/1/mine.png", 0)
    link(tmp_path, [2, 3])
    assert sorted(path.name for path in mine.parent.iterdir()) == ["7_000002.png", "7_000003.png", "mine.png"]
    shutil.copy(tmp_path / "people/manifest.csv", tmp_path / "people/corrected.csv")
    before = contents(tmp_path)
    link(tmp_path, [2, 3])
    with pytest.raises(InputError, match=r"corrected\.csv names crops"):
        link(tmp_path, [3])
    assert contents(tmp_path) == before
    shutil.rmtree(tmp_path / "people")
    link(tmp_path, [3])
    (tmp_path / "door.txt").write_text("3,2,0,0,4,2\n")
    with pytest.raises(InputError, match=r"door\.txt"):
        link(tmp_path, [3])
