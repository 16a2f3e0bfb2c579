"""Weights as named arrays: fetching ImageNet's, and moving them in and out of layers."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np

from keras_reid.console import log
from keras_reid.errors import InputError
from keras_reid.files import Arrays, file_digest, open_tensors
from keras_reid.layers.heads import HEADS
from keras_reid.models.builder import UNIT_PREFIX, Builder, Convolution
from keras_reid.models.catalogue import CATALOGUE
from keras_reid.models.network import trace_backbone
from keras_reid.settings.schema import Network

FILE = "model.safetensors"
NORM_EPSILON = 1e-5


def is_unit(name: str) -> bool:
    return name.startswith(UNIT_PREFIX)


def is_head(name: str) -> bool:
    return name.startswith(f"{HEADS}/")


def is_base(name: str) -> bool:
    return not is_unit(name) and not is_head(name)


def has_units(weights: Arrays) -> bool:
    return any(map(is_unit, weights))


def arrays_of(variables: Iterable[Any]) -> Arrays:
    return {variable.path: variable.numpy() for variable in variables}


def assign(variables: Iterable[Any], arrays: Arrays) -> None:
    for variable in variables:
        variable.assign(arrays[variable.path].astype(variable.dtype))


def base_weights(network: Network) -> Arrays:
    """Return the backbone's own weights, with batch normalisation folded into the convolutions."""
    if network.backbone == "none":
        return {}
    builder = Builder(network)
    model = keras.Model(trace_backbone(builder), builder.taps)
    shapes = {variable.path: tuple(variable.shape) for variable in model.weights}
    if network.weights == "random":
        random = np.random.default_rng(0)
        scales = {name: np.prod(shape[:-1]) ** -0.5 * (len(shape) > 1) for name, shape in shapes.items()}
        return {name: random.normal(0, scales[name], shape).astype(np.float32) for name, shape in shapes.items()}
    path = Path(network.weights) if network.weights else download(network.backbone)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check network.weights.")
    with open_tensors(path) as file:
        present = set(file.keys())
        found = [conv for conv in builder.convolutions if f"{conv.key}.weight" in present]
        weights = {name: array for conv in found for name, array in _folded(file, conv).items()}
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise InputError(f"{path} does not hold {network.backbone} as timm names and shapes it. Check network.*.")
    return weights


def _folded(file: Any, conv: Convolution) -> Arrays:
    kernel = file.get_tensor(f"{conv.key}.weight").astype(np.float32)
    if conv.norm_key:
        gain, shift, mean, variance = (
            file.get_tensor(f"{conv.norm_key}.{part}") for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + NORM_EPSILON)
        kernel, bias = kernel * scale[:, None, None, None], shift - mean * scale
    else:
        bias = file.get_tensor(f"{conv.key}.bias")
    kernel = kernel.transpose((2, 3, 0, 1) if conv.depthwise else (2, 3, 1, 0))
    return {f"{conv.layer}/kernel": np.ascontiguousarray(kernel), f"{conv.layer}/bias": bias.astype(np.float32)}


def download(backbone: str) -> Path:
    """Return the cached ImageNet weights, fetching and checking them the first time."""
    facts = CATALOGUE[backbone]
    cached = huggingface_hub.try_to_load_from_cache(facts.repository, FILE, revision=facts.revision)
    if isinstance(cached, str):
        return Path(cached)
    log(f"Downloading {facts.repository} from huggingface.co")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        path = Path(huggingface_hub.hf_hub_download(facts.repository, FILE, revision=facts.revision, token=False))
    except Exception as error:  # the client lets its HTTP library's own errors through
        raise InputError(
            f"{facts.repository} is not cached and could not be downloaded ({type(error).__name__}). "
            f"Go online once, or copy its {FILE} here and give network.weights=FILE."
        ) from error
    if file_digest(path) != facts.sha256:
        path.resolve().unlink()
        raise InputError(f"The download of {facts.repository} does not match its checksum. Try again.")
    return path
