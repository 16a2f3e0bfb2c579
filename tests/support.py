import csv
import sys
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import pytest

from keras_reid import InputError
from keras_reid.cli.main import main
from keras_reid.data.synthetic import draw_person

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared/data"
COMMAND = [sys.executable, "-m", "keras_reid"]
TINY = {
    "network.backbone": "resnet18",
    "network.weights": "random",
    "network.thin": 8,
    "network.height": 64,
    "network.width": 32,
    "network.stripes": 4,
    "network.parts": 2,
    "descriptor.lomo": False,
    "training.steps": "3,3,4,2",
    "training.people": 4,
    "training.keep_worse": True,
    "precision": "float32",
}
TINY_VGG = TINY | {
    "recipe": "vgg16",
    "network.backbone": "vgg16",
    "network.head": "paper",
    "network.stripes": 3,
    "network.parts": 0,
}


@contextmanager
def needs_weights():
    try:
        yield
    except InputError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))


def words(values):
    return [f"{key}={value}" for key, value in values.items()]


def cli(capsys, *arguments, **values):
    """Run the command in this process, and return its status, output and errors."""
    capsys.readouterr()
    status = main([*map(str, arguments), *words(values)])
    return status, *capsys.readouterr()


def frames(person, camera=0, count=1):
    return [np.asarray(draw_person(person, camera, frame)) for frame in range(count)]


def record(folder, visits, camera=0):
    """Write a lossless video in which `visits` maps a track's id to its person, first frame and place."""
    folder.mkdir(parents=True)
    pictures, rows = np.zeros((12, 128, 256, 3), np.uint8), []
    for track, (person, start, place) in visits.items():
        for number, frame in enumerate(frames(person, camera, 12)[start : start + 6], start):
            pictures[number, :, 64 * place : 64 * place + 64] = frame
            rows.append(f"{number + 1},{track},{64 * place + 1},1,64,128,0.90,-1,-1,-1\n")
    with av.open(str(folder / "video.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=256, height=128, pix_fmt="bgr0")
        for picture in [*(av.VideoFrame.from_ndarray(x, "rgb24") for x in pictures), None]:
            container.mux(stream.encode(picture))
    (folder / "tracks.txt").write_text("".join(rows))
    return pictures


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def rows_of(network):
    return [
        {"path": str(path), "person": path.parts[-3], "camera": path.parts[-2]}
        for path in sorted(network.rglob("*.png"))
    ]


def clusters(seed, people=30, cameras=2, shots=2, size=12, noise=0.5):
    """Return features, people and cameras, with a shift for each camera."""
    random = np.random.default_rng(seed)
    person, camera, _ = np.indices((people, cameras, shots)).reshape(3, -1)
    x = random.normal(size=(people, size))[person] + random.normal(size=(cameras, size))[camera]
    return x + noise * random.normal(size=x.shape) * np.linspace(0.2, 3, size), person, camera


def same_arrays(a, b):
    a, b = a.to_stored().arrays, b.to_stored().arrays
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def weights_of(model):
    return model.to_stored().under("network/")
