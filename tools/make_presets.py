"""Make the shipped presets from the training people of CUHK01 split 0.

python tools/make_presets.py CUHK01_FOLDER VIPER_FOLDER RUNS_FOLDER [PRESET ...]

Each is trained into RUNS_FOLDER/RECIPE unless already there, and given a metric with which it fits in 12 MB.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import keras_reid
from keras_reid.data.checks import check_dataset
from keras_reid.datasets import labelled_dataset
from keras_reid.models.card import PRESETS
from keras_reid.settings.schema import Metric
from keras_reid.training.job import Job
from keras_reid.training.run import Run
from keras_reid.training.stages import checkpoint_of

# Each preset's training settings, its embedding's size, and whether it uses the heads.
PLANS = {
    "resnet50-cuhk01": ({"recipe": "default", "stage": "1..3"}, 232, False),
    "vgg16-cuhk01": ({"recipe": "vgg16", "stage": "1..3"}, 1024, False),
    # ResNet-18 is small enough to ship whole, so all of it is trained.
    "resnet18-cuhk01": (
        {
            "recipe": "fast",
            "stage": "1..4",
            "training": {"steps": [0, 0, 0, 2000], "rates": [3e-3, 1e-3, 1.5e-3, 1e-4]},
        },
        1024,
        True,
    ),
}
LICENCE = "For research only: trained on CUHK01 (Li, Zhao and Wang, ACCV 2012). Base weights: BSD-3-Clause."
MAX_BYTES = 12_000_000


def make(name: str, cuhk01: str, viper: str, runs: str) -> None:
    values, size, heads = PLANS[name]
    run, stage = Run(Path(runs, values["recipe"])), int(values["stage"][-1])
    if not checkpoint_of(run.checkpoints, stage).exists():
        keras_reid.train(cuhk01, out=run.folder, **values)
    settings = run.settings
    descriptor = settings.descriptor.replace(lomo=False, heads=heads)
    settings = settings.replace(descriptor=descriptor, metric=Metric(size=size))
    dataset = labelled_dataset(settings.source())
    stored = Job(settings, dataset, check_dataset(dataset).leaked, checkpoint_of(run.checkpoints, stage)).finish()
    stored = stored.compact()
    model = keras_reid.ReIDModel(stored)
    with tempfile.TemporaryDirectory() as out:
        rank1 = {
            label: round(keras_reid.evaluate(model, data, out=out)["rank1"], 1)
            for label, data in (("CUHK01", cuhk01), ("VIPeR with no labels", viper))
        }
    card = stored.card.model_copy(update={"licence": LICENCE, "rank1": rank1, "stages": []})
    replace(stored, card=card).save(path := PRESETS / f"{name}.safetensors")
    print(name, rank1, f"{path.stat().st_size:,} bytes")
    assert path.stat().st_size <= MAX_BYTES


if __name__ == "__main__":
    for preset in sys.argv[4:] or PLANS:
        make(preset, *sys.argv[1:4])
