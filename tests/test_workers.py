import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import numpy as np
from support import COMMAND, TINY, weights_of, words

import keras_reid

VALUES = TINY | {"stage": "1..2", "training.optimiser": "sgd", "training.steps": "3,12,1,1", "checkpoint_seconds": 0}


@contextmanager
def two_workers(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    with ExitStack() as stack:
        workers = []
        for index in range(2):
            env = os.environ | {
                "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            }
            workers.append(
                stack.enter_context(
                    subprocess.Popen([*COMMAND, *arguments], env=env, stdout=subprocess.PIPE, text=True)
                )
            )
            stack.callback(workers[-1].kill)
        yield workers


def test_two_workers_survive_a_kill_and_match_one_process(network, tmp_path):
    arguments = ["train", *words(VALUES | {"data": network, "out": tmp_path / "two"})]
    with two_workers(*arguments) as (chief, other):
        while not (tmp_path / "two/checkpoints/stage-2-unfinished.safetensors").exists():
            assert chief.poll() is None
            time.sleep(0.01)
        other.kill()
        assert chief.wait(60) != 0
    with two_workers(*arguments) as workers:
        outputs = [worker.communicate(timeout=240)[0] for worker in workers]
        assert [worker.returncode for worker in workers] == [0, 0]
    assert ("rank1" in outputs[0], outputs[1]) == (True, "")
    one, two = keras_reid.train(network, out=tmp_path / "one", **VALUES), keras_reid.load(tmp_path / "two")
    np.testing.assert_allclose(two.card.stages[1]["losses"], one.card.stages[1]["losses"], rtol=1e-2)
    for name, weights in weights_of(one).items():
        np.testing.assert_allclose(weights_of(two)[name], weights, atol=5e-3, err_msg=name)
    with two_workers(
        "embed", *words({"model": tmp_path / "one", "data": network, "out": tmp_path / "e.npz", "precision": "float32"})
    ) as workers:
        assert [worker.wait(120) for worker in workers] == [0, 0]
    np.testing.assert_allclose(
        np.load(tmp_path / "e.npz")["embeddings"], one.embed(sorted(network.rglob("*.png"))), atol=1e-3
    )
