"""Write timm's and transformers' outputs for a fixed pattern, which tests/test_networks.py holds our backbones to.

Run it with the Python of the peers' environment, which tools/benchmark.py makes.
"""

import json
from pathlib import Path

import numpy as np
import timm
import torch
import transformers

MODELS = {
    "resnet18": ("resnet18.tv_in1k", {"layer2": "layer2", "layer3": "layer3"}),
    "resnet50": ("resnet50.tv_in1k", {"layer1": "layer1", "layer3": "layer3"}),
    "mobilenetv3": ("mobilenetv3_large_100.ra_in1k", {"blocks2": "blocks.2", "blocks4": "blocks.4"}),
}


def pattern(height: int, width: int) -> torch.Tensor:
    image = (np.arange(height * width * 3) ** 2 % 251).reshape(1, height, width, 3) / 255
    image = (image - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    return torch.tensor(image).float().permute(0, 3, 1, 2)


def timm_maps(name: str, taps: dict[str, str]) -> dict[str, torch.Tensor]:
    model, found = timm.create_model(name, pretrained=True).eval(), {}
    for tap, module in taps.items():
        model.get_submodule(module).register_forward_hook(lambda *call, tap=tap: found.update({tap: call[2][0]}))
    model(pattern(128, 64))
    return found


def dinov2_maps() -> dict[str, torch.Tensor]:
    model = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    states = model(pattern(168, 70), output_hidden_states=True).hidden_states
    tokens = {f"block{n}": torch.nn.functional.layer_norm(states[n][0, 1:], [384], eps=1e-6) for n in (4, 10)}
    return {tap: x.T.reshape(384, 12, 5) for tap, x in tokens.items()}


def summary(maps: dict[str, torch.Tensor]) -> dict[str, list[list[float]]]:
    """Return the means of each map [c, h, w] over 4 stripes and 4 groups of channels."""
    pooled = {tap: torch.nn.functional.adaptive_avg_pool2d(x, (4, 1))[..., 0].T for tap, x in maps.items()}
    return {tap: x.reshape(4, 4, -1).mean(2).double().round(decimals=6).tolist() for tap, x in pooled.items()}


if __name__ == "__main__":
    with torch.no_grad():
        maps = {backbone: timm_maps(*entry) for backbone, entry in MODELS.items()} | {"dinov2": dinov2_maps()}
    reference = {backbone: summary(own) for backbone, own in maps.items()}
    (Path(__file__).parents[1] / "tests/backbone_reference.json").write_text(json.dumps(reference) + "\n")
