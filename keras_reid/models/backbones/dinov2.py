"""DINOv2's ViT-S/14 (Oquab et al., TMLR 2024) up to its tenth block, in the naming of Hugging Face's transformers."""

from functools import partial
from math import isqrt
from typing import Any

import numpy as np
from keras import ops

from keras_reid.files import Arrays
from keras_reid.layers.transformer import Standardise, Tokens, TransformerBlock
from keras_reid.models.backbones.builder import Builder, Read

PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 10
TAPPED_BLOCKS = (4, 6, 8, 10)  # each followed by a residual unit
UNIT_GAIN = 0.1  # Tokens are far smaller than a unit's normalised activations.
CUBIC = -0.75  # PyTorch's bicubic kernel


def dinov2(net: Builder, x: Any) -> dict[str, Any]:
    patches = net.patches(x, "embeddings.patch_embeddings.projection", WIDTH, PATCH)
    _, rows, columns, width = patches.shape
    positions = partial(_positions, rows=rows, columns=columns)
    tokens = net.pretrained(Tokens(name="tokens", dtype=net.dtype), positions)(patches)
    taps = {}
    for number in range(1, BLOCKS + 1):
        name = f"block{number}"
        block = TransformerBlock(HEADS if width % HEADS == 0 else 1, name=name, dtype=net.dtype)
        tokens = net.pretrained(block, partial(_block, key=f"encoder.layer.{number - 1}"))(tokens)
        if number in TAPPED_BLOCKS:
            grid = net.unit(ops.reshape(tokens[:, 1:], (-1, rows, columns, width)), name, rectify=False, gain=UNIT_GAIN)
            if net.with_units:
                tokens = ops.concatenate([tokens[:, :1], ops.reshape(grid, (-1, rows * columns, width))], axis=1)
            taps[name] = Standardise(dtype="float32")(grid)
    return taps


def _positions(read: Read, rows: int, columns: int) -> Arrays:
    first, table = np.split(read("embeddings.position_embeddings")[0], [1])
    side = isqrt(len(table))
    square = table.reshape(side, side, -1)
    resized = np.einsum("ri,cj,ijk->rck", _bicubic(side, rows), _bicubic(side, columns), square, optimize=True)
    return {"positions": np.vstack([first + read("embeddings.cls_token")[0], resized.reshape(rows * columns, -1)])}


def _bicubic(old: int, new: int) -> np.ndarray:
    """Return the matrix [new, old] that resizes one axis as the reference implementation does."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    neighbours = np.floor(centres).astype(int) + np.arange(-1, 3)
    gap = np.abs(centres - neighbours)
    near, far = ((CUBIC + 2) * gap - (CUBIC + 3)) * gap**2 + 1, CUBIC * (((gap - 5) * gap + 8) * gap - 4)
    return np.einsum("nk,nko->no", np.where(gap <= 1, near, far), np.eye(old)[neighbours.clip(0, old - 1)])


def _block(read: Read, key: str) -> Arrays:
    query, keys, value = (f"{key}.attention.attention.{part}" for part in ("query", "key", "value"))
    weights = {
        "qkv/kernel": np.vstack([read(f"{part}.weight") for part in (query, keys, value)]).T,
        # The keys' bias changes no softmax, and is large enough to cost bfloat16 its digits.
        "qkv/bias": np.hstack([read(f"{query}.bias"), 0 * read(f"{keys}.bias"), read(f"{value}.bias")]),
    }
    for ours, theirs in (("merge", "attention.output.dense"), ("widen", "mlp.fc1"), ("narrow", "mlp.fc2")):
        weights |= {f"{ours}/kernel": read(f"{key}.{theirs}.weight").T, f"{ours}/bias": read(f"{key}.{theirs}.bias")}
    for half in (1, 2):
        weights[f"gain{half}"] = read(f"{key}.norm{half}.weight")
        weights[f"shift{half}"] = read(f"{key}.norm{half}.bias")
        weights[f"scale{half}"] = read(f"{key}.layer_scale{half}.lambda1")
    return weights
