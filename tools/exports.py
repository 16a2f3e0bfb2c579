"""Export a model in every format, and compare each with the Python API on test people.

python tools/exports.py RUN [FORMAT ...] [--data CUHK01], where a format is savedmodel, onnx, openvino or int8.
A preset has no test people of its own, and needs --data.
"""

import argparse
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
from PIL import Image
from timing import timed

import keras_reid
from keras_reid.datasets import labelled_dataset
from keras_reid.evaluation.testing import Test
from keras_reid.exporting.portable import FLOAT32, import_openvino
from keras_reid.exporting.versions import metadata_of
from keras_reid.ranking.protocols import frame_protocols
from keras_reid.settings.schema import Source
from keras_reid.training.run import Run

STREAMS, BATCH = 2, 16
Embed = Callable[[list[str]], np.ndarray]


def encoded(paths: list[str]) -> tf.Tensor:
    return tf.constant([[Path(path).read_bytes()] for path in paths])


def runner(version: Path) -> Embed:
    """Return a function that embeds image files with an exported version, in its own runtime, as a user would."""
    metadata = metadata_of(version)
    size = metadata["network"]["width"], metadata["network"]["height"]

    def inputs(paths: list[str]) -> dict[str, np.ndarray]:
        frames = [Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR) for path in paths]
        return {"pixels": np.stack(frames)[:, None], "lengths": np.ones(len(paths), np.int32)}

    if metadata["format"] == "savedmodel":
        loaded = tf.saved_model.load(str(version))
        return _in_batches(lambda paths: loaded.signatures["embed"](frames=encoded(paths))["embedding"])
    if metadata["format"] == "onnx":
        session = onnxruntime.InferenceSession(version / "model.onnx")
        return _in_batches(lambda paths: session.run(None, inputs(paths))[0])
    compiled = import_openvino().Core().compile_model(version / "model.xml", "CPU", FLOAT32 | {"NUM_STREAMS": STREAMS})
    request = cache(lambda _thread: compiled.create_infer_request())
    return _in_batches(lambda paths: request(threading.get_ident()).infer(inputs(paths))["embedding"])


def _in_batches(run: Embed) -> Embed:
    pool = ThreadPoolExecutor(STREAMS)
    return lambda paths: np.concatenate(
        list(pool.map(run, (paths[i : i + BATCH] for i in range(0, len(paths), BATCH))))
    )


def rank1(embed: Embed, test: Test) -> float:
    """Return the rank-1 of summed image distances, which is CUHK01's multi-shot protocol."""
    frames = embed([frame for tracklet in test.tracklets for frame in tracklet.frames])
    tracklet_ids = np.repeat(np.arange(len(test.tracklets)), [len(tracklet.frames) for tracklet in test.tracklets])
    probe = np.isin(np.arange(len(test.tracklets)), test.query)
    return frame_protocols(frames, tracklet_ids, test.labels, probe)["multi-shot"].accuracy()["rank1"]


def latencies(version: Path, run: str, paths: list[str]) -> None:
    model, loaded = keras_reid.load(run, "float32"), tf.saved_model.load(str(version))
    for batch in (1, 32):
        a, b = paths[:batch], paths[batch : 2 * batch]
        contests = {
            "embed": (lambda a=a: loaded.signatures["embed"](frames=encoded(a)), lambda a=a: model.embed(a)),
            "score": (
                lambda a=a, b=b: loaded.signatures["score"](query=encoded(a), gallery=encoded(b)),
                lambda a=a, b=b: model.score(a, b),
            ),
        }
        for name, works in contests.items():
            served, python = (1000 * timed(work, 30 if batch == 1 else 5)[0] for work in works)
            print(f"  {name} at batch {batch}: {served:.0f} ms, against {python:.0f} ms in Python")


def main(run: str, formats: list[str], data: str | None) -> None:
    source = Source(data=data) if data else Run(run).settings.source()
    test = Test(labelled_dataset(source))
    print(f"Python: rank-1 {rank1(keras_reid.load(run).embed, test):.2f}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in formats or ("savedmodel", "onnx", "openvino"):
            options = {"format": "openvino", "int8": source.data} if name == "int8" else {"format": name}
            version = keras_reid.export(run, Path(scratch, name), **options)
            size = sum(path.stat().st_size for path in version.rglob("*") if path.is_file())
            print(f"{name}: rank-1 {rank1(runner(version), test):.2f}, {size / 1e6:.0f} MB", flush=True)
            if name == "savedmodel":
                latencies(version, run, [tracklet.frames[0] for tracklet in test.tracklets])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("formats", nargs="*")
    parser.add_argument("--data")
    main(**vars(parser.parse_args()))
