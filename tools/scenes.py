"""The public sets as embeddings with people and cameras, clean and degraded, cached in a folder."""

import io
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import keras_reid
from keras_reid.calibration.quality import DEGRADATIONS
from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.images import encode
from keras_reid.data.records import evenly, group
from keras_reid.data.tables import to_csv
from keras_reid.files import read_header
from keras_reid.gallery.store import Span
from keras_reid.models.card import MODEL_FILE, read_card, trained_presets
from keras_reid.video.finding import Recording
from keras_reid.video.recordings import crop_tracks
from keras_reid.video.tracks import Box, read_tracks

FRAMES = 16


def lit(gains: tuple[float, ...], gamma: float = 1, haze: float = 0) -> Callable[[Image.Image], Image.Image]:
    """Return what another camera's light might do to a picture."""
    return lambda image: Image.fromarray((haze + 255 * (np.asarray(image) / 255) ** gamma * gains).astype(np.uint8))


DEGRADED: dict[str, Callable[[Image.Image], Image.Image]] = {
    "clean": lambda image: image,
    **DEGRADATIONS,
    # The presets' calibrations know nothing of the rest.
    "20x48 JPEG": lambda image: Image.open(io.BytesIO(encode(image.resize((20, 48), Image.BILINEAR), "JPEG"))),
    "tinted": lit((1, 0.85, 0.6)),
    "dark": lit((0.7, 0.8, 1), 1.5),
    "washed": lit((0.65, 0.75, 0.7), 0.7, 60),
}
Row = tuple[list[Any], str, str]  # a tracklet's frames, its person and its camera


class Scene(NamedTuple):
    embeddings: np.ndarray
    people: np.ndarray
    cameras: np.ndarray

    def take(self, rows: Any) -> "Scene":
        return Scene(*(column[rows] for column in self))

    def without(self, labels: str) -> "Scene":
        return self._replace(**{labels: np.full(len(self.people), "")})


class Scenes:
    """`data` holds cuhk01, cuhk03, viper, ward and pets09. `cache` is for one model."""

    def __init__(self, data: Path, cache: Path, model: str) -> None:
        self.data, self.cache, self.model = data, cache, model

    @cached_property
    def loaded(self) -> Any:
        return keras_reid.load(self.model)

    def get(self, name: str, quality: str = "clean") -> Scene:
        """Return a set, named as the method that lists it is."""
        path = self.cache / f"{name}-{quality}.npz"
        if not path.exists():
            with tempfile.TemporaryDirectory() as self.scratch:
                tracklets, people, cameras = zip(*getattr(self, name)(), strict=True)
                parts = [self._embed(tracklets[at : at + 256], quality) for at in range(0, len(tracklets), 256)]
            self.cache.mkdir(parents=True, exist_ok=True)
            np.savez(path, embeddings=np.concatenate(parts), people=people, cameras=cameras)
        return Scene(**np.load(path))

    def calibration(self, name: str) -> Calibration:
        """Return the model's calibration, or for CUHK03, on which the presets' were made, the one from its training."""
        shipped = read_card(self.model).calibrations["distance"]
        if name != "cuhk03" or self.model not in trained_presets():
            return shipped
        own = read_header(trained_presets()[self.model])["card"]["calibrations"]["distance"]
        return Calibration(**own | {"quality_shifts": shipped.quality_shifts})

    def trained(self, name: str, count: int, **settings: Any) -> tuple["Scenes", set[str]]:
        """Return the scenes of a model trained on `count` of a set's training people, and those people."""
        people, folder = set(self.side(name, "train")[:count]), self.cache / f"trained-on-{count}-of-{name}"
        if not (folder / "run" / MODEL_FILE).exists():
            rows = [
                [frame, person, camera, number, "train"]
                for number, (frames, person, camera) in enumerate(
                    row for row in self.everyone(name) if row[1] in people
                )
                for frame in evenly(frames, FRAMES)
            ]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "people.csv").write_text(to_csv(["path", "person", "camera", "tracklet", "split"], rows))
            keras_reid.train(folder / "people.csv", out=folder / "run", **settings)
        return Scenes(self.data, folder, str(folder / "run")), people

    def _embed(self, tracklets: Any, quality: str) -> np.ndarray:
        degrade = DEGRADED[quality]
        return self.loaded.embed(
            [[degrade(Image.open(frame).convert("RGB")) for frame in evenly(own, FRAMES)] for own in tracklets]
        )

    def everyone(self, name: str) -> list[Row]:
        """Return a set's tracklets, with the people whom the presets were trained on."""
        if name != "cuhk01":
            return getattr(self, name)()
        paths = sorted(self.data.glob("cuhk01/campus/*.png"))
        return [([path], path.name[:4], "ab"[path.name[6] in "34"]) for path in paths]

    def side(self, name: str, side: str) -> list[str]:
        return json.loads((self.data / name / "splits.json").read_text())[0][side]

    def cuhk01(self) -> list[Row]:
        """The people of split 0 whom the presets never saw."""
        unseen = set(self.side("cuhk01", "test"))
        return [row for row in self.everyone("cuhk01") if row[1] in unseen]

    def cuhk03(self) -> list[Row]:
        return [([path], *path.parts[-3:-1]) for path in sorted(self.data.glob("cuhk03/*/*/*.jpg"))]

    def viper(self) -> list[Row]:
        return [([path], path.name[:3], path.parent.name) for path in sorted(self.data.glob("viper/VIPeR/*/*.bmp"))]

    def ward(self) -> list[Row]:
        return [(sorted(own.glob("*.jpg")), *own.parts[-3:-1]) for own in sorted(self.data.glob("ward/*/*/track"))]

    def tracks(self, file: str) -> dict[int, list[Box]]:
        """Return the boxes in one of PETS09's track files, by rising id."""
        return dict(sorted(group(read_tracks(self.data / "pets09" / file), lambda box: box.track).items()))

    def spans(self, name: str) -> list[Span]:
        """Return when each tracklet of `pets09` or `pets09_truth` was in view."""
        file, pieces = ("gt.txt", 3) if name == "pets09_truth" else ("tracker.txt", 1)
        frames = (sorted(box.frame for box in boxes) for boxes in self.tracks(file).values())
        return [Span("view1", int(part[0]), int(part[-1])) for own in frames for part in np.array_split(own, pieces)]

    def pets09_truth(self) -> list[Row]:
        """The true tracks in order of their ids, each cut in three."""
        recording = Recording("view1", self.data / "pets09/video.avi", self.data / "pets09/gt.txt")
        crops = crop_tracks(recording, read_tracks(recording.tracks), Path(self.scratch, "crops"))
        thirds = ((track, part) for track in sorted(crops) for part in np.array_split(crops[track], 3))
        return [(part.tolist(), str(track), recording.camera) for track, part in thirds]

    def pets09(self) -> list[Row]:
        """A tracker's tracks in order of their ids, each labelled as the true person it follows most."""
        folder = self.data / "pets09"
        recording = Recording("view1", folder / "video.avi", folder / "tracker.txt")
        boxes, truth = read_tracks(recording.tracks), group(read_tracks(folder / "gt.txt"), lambda box: box.frame)
        crops, followed = crop_tracks(recording, boxes, Path(self.scratch, "crops")), {}
        for track, own in group(boxes, lambda box: box.track).items():
            nearest = (min(truth[box.frame], key=lambda true, box=box: _gap(true, box)).track for box in own)
            followed[track] = Counter(nearest).most_common(1)[0][0]
        return [(list(frames), str(followed[track]), recording.camera) for track, frames in crops.items()]


def marked(percent: float, least: float = 0, most: float = np.inf, places: int = 1) -> str:
    """Return a figure as text, with ! if it misses its target."""
    return f"{percent:.{places}f}{'' if least <= percent <= most else '!'}"


def _gap(a: Box, b: Box) -> float:
    return abs(a.left - b.left + (a.width - b.width) / 2) + abs(a.top - b.top + (a.height - b.height) / 2)
