"""Weights as named arrays: fetching the pretrained ones, and moving them in and out of layers."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors

from keras_reid.console import log
from keras_reid.errors import InputError
from keras_reid.files import Arrays, file_digest, open_tensors
from keras_reid.models.backbone import Backbone
from keras_reid.models.backbones.registry import BACKBONES, NO_BACKBONE
from keras_reid.models.stored import NETWORK, StoredModel
from keras_reid.settings.schema import Network

FILE = "model.safetensors"


def named_weights(layers: Iterable[Any]) -> dict[str, Any]:
    """Return the layers' variables as `layer/weight`, whichever models the layers are nested in."""
    return {
        f"{layer.name}/{f'/{variable.path}'.rpartition(f'/{layer.name}/')[2]}": variable
        for layer in layers
        for variable in layer.weights
    }


def arrays_of(variables: Mapping[str, Any]) -> Arrays:
    return {name: variable.numpy() for name, variable in variables.items()}


def network_weights(stored: StoredModel) -> Arrays:
    """Return all of a stored model's network, with the pretrained weights that a preset leaves out."""
    return ({} if stored.card.holds_base else base_weights(stored.card.network)) | stored.under(NETWORK)


def base_weights(network: Network) -> Arrays:
    """Return the backbone's pretrained weights, as its layers name and shape them."""
    if network.backbone == NO_BACKBONE:
        return {}
    backbone = Backbone(network)
    variables = named_weights(backbone.layers)
    shapes = {name: tuple(variable.shape) for name, variable in variables.items()}
    if network.weights == "random":
        random = np.random.default_rng(0)
        drawn = {name: random.normal(0, np.prod(shape[:-1]) ** -0.5, shape) for name, shape in shapes.items()}
        # Biases and gains keep their first values.
        return {name: x.astype(np.float32) if x.ndim > 1 else variables[name].numpy() for name, x in drawn.items()}
    path = Path(network.weights) if network.weights else download(network.backbone)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check network.weights.")
    with open_tensors(path) as file:
        try:
            weights = {
                f"{layer}/{name}": np.ascontiguousarray(array, np.float32)
                for layer, convert in backbone.builder.converters.items()
                for name, array in convert(file.get_tensor).items()
            }
        except safetensors.SafetensorError:
            weights = {}
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise InputError(f"{path} does not hold {network.backbone} as its publisher names and shapes it.")
    return weights


def download(backbone: str) -> Path:
    """Return the cached pretrained weights, fetching and checking them the first time."""
    architecture = BACKBONES[backbone]
    repository, revision = architecture.repository, architecture.revision
    cached = huggingface_hub.try_to_load_from_cache(repository, FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log(f"Downloading {repository} from huggingface.co")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        path = Path(huggingface_hub.hf_hub_download(repository, FILE, revision=revision, token=False))
    except Exception as error:  # the client lets its HTTP library's own errors through
        raise InputError(
            f"{repository} is not cached and could not be downloaded ({type(error).__name__}). "
            f"Go online once, or copy its {FILE} here and give network.weights=FILE."
        ) from error
    if file_digest(path) != architecture.sha256:
        path.resolve().unlink()
        raise InputError(f"The download of {repository} does not match its checksum. Try again.")
    return path
