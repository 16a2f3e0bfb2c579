"""Write timm's own outputs for a fixed pattern, which tests/test_networks.py holds our backbones to.

Run it with the Python of the peers' environment, which tools/benchmark.py makes.
"""

import json
from pathlib import Path

import numpy as np
import timm
import torch

MODELS = {
    "resnet18": ("resnet18.tv_in1k", {"layer2": "layer2", "layer3": "layer3"}),
    "resnet50": ("resnet50.tv_in1k", {"layer1": "layer1", "layer3": "layer3"}),
    "mobilenetv3": ("mobilenetv3_large_100.ra_in1k", {"blocks2": "blocks.2", "blocks4": "blocks.4"}),
}


def outputs(name: str, taps: dict[str, str]) -> dict[str, list[list[float]]]:
    """Return each tap's means over 4 stripes and 4 groups of channels."""
    model, found = timm.create_model(name, pretrained=True).eval(), {}
    for tap, module in taps.items():
        model.get_submodule(module).register_forward_hook(lambda *call, tap=tap: found.update({tap: call[2]}))
    image = (np.arange(128 * 64 * 3) ** 2 % 251).reshape(1, 128, 64, 3) / 255
    image = (image - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        model(torch.tensor(image).float().permute(0, 3, 1, 2))
    pooled = {tap: torch.nn.functional.adaptive_avg_pool2d(x[0], (4, 1))[..., 0].T for tap, x in found.items()}
    return {tap: x.reshape(4, 4, -1).mean(2).double().round(decimals=6).tolist() for tap, x in pooled.items()}


if __name__ == "__main__":
    reference = {backbone: outputs(*entry) for backbone, entry in MODELS.items()}
    (Path(__file__).parents[1] / "tests/timm_reference.json").write_text(json.dumps(reference) + "\n")
