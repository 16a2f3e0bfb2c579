"""Person re-identification for small camera networks.

model = keras_reid.train("my_cameras/", out="runs/lobby")
model.score(queries, gallery)
keras_reid.export(model, "saved_models/lobby")
"""

import importlib
from types import ModuleType, SimpleNamespace
from typing import Any

import wrapt

from keras_reid import runtime
from keras_reid.errors import InputError, Rejected

__version__ = "0.3.0"

# Imported on first use, because TensorFlow takes seconds to load. Editors read __init__.pyi instead.
_HOMES = {
    "train": "api.train",
    "repeat": "api.repeat",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "embed": "api.embed",
    "inspect": "api.inspect",
    "index": "api.gallery",
    "reindex": "api.gallery",
    "search": "api.gallery",
    "find": "api.gallery",
    "delete": "api.delete",
    "link": "api.link",
    "zoo": "api.zoo",
    "run_pipeline": "pipeline.api",
    "lineage": "pipeline.lineage",
    "rollback": "api.rollback",
    "load": "models.model",
    "ReIDModel": "models.model",
    "Backbone": "models.backbone",
    "Gallery": "gallery.gallery",
}
_WITHOUT_TENSORFLOW = ("api.delete", "api.inspect", "api.rollback", "api.zoo", "pipeline.lineage")
_KERAS_CLASSES = {"ReIDModel": "models.model", "Backbone": "models.backbone"}
_KERAS_CLASSES |= dict.fromkeys(("IDBTCA", "LOMO", "ResidualUnit", "XQDA"), "layers")
__all__ = ["InputError", "Rejected", "layers", *_HOMES]


def _home(module: str) -> ModuleType:
    if module not in _WITHOUT_TENSORFLOW:
        runtime.start()
    return importlib.import_module(f"keras_reid.{module}")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'keras_reid' has no attribute '{name}'")
    return _home(name) if name == "layers" else getattr(_home(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)


@wrapt.when_imported("keras")
def _register(keras: ModuleType) -> None:
    """Let Keras load saved models of our classes. A class replaces its stand-in when it is imported."""
    for name, module in _KERAS_CLASSES.items():
        stand_in = SimpleNamespace(
            from_config=lambda config, m=module, n=name: getattr(_home(m), n).from_config(config)
        )
        keras.saving.get_custom_objects().setdefault(f"keras_reid>{name}", stand_in)
