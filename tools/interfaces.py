"""Time each feature through the command, Python and the SavedModel, at one image, a usual size and ten times that.

python tools/interfaces.py RUN [FEATURE ...]

Inputs are synthetic people. The command is timed from start to exit, and the others with the model already loaded.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import av
import numpy as np
from timing import run_measured, timed

import keras_reid
from keras_reid.data.synthetic import HEIGHT, WIDTH, draw_person, write_network
from keras_reid.data.tables import to_csv

SIZES = (1, 200, 2000)
FEATURES = ("embed", "lomo", "video", "index", "search", "link", "report", "load")
ABREAST, TRACK_FRAMES, SMALLEST_TEST = 4, 25, 8
Ways = dict[str, Callable[[], Any] | list[str]]  # a function to call, or the words of a command


def words(name: str, **values: Any) -> list[str]:
    return [sys.executable, "-m", "keras_reid", name, *(f"{key}={value}" for key, value in values.items())]


def write_video(folder: Path, boxes: int) -> dict[str, str]:
    """Film people who stand four abreast, and are replaced every second."""
    video, tracks, rows = folder / f"{boxes}.mp4", folder / f"{boxes}.txt", []
    with av.open(video, "w") as container:
        stream = container.add_stream("mpeg4", TRACK_FRAMES, width=640, height=480)
        for frame in range(-(-boxes // ABREAST)):
            picture = np.zeros((480, 640, 3), np.uint8)
            for place in range(min(ABREAST, boxes)):
                track, left = frame // TRACK_FRAMES * ABREAST + place, 100 + 100 * place
                picture[200 : 200 + HEIGHT, left : left + WIDTH] = draw_person(track % 20, 0, frame)
                rows.append(f"{frame + 1},{track},{left + 1},201,{WIDTH},{HEIGHT}\n")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    tracks.write_text("".join(rows))
    return {"video": str(video), "tracks": str(tracks)}


class Features:
    """Each feature is a method that takes a number of images, and returns the ways to run it."""

    def __init__(self, run: str, folder: Path) -> None:
        self.run, self.folder, self.model, self.serial = run, folder, keras_reid.load(run), count()
        self.files = sorted(write_network(folder / "people", max(SIZES) // 4, cameras=2).rglob("*.png"))
        self.model.embed(self.files[:1])

    def _new(self, suffix: str = "") -> Path:
        return self.folder / f"out-{next(self.serial)}{suffix}"

    def _manifest(self, size: int) -> Path:
        path = self._new(".csv")
        path.write_text(to_csv(["path", "person", "camera"], [[f, *f.parts[-3:-1]] for f in self.files[:size]]))
        return path

    def _caller(self, version: Path, signature: str) -> Callable[[int], Any]:
        import tensorflow as tf

        loaded = tf.saved_model.load(str(version))

        def call(size: int) -> Any:
            return loaded.signatures[signature](frames=tf.constant([[f.read_bytes()] for f in self.files[:size]]))

        call(1)
        return call

    @cached_property
    def _gallery(self) -> Any:
        gallery = keras_reid.Gallery(self._new(), self.model)
        gallery.add(self.files)
        return gallery

    @cached_property
    def _version(self) -> Path:
        return keras_reid.export(self.run, self._new(), gallery=self._gallery.folder)

    @cached_property
    def _served(self) -> dict[str, Callable[[int], Any]]:
        return {name: self._caller(self._version, name) for name in ("embed", "rank")}

    @cached_property
    def _lomo(self) -> tuple[Any, Callable[[int], Any]]:
        model = keras_reid.train(self._manifest(400), recipe="lomo", out=self._new(), metric={"method": "xqda"})
        model.embed(self.files[:1])
        return model, self._caller(keras_reid.export(model, self._new()), "embed")

    def _embedding(self, model: Any, served: Callable[[int], Any], size: int) -> Ways:
        return {
            "command": words("embed", model=model.name, data=self._manifest(size), out=self._new(".npz")),
            "Python": lambda: model.embed(self.files[:size]),
            "SavedModel": lambda: served(size),
        }

    def embed(self, size: int) -> Ways:
        return self._embedding(self.model, self._served["embed"], size)

    def lomo(self, size: int) -> Ways:
        return self._embedding(*self._lomo, size)

    def video(self, size: int) -> Ways:
        values = {"data": write_video(self.folder, size)["video"], "out": self._new(".npz")}
        return {
            "command": words("embed", model=self.run, **values),
            "Python": lambda: keras_reid.embed(self.model, **values),
        }

    def index(self, size: int) -> Ways:
        data = self._manifest(size)
        return {
            "command": words("index", model=self.run, data=data, gallery=self._new()),
            "Python": lambda: keras_reid.index(self.model, data, gallery=self._new()),
        }

    def search(self, size: int) -> Ways:
        gallery, served = self._gallery, self._served["rank"]
        return {
            "command": words("search", gallery=gallery.folder, query=self._manifest(size)),
            "Python": lambda: gallery.search(self.files[:size]),
            "SavedModel": lambda: served(size),
        }

    def link(self, size: int) -> Ways:
        values = write_video(self.folder, size)
        return {
            "command": words("link", model=self.run, out=self._new(".txt"), **values),
            "Python": lambda: keras_reid.link(self.model, out=str(self._new(".txt")), **values),
        }

    def report(self, size: int) -> Ways:
        values = {"data": self._manifest(max(size, SMALLEST_TEST)), "test_share": 1, "precision": "auto"}
        return {
            "command": words("evaluate", model=self.run, out=self._new(), **values),
            "Python": lambda: keras_reid.evaluate(self.model, out=self._new(), **values),
        }

    def load(self, size: int) -> Ways:
        """Loading, and the first embedding."""
        if size > 1:
            return {}
        version = shutil.copytree(self._version, self._new())
        return {
            "Python": lambda: keras_reid.load(self.run).embed(self.files[:1]),
            "SavedModel": lambda: self._caller(version, "embed"),
        }


def measured(way: Callable[[], Any] | list[str], size: int) -> str:
    if callable(way):
        return f"{timed(way, 3 if size == 1 else 1, warm_up=False)[0]:.3g} s"
    seconds, (_, peak_gb) = timed(lambda: run_measured(way), 1, warm_up=False)
    return f"{seconds:.3g} s, {peak_gb:.1f} GB"


def main(run: str, *names: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        features = Features(run, Path(scratch))
        for name in names or FEATURES:
            for size in SIZES:
                for interface, way in getattr(features, name)(size).items():
                    print(f"{name}, {size} images, {interface}: {measured(way, size)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
