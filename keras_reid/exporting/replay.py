"""Run a SavedModel's signatures as TensorFlow Serving would: in graph mode, and without this package.

python -P replay.py MODEL REQUESTS.npz ANSWERS.npz, where arrays are named `signature/tensor`.
"""

import sys
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


def replay(model: str, requests: str, answers: str) -> None:
    given = dict(np.load(requests))
    results: dict[str, Any] = {}
    with tf.Session(graph=tf.Graph()) as session:
        signatures = tf.saved_model.loader.load(session, ["serve"], model).signature_def
        for name in {key.partition("/")[0] for key in given}:
            feeds = {tensor.name: given[f"{name}/{key}"] for key, tensor in signatures[name].inputs.items()}
            fetches = {f"{name}/{key}": tensor.name for key, tensor in signatures[name].outputs.items()}
            results |= session.run(fetches, feeds)
    np.savez(answers, **{key: x.astype(bytes) if x.dtype == object else x for key, x in results.items()})


if __name__ == "__main__":
    replay(*sys.argv[1:])
