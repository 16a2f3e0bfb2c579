"""Time and memory on large inputs. Each check runs in a process of its own.

python tools/scale.py fit | evaluate | search RUN [DATA] | mars MARS_INFO_FOLDER | memory FRAMES | kills
python tools/scale.py link | rates DATA MODEL ...
"""

import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
from timing import EMBEDDED, rate, timed

import keras_reid
from keras_reid.api.link import MAX_TRACKS
from keras_reid.association import motion
from keras_reid.association.linking import link_tracks
from keras_reid.calibration.thresholds import Calibration
from keras_reid.data.records import group
from keras_reid.data.synthetic import write_network
from keras_reid.datasets import labelled_dataset
from keras_reid.exporting.versions import metadata_of, versions
from keras_reid.gallery.store import Entry
from keras_reid.metric.solvers import Choice, Problem
from keras_reid.ranking.cmc import Labels, rank
from keras_reid.ranking.distances import distance_blocks, unit_rows
from keras_reid.settings.schema import Source
from keras_reid.training.run import Run
from keras_reid.video.tracks import Box

GENERATOR, SEARCHES = np.random.default_rng(0), 100
TINY = {"network.backbone": "resnet18", "network.weights": "random", "network.thin": 8, "descriptor.lomo": False}


def clustered(count: int, size: int) -> tuple[np.ndarray, Labels]:
    labels = Labels(GENERATOR.integers(3000, size=count), GENERATOR.integers(6, size=count))
    x = GENERATOR.standard_normal((count, size), np.float32)
    x[:, :64] += GENERATOR.standard_normal((3000, 64), np.float32)[labels.people]
    return x, labels


def fit(_: Path) -> None:
    """XQDA and kernel IDB-TCA on 100,000 samples of 1,536 values."""
    x, labels = clustered(100_000, 1536)
    for choice in (Choice(), Choice("idbtca", kernel="rbf", size=1000)):
        print(f"{choice}: {timed(lambda c=choice: Problem(x, labels).solve(c).weights(), 1, False)[0]:.0f} s")


def evaluate(_: Path) -> None:
    """CMC and mAP of 12,000 queries against 82,000 entries of 1,024 values."""
    (x, labels), query = clustered(94_000, 1024), np.arange(94_000) < 12_000
    blocks = distance_blocks(x[:12_000], x[12_000:])
    print(f"{timed(lambda: rank(blocks, labels.take(query), labels.take(~query)), 1, False)[0]:.0f} s")


def search(scratch: Path, run: str, data: str = "") -> None:
    """Top 10 of a million entries: 50,000 people of 20 each in 5 cameras, spread as the run's test people are."""
    model, dataset = keras_reid.load(run), labelled_dataset(Source(data=data) if data else Run(run).settings.source())
    a, b = (model.embed([t.frames[0] for t in side]) for side in (dataset.query, dataset.gallery))
    within, between = (a - b) / 2**0.5, (a + b) / 2 - (a + b).mean(0) / 2

    def like(rows: np.ndarray, count: int) -> np.ndarray:
        return GENERATOR.standard_normal((count, len(rows)), np.float32) @ rows / len(rows) ** 0.5

    centres, gallery = like(between, 50_000), keras_reid.Gallery(scratch / "gallery", model)
    with gallery.open(write=True) as store:
        for turn in range(20):
            for person, vector in enumerate(unit_rows(centres + like(within, len(centres)))):
                store.add(Entry(0, str(person), str(turn % 5), "", ""), f"{turn} {person}", [], vector)
    known, strangers = (unit_rows(x + like(within, SEARCHES)) for x in (centres[:SEARCHES], like(between, SEARCHES)))

    def ask(engine: str, queries: np.ndarray, cameras: list[str]) -> tuple[float, list[set[int]]]:
        def work() -> list[set[int]]:
            results = (gallery.nearest(q[None], [""], cameras=cameras, engine=engine)[0] for q in queries)
            return [{hit.id for hit in result.hits} for result in results]

        return timed(work, 1, False, len(queries))

    for engine in ("faiss", "exact"):
        print(f"{engine}: {ask(engine, known[:1], [])[0]:.0f} s for the first query")
    for engine in ("faiss", "exact"):
        with gallery.open(write=True) as store:
            store.add(Entry(0, "", "0", "", ""), engine, [], strangers[0])
        print(f"{engine}: {ask(engine, known[:1], [])[0]:.2f} s for the first query after an entry is added")
    cases = {"known people": (known, []), "strangers": (strangers, []), "known people, 3 cameras": (known, list("012"))}
    for name, (queries, cameras) in cases.items():
        ask("faiss", queries[:1], cameras)
        (fast, found), (slow, truth) = (ask(engine, queries, cameras) for engine in ("faiss", "exact"))
        recall = np.mean([len(x & y) / 10 for x, y in zip(found, truth, strict=True)])
        print(f"{name}: {1000 * fast:.1f} ms against {1000 * slow:.0f}, {slow / fast:.0f} times, recall {recall:.3f}")


def rates(_: Path, data: str, *models: str) -> None:
    """Images a second, embedding the files of a dataset's queries."""
    paths = [frame for tracklet in labelled_dataset(Source(data=data)).query for frame in tracklet.frames][:EMBEDDED]
    for name in models:
        model = keras_reid.load(name)
        print(name, rate(lambda model=model: model.embed(paths), len(paths))["images_a_second"], flush=True)


def mars(scratch: Path, info: str) -> None:
    """Index MARS from its lists, with frame names made to fit."""
    shutil.copytree(info, scratch / "info")
    (scratch / "info").chmod(0o755)
    (scratch / "bbox_train").mkdir()
    for half in ("train", "test"):
        rows = scipy.io.loadmat(scratch / f"info/tracks_{half}_info.mat")[f"track_{half}_info"].tolist()
        names = [f"{person:04}C{camera}F{n}.jpg" for a, b, person, camera in rows for n in range(a, b + 1)]
        (scratch / f"info/{half}_name.txt").write_text("\n".join(names))
    print(timed(lambda: keras_reid.inspect(scratch).counts["all"], 1, False))


def memory(scratch: Path, frames: str) -> None:
    """Train and embed 80 tracklets of FRAMES frames each, using every frame."""
    data = write_network(scratch / "data", 40, 2, int(frames))
    values = TINY | {"pattern": "{person}/{tracklet}/*", "descriptor.frames": 0, "cache_mb": 16}
    model = keras_reid.train(data, out=scratch / "run", **values | {"training.steps": "9,9,30,9"})
    keras_reid.embed(model, data, out=scratch / "all.npz", pattern=values["pattern"])


def kills(scratch: Path) -> None:
    """Kill a pipeline at 20 random moments, and compare where it ends with an unbroken run."""
    values = TINY | {
        "data": write_network(scratch / "data", 40, 2),
        "training.steps": "9,9,20,9",
        "checkpoint_seconds": 0,
    }
    command = [sys.executable, "-m", "keras_reid", "pipeline", *(f"{key}={value}" for key, value in values.items())]
    subprocess.run([*command, f"out={scratch / 'whole'}"], check=True, capture_output=True)
    expected, killed, finished = metadata_of(scratch / "whole/serving/1")["model"], 0, 0
    random.seed(0)
    while killed < 20:
        out = scratch / f"broken-{finished}"
        with subprocess.Popen(
            [*command, f"out={out}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                assert process.wait(random.uniform(0.5, 16)) == 0
                finished += 1
            except subprocess.TimeoutExpired:
                process.kill()
                killed += 1
        assert [metadata_of(version)["model"] for version in versions(out / "serving")] in ([], [expected])
    subprocess.run([*command, f"out={out}"], check=True, capture_output=True)
    assert [metadata_of(version)["model"] for version in versions(out / "serving")] == [expected]
    print(f"{killed} kills over {finished + 1} pipelines; each ended with the unbroken run's model")


def link(_: Path) -> None:
    """Link the most tracks that `link` takes, of 30 boxes and 1,024 values each, under a cap of 4 GB."""
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
    keras_reid.load("resnet50-cuhk01").embed([np.zeros((128, 64, 3), np.uint8)] * 32)
    (x, labels), starts = clustered(MAX_TRACKS, 1024), GENERATOR.integers(20_000, size=MAX_TRACKS)
    x[:, :256] += 2 * GENERATOR.standard_normal((3000, 256), np.float32)[labels.people]
    tracks = [[Box(start + step, 0, start % 500 + 9 * step, 50, 40, 100) for step in range(30)] for start in starts]
    cameras = labels.views.tolist()
    people = link_tracks(
        unit_rows(x),
        list(map(str, cameras)),
        Calibration(),
        apart=motion.simultaneous(cameras, tracks),
        barred=motion.returning(cameras, tracks, [(600, 800)] * 6),
        continuing=motion.continuing(cameras, tracks),
    )
    mixed = [len(own) for own in group(range(MAX_TRACKS), people.item).values() if len(set(labels.people[own])) > 1]
    print(f"{len(set(people))} people found of {len(set(labels.people))}; {sum(mixed)} tracks are with a stranger")


if __name__ == "__main__":
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](Path(folder), *sys.argv[2:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.perf_counter() - began:.0f} s in all, peak {peak:.2f} GB")
