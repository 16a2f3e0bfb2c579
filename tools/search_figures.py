"""How often `search` matches a stranger, and how many known people it finds, over seeded draws of galleries."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scenes import Scene, Scenes, marked

from keras_reid.association.motion import simultaneous
from keras_reid.calibration.thresholds import FALSE_ALARMS, Calibration
from keras_reid.gallery.search import Hit, Options, Searcher
from keras_reid.gallery.store import DATABASE, Entry, Span, Store, create_database, transaction
from keras_reid.ranking.distances import distances

QUERIES, LEAST_STRANGERS = 150, 20  # of known people and of strangers, at most; people kept out of every gallery
MOST_WRONG, LEAST_OF_HINDSIGHT, HINDSIGHT_FROM = 15, 90, 100
SIZES = (5, 20, 100, 300, 1000, 5000)
POOR = ("24x64", "16x40", "grey")


class Trial(NamedTuple):
    """An empty gallery for a model."""

    store: Store
    folder: Path
    calibration: Calibration

    def best_hits(
        self, entries: Scene, queries: Scene, cameras: tuple[str, ...] = (), spans: Sequence[Span] = ()
    ) -> tuple[np.ndarray, list[Hit]]:
        """Index some entries, search them and take them out again. Return each query's best entry, and that hit."""
        self.store.run("SAVEPOINT empty")
        for row, (vector, person, camera) in enumerate(zip(*entries, strict=True)):
            id = self.store.add(Entry(0, person, camera, "", ""), str(row), [], vector)
            if spans:
                self.store.put_span(id, spans[row])
        searcher, options = Searcher(self.folder, self.calibration, {}), Options(1, cameras, FALSE_ALARMS, "exact")
        results = searcher.search(self.store, queries.embeddings, queries.people, queries.cameras, options)
        self.store.run("ROLLBACK TO empty")
        self.store.run("RELEASE empty")
        return np.array([result.hits[0].id - 1 for result in results]), [result.hits[0] for result in results]


@contextmanager
def trial_for(scene: Scene, calibration: Calibration) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        create_database(Path(folder, DATABASE), size=scene.embeddings.shape[1], epoch=0)
        with transaction(Path(folder), write=True) as store:
            yield Trial(store, Path(folder), calibration)


class Case(NamedTuple):
    """Queries come from one camera, each draw's in turn."""

    own_camera: bool = False  # the gallery has entries from it
    named: bool = False  # the query's camera is given
    repeats: bool = False  # all of each person's images, in place of one
    labelled: bool = False  # entries say who they show
    filtered: bool = False  # only the query's camera is searched
    quality: str = "clean"
    poor_entries: float = 0
    poor_queries: float = 0

    def __str__(self) -> str:
        parts = [name.replace("_", " ") for name, value in self._asdict().items() if value is True]
        if self.quality != "clean":
            parts.append(f"{self.quality}: {self.poor_entries:.0%} of entries, {self.poor_queries:.0%} of queries")
        return ", ".join(parts) or "other cameras"


def camera_cases(repeats: Sequence[bool]) -> list[Case]:
    # A camera that the gallery lacks counts as none, so naming it changes nothing.
    cameras = (False, False), (True, False), (True, True)
    return [Case(own, named, many) for many, (own, named) in product(repeats, cameras)]


def cases(name: str) -> list[Case]:
    has_repeats, usually_repeats = name != "viper", name in ("ward", "cuhk03")
    found = camera_cases((False, True) if has_repeats else (False,))
    found += [Case(repeats=has_repeats, labelled=True), Case(True, repeats=has_repeats, filtered=True)]
    for quality, (entries, queries) in product(POOR, ((1, 1), (1, 0), (0, 1), (0.3, 0.3))):
        found.append(Case(repeats=usually_repeats, quality=quality, poor_entries=entries, poor_queries=queries))
    return found


def draw(scene: Scene, case: Case, size: int, seed: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the rows of a gallery and of its queries, or None if the set is too small."""
    random, names = np.random.default_rng([seed, size]), np.unique(scene.cameras)
    people = np.unique(scene.people, return_inverse=True)[1]
    turn = random.permutation(people.max() + 1)[people]
    order = np.lexsort((random.random(len(turn)), turn))
    asked = scene.cameras[order] == names[seed % len(names)]
    queries = order[asked][np.unique(turn[order[asked]], return_index=True)[1]]
    entries = order if case.own_camera else order[~asked]
    # Where a person has one image in the query's camera, every other person gives it to the gallery.
    is_lone = case.own_camera and len(queries) == np.count_nonzero(asked)
    entries = entries[~np.isin(entries, queries[turn[queries] % 2 == 0] if is_lone else queries)]
    if not case.repeats:
        entries = entries[np.unique(turn[entries], return_index=True)[1]]
    entries = entries[turn[entries] <= turn.max() - LEAST_STRANGERS][:size]
    queries = queries[~np.isin(queries, entries)]
    known = np.isin(people[queries], people[entries])
    queries = np.concatenate([queries[known][:QUERIES], queries[~known][:QUERIES]])
    return (entries, queries) if len(entries) == size else None


def cell(trial: Trial, scene: Scene, poor: np.ndarray, case: Case, size: int) -> str:
    """Return the percent of strangers matched, of known people found, and the latter against hindsight's two."""
    outcomes = []
    for seed in range(60 if size <= 20 else 24 if size <= 300 else 6):
        if not (drawn := draw(scene, case, size, seed)):
            return ""
        random = np.random.default_rng(seed)
        entries, queries = (
            scene.take(rows)._replace(
                embeddings=np.where(random.random((len(rows), 1)) < share, poor[rows], scene.embeddings[rows])
            )
            for rows, share in zip(drawn, (case.poor_entries, case.poor_queries), strict=True)
        )
        searched = entries.cameras == queries.cameras[0] if case.filtered else np.ones(size, bool)
        if not searched.any():
            continue
        best, hits = trial.best_hits(
            entries if case.labelled else entries.without("people"),
            queries if case.named else queries.without("cameras"),
            (queries.cameras[0],) * case.filtered,
        )
        plain = np.where(searched, distances(queries.embeddings, entries.embeddings), np.inf)
        right, right_by_plain = (queries.people == entries.people[at] for at in (best, plain.argmin(axis=1)))
        known, matched = np.isin(queries.people, entries.people[searched]), [hit.match for hit in hits]
        outcomes.append([known, matched, right, [hit.distance for hit in hits], right_by_plain, plain.min(axis=1)])
    known, matched, right, distance, right_by_plain, plain = np.concatenate(outcomes, axis=1)
    known = known > 0
    wrong = marked(100 * matched[~known].mean(), most=MOST_WRONG)
    if not known.any():
        return wrong
    found = 100 * (right * matched)[known].mean()
    ratios = []
    for first, nearest in ((right_by_plain, plain), (right, distance)):
        hindsight = np.mean((first * (nearest < np.quantile(nearest[~known], FALSE_ALARMS)))[known])
        ratio = found / hindsight if hindsight else 100
        ratios.append(marked(ratio, least=LEAST_OF_HINDSIGHT * (size >= HINDSIGHT_FROM), places=0))
    return f"{wrong} {found:.0f} ({', '.join(ratios)})"


def table(
    title: str, scenes: Scenes, name: str, rows: list[Case], sizes: Sequence[int], left_out: Sequence[str] = ()
) -> None:
    kept = np.flatnonzero(~np.isin(scenes.get(name).people, list(left_out)))
    scene = scenes.get(name).take(kept)
    print(f"\n| search on {title}, by entries | {' | '.join(map(str, sizes))} |\n|{'---|' * (len(sizes) + 1)}")
    with trial_for(scene, scenes.calibration(name)) as trial:
        for case in rows:
            poor = scenes.get(name, case.quality).embeddings[kept]
            print(f"| {case} | {' | '.join(cell(trial, scene, poor, case, size) for size in sizes)} |", flush=True)
        entries = scene.take(np.arange(len(kept))[: max(sizes)]).without("people")
        best, hits = trial.best_hits(entries, entries.without("cameras"))
        same = (entries.embeddings[best] == entries.embeddings).all(axis=1) & [hit.match for hit in hits]
        share = marked(100 * same.mean(), least=100)
        print(f"\nOf {len(hits)} entries, asked for with no camera, {share} match themselves.")


def search_on(scenes: Scenes, name: str) -> None:
    if name == "pets09":
        return pets09(scenes)
    sizes = (5, 20, 50, 100) if name == "ward" else SIZES
    table(name, scenes, name, cases(name), sizes)
    if name == "cuhk03":
        small, seen = scenes.trained(name, 20, recipe="fast", stage=1)
        table(f"{name} with a model of 20 people", small, name, camera_cases([True]), (5, 20, 100, 300, 2401), seen)
    if name in ("viper", "ward"):
        refitted, seen = scenes.trained(name, len(scenes.side(name, "train")), model=scenes.model, stage=1)
        table(f"{name} after a refit", refitted, name, camera_cases([name == "ward"]), sizes[:4], seen)
    return None


def pets09(scenes: Scenes) -> None:
    """The ground truth gives people who come back a new id, so only those seen together are certainly strangers."""
    truth = scenes.tracks("gt.txt")
    together = simultaneous([0] * len(truth), list(truth.values()))
    print("\n| search on pets09, by entries | 5 | 10 | 20 |\n|---|---|---|---|")
    for name, labelled in product(("pets09_truth", "pets09"), (False, True)):
        scene, spans = scenes.get(name), scenes.spans(name)
        rows = np.searchsorted(list(truth), scene.people.astype(int))
        with trial_for(scene, scenes.calibration(name)) as trial:
            cells = [_pets09_cell(trial, scene, spans, together[np.ix_(rows, rows)], n, labelled) for n in (5, 10, 20)]
        tracks = "thirds of the true tracks" if name == "pets09_truth" else "a tracker's tracks"
        print(f"| {tracks}{', labelled' * labelled} | {' | '.join(cells)} |", flush=True)


def _pets09_cell(
    trial: Trial, scene: Scene, spans: list[Span], strangers: np.ndarray, size: int, labelled: bool
) -> str:
    """Ask for each track among its strangers, and again with one of them replaced by another track of its person."""

    def best_hit(query: int, rows: np.ndarray) -> tuple[int, Hit]:
        entries = scene.take(rows) if labelled else scene.take(rows).without("people")
        [best], [hit] = trial.best_hits(entries, scene.take([query]), spans=[spans[row] for row in rows])
        return rows[best], hit

    matched, found = [], []
    for query, seed in product(np.flatnonzero(strangers.sum(axis=1) >= size), range(6)):
        random = np.random.default_rng([seed, query])
        rows = random.choice(np.flatnonzero(strangers[query]), size, replace=False)
        matched.append(best_hit(query, rows)[1].match)
        if len(own := np.setdiff1d(np.flatnonzero(scene.people == scene.people[query]), query)):
            rows[0] = random.choice(own)
            best, hit = best_hit(query, rows)
            found.append(hit.match and best == rows[0])
    return f"{marked(100 * np.mean(matched), most=MOST_WRONG)} {100 * np.mean(found):.0f}"
