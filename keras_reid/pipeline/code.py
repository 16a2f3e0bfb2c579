"""A hash of the code that a component can call."""

import ast
import functools
import sys
from collections.abc import Iterator
from pathlib import Path

from keras_reid.files import digest, file_digest

PACKAGE = Path(__file__).resolve().parents[1]


def code_digest(file: Path) -> str:
    """Hash this package, a component's file, and the user's own modules that it imports, however indirectly."""
    files = [] if file.resolve().is_relative_to(PACKAGE) else [file.resolve()]
    folders = [file.resolve().parent, *(Path(entry).resolve() for entry in sys.path)]
    roots = [folder for folder in folders if not any(map(folder.is_relative_to, (sys.prefix, sys.base_prefix)))]
    for source in files:
        files += sorted(set(_imported(source, roots)) - set(files))
    return digest(_package_digest(PACKAGE), [file_digest(source) for source in files])[:16]


@functools.cache
def _package_digest(package: Path) -> str:
    return digest([file_digest(path) for path in sorted([*package.rglob("*.py"), *package.glob("models/*/*.yaml")])])


def _imported(source: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source.read_bytes())):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, module = getattr(node, "level", 0), getattr(node, "module", None)
        for alias in node.names:
            parts = [*(module.split(".") if module else []), *alias.name.split(".")]
            for place in [source.parents[level - 1]] if level else roots:
                for part in parts:
                    place = place / part
                    yield from filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py")))
