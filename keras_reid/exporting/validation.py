"""Checking an export against the model that it was made from."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from keras_reid.data.images import encode
from keras_reid.data.synthetic import draw_person
from keras_reid.exporting.signatures import Enrolled
from keras_reid.files import Arrays
from keras_reid.layers.frames import load_frames
from keras_reid.models.model import ReIDModel
from keras_reid.ranking.distances import distances, squared_lengths

TOLERANCE = 0.01  # of an embedding's length; a LOMO pixel on the edge of a bin may fall either way


def probes(size: tuple[int, int]) -> tuple[list[list[np.ndarray]], Arrays]:
    """Return two synthetic tracklets of unequal length, and the same as padded `pixels` and `lengths`."""
    tracklets = [[np.asarray(draw_person(person, 0, frame)) for frame in range(2 - person)] for person in (0, 1)]
    pixels = np.stack([load_frames((frames * 2)[:2], size) for frames in tracklets])
    return tracklets, {"pixels": pixels, "lengths": np.array([2, 1], np.int32)}


def requests_for(model: ReIDModel, ranks: bool) -> dict[str, Arrays]:
    """Return one request for each signature."""
    tracklets, pixels = probes(model.extractor.size)
    frames = np.array([[*map(encode, own), b""][:2] for own in tracklets])
    pair = {"query": frames, "gallery": frames[::-1]}
    requests = {"embed": {"frames": frames}, "score": pair, "serving_default": pair, "embed_pixels": pixels}
    return requests | ({"rank": {"frames": frames}} if ranks else {})


def require_close(name: str, found: np.ndarray, expected: np.ndarray, tolerance: float = TOLERANCE) -> None:
    found, expected = (x.reshape(len(x), -1) for x in (found, expected))
    if found.shape != expected.shape or not np.all(
        squared_lengths(found - expected) <= tolerance**2 * np.maximum(squared_lengths(expected), 1)
    ):
        raise RuntimeError(f"The export's {name} differs from the model's, so nothing was written.")


def replay(folder: Path, requests: dict[str, Arrays]) -> Arrays:
    """Run requests on a SavedModel in a fresh process, through the graph-mode loader."""
    with tempfile.TemporaryDirectory() as scratch:
        asked, answered = Path(scratch, "requests.npz"), Path(scratch, "answers.npz")
        np.savez(
            asked,
            allow_pickle=False,
            **{f"{name}/{key}": x for name, own in requests.items() for key, x in own.items()},
        )
        command = [
            sys.executable,
            "-P",
            str(Path(__file__).with_name("replay.py")),
            str(folder),
            str(asked),
            str(answered),
        ]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            raise RuntimeError(f"The SavedModel fails in TensorFlow's graph-mode loader:\n{process.stderr[-2000:]}")
        return dict(np.load(answered))


def validate_saved_model(folder: Path, model: ReIDModel, gallery: Enrolled | None) -> None:
    answers = replay(folder, requests_for(model, ranks=gallery is not None))
    embeddings = model.embed(probes(model.extractor.size)[0])
    distance = squared_lengths(embeddings - embeddings[::-1])
    expected = {"embed/embedding": embeddings, "embed_pixels/embedding": embeddings}
    for name in ("score", "serving_default"):
        expected[f"{name}/distance"] = distance
        expected[f"{name}/probability"] = model.calibration.probability(answers[f"{name}/distance"])
    if gallery:
        expected["rank/distance"] = np.sort(distances(embeddings, gallery.embeddings))[:, : gallery.top]
    for name, values in expected.items():
        require_close(name, answers[name], values)
