"""torchreid's side of the benchmark, at its fastest ordinary setting: bfloat16 and channels-last."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from pyppbox_torchreid import losses, metrics, models
from pyppbox_torchreid.data.sampler import RandomIdentitySampler
from pyppbox_torchreid.data.transforms import build_transforms
from pyppbox_torchreid.metrics import rank as rank_module
from pyppbox_torchreid.utils import re_ranking
from timing import EMBEDDED, images, inputs, market, rate, serve, timed

BATCH, BFLOAT16 = 32, not inputs()["avx2"]
AUGMENT, PLAIN = build_transforms(256, 128, ["random_flip", "random_crop", "random_erase"])


def network(name: str, people: int = 1) -> torch.nn.Module:
    model = models.build_model(name, people, model_dir="", loss="triplet", pretrained=False, use_gpu=False)
    if name == "resnet50":
        weights = timm.create_model("resnet50.tv_in1k", pretrained=True).state_dict()
        model.load_state_dict(weights, strict=False)
    return model.to(memory_format=torch.channels_last)


def load(paths: list[str], transform: Callable[..., Any]) -> torch.Tensor:
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths]).to(
        memory_format=torch.channels_last
    )


def embed(model: torch.nn.Module, paths: list[str], batch: int = BATCH) -> torch.Tensor:
    model.eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, BFLOAT16):
        return torch.cat([model(load(paths[at : at + batch], PLAIN)) for at in range(0, len(paths), batch)]).float()


def training() -> tuple[torch.nn.Module, Any, Iterator[None]]:
    """Return ResNet-50, its optimiser, and an iterator that takes a softmax and triplet step at each turn."""
    paths, names = zip(*images("train"), strict=True)
    people = np.unique(names, return_inverse=True)[1]
    model = network("resnet50", people.max() + 1)
    optimiser = torch.optim.Adam(model.parameters(), 3e-4, weight_decay=5e-4, fused=True)
    identity, triplet = losses.CrossEntropyLoss(people.max() + 1, use_gpu=False), losses.TripletLoss()
    sampler = RandomIdentitySampler(
        [(path, person, 0, 0) for path, person in zip(paths, people, strict=True)], BATCH, 4
    )

    def steps() -> Iterator[None]:
        while True:
            for rows in torch.utils.data.BatchSampler(sampler, BATCH, drop_last=True):
                with torch.autocast("cpu", torch.bfloat16, BFLOAT16):
                    logits, features = model.train()(load([paths[row] for row in rows], AUGMENT))
                labels = torch.tensor(people[rows])
                optimiser.zero_grad()
                (identity(logits.float(), labels) + triplet(features.float(), labels)).backward()
                yield optimiser.step()

    return model, optimiser, steps()


def peer_train_steps() -> dict[str, float]:
    steps = training()[2]
    return rate(lambda: list(itertools.islice(steps, 3)), 3 * BATCH)


def _rank1(model: torch.nn.Module) -> float:
    a, b = (
        torch.nn.functional.normalize(embed(model, [path for path, _ in images(side)])) for side in ("query", "gallery")
    )
    summed = metrics.compute_distance_matrix(a, b).reshape(len(a) // 2, 2, -1, 2).sum((1, 3))
    return round(100 * float((summed.argmin(1) == torch.arange(len(summed))).float().mean()), 1)


def peer_train() -> dict[str, Any]:
    """Train for the budget, dropping the rate tenfold for the last quarter, and test after each eighth.

    The peer is credited with its best test, and with the training time up to it; testing is not counted.
    """
    model, optimiser, steps = training()
    eighth, curve = 60 * inputs()["peer_minutes"] / 8, []
    for part in range(8):
        optimiser.param_groups[0]["lr"] = 3e-4 if part < 6 else 3e-5
        end = time.perf_counter() + eighth
        while time.perf_counter() < end:
            next(steps)
        curve.append(_rank1(model))
    return {"seconds": eighth * (1 + int(np.argmax(curve))), "rank1": max(curve), "curve": curve}


def _embedding_rate(name: str) -> dict[str, float]:
    """The peer is credited with its best batch size."""
    model, paths = network(name), [path for path, _ in images("query")[: EMBEDDED // 5]]
    rates = [rate(partial(embed, model, paths, batch), len(paths)) | {"batch": batch} for batch in (8, 16, 32)]
    return min(rates, key=lambda found: found["seconds"])


def peer_embed_resnet50() -> dict[str, float]:
    return _embedding_rate("resnet50")


def peer_embed_osnet() -> dict[str, float]:
    return _embedding_rate("osnet_x1_0")


def _figures(matrix: np.ndarray) -> dict[str, float]:
    assert rank_module.IS_CYTHON_AVAI
    (_, query_people, query_cameras), (_, people, cameras) = market()
    cmc, mean_ap = metrics.evaluate_rank(matrix, query_people, people, query_cameras, cameras)
    return {"rank1": round(100 * float(cmc[0]), 3), "mAP": round(100 * float(mean_ap), 3)}


def peer_cmc() -> dict[str, float]:
    matrix = metrics.compute_distance_matrix(*(torch.tensor(side[0]) for side in market())).numpy()
    seconds, figures = timed(lambda: _figures(matrix), warm_up=False)
    return {"seconds": seconds, **figures}


def peer_rerank() -> dict[str, float]:
    a, b = (torch.tensor(side[0]) for side in market())
    pairs = ((a, b), (a, a), (b, b))
    seconds, matrix = timed(lambda: re_ranking(*(torch.cdist(*pair).numpy() for pair in pairs)), 1, warm_up=False)
    return {"seconds": seconds, **_figures(matrix)}


if __name__ == "__main__":
    serve(globals())
