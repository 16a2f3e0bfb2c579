import ast
import graphlib
import os
import re
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from support import ROOT, TINY, words

import keras_reid
from keras_reid.settings.recipe import RECIPES
from keras_reid.settings.schema import Train
from keras_reid.training.run import layered

PACKAGE = ROOT / "keras_reid"
ORDER = """errors console files runtime settings data video datasets ranking metric calibration association layers
models training evaluation gallery exporting api pipeline cli __main__""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported(source, package):
    """Return the package's modules that some code names: by any import statement, in a string or as an attribute."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{base}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute):
            names.add(ast.unparse(node))
        elif isinstance(node, ast.Constant) and re.fullmatch(r"keras_reid(\.\w+)+", str(node.value)):
            names.add(node.value)
    names = {f"keras_reid.{keras_reid._HOMES.get(n.split('.')[1], n[11:])}" for n in names if n[:11] == "keras_reid."}
    return {max((m for m in MODULES if f"{name}.".startswith(f"{m}.")), key=len) for name in names} - {"keras_reid"}


@pytest.mark.parametrize(
    "source",
    [
        "import keras_reid.api.train",
        "import keras_reid.api.train as t",
        "from keras_reid.api import train",
        "def f():\n from keras_reid.api.train import train",
        "from ..api import train",
        "from keras_reid import train",
        "import keras_reid\nkeras_reid.train()",
        "importlib.import_module('keras_reid.api.train')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert imported(source, "keras_reid.data") == {"keras_reid.api.train"}


def test_imports_run_one_way():
    graph = {
        name: imported(path.read_text(encoding="utf-8"), ".".join(path.relative_to(ROOT).parts[:-1])) - {name}
        for name, path in MODULES.items()
        if name != "keras_reid"
    }
    for name, used in graph.items():
        assert not [other for other in used if ORDER.index(other.split(".")[1]) > ORDER.index(name.split(".")[1])], name
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle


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
    assert len(list((tmp_path / "site/keras_reid/models/presets").glob("*.safetensors"))) == 3
    process = subprocess.run(
        [tmp_path / "site/bin/keras_reid", "train", "stage=1", *words(TINY)],
        cwd=tmp_path,
        env={key: value for key, value in os.environ.items() if not key.startswith("TF_")}
        | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stdout.startswith("The right person comes first")
    assert [line.split()[0] for line in process.stderr.splitlines()] == ["synthetic", "Stage", "Fitting"]
    assert (tmp_path / "runs/demo/report.html").exists()
