"""A folder of numbered versions, as TensorFlow Serving watches it. No TensorFlow is imported."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keras_reid.errors import InputError
from keras_reid.files import atomic, locked, write_text
from keras_reid.settings.commands import Served

METADATA_FILE = "assets.extra/keras_reid.json"
WITHDRAWN = "withdrawn"
MODEL_ENTRY = """model_config_list {{
  config {{
    name: {name}
    base_path: {path}
    model_platform: "tensorflow"
  }}
"""
BATCHING = """max_batch_size { value: 32 }
batch_timeout_micros { value: 2000 }
num_batch_threads { value: 2 }
# The server would pad with a copy of a request's first frame, and not with empty strings.
pad_variable_length_inputs: false
"""


def versions(base: Path) -> list[Path]:
    return sorted((path for path in base.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def served_version(base: Path) -> Path | None:
    return next(reversed(versions(base)), None)


def metadata_of(version: Path) -> dict[str, Any]:
    if not (version / METADATA_FILE).is_file():
        raise InputError(f"{version} is not a version that keras_reid exported.")
    return json.loads((version / METADATA_FILE).read_text(encoding="utf-8"))


@contextmanager
def next_version(base: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a scratch folder and the version that it becomes, whole, if the block ends well."""
    if base.is_file():
        raise InputError(f"{base} is a file. Give a folder for the numbered versions.")
    with locked(base, wait=True):
        used = [int(path.name) for path in versions(base) + versions(base / WITHDRAWN)]
        version = base / str(max(used, default=0) + 1)
        with atomic(version) as scratch:
            yield scratch, version


def register(base: Path) -> None:
    """List a model in the models.config beside it, and put a batching.config there, keeping users' edits."""
    base = base.resolve()
    models, batching, name = (base.with_name("models.config"), base.with_name("batching.config"), json.dumps(base.name))
    listed = models.read_text(encoding="utf-8") if models.exists() else "model_config_list {\n}\n"
    if name not in listed:
        entry = MODEL_ENTRY.format(name=name, path=json.dumps(f"/models/{base.name}"))
        write_text(models, listed.replace("model_config_list {\n", entry, 1))
    if not batching.exists():
        write_text(batching, BATCHING)


def chosen_version(settings: Served) -> Path:
    base = Path(settings.serving)
    named = [base / str(settings.version), base / WITHDRAWN / str(settings.version)]
    for version in named if settings.version else versions(base)[-1:]:
        if version.is_dir():
            return version
    raise InputError(f"{base} holds no {f'version {settings.version}' if settings.version else 'versions'}.")


def roll_back(settings: Served) -> Path:
    """Withdraw the served version, or every one after `version`, and return the one now served."""
    base = Path(settings.serving)
    chosen_version(settings)
    with locked(base, wait=True):
        present = versions(base)
        target = base / str(settings.version) if settings.version else present[-2:][0]
        if target not in present[:-1]:
            raise InputError(
                f"{base} has no earlier version {settings.version or ''} to go back to.".replace("  ", " ")
            )
        (base / WITHDRAWN).mkdir(exist_ok=True)
        for version in present[present.index(target) + 1 :]:
            version.rename(base / WITHDRAWN / version.name)
    return target
