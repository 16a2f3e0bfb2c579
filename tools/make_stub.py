"""Write keras_reid/__init__.pyi, from which editors show each function's keywords.

python tools/make_stub.py

Run it after a change to a setting, or to a public function's signature or docstring.
"""

import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import keras_reid
from keras_reid.settings.keywords import given_type

STUB = Path(__file__).parents[1] / "keras_reid/__init__.pyi"
HEADER = """# Written by tools/make_stub.py from the settings' schemas. Do not edit.
from typing import Any, Literal, TypedDict
from keras_reid import layers as layers
from keras_reid.settings.schema import StrPath
"""
QUALIFIED = re.compile(r"\b((?:collections|datetime|keras_reid|pathlib)(?:\.\w+)*)\.(\w+)")


def _group(group: type[BaseModel]) -> str:
    lines = [f"class _{group.__name__}(TypedDict, total=False):"]
    for name, field in group.model_fields.items():
        lines.append(f"    {name}: {inspect.formatannotation(given_type(field))}  # {field.description}")
    return "\n".join(lines)


def _function(name: str, function: Any, groups: dict[str, type[BaseModel]]) -> str:
    signature = str(inspect.signature(function))
    for key, group in groups.items():
        signature = signature.replace(f"{key}: collections.abc.Mapping[str, typing.Any]", f"{key}: _{group.__name__}")
    # The groups' own keys are described once, in their classes.
    docstring = re.sub(r"\n {8}\w+: .*", "", function.__doc__)
    return f"def {name}{signature}:\n" + textwrap.indent(f'"""{docstring}\n"""', "    ")


def stub() -> str:
    fields = keras_reid.train.settings.model_fields
    groups = {key: type(field.default) for key, field in fields.items() if isinstance(field.default, BaseModel)}
    imports, code = [], list(map(_group, groups.values()))
    for name in sorted(set(keras_reid.__all__) - {"layers"}):
        value = getattr(keras_reid, name)
        if not hasattr(value, "settings"):
            imports.append(f"from {value.__module__} import {name} as {name}")
        else:
            code.append(_function(name, value, groups) if name == value.__name__ else f"{name} = {value.__name__}")
    body = "\n".join(sorted(code, key=lambda text: " = " in text.split("(")[0]))  # other names come last
    body = body.replace("str | os.PathLike[str]", "StrPath").replace("typing.", "")
    imports += [
        f"from {module} import {name}" for module, name in QUALIFIED.findall(body) if name not in dir(keras_reid)
    ]
    text = "\n".join([HEADER, *imports, "__version__: str", QUALIFIED.sub(r"\2", body)])
    for command in (["check", "--fix-only", "--select", "I,F401"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(STUB)]
        text = subprocess.check_output(ruff, input=text, encoding="utf-8")
    return text


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
