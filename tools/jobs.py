"""Our side of the benchmark, and the plain NumPy procedures that LOMO and XQDA are held against."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
from timing import EMBEDDED, images, inputs, market, rate, serve, timed

import keras_reid
from keras_reid import runtime
from keras_reid.data.images import read_image
from keras_reid.data.records import Tracklet, codes
from keras_reid.metric.covariance import pair_covariances
from keras_reid.metric.solvers import Choice, Problem
from keras_reid.ranking.cmc import Labels, rank
from keras_reid.ranking.distances import distances
from keras_reid.ranking.rerank import reranked_blocks
from keras_reid.settings.schema import Train


def _paths() -> list[str]:
    return [path for path, _ in images("query")[:EMBEDDED]]


def _precision() -> str:
    return "float32" if inputs()["avx2"] else "auto"


def train_steps(stage: int = 3) -> dict[str, float]:
    runtime.start()
    import tensorflow as tf

    from keras_reid.data.sampling import Sampler
    from keras_reid.models.weights import base_weights
    from keras_reid.training.inputs import batches, image_fetcher
    from keras_reid.training.learner import Learner
    from keras_reid.training.run import layered

    settings = layered({"training.steps": [99] * 4, "precision": _precision()}, Train)
    strategy = tf.distribute.get_strategy()
    network, training = settings.network, settings.training
    sampler = Sampler([Tracklet((path,), "", person) for path, person in images("train")], training.people, 2, [0])
    learner = Learner(settings, stage, base_weights(network), len(sampler.cameras), strategy)
    fetch = image_fetcher(sampler.frames, (network.height, network.width), settings.cache_mb)
    stream = iter(batches(strategy, sampler, fetch, range(99), training))
    return rate(lambda: [float(learner.step(next(stream), tf.constant(0))) for _ in range(12)], 24 * training.people)


def train_steps_stage_2() -> dict[str, float]:
    return train_steps(2)


def _embedding_rate(run: str) -> dict[str, float]:
    model, paths = keras_reid.load(inputs()[run], _precision()), _paths()
    return rate(lambda: model.embed(paths), len(paths))


def embed_default() -> dict[str, float]:
    return _embedding_rate("default")


def embed_fast() -> dict[str, float]:
    return _embedding_rate("fast")


def embed_int8() -> dict[str, float]:
    runtime.start()
    from exports import runner

    version = keras_reid.export(inputs()["fast"], Path(sys.argv[2], "int8"), format="openvino", int8=inputs()["data"])
    embed, paths = runner(version), _paths()
    return rate(lambda: embed(paths), len(paths))


def stage_1() -> dict[str, float]:
    out = Path(sys.argv[2], "stage-1")
    command = [sys.executable, "-m", "keras_reid", "train", "stage=1", f"data={inputs()['data']}", f"out={out}"]
    seconds = timed(lambda: subprocess.run(command, check=True), 1, warm_up=False)[0]
    return {"seconds": seconds, "rank1": json.loads((out / "metrics.json").read_text())["rank1"]}


def _accuracy(blocks: Any) -> dict[str, float]:
    accuracy = rank(blocks, *(Labels(*side[1:]) for side in market())).accuracy()
    return {key: round(accuracy[key], 3) for key in ("rank1", "mAP")}


def cmc() -> dict[str, float]:
    matrix = distances(*(side[0] for side in market()))
    seconds, accuracy = timed(lambda: _accuracy([matrix]), warm_up=False)
    return {"seconds": seconds, **accuracy}


def rerank() -> dict[str, float]:
    a, b = (side[0] for side in market())
    seconds, blocks = timed(lambda: list(reranked_blocks(a, b)), warm_up=False)
    return {"seconds": seconds, **_accuracy(blocks)}


def _lomo(pixels: np.ndarray) -> Any:
    runtime.start()
    import tensorflow as tf

    describe = tf.function(keras_reid.layers.LOMO())
    return lambda: np.concatenate([describe(pixels[at : at + 32]) for at in range(0, len(pixels), 32)])


def lomo() -> dict[str, float]:
    return rate(_lomo(np.stack(list(map(read_image, _paths())))), EMBEDDED)


def lomo_numpy() -> dict[str, float]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import reference

    pixels = list(map(read_image, _paths()[:32]))
    return rate(lambda: list(map(reference.lomo, pixels)), len(pixels))


def _lomo_samples() -> tuple[np.ndarray, Labels]:
    paths, people = zip(*images("train"), strict=True)
    return _lomo(np.stack(list(map(read_image, paths))))(), Labels(codes(people), np.arange(len(paths)) // 2 % 2)


def xqda() -> dict[str, float]:
    x, labels = _lomo_samples()
    return {"seconds": timed(lambda: Problem(x, labels).solve(Choice()).weights(), warm_up=False)[0]}


def xqda_qr_svd() -> dict[str, float]:
    """The authors' procedure: a QR of the samples in double precision, then an SVD of Σ_I⁻¹Σ_E."""
    x, labels = _lomo_samples()

    def fit() -> np.ndarray:
        basis, coordinates = scipy.linalg.qr(x.T.astype(np.float64), mode="economic")
        within, between = pair_covariances(coordinates.T, labels)
        directions, ratios, _ = np.linalg.svd(np.linalg.solve(within + 0.001 * np.eye(len(within)), between))
        return basis @ directions[:, ratios > 1]

    return {"seconds": timed(fit, 1, warm_up=False)[0]}


if __name__ == "__main__":
    serve(globals())
