"""Make the shipped presets from the training people of CUHK01 split 0.

python tools/make_presets.py CUHK01_FOLDER VIPER_FOLDER RUNS_FOLDER

Each is a recipe's stages 1 to 3, trained into RUNS_FOLDER/RECIPE unless already there, with a metric that fits 12 MB.
"""

import sys
import tempfile
from pathlib import Path

import keras_reid
from keras_reid.data.checks import check_dataset
from keras_reid.data.sources import labelled_dataset
from keras_reid.settings.schema import Metric
from keras_reid.training.stages import checkpoint_of
from keras_reid.workflows.job import Job
from keras_reid.workflows.run import Run
from keras_reid.workflows.train import finish
from keras_reid.zoo.card import PRESETS

RECIPES = {"resnet50-cuhk01": ("default", 232), "vgg16-cuhk01": ("vgg16", 1024)}
LICENCE = "For research only: trained on CUHK01 (Li, Zhao and Wang, ACCV 2012). Base weights: BSD-3-Clause."
MAX_BYTES = 12_000_000


def make(name: str, cuhk01: str, viper: str, runs: str) -> None:
    recipe, size = RECIPES[name]
    run = Run(Path(runs, recipe))
    if not checkpoint_of(run.checkpoints, 3).exists():
        keras_reid.train(cuhk01, recipe=recipe, stage="1..3", out=run.folder)
    settings = run.settings
    descriptor = settings.descriptor.replace(lomo=False, heads=False)
    settings = settings.replace(descriptor=descriptor, metric=Metric(size=size))
    dataset = labelled_dataset(settings.source())
    job = Job.prepare(settings, dataset, check_dataset(dataset).leaked)
    model = finish(job, job.trainer(checkpoint_of(run.checkpoints, 3))).compact()
    with tempfile.TemporaryDirectory() as out:
        figures = {
            label: round(keras_reid.evaluate(model, data, out=out)["rank1"], 1)
            for label, data in (("CUHK01", cuhk01), ("VIPeR with no labels", viper))
        }
    model.card = model.card.model_copy(update={"licence": LICENCE, "figures": figures, "stages": []})
    model.save(path := PRESETS / f"{name}.safetensors")
    print(name, figures, f"{path.stat().st_size:,} bytes")
    assert path.stat().st_size <= MAX_BYTES


if __name__ == "__main__":
    for preset in sys.argv[4:] or RECIPES:
        make(preset, *sys.argv[1:4])
