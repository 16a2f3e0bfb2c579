"""models.config, read back with TensorFlow Serving's own message type."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.protobuf import text_format
from stand_ins import StandIn, stand_ins  # noqa: F401
from support import ROOT
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import keras_reid
from keras_reid import InputError
from keras_reid.exporting.server_config import BATCHING, register

pytestmark = pytest.mark.usefixtures("stand_ins")
CONFIG = Path("models.config")
MINE = """name: 'mine' base_path: "/other/mine" # not "lobby" }
    model_version_policy { specific { versions: [1, 2] } } version_labels { key: "lobby" value: 1 }"""


def parsed():
    return text_format.Parse(CONFIG.read_bytes(), ModelServerConfig())


def names():
    return [model.name for model in parsed().model_config_list.config]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# nothing yet }",
        "model_config_list{}",
        f"model_config_list: {{\n  config: {{ {MINE} }},\n}}\n",
        f"# model_config_list {{\r\nmodel_config_list {{\r\n config {{ {MINE} }}\r\n}}\r\n# café }}",
        f"model_config_list < config < {MINE} > >",
        f"model_config_list {{ config: [{{ {MINE} }}] }}",
    ],
)
@pytest.mark.parametrize("name", ["lobby", 'вход "1"'])
def test_a_model_is_added_once_and_settings_and_comments_are_kept(text, name):
    CONFIG.write_bytes(text.encode())
    CONFIG.chmod(0o640)
    wanted = parsed()
    wanted.model_config_list.config.add(name=name, base_path=f"/models/{name}", model_platform="tensorflow")
    for _ in range(2):
        keras_reid.export(StandIn(), name)
        assert (parsed(), CONFIG.stat().st_mode & 0o777) == (wanted, 0o640)
    written = iter(CONFIG.read_bytes())
    assert all(byte in written for byte in text.encode())


def test_a_broken_config_is_refused_before_anything_is_written():
    CONFIG.write_text("model_config_list { config {")
    with pytest.raises(InputError, match=r"models\.config is not a valid"):
        keras_reid.export(StandIn(), "lobby")
    assert not Path("lobby").exists()


@pytest.mark.parametrize(
    "text", ['model_config_list { config { name: "lobby" base_path: "/other/x" } }', "custom_model_config {}"]
)
def test_a_model_that_cannot_be_added_is_reported(text, capsys):
    CONFIG.write_text(text)
    keras_reid.export(StandIn(), "lobby")
    assert (CONFIG.read_text(), "Add /models/lobby to it yourself" in capsys.readouterr().err) == (text, True)


def test_a_missing_folder_is_unlisted_if_export_listed_it_and_else_reported(capsys):
    CONFIG.write_text('model_config_list { config { name: "mine" base_path: "/models/mine" } }')
    shutil.rmtree(keras_reid.export(StandIn(), "old").parent)
    keras_reid.export(StandIn(), "lobby")
    assert names() == ["mine", "lobby"]
    assert "lists /models/mine, which is not beside it" in capsys.readouterr().err


def test_exports_at_the_same_time_are_all_listed():
    bases = [Path(str(letter)) for letter in "abcdef"]
    for base in bases:
        base.mkdir()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(register, bases))
    assert sorted(names()) == list("abcdef")


def test_the_shipped_batching_config_is_the_one_that_export_writes():
    assert (ROOT / "saved_models/batching.config").read_text() == BATCHING
