"""The manual's examples, run page by page on synthetic people with a tiny default recipe."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from support import ROOT, TINY, cli, record, rows_of, write_manifest

from keras_reid.cli.commands import COMMANDS
from keras_reid.settings.parse import check, read_words
from keras_reid.settings.recipe import RECIPES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These name the shipped ResNet-50, or a served history. Their settings are checked; test_pipeline.py runs pipelines.
TOO_LARGE = re.compile(r"resnet50-cuhk01|^pipeline|^lineage|^rollback|^link(?!.*model=)")


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("keras_reid ")]


@pytest.fixture
def home(network, tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    Path("tiny.yaml").write_text(yaml.safe_dump(TINY | {"training.validation_share": 0.3}))
    monkeypatch.setitem(RECIPES, "default", tmp_path / "tiny.yaml")
    for name in ("my_cameras", "moved_cameras", "cuhk01"):
        Path(name).symlink_to(network)
    Path("today").symlink_to(network / "001/cam1")
    for name in ("a", "b", "c", "someone", "visitor"):
        shutil.copy(network / "001/cam1/0.png", f"{name}.jpg")
    Path("staff").mkdir()
    rows = [row | {"camera": {"cam1": "door", "cam2": "hall"}[row["camera"]]} for row in rows_of(network)[:40]]
    write_manifest(Path("staff/manifest.csv"), rows)
    for camera, name in enumerate(("lobby", "door", "hall")):
        visits = {person: (person, 6 * (person // 4), person % 4) for person in range(8)}
        record(Path("recordings", name), visits, camera)
        shutil.copy(f"recordings/{name}/video.mkv", f"{name}.mp4")
        shutil.copy(f"recordings/{name}/tracks.txt", f"{name}.txt")


def test_every_command_is_shown_with_valid_settings():
    shown = [command for page in PAGES for _, block in blocks(page) for command in commands(block)]
    assert {name for name, *_ in shown} == set(COMMANDS)
    for name, *arguments in shown:
        check(COMMANDS[name].schema, read_words([word for word in arguments if word != "--help"]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.usefixtures("home")
@pytest.mark.parametrize("name", ["README", "data", "training", "python", "search", "serving"])
def test_the_examples_run(name, run, capsys):
    if name in ("search", "serving"):
        for folder in ("runs/lobby", "runs/retrained"):
            shutil.copytree(run, folder)
        assert cli(capsys, "index", model=run, data="a.jpg", gallery="galleries/staff")[0] == 0
    [page], names = [page for page in PAGES if page.stem == name], {}
    for language, block in blocks(page):
        if language == "python":
            exec(block, names)
        for command in commands(block):
            if not TOO_LARGE.search(" ".join(command)):
                status, _, errors = cli(capsys, *command)
                assert status == 0, (command, errors)
    if name == "python":
        assert (names["scores"].distance.shape, len(names["gallery"])) == ((1, 2), 0)
