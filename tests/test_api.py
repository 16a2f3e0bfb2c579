import ast
import inspect
import re
import runpy
import subprocess
import sys

import pytest
from support import ROOT

import keras_reid
from keras_reid.cli.commands import COMMANDS
from keras_reid.pipeline.components import BUILT_IN
from keras_reid.settings.parse import keys_of

FUNCTIONS = [name for name in dir(keras_reid) if inspect.isfunction(getattr(keras_reid, name))]
CLASSES = [keras_reid.ReIDModel, keras_reid.Backbone, keras_reid.Gallery]
CLASSES += [getattr(keras_reid.layers, name) for name in keras_reid.layers.__all__]


def described(function):
    return set(re.findall(r"^ +(\w+): \S", (inspect.getdoc(function) or "").partition("Args:")[2], re.M))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_a_function_with_its_settings(name):
    function, schema = getattr(keras_reid, "run_pipeline" if name == "pipeline" else name), COMMANDS[name].schema
    assert set(inspect.signature(function).parameters) - {"file"} == set(schema.model_fields)
    assert all(field.description in function.__doc__ for _, field in keys_of(schema))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_arguments_are_named_typed_and_described(name):
    function = getattr(keras_reid, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind != parameter.VAR_KEYWORD and parameter.annotation is not parameter.empty
        assert parameter.name in described(function)


@pytest.mark.parametrize("public", CLASSES)
def test_classes_describe_their_arguments(public):
    assert set(inspect.signature(public.__init__).parameters) - {"self", "kwargs"} <= described(public)


def test_components_have_docstrings():
    assert BUILT_IN and all(component.function.__doc__ for component in BUILT_IN.values())


def test_the_stub_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools/make_stub.py"))
    written, due = (ast.dump(ast.parse(text)) for text in (tool["STUB"].read_text("utf-8"), tool["stub"]()))
    assert written == due, "Run python tools/make_stub.py"


def test_quick_functions_do_not_import_tensorflow():
    script = """import sys, keras_reid as k
k.inspect, k.delete, k.lineage, k.rollback
print("resnet18-cuhk01" in k.zoo(), "train" in dir(k), "tensorflow" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "True", "False"]


def test_a_mistyped_keyword_gets_a_suggestion():
    with pytest.raises(keras_reid.InputError, match="Did you mean 'version'"):
        keras_reid.rollback("served", verison=1)
