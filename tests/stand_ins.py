"""A model and a SavedModel writer that take no time, for tests of what is stored."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT

from keras_reid.calibration.cameras import CameraBias
from keras_reid.data.images import read_image
from keras_reid.files import digest
from keras_reid.models.card import read_card
from keras_reid.models.stream import frames_of

[STORED_MODEL] = (ROOT / "tests/stored/gallery-1").glob("model-*")
CARD = read_card(STORED_MODEL)


class StandIn:
    """Embeds a tracklet as its mean first row of pixels, times a gain."""

    precision, widths, holds_features = "float32", [12], False

    def __init__(self, gain=1, frames=4):
        self.gain, self.fingerprint = gain, digest(gain, frames)[:16]
        self.card = CARD.model_copy(update={"descriptor": CARD.descriptor.replace(frames=frames)})
        self.calibration = CARD.calibrations["distance"]
        self.camera_offsets, self.camera_bias = {}, CameraBias.of({}, 12)

    def embed(self, tracklets):
        rows = [np.mean([read_image(frame)[0].ravel() for frame in own], axis=0) for own in frames_of(tracklets)]
        return np.reshape(rows, (-1, 12)).astype("float32") * self.gain / 255

    def to_stored(self):
        return self

    def save(self, path):
        path.write_text(json.dumps([self.gain, self.card.descriptor.frames]))


def load(model, precision=None):
    return model if isinstance(model, StandIn) else StandIn(*json.loads(Path(model).read_text()))


def write_saved_model(model, folder, gallery):
    (folder / "saved_model.pb").write_text(json.dumps(gallery.ids if gallery else []))


def labels_in(version):
    return json.loads((version / "saved_model.pb").read_text())


@pytest.fixture
def stand_ins(monkeypatch, tmp_path):
    replacements = {"load": load, "name_of": lambda model: "stand-in", "write_saved_model": write_saved_model}
    for module in map(
        importlib.import_module, ("keras_reid.gallery.gallery", "keras_reid.api.gallery", "keras_reid.api.export")
    ):
        for name in replacements.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, replacements[name])
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.chdir(tmp_path)


def picture(number):
    return np.random.default_rng(number).integers(256, size=(2, 4, 3), dtype=np.uint8)


def saved(path, number):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(number)).save(path)
    return Path(path)


def entries(gallery):
    with gallery.open() as store:
        return [store.entry(id) for id in store.ids()]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
