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
from keras_reid.data.images import encode
from keras_reid.data.records import evenly, group
from keras_reid.video.finding import Recording
from keras_reid.video.recordings import crop_tracks
from keras_reid.video.tracks import Box, read_tracks

FRAMES = 16
DEGRADED: dict[str, Callable[[Image.Image], Image.Image]] = {
    "clean": lambda image: image,
    **DEGRADATIONS,
    # The presets' calibrations know nothing of these two.
    "20x48 JPEG": lambda image: Image.open(io.BytesIO(encode(image.resize((20, 48), Image.BILINEAR), "JPEG"))),
    "tinted": lambda image: Image.fromarray((np.asarray(image) * [1.0, 0.85, 0.6]).astype(np.uint8)),
}
Row = tuple[list[Any], str, str]  # a tracklet's frames, its person and its camera


class Scene(NamedTuple):
    embeddings: np.ndarray
    people: np.ndarray
    cameras: np.ndarray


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

    def _embed(self, tracklets: Any, quality: str) -> np.ndarray:
        degrade = DEGRADED[quality]
        return self.loaded.embed(
            [[degrade(Image.open(frame).convert("RGB")) for frame in evenly(own, FRAMES)] for own in tracklets]
        )

    def side(self, name: str, side: str) -> list[str]:
        return json.loads((self.data / name / "splits.json").read_text())[0][side]

    def cuhk01(self) -> list[Row]:
        """The people of split 0 whom the presets never saw."""
        unseen, paths = set(self.side("cuhk01", "test")), sorted(self.data.glob("cuhk01/campus/*.png"))
        return [([path], path.name[:4], "ab"[path.name[6] in "34"]) for path in paths if path.name[:4] in unseen]

    def cuhk03(self) -> list[Row]:
        return [([path], *path.parts[-3:-1]) for path in sorted(self.data.glob("cuhk03/*/*/*.jpg"))]

    def viper(self) -> list[Row]:
        return [([path], path.name[:3], path.parent.name) for path in sorted(self.data.glob("viper/VIPeR/*/*.bmp"))]

    def ward(self) -> list[Row]:
        return [(sorted(own.glob("*.jpg")), *own.parts[-3:-1]) for own in sorted(self.data.glob("ward/*/*/track"))]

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


def _gap(a: Box, b: Box) -> float:
    return abs(a.left - b.left + (a.width - b.width) / 2) + abs(a.top - b.top + (a.height - b.height) / 2)
