import ast
import os
import subprocess
import sys

import pytest
from support import ROOT, TINY, words

from keras_reid.settings.recipe import RECIPES
from keras_reid.settings.schema import Train
from keras_reid.workflows.run import layered

ORDER = "settings data ranking networks features metric training zoo search serving report workflows pipeline cli"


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


def test_the_wheel_trains_quietly_outside_the_checkout(tmp_path):
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", ROOT]
    subprocess.run([sys.executable, "-m", *install], check=True)
    assert (tmp_path / "site/keras_reid/pipeline/definitions/demo.yaml").exists()
    assert len(list((tmp_path / "site/keras_reid/zoo/presets").glob("*.safetensors"))) == 3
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
