"""Checking an export against the model that it was made from."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from keras_reid.calibration.strangers import CANDIDATES, Candidates
from keras_reid.calibration.thresholds import FALSE_ALARMS
from keras_reid.data.images import encode
from keras_reid.data.synthetic import draw_person
from keras_reid.exporting.ranking import Enrolled
from keras_reid.exporting.signatures import WITH_CAMERAS, camera_inputs
from keras_reid.files import Arrays
from keras_reid.layers.frames import load_frames
from keras_reid.models.model import ReIDModel
from keras_reid.ranking.distances import nearest, squared_lengths

TOLERANCE = 0.01  # of an embedding's length; a LOMO pixel on the edge of a bin may fall either way


def probes(size: tuple[int, int]) -> tuple[list[list[np.ndarray]], Arrays]:
    """Return two synthetic tracklets of unequal length, and the same as padded `pixels` and `lengths`."""
    tracklets = [[np.asarray(draw_person(person, 0, frame)) for frame in range(2 - person)] for person in (0, 1)]
    pixels = np.stack([load_frames((frames * 2)[:2], size) for frames in tracklets])
    return tracklets, {"pixels": pixels, "lengths": np.array([2, 1], np.int32)}


def probe_cameras(model: ReIDModel, gallery: Enrolled | None = None) -> list[str]:
    """Return the probes' cameras: a known one if there is any, and none."""
    known = gallery.strangers.bias.names if gallery else model.camera_bias.names
    return [min(known, default="unknown"), ""]


def requests_for(model: ReIDModel, gallery: Enrolled | None) -> dict[str, Arrays]:
    """Return one request for each signature."""
    tracklets, pixels = probes(model.extractor.size)
    frames = np.array([[*map(encode, own), b""][:2] for own in tracklets])
    pair, cameras = {"query": frames, "gallery": frames[::-1]}, np.char.encode(probe_cameras(model, gallery))
    plain = {"embed": {"frames": frames}, "score": pair, "embed_pixels": pixels}
    if gallery:
        plain["rank"] = {"frames": frames}
    with_cameras = {
        name + WITH_CAMERAS: inputs | dict.fromkeys(camera_inputs(name), cameras) for name, inputs in plain.items()
    }
    return {"serving_default": pair} | plain | with_cameras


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
    answers, tracklets = replay(folder, requests_for(model, gallery)), probes(model.extractor.size)[0]
    expected = {}
    for suffix, cameras in {"": ["", ""], WITH_CAMERAS: probe_cameras(model, gallery)}.items():
        embeddings = model.embed(tracklets, cameras)
        expected[f"embed{suffix}/embedding"] = expected[f"embed_pixels{suffix}/embedding"] = embeddings
        expected[f"score{suffix}/distance"] = squared_lengths(embeddings - model.embed(tracklets[::-1], cameras))
        expected[f"score{suffix}/probability"] = model.calibration.probability(answers[f"score{suffix}/distance"])
        if gallery:
            # Taking out the biases magnifies rounding, so the search starts from the export's own embeddings.
            expected[f"rank{suffix}/distance"] = _ranked_distances(gallery, answers["embed/embedding"], cameras)
    expected |= {f"serving_default/{output}": expected[f"score/{output}"] for output in ("distance", "probability")}
    for name, values in expected.items():
        require_close(name, answers[name], values)


def _ranked_distances(gallery: Enrolled, embeddings: np.ndarray, cameras: list[str]) -> np.ndarray:
    strangers, rows = gallery.strangers, gallery.strangers.bias.rows(cameras)
    found = nearest(-strangers.units(embeddings, rows) @ gallery.units.T, max(gallery.top, CANDIDATES))
    candidates = Candidates(
        gallery.units[found], gallery.rows[found], strangers.cohort.commonness(gallery.units[found])
    )
    return np.sort(strangers.judge(embeddings, rows, candidates, FALSE_ALARMS, len(gallery.ids)).distance)[
        :, : gallery.top
    ]
