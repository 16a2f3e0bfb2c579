import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from kfp import local
from PIL import Image
from support import COMMAND, ROOT, TINY, cli, frames, same_arrays, words

import keras_reid
from keras_reid.exporting.versions import metadata_of, versions
from keras_reid.files import locked
from keras_reid.pipeline import code
from keras_reid.pipeline.definition import resolve, steps_of
from keras_reid.pipeline.kubeflow import kubeflow_pipeline
from keras_reid.pipeline.runner import run
from keras_reid.settings.parse import read_words

CUSTOM = """
from beside import scaled
from keras_reid.pipeline.artifacts import Blessing
from keras_reid.pipeline.component import Artifact, component

@component()
def margin(out: Artifact, blessing: Blessing, floor: float) -> None:
    out.write("margin", blessing.read("verdict")["rank1"] - scaled(floor))
"""


def ran(values, until="", status="ran"):
    return [outcome.step for outcome in run(values, until) if outcome.status == status]


@pytest.fixture(scope="module")
def first_run(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    data = shutil.copytree(network, folder / "data")
    Image.fromarray(frames(300)[0]).save(data / "000/cam1/extra.bmp")
    values = TINY | {"data": data, "out": folder / "out", "stage": "1..2", "descriptor.lomo": True}
    assert len(ran(values)) == 11
    return values, shutil.copytree(values["out"], folder / "untouched")


@pytest.fixture
def finished(first_run):
    """The settings of a pipeline that has run once, whatever other tests have done since."""
    values, untouched = first_run
    shutil.rmtree(values["out"])
    shutil.copytree(untouched, values["out"])
    return values


def served(values):
    return [metadata_of(version)["model"] for version in versions(values["out"] / "serving")]


def test_the_pipeline_gives_the_commands_model(finished, tmp_path):
    [model] = (finished["out"] / "steps").glob("model-*")
    assert same_arrays(keras_reid.load(model), keras_reid.train(**finished | {"out": tmp_path}))
    assert served(finished) == [keras_reid.load(model).fingerprint]


def test_a_second_run_does_no_work_and_loads_no_tensorflow(finished):
    script = "import sys; from keras_reid.cli.main import main; main(); assert 'tensorflow' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", script, "pipeline", *words(finished)], text=True)
    assert [line.split()[1] for line in output.splitlines()] == ["cached"] * 11


def test_one_changed_image_of_the_same_size_and_time_is_noticed(finished):
    path = finished["data"] / "000/cam1/extra.bmp"
    original, times = path.read_bytes(), path.stat()
    path.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    try:
        assert "stage1" in ran(finished | {"dry_run": True}, status="would run")
    finally:
        path.write_bytes(original)
    assert ran(finished | {"dry_run": True}, status="would run") == []


def test_a_worse_candidate_is_not_pushed_and_nothing_is_retrained(finished, capsys):
    before = served(finished)
    status, output, errors = cli(capsys, "pipeline", **finished | {"metric.size": 4})
    assert (status, served(finished)) == (3, before)
    assert "the candidate is worse than version 1" in errors
    assert ("stage2: cached" in output, "metric: ran (changed: metric.size" in output) == (True, True)


def test_push_survives_a_full_disk_then_lineage_and_rollback(finished, capsys, monkeypatch):
    values, serving = finished | {"metric.size": 4, "tolerance": 100}, finished["out"] / "serving"

    def half_copied(source, target):
        target.mkdir()
        shutil.copy(source / "saved_model.pb", target)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copytree", half_copied)
        status, _, errors = cli(capsys, "pipeline", **values)
    assert (status, "No space" in errors, len(served(values))) == (1, True, 1)
    assert (ran(values), ran(values), len(served(values))) == (["push"], [], 2)
    steps = yaml.safe_load(cli(capsys, "lineage", serving=serving)[1])["steps"]
    assert (steps["metric"]["settings"]["metric"]["size"], steps["train_examples"]["settings"]["data"]) == (
        4,
        str(values["data"]),
    )
    assert cli(capsys, "rollback", serving=serving)[1].strip().endswith("1")
    assert "rolled back" in cli(capsys, "pipeline", **values)[2]
    assert cli(capsys, "rollback", serving=serving)[0] == 2


def test_a_users_component_is_typed_cached_and_runs_before_the_push(finished, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(CUSTOM)
    (tmp_path / "beside.py").write_text("from deeper.units import scaled")
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper/units.py").write_text("def scaled(x): return x")
    step = {"component": f"{tmp_path}/mine.py:margin", "blessing": "blessing", "floor": "1000"}
    values = finished | {"steps": {"margin": step}}
    assert list(steps_of(resolve(values)))[-1] == "push"
    assert ("margin" in ran(values), ran(values)) == (True, [])
    assert json.loads(next((finished["out"] / "steps").glob("margin-*/margin.json")).read_text()) < -899
    (tmp_path / "deeper/units.py").write_text("def scaled(x): return 2 * x")
    assert ran(values | {"dry_run": True}, status="would run") == ["margin", "push"]
    wrong = {f"steps.margin.{key}": value for key, value in (step | {"blessing": "model"}).items()}
    assert "must be Blessing, but model makes TrainedModel" in cli(capsys, "pipeline", **finished | wrong)[2]


def test_a_change_in_the_code_behind_a_built_in_component_is_noticed(finished, tmp_path, monkeypatch):
    package = shutil.copytree(code.PACKAGE, tmp_path / "keras_reid", ignore=shutil.ignore_patterns("presets"))
    with (package / "metric/solvers.py").open("a") as file:
        file.write("RIDGE = 1")
    edited = code._package_digest(package)
    monkeypatch.setattr(code, "_package_digest", lambda _: edited)
    assert "changed: code" in next(run(finished | {"dry_run": True})).detail


def test_a_file_put_among_a_steps_output_is_kept(finished, tmp_path):
    (tmp_path / "mine.yaml").write_text("min_rank1: 0\n")
    [checks] = finished["out"].glob("steps/checks-*")
    (checks / "notes.txt").write_text("mine")
    outcomes = keras_reid.run_pipeline(tmp_path / "mine.yaml", **finished)
    assert [outcome.step for outcome in outcomes if outcome.status != "cached"] == ["checks"]
    assert [path.read_text() for path in finished["out"].rglob("notes.txt")] == ["mine"]
    assert "checks" in keras_reid.lineage(finished["out"] / "serving")["steps"]


def test_a_second_runner_is_refused(finished, capsys):
    with locked(finished["out"]):
        assert "Another process" in cli(capsys, "pipeline", **finished)[2]


def test_a_kill_and_a_full_disk_in_training_change_no_result(finished, tmp_path, monkeypatch):
    values = finished | {"out": tmp_path, "checkpoint_seconds": 0}
    with subprocess.Popen([*COMMAND, "pipeline", *words(values)]) as process:
        while not list(tmp_path.glob("steps/stage1-*/*.safetensors")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -9

    def half_written(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", half_written)
        ran(values)
    ran(values, until="model")
    assert [json.loads(next(tmp_path.glob("steps/model-*/fingerprint.json")).read_text())] == served(finished)


def test_kubeflow_compiles_and_its_tasks_run_locally(finished, tmp_path, capsys, monkeypatch):
    assert cli(capsys, "pipeline", kubeflow=tmp_path / "k.yaml", **finished)[0] == 0
    assert len(next(yaml.safe_load_all((tmp_path / "k.yaml").read_text()))["root"]["dag"]["tasks"]) == 11
    settings = resolve(finished | {"out": tmp_path / "out"})
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kfp"))
    kubeflow_pipeline(settings, list(steps_of(settings))[:4])()
    assert ran(finished | {"out": tmp_path / "out", "dry_run": True}, status="cached")[-1] == "stage1"


@pytest.mark.parametrize("name", [path.name for path in sorted((ROOT / "pipelines").iterdir())])
def test_shipped_definitions_are_valid_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(steps_of(resolve(read_words([f"pipelines/{name}"]))))[-1] == "push"
