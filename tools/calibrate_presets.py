"""Calibrate the shipped presets on cameras that they never saw: those of CUHK03's training people.

python tools/calibrate_presets.py DATA_FOLDER CACHE_FOLDER [PRESET ...]

DATA_FOLDER holds cuhk01 and cuhk03. What poor crops do to embeddings is measured on CUHK01's training people.
Only calibrations.json is written, so the presets' files and fingerprints stay as they are.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scenes import Scenes

from keras_reid.calibration.presets import CALIBRATIONS_FILE, preset_key
from keras_reid.calibration.probability import calibrate
from keras_reid.calibration.quality import quality_shifts
from keras_reid.calibration.thresholds import Calibration
from keras_reid.files import read_header, write_text
from keras_reid.models.card import PRESETS, trained_presets
from keras_reid.ranking.distances import distances

EVERY = 7  # of CUHK01's images, which come in fours


def calibration_of(scenes: Scenes) -> Calibration:
    """Calibrate on each training person's first image from either side."""
    embeddings, people, cameras = scenes.get("cuhk03")
    training = scenes.side("cuhk03", "train")
    a, b = ([np.argmax((people == person) & (cameras == side)) for person in training] for side in "ab")
    matrix, same = distances(embeddings[a], embeddings[b]), np.eye(len(training), dtype=bool)
    seen = set(scenes.side("cuhk01", "train"))
    crops = [path for path in sorted(scenes.data.glob("cuhk01/campus/*.png")) if path.name[:4] in seen][::EVERY]
    shifts = quality_shifts(scenes.loaded.embed, crops)
    return calibrate(matrix[same], matrix[~same], len(training)).model_copy(update={"quality_shifts": shifts})


if __name__ == "__main__":
    data, cache, *names = sys.argv[1:]
    listed = json.loads((PRESETS / CALIBRATIONS_FILE).read_text())
    for name in names or trained_presets():
        calibration = calibration_of(Scenes(Path(data), Path(cache, name), name))
        key = preset_key(read_header(trained_presets()[name])["card"])
        listed[key] = {"preset": name, "calibrations": {"distance": calibration.model_dump(mode="json")}}
        print(
            f"{name}: even odds at {calibration.even_odds:.2f}, 1% of strangers under {calibration.threshold(0.01):.2f}"
        )
    write_text(PRESETS / CALIBRATIONS_FILE, json.dumps(listed, separators=(",", ":")) + "\n")
