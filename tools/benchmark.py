"""Time keras_reid and its peers in turn, on the same inputs, and print ratios of medians with peak memory.

python tools/benchmark.py CUHK01_FOLDER DEFAULT_RUN FAST_RUN [--only NAME ...]

DEFAULT_RUN is `default` trained on CUHK01 split 0, and FAST_RUN any run or preset to hold against OSNet.
Peers are installed in .venv-peers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
from timing import run_measured

from keras_reid.datasets import labelled_dataset
from keras_reid.settings.schema import Source

TOOLS = Path(__file__).parent
PEER_PACKAGES = ["torch", "torchvision", "timm", "transformers", "scipy", "pyppbox-torchreid"]
# torchreid imports these without declaring them.
PEER_PACKAGES += ["opencv-python-headless", "gdown", "tensorboard", "h5py", "six"]
# Our job, and the job that it is held against. Those named peer_* run in the peers' environment.
CONTESTS = {
    "train_stage_2": ("train_steps_stage_2", "peer_train_steps"),
    "train": ("train_steps", "peer_train_steps"),
    "embed": ("embed_default", "peer_embed_resnet50"),
    "embed_fast": ("embed_fast", "peer_embed_osnet"),
    "int8": ("embed_int8", "embed_fast"),
    "cmc": ("cmc", "peer_cmc"),
    "rerank": ("rerank", "peer_rerank"),
    "lomo": ("lomo", "lomo_numpy"),
    "xqda": ("xqda", "xqda_qr_svd"),
    "time_to_accuracy": ("stage_1", "peer_train"),
}


def peers_python(folder: Path) -> Path:
    python = folder / "bin/python"
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        (folder / "installed").touch()
    return python


def write_inputs(folder: Path, arguments: argparse.Namespace) -> None:
    dataset = labelled_dataset(Source(data=arguments.data))
    inputs = vars(arguments) | {"tracklets": list(map(astuple, dataset.tracklets))}
    (folder / "inputs.json").write_text(json.dumps(inputs, default=str))
    random = np.random.default_rng(0)  # Market-1501's size: 3,368 queries and 15,913 gallery images
    people, cameras = random.integers(750, size=19281), random.integers(6, size=19281)
    x = random.normal(size=(750, 256))[people] + 2.2 * random.normal(size=(19281, 256))
    np.savez(folder / "market.npz", x=x.astype(np.float32), people=people, cameras=cameras)


def run_job(job: str, folder: Path, peers: Path) -> dict[str, Any]:
    python, script = (peers_python(peers), "peer_jobs.py") if job.startswith("peer_") else (sys.executable, "jobs.py")
    output, peak_gb = run_measured([python, TOOLS / script, job, folder])
    return json.loads(output.splitlines()[-1]) | {"peak_gb": round(peak_gb, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "default", "fast"):
        parser.add_argument(name)
    parser.add_argument("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--peers", type=Path, default=TOOLS.parent / ".venv-peers")
    parser.add_argument("--peer-minutes", type=float, default=40)
    parser.add_argument("--avx2", action="store_true", help="both sides use float32 and no instructions past AVX2")
    arguments = parser.parse_args()
    if arguments.avx2:
        os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2", ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2")
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch), arguments)
        for name in arguments.only:
            ours, theirs = (run_job(job, Path(scratch), arguments.peers) for job in CONTESTS[name])
            print(
                f"{name}: {theirs['seconds'] / ours['seconds']:.2f} times as fast", ours, theirs, sep="\n  ", flush=True
            )


if __name__ == "__main__":
    main()
