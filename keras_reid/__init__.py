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
    "train": "api.train",
    "repeat": "api.repeat",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "embed": "api.embed",
    "inspect": "api.inspect",
    "index": "api.gallery",
    "reindex": "api.gallery",
    "find": "api.gallery",
    "delete": "api.delete",
    "link": "api.link",
    "load": "models.model",
    "Model": "models.model",
    "Gallery": "gallery.gallery",
}
__all__ = ["InputError", "layers", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'keras_reid' has no attribute '{name}'")
    if name != "delete":  # which starts TensorFlow itself, and only to export
        runtime.start()
    if name == "layers":
        return importlib.import_module("keras_reid.layers")
    return getattr(importlib.import_module(f"keras_reid.{_HOMES[name]}"), name)
