"""How often `search` and `link` are wrong on cameras that a preset never saw, with no labels, over seeded draws.

python tools/unlabelled.py DATA_FOLDER CACHE_FOLDER [--model PRESET] [--only search link] [--sets viper ...]

DATA_FOLDER holds cuhk01, cuhk03, viper, ward and pets09. Embeddings are kept in CACHE_FOLDER. The constants of
the method were chosen on cuhk01, so it is printed only when asked for. IDF1 needs `pip install motmetrics`.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scenes import Scene, Scenes

from keras_reid.association import motion
from keras_reid.association.linking import link_tracks
from keras_reid.calibration.strangers import Strangers, sample
from keras_reid.calibration.thresholds import FALSE_ALARMS, Calibration
from keras_reid.data.records import group
from keras_reid.models.card import read_card
from keras_reid.ranking.distances import distances, nearest
from keras_reid.video.frames import picture_size
from keras_reid.video.tracks import read_tracks, relabelled

TOP, QUERIES = 10, 150
MOST_WRONG, LEAST_OF_HINDSIGHT, HINDSIGHT_FROM, LEAST_PAIRS, LEAST_IDF1 = 15, 90, 100, 90, 85
SIZES = (5, 20, 100, 300, 1000, 5000)
LEAST_STRANGERS = 20  # people kept out of every gallery
SETS = ("viper", "ward", "cuhk03", "pets09")


def search(
    entries: np.ndarray, cameras: np.ndarray, queries: np.ndarray, query_cameras: np.ndarray, calibration: Calibration
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Build an unlabelled gallery and search it. Return the hits' positions, distances and verdicts, each [q, TOP]."""
    rows = sample(cameras)
    strangers = Strangers(entries[rows], cameras[rows], calibration)
    bias = strangers.bias
    entries = bias.remove(entries, cameras)
    hits = nearest(distances(bias.remove(queries, query_cameras), entries), TOP)
    verdicts = strangers.judge(
        queries, bias.rows(query_cameras), entries[hits], bias.rows(cameras)[hits], FALSE_ALARMS, len(entries)
    )
    return hits, verdicts.distance, verdicts.match


class Case(NamedTuple):
    """Queries come from one camera, each draw's in turn."""

    named: bool = False  # whether the query's camera is given
    own_camera: bool = False  # whether the gallery has entries from it
    repeats: bool = False  # all of each person's images, in place of one
    quality: str = "clean"
    poor_entries: float = 0
    poor_queries: float = 0

    def __str__(self) -> str:
        camera = f"camera {'named' if self.named else 'unnamed'}, {'in' if self.own_camera else 'not in'} gallery"
        poor = f"{self.quality}: {self.poor_entries:.0%} of entries, {self.poor_queries:.0%} of queries"
        return ", ".join([poor if self.quality != "clean" else camera, *["repeats"] * self.repeats])


def cases(name: str) -> Iterator[Case]:
    # A camera that the gallery lacks is treated as no camera, so naming it changes nothing.
    for repeats in (False, True)[: 1 + (name != "viper")]:
        yield from (Case(named, own, repeats) for named, own in ((False, False), (False, True), (True, True)))
    qualities = ("24x64", "16x40", "grey") + ("blurred", "20x48 JPEG") * (name == "viper")
    shares = ((1, 1), (1, 0), (0, 1), (0.3, 0.3), (0.1, 1))
    for quality, (entries, queries) in product(qualities[name not in ("viper", "cuhk01") :], shares):
        yield Case(repeats=name == "cuhk03", quality=quality, poor_entries=entries, poor_queries=queries)


def draw_search(scene: Scene, case: Case, size: int, seed: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the rows of a gallery and of its queries, or None if the set is too small."""
    random, names = np.random.default_rng([seed, size]), np.unique(scene.cameras)
    people = np.unique(scene.people, return_inverse=True)[1]
    turn = random.permutation(people.max() + 1)[people]
    order = np.lexsort((random.random(len(turn)), turn))
    asked = scene.cameras[order] == names[seed % len(names)]
    queries = order[asked][np.unique(turn[order[asked]], return_index=True)[1]]
    entries = order if case.own_camera else order[~asked]
    # Where a person has one image in the query's camera, every other person gives it to the gallery.
    if case.own_camera and len(queries) == np.count_nonzero(asked):
        given = turn[queries] % 2 == 1
        entries = np.concatenate([queries[given], entries[~np.isin(entries, queries)]])
        entries = entries[np.argsort(turn[entries], kind="stable")]
    else:
        entries = entries[~np.isin(entries, queries)]
    if not case.repeats:
        entries = entries[np.unique(turn[entries], return_index=True)[1]]
    entries = entries[turn[entries] <= turn.max() - LEAST_STRANGERS][:size]
    queries = queries[~np.isin(queries, entries)]
    known = np.isin(people[queries], people[entries])
    queries = np.concatenate([queries[known][:QUERIES], queries[~known][:QUERIES]])
    return (entries, queries) if len(entries) == size else None


def search_cell(scenes: Scenes, name: str, case: Case, size: int, calibration: Calibration) -> str:
    """Return the percent of strangers matched, of known people found, and the latter against hindsight's."""
    scene, poor, outcomes = scenes.get(name), scenes.get(name, case.quality).embeddings, []
    for seed in range(60 if size <= 20 else 24 if size <= 300 else 6):
        if not (drawn := draw_search(scene, case, size, seed)):
            return ""
        (rows, asked), random = drawn, np.random.default_rng(seed)
        entries, queries = (
            np.where(random.random((len(own), 1)) < share, poor[own], scene.embeddings[own])
            for own, share in ((rows, case.poor_entries), (asked, case.poor_queries))
        )
        query_cameras = scene.cameras[asked] if case.named else np.full(len(asked), "")
        hits, distance, match = search(entries, scene.cameras[rows], queries, query_cameras, calibration)
        plain, right = distances(queries, entries), scene.people[asked, None] == scene.people[rows]
        first, plain_first = (right[np.arange(len(asked)), at] for at in (hits[:, 0], plain.argmin(axis=1)))
        columns = right.any(axis=1), match.any(axis=1), first & match[:, 0]
        outcomes.append([*columns, first, distance[:, 0], plain_first, plain.min(axis=1)])
    known, matched, found, *rankings = np.concatenate(outcomes, axis=1)
    known = known > 0
    # Hindsight may choose its threshold on the plain distances or on those that the search returns.
    hindsight = max(
        np.mean((first * (best < np.quantile(best[~known], FALSE_ALARMS)))[known])
        for first, best in (rankings[:2], rankings[2:])
    )
    wrong, share = 100 * matched[~known].mean(), 100 * found[known].mean()
    ratio = share / hindsight if hindsight else 100
    missed = size >= HINDSIGHT_FROM and ratio < LEAST_OF_HINDSIGHT
    return f"{_marked(wrong, wrong > MOST_WRONG)} {share:.0f} ({ratio:.0f}{'!' * int(missed)})"


def search_table(scenes: Scenes, name: str, calibration: Calibration) -> None:
    sizes = (5, 20, 50, 100) if name == "ward" else SIZES
    print(f"\n| search on {name}, by entries | {' | '.join(map(str, sizes))} |\n|{'---|' * (len(sizes) + 1)}")
    for case in cases(name):
        print(f"| {case} | {' | '.join(search_cell(scenes, name, case, n, calibration) for n in sizes)} |", flush=True)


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
    share = _marked(100 * found / pairs, label == "ward" and 100 * found / pairs < LEAST_PAIRS) if pairs else ""
    print(f"| {label}, {len(rows)} tracks, {crossing:.0%} cross | {_marked(wrong, wrong > MOST_WRONG)} | {share} |")


def link_table(scenes: Scenes, name: str, calibration: Calibration) -> None:
    print(f"\n| link on {name} | Tracks joined to a stranger | Cross-camera pairs found |\n|---|---|---|")
    most = 70 if name == "ward" else 120
    for (people, draws), crossing in product(((6, 200), (20, 50), (most, 20)), (0, 0.5, 1)):
        link_row(scenes.get(name), calibration, name, people, crossing, draws)
    for quality, (people, draws) in product(("24x64", "16x40", "grey") * (name == "viper"), ((6, 200), (most, 20))):
        link_row(scenes.get(name, quality), calibration, f"{name} {quality}", people, 0, draws)


def pets09(scenes: Scenes, calibration: Calibration, only: list[str]) -> None:
    """The ground truth gives people who come back a new id, so only those seen together are certainly strangers."""
    folder, (embeddings, people, cameras) = scenes.data / "pets09", scenes.get("pets09")
    truth, tracker = (read_tracks(folder / name) for name in ("gt.txt", "tracker.txt"))
    true_ids, true_tracks = zip(*sorted(group(truth, lambda box: box.track).items()), strict=True)
    ids, tracks = zip(*sorted(group(tracker, lambda box: box.track).items()), strict=True)
    rows, camera = np.searchsorted(true_ids, people.astype(int)), [0] * len(tracks)
    strangers = motion.simultaneous([0] * len(true_ids), true_tracks)[np.ix_(rows, rows)]
    print()
    for size, named in product((5, 10, 20), (False, True)) if "search" in only else ():
        matched = []
        for query, seed in product(np.flatnonzero(strangers.sum(axis=1) >= size), range(10)):
            own = np.random.default_rng(seed).choice(np.flatnonzero(strangers[query]), size, replace=False)
            asked = embeddings[[query]], cameras[[query]] if named else np.array([""])
            matched.append(search(embeddings[own], cameras[own], *asked, calibration)[2].any())
        wrong = _marked(100 * np.mean(matched), 100 * np.mean(matched) > MOST_WRONG)
        print(f"search on pets09, {size} entries, camera {'named' if named else 'unnamed'}: {wrong} matched")
    for returns in (False, True) if "link" in only else ():
        linked = link_tracks(
            embeddings,
            cameras,
            calibration,
            apart=motion.simultaneous(camera, tracks),
            barred=None if returns else motion.returning(camera, tracks, [picture_size(folder / "video.avi")]),
            continuing=motion.continuing(camera, tracks),
        )
        wrong = 100 * (np.equal.outer(linked, linked) & strangers).any(axis=1).mean()
        score = idf1(folder / "gt.txt", relabelled(folder / "tracker.txt", dict(zip(ids, linked + 1, strict=True))))
        print(
            f"link on pets09, returns={returns}: {_marked(wrong, wrong > MOST_WRONG)} joined to a certain stranger, "
            f"IDF1 {_marked(score, not returns and score < LEAST_IDF1)}"
        )


def idf1(truth: Path, rows: str) -> float:
    np.asfarray = lambda x: np.asarray(x, float)  # motmetrics predates NumPy 2
    import motmetrics

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "linked.txt")).write_text(rows)
        events = motmetrics.utils.compare_to_groundtruth(*map(motmetrics.io.loadtxt, (truth, path)), "iou", distth=0.5)
    return 100 * motmetrics.metrics.create().compute(events, metrics=["idf1"]).idf1.iloc[0]


def _marked(percent: float, missed: bool) -> str:
    return f"{percent:.1f}{'!' * int(missed)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--model", default="resnet50-cuhk01")
    parser.add_argument("--only", nargs="+", choices=("search", "link"), default=["search", "link"])
    parser.add_argument("--sets", nargs="+", choices=(*SETS, "cuhk01"), default=SETS)
    given = parser.parse_args()
    scenes = Scenes(given.data, given.cache / Path(given.model).name, given.model)
    calibration = read_card(given.model).calibrations["distance"]
    print("In percent. A search cell is: strangers matched, known people found (against hindsight's). ! is a miss.")
    for name in given.sets:
        if name == "pets09":
            pets09(scenes, calibration, given.only)
            continue
        for table in given.only:
            {"search": search_table, "link": link_table}[table](scenes, name, calibration)
