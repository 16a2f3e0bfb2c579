import ast
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from support import ROOT, TINY, words

from keras_reid.cli.commands import COMMANDS
from keras_reid.settings.parse import check, read_words
from keras_reid.settings.recipe import RECIPES
from keras_reid.settings.schema import Train
from keras_reid.workflows.run import layered

ORDER = "settings data ranking networks features metric training zoo search serving report workflows pipeline cli"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_imports_run_one_way():
    order = ORDER.split()
    for position, folder in enumerate(order):
        for path in (ROOT / "keras_reid" / folder).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            used = {module.split(".")[1] for module in modules if module.startswith("keras_reid.")}
            assert not used & set(order[position + 1 :]), path


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["--help"], 0), (["train", "-h"], 0), (["zoo"], 0), (["inspect"], 0), (["train", "recipe=x"], 2)],
)
def test_quick_commands_do_not_import_tensorflow(arguments, status):
    script = "import sys; from keras_reid.cli.main import main; print(main(), 'tensorflow' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert output.splitlines()[-1] == f"{status} False"


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_are_valid(name):
    assert layered({"recipe": name}, Train).recipe == name


def test_documented_commands_and_links_are_valid():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("keras_reid ")]
    assert {name for name, *_ in commands} == set(COMMANDS) - {"embed"}
    for name, *arguments in commands:
        check(COMMANDS[name].schema, read_words([word for word in arguments if word != "--help"]))
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_the_python_page_runs(network, tmp_path, monkeypatch):
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"training.validation_share": 0.3}))
    (tmp_path / "my_cameras").symlink_to(network)
    monkeypatch.setitem(RECIPES, "default", tmp_path / "tiny.yaml")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert (names["scores"].distance.shape, len(names["gallery"])) == ((1, 2), 0)
    assert (tmp_path / "saved_models/lobby/1/saved_model.pb").exists()


def test_the_wheel_trains_quietly_outside_the_checkout(tmp_path):
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", ROOT]
    subprocess.run([sys.executable, "-m", *install], check=True)
    assert (tmp_path / "site/keras_reid/pipeline/definitions/demo.yaml").exists()
    assert len(list((tmp_path / "site/keras_reid/zoo/presets").glob("*.safetensors"))) == 2
    process = subprocess.run(
        [tmp_path / "site/bin/keras_reid", "train", "stage=1", *words(TINY)],
        cwd=tmp_path,
        env={key: value for key, value in os.environ.items() if not key.startswith("TF_")}
        | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stdout.startswith("synthetic demo network")
    assert [line.split()[0] for line in process.stderr.splitlines()] == ["synthetic", "Stage", "Fitting"]
    assert (tmp_path / "runs/demo/report.html").exists()
