"""How often `link` joins strangers, and how many of one person's tracks it joins, over seeded draws of people."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from scenes import Scene, Scenes, marked

from keras_reid.association import motion
from keras_reid.association.linking import link_tracks
from keras_reid.calibration.thresholds import Calibration
from keras_reid.video.frames import picture_size
from keras_reid.video.tracks import relabelled

MOST_WRONG, LEAST_PAIRS_ON_WARD, LEAST_IDF1 = 15, 90, 85


def link_row(scene: Scene, calibration: Calibration, label: str, people: int, crossing: float, draws: int) -> None:
    """Link one track of each person in each camera, or in just one for those who do not cross."""
    everyone, names, outcomes = np.unique(scene.people), np.unique(scene.cameras), []
    first = {view: row for row, view in reversed(list(enumerate(zip(scene.people, scene.cameras, strict=True))))}
    for seed in range(draws):
        rows = [
            first[person, camera]
            for turn, person in enumerate(np.random.default_rng(seed).permutation(everyone)[:people])
            for camera in (names if turn < crossing * people else [names[turn % len(names)]])
        ]
        linked = link_tracks(scene.embeddings[rows], scene.cameras[rows], calibration)
        joined, same = np.equal.outer(linked, linked), scene.people[rows, None] == scene.people[rows]
        outcomes.append([(joined & ~same).any(axis=1).mean(), np.triu(joined & same, 1).sum(), np.triu(same, 1).sum()])
    wrong, found, pairs = 100 * np.mean(outcomes, axis=0)
    share = marked(100 * found / pairs, least=LEAST_PAIRS_ON_WARD * (label == "ward")) if pairs else ""
    print(f"| {label}, {len(rows)} tracks, {crossing:.0%} cross | {marked(wrong, most=MOST_WRONG)} | {share} |")


def link_on(scenes: Scenes, name: str) -> None:
    if name == "pets09":
        return pets09(scenes)
    print(f"\n| link on {name} | Tracks joined to a stranger | Cross-camera pairs found |\n|---|---|---|")
    most, calibration = 70 if name == "ward" else 120, scenes.calibration(name)
    for (people, draws), crossing in product(((6, 200), (20, 50), (most, 20)), (0, 0.5, 1)):
        link_row(scenes.get(name), calibration, name, people, crossing, draws)
    for quality, (people, draws) in product(("24x64", "16x40", "grey"), ((6, 200), (most, 20))):
        link_row(scenes.get(name, quality), calibration, f"{name} {quality}", people, 0, draws)
    return None


def pets09(scenes: Scenes) -> None:
    folder, scene = scenes.data / "pets09", scenes.get("pets09")
    truth, tracker = scenes.tracks("gt.txt"), scenes.tracks("tracker.txt")
    rows, tracks = np.searchsorted(list(truth), scene.people.astype(int)), list(tracker.values())
    strangers, camera = motion.simultaneous([0] * len(truth), list(truth.values()))[np.ix_(rows, rows)], [0] * len(rows)
    print("\n| link on pets09 | Tracks joined to a certain stranger | IDF1 |\n|---|---|---|")
    for returns in (False, True):
        linked = link_tracks(
            scene.embeddings,
            scene.cameras,
            scenes.calibration("pets09"),
            apart=motion.simultaneous(camera, tracks),
            barred=None if returns else motion.returning(camera, tracks, [picture_size(folder / "video.avi")]),
            continuing=motion.continuing(camera, tracks),
        )
        wrong = marked(100 * (np.equal.outer(linked, linked) & strangers).any(axis=1).mean(), most=MOST_WRONG)
        ids = dict(zip(tracker, linked + 1, strict=True))
        score = idf1(folder / "gt.txt", relabelled(folder / "tracker.txt", ids))
        print(f"| returns={returns} | {wrong} | {marked(score, least=LEAST_IDF1 * (not returns))} |")


def idf1(truth: Path, rows: str) -> float:
    """Score a track file's text by py-motmetrics."""
    np.asfarray = lambda x: np.asarray(x, float)  # motmetrics predates NumPy 2
    import motmetrics

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "linked.txt")).write_text(rows)
        events = motmetrics.utils.compare_to_groundtruth(*map(motmetrics.io.loadtxt, (truth, path)), "iou", distth=0.5)
    return 100 * motmetrics.metrics.create().compute(events, metrics=["idf1"]).idf1.iloc[0]
