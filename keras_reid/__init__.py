"""Person re-identification for small camera networks.

model = keras_reid.train("my_cameras/", out="runs/lobby")
model.score(queries, gallery)
keras_reid.export(model, "saved_models/lobby")
"""

import importlib
from typing import Any

from keras_reid import runtime
from keras_reid.errors import InputError

__version__ = "0.2.0"

# Imported on first use, because TensorFlow takes seconds to load.
_HOMES = {
    "train": "workflows.train",
    "repeat": "workflows.repeat",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "embed": "workflows.embed",
    "inspect": "workflows.inspect",
    "index": "workflows.gallery",
    "reindex": "workflows.gallery",
    "find": "workflows.gallery",
    "delete": "workflows.gallery",
    "link": "workflows.link",
    "load": "zoo.model",
    "Model": "zoo.model",
    "Gallery": "search.gallery",
}
__all__ = ["InputError", "layers", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'keras_reid' has no attribute '{name}'")
    runtime.start()
    if name == "layers":
        return importlib.import_module("keras_reid.layers")
    return getattr(importlib.import_module(f"keras_reid.{_HOMES[name]}"), name)
