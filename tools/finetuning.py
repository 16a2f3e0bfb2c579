"""What fine-tuning on a few people does to rank-1, on cameras that a preset never saw, over seeded draws.

python tools/finetuning.py DATA_FOLDER CACHE_FOLDER [--model PRESET] [--sets viper ...] [--people 4 ...] [--stages]

DATA_FOLDER holds cuhk01, cuhk03, viper and ward. Each draw takes the steps of `train stage=1` after the network, on
features kept in CACHE_FOLDER. With --stages it runs `train` itself at the default stages, which takes minutes a draw.
The method's constants were chosen on cuhk01, where the presets are at home: that row shows only that no harm is done.
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import keras_reid
from keras_reid import runtime

runtime.start()

from keras_reid.data.records import Dataset, Tracklet, people_of  # noqa: E402
from keras_reid.data.splits import assign  # noqa: E402
from keras_reid.datasets import labelled_dataset  # noqa: E402
from keras_reid.evaluation.testing import Test  # noqa: E402
from keras_reid.files import Arrays, digest, read_tensors, write_tensors  # noqa: E402
from keras_reid.layers.projection import Projection  # noqa: E402
from keras_reid.models.stored import METRIC, StoredModel  # noqa: E402
from keras_reid.ranking.cmc import pair_masks  # noqa: E402
from keras_reid.ranking.distances import distances  # noqa: E402
from keras_reid.settings.schema import Source, Train  # noqa: E402
from keras_reid.training.job import Job  # noqa: E402
from keras_reid.training.run import layered  # noqa: E402
from keras_reid.training.samples import FeatureCache, Frames  # noqa: E402

SETS, PEOPLE = ("ward", "viper", "cuhk03", "cuhk01"), (4, 10, 30, 100)
DRAWS = {4: 12, 10: 12, 30: 6, 100: 3}
MOST_PEOPLE, LEAST_TESTED = {"cuhk03": 250}, 30
MOST_HARM, AHEAD_FROM, FALSE_ACCEPTS = 1.0, 30, 0.01


class StoredFeatures:
    """Stands in for `FeatureCache.features`, and keeps what it has extracted in a file."""

    def __init__(self, path: Path, cache: FeatureCache) -> None:
        self.path, self.cache = path, cache
        self.known = read_tensors(path) if path.exists() else {}
        self.stored = len(self.known)

    def __call__(self, tracklets: Sequence[Frames], taps: Sequence[str]) -> Arrays:
        keys = {frames: digest(frames)[:16] for frames in tracklets}
        if new := [frames for frames, key in keys.items() if any(f"{key}/{tap}" not in self.known for tap in taps)]:
            for tap, rows in self.cache.features(new, taps).items():
                self.known |= {f"{keys[frames]}/{tap}": row for frames, row in zip(new, rows, strict=True)}
        return {tap: np.stack([self.known[f"{keys[frames]}/{tap}"] for frames in tracklets]) for tap in taps}

    def save(self) -> None:
        if len(self.known) > self.stored:
            write_tensors(self.path, self.known, {})
            self.stored = len(self.known)


def draws(data: Path, name: str, people: int, count: int) -> Iterator[Dataset]:
    """Yield the set with `people` to train on, and as many of the others to test as the largest draw leaves."""
    dataset = labelled_dataset(Source(data=str(data / name)))
    tracklets = dataset.test if name == "cuhk01" else dataset.tracklets  # The presets saw CUHK01's other half.
    everyone = sorted(people_of(tracklets))[: MOST_PEOPLE.get(name)]
    tested = len(everyone) - max(n for n in PEOPLE if len(everyone) - n >= LEAST_TESTED)
    probe = next((t.camera for t in dataset.of("query")), "")  # where the set's own protocol has one
    for seed in range(count if people + tested <= len(everyone) else 0):
        order = np.random.default_rng([seed, people]).permutation(everyone).tolist()
        yield Dataset(name, [t for t in assign(tracklets, (order[:people], order[-tested:]), probe) if t.split])


def measure(model: StoredModel, test: Test, features: StoredFeatures) -> tuple[float, float, float]:
    """Return rank-1, mAP, and the percent of strangers' pairs under the model's threshold for `FALSE_ACCEPTS`."""
    card = model.card
    projection = Projection(model.under(METRIC), card.gains, card.descriptor.sub_models, card.normalise)
    x = np.asarray(projection(features([t.frames for t in test.tracklets], list(card.gains))))
    strangers, accuracy = distances(x, x)[pair_masks(test.labels)[1]], test.rank(x).accuracy()
    accepted = strangers < card.calibrations["distance"].threshold(FALSE_ACCEPTS)
    return accuracy["rank1"], accuracy["mAP"], 100 * accepted.mean()


def refits(data: Path, cache: Path, model: str, name: str, counts: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each number of people, with `measure`'s figures for the source and the new model: [draws, 2, 3]."""
    settings, features = layered({"model": model, "stage": "1"}, Train), None
    for people in counts:
        results = []
        for dataset in draws(data, name, people, DRAWS.get(people, 3)):
            job = Job(settings, dataset, leaked=())
            if not features:
                own = FeatureCache(job.trainer.cache.settings.replace(cache_mb=1), job.people, job.start)
                features = StoredFeatures(cache / f"{name}-{job.source.fingerprint}.safetensors", own)
            job.trainer.cache.features = features
            job.source.card.calibrations["distance"].quality_shifts = []  # which would run the network in every draw
            results.append([measure(stored, Test(dataset), features) for stored in (job.source, job.finish())])
        if results:
            features.save()
            yield people, np.array(results)


def _marked(change: float, people: int, name: str) -> str:
    missed = change < -MOST_HARM or (people >= AHEAD_FROM and change <= 0 and name != "cuhk01")
    return f"{change:+.1f}{'!' * int(missed)}"


def table(data: Path, cache: Path, model: str, sets: Sequence[str] = SETS, counts: Sequence[int] = PEOPLE) -> None:
    """Print a row for each set and number of training people. ! marks a miss."""
    print(
        f"\n| Fine-tuning {model} | People | Draws | Source's rank-1 | Change | In the worst draw | Change in mAP "
        f"| False accepts at {FALSE_ACCEPTS:.0%}: source | After |\n|{'---|' * 9}"
    )
    for name in sets:
        for people, results in refits(data, cache, model, name, counts):
            (source, tuned), worst = results.mean(axis=0), np.min(results[:, 1, 0] - results[:, 0, 0])
            change = tuned - source
            print(
                f"| {name} | {people} | {len(results)} | {source[0]:.1f} | {_marked(change[0], people, name)} "
                f"| {worst:+.1f} | {change[1]:+.1f} | {source[2]:.1f} | {tuned[2]:.1f} |",
                flush=True,
            )


def _write_manifest(path: Path, tracklets: Sequence[Tracklet]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ((frame, t.person, t.camera, t.name, t.split) for t in tracklets for frame in t.frames)
        csv.writer(file).writerows([("path", "person", "camera", "tracklet", "split"), *rows])
    return path


def stages_table(data: Path, model: str, sets: Sequence[str], counts: Sequence[int]) -> None:
    """Print the same for the first draw, from `train` at the default stages."""
    print(f"\n| Training {model} | People | Source's rank-1 | Change | Change in mAP | Stages kept |\n|{'---|' * 6}")
    for name, people in ((name, people) for name in sets for people in counts):
        for dataset in draws(data.absolute(), name, people, 1):
            with tempfile.TemporaryDirectory() as folder:
                manifest = _write_manifest(Path(folder, "draw.csv"), dataset.tracklets)
                keras_reid.train(manifest, model=model, out=Path(folder, "run"))
                metrics = json.loads(Path(folder, "run/metrics.json").read_text(encoding="utf-8"))
            kept, change = [record["stage"] for record in metrics["stages"] if record["kept"]], metrics["change"]
            print(
                f"| {name} | {people} | {metrics['source']['rank1']:.1f} | {_marked(change['rank1'], people, name)} "
                f"| {change['mAP']:+.1f} | {kept} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--model", default="resnet50-cuhk01")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--people", nargs="+", type=int, default=PEOPLE)
    parser.add_argument("--stages", action="store_true")
    given = parser.parse_args()
    if given.stages:
        stages_table(given.data, given.model, given.sets, given.people)
    else:
        table(given.data, given.cache, given.model, given.sets, given.people)
