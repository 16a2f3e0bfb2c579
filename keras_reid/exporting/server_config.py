"""TensorFlow Serving's models.config and batching.config. No TensorFlow is imported."""

import functools
import re
import shutil
import textwrap
from pathlib import Path
from typing import Any

import filelock
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.descriptor_pool import DescriptorPool

from keras_reid.console import log
from keras_reid.errors import InputError
from keras_reid.files import atomic, write_text

MODELS_FILE, BATCHING_FILE, MOUNT = "models.config", "batching.config", "/models/"
ADDED_NOTE = "# Added by keras_reid export, which removes it once its folder is gone."
# The fields of the server's ModelServerConfig that are read here, so that no extra is needed.
SCHEMA = """
name: "models.proto" syntax: "proto3"
message_type { name: "Model"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "base_path" number: 2 type: TYPE_STRING }
  field { name: "model_platform" number: 4 type: TYPE_STRING } }
message_type { name: "Models" field { name: "config" number: 1 type_name: "Model" label: LABEL_REPEATED } }
message_type { name: "Custom" }
message_type { name: "Server"
  field { name: "model_config_list" number: 1 type_name: "Models" }
  field { name: "custom_model_config" number: 2 type_name: "Custom" } }
"""
BATCHING = """# Only for clients that you control: one bad request fails every request in its batch.
# A request may have max_batch_size rows, and is run in pieces of max_execution_batch_size.
max_batch_size { value: 1024 }
enable_large_batch_splitting { value: true }
max_execution_batch_size { value: 32 }
max_enqueued_batches { value: 128 }
batch_timeout_micros { value: 2000 }
num_batch_threads { value: 2 }
# The server would pad with a copy of a request's first frame, and not with empty strings.
pad_variable_length_inputs: false
"""
# What release 0.2.0 wrote. It refuses requests of over 32 rows.
OUTDATED_BATCHING = "max_batch_size { value: 32 }\n" + BATCHING[BATCHING.index("batch_timeout_micros") :]


def register(base: Path) -> None:
    """List a model in the models.config beside it, and put a batching.config there, keeping users' edits."""
    base = base.resolve()
    models, batching = base.with_name(MODELS_FILE), base.with_name(BATCHING_FILE)
    with filelock.FileLock(base.with_name(f".{MODELS_FILE}.lock")):
        original = text = read_models_config(base)
        for model in _missing(_parse(text), base.parent):
            text = text.replace(_entry(model), "")
        text = _with_model(text, base)
        if text != original:
            with atomic(models.resolve()) as scratch:
                scratch.write_bytes(text.encode(errors="surrogateescape"))
                if models.exists():
                    shutil.copymode(models, scratch)
        if not batching.exists() or batching.read_bytes() == OUTDATED_BATCHING.encode():
            write_text(batching, BATCHING)
    for model in _missing(_parse(text), base.parent):
        log(f"{models} lists {model.base_path}, which is not beside it. If the server lacks it, it loads no model.")


def read_models_config(base: Path) -> str:
    """Return the text of the models.config beside a folder of versions, or refuse one that cannot be parsed."""
    path = base.resolve().with_name(MODELS_FILE)
    text = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
    try:
        _parse(text)
    except text_format.ParseError as error:
        raise InputError(f"{path} is not a valid model config ({error}). Correct or remove it.") from error
    return text


@functools.cache
def _server_config() -> Any:
    pool = DescriptorPool()
    pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Server"))


def _parse(text: str) -> Any:
    return text_format.Parse(text, _server_config()(), allow_unknown_extension=True, allow_unknown_field=True)


def _missing(config: Any, folder: Path) -> list[Any]:
    """Return the listed models that would be missing if `folder` were mounted as the manual says."""
    mounted = (model for model in config.model_config_list.config if model.base_path.startswith(MOUNT))
    return [model for model in mounted if not (folder / model.base_path.removeprefix(MOUNT)).exists()]


def _entry(model: Any) -> str:
    fields = text_format.MessageToString(model, as_utf8=True, indent=2)
    return textwrap.indent(f"{ADDED_NOTE}\nconfig {{\n{fields}}}\n", "  ")


def _with_model(text: str, base: Path) -> str:
    """Return the text with one more model. Printing the message instead would lose users' comments."""
    wanted, base_path = _parse(text), MOUNT + base.name
    if not wanted.ListFields():
        text += "\n" * bool(text) + "model_config_list {\n}\n"
    listed = wanted.model_config_list.config
    if any(Path(model.base_path) in (Path(base_path), base) for model in listed):
        return text
    namesake = next((model for model in listed if model.name == base.name), None)
    if namesake and Path(namesake.base_path).name == base.name:  # mounted elsewhere
        return text
    if not namesake and not wanted.HasField("custom_model_config"):
        entry = _entry(listed.add(name=base.name, base_path=base_path, model_platform="tensorflow"))
        # The parser tells which bracket closes the list: the one at which the edit gives the wanted message.
        for bracket in reversed(list(re.finditer(r"[}>]", text))):
            before, after = text[: bracket.start()], text[bracket.start() :]
            edited = before + "\n" * (not before.endswith("\n")) + entry + after
            try:
                if _parse(edited) == wanted:
                    return edited
            except text_format.ParseError:
                continue
    cause = f"gives the name '{base.name}' to {namesake.base_path}" if namesake else "has no list to add to"
    log(f"{base.with_name(MODELS_FILE)} {cause}. Add {base_path} to it yourself.")
    return text
