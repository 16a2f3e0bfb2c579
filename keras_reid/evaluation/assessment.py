"""Measuring a model on test people."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid.data.checks import Findings, seen_in
from keras_reid.data.records import Dataset, Tracklet, evenly, people_of
from keras_reid.evaluation.decisions import Pairs, by_camera_pair, open_set, threshold_rows
from keras_reid.evaluation.intervals import changes, headline, intervals
from keras_reid.evaluation.pages import Example, Shown, run_page
from keras_reid.evaluation.testing import Test
from keras_reid.files import FORMAT_VERSION, write_json, write_text
from keras_reid.layers.kernel import kernel_distance
from keras_reid.models.model import ReIDModel, load
from keras_reid.models.stored import StoredModel
from keras_reid.ranking.cmc import Ranking, rank
from keras_reid.ranking.distances import distances, nearest
from keras_reid.ranking.rerank import reranked_blocks
from keras_reid.settings.commands import Evaluate

METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"
LONG_RECORDS = ("losses", "by_person", "source_by_person")
PAIRED_QUERIES, KERNEL_BLOCK, EXAMPLES, EXAMPLE_RANKS = 1000, 256, 4, 10


@dataclass
class Assessment:
    metrics: dict[str, Any]
    model: ReIDModel
    pairs: Pairs | None = None
    examples: Sequence[Example] = ()

    @cached_property
    def page(self) -> str:
        return run_page(self.metrics, self.model.card, self.pairs, self.examples)

    def write(self, folder: Path | None) -> None:
        if folder:
            write_text(folder / REPORT_FILE, self.page)
            write_json(folder / METRICS_FILE, self.metrics)


def stored_metrics(folder: Path, model: StoredModel, findings: Findings) -> dict[str, Any]:
    """Return the folder's metrics if they are this model's, on these test people, by the default options."""
    if not (folder / METRICS_FILE).exists():
        return {}
    metrics = json.loads((folder / METRICS_FILE).read_text(encoding="utf-8"))
    if "headline" not in metrics:  # They were stored without intervals.
        return {}
    found = metrics["model"], metrics["test_images"], metrics["average_precision"], len(metrics["stages"])
    return metrics if found == (model.fingerprint, findings.test_digest, "mean", len(model.card.stages)) else {}


def assess(model: ReIDModel, dataset: Dataset, findings: Findings, settings: Evaluate, source: str = "") -> Assessment:
    """Test a model, and beside it the `source` that it was fine-tuned from, if one is named."""
    card = model.card
    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.name,
        "protocol": "no test",
        "headline": "No test was run, because the data has no test people with a match.",
        **dict.fromkeys(("rank1", "rank5", "rank10", "mAP")),
        "metric": "; ".join(f"{tap}: {metric}" for tap, metric in card.metric.items()),
        "shares": {tap: gain**2 for tap, gain in card.gains.items()} if card.normalise else {},
        "average_precision": settings.ap,
        "stages": [{key: value for key, value in record.items() if key not in LONG_RECORDS} for record in card.stages],
        "model": model.fingerprint,
        "test_images": findings.test_digest,
        "notes": findings.warnings[-5:],
    }
    if not model.calibration.people:
        metrics["notes"].append("No validation people calibrated this model: its probability is a fixed default.")
    if skipped := next((record for record in card.stages if "skipped" in record), None):
        metrics["notes"].append(
            f"Training the network was skipped from stage {skipped['stage']}: {skipped['skipped']}."
        )
    if not dataset.testable:
        return Assessment(metrics, model)
    test = Test(dataset)
    if seen := seen_in(test.tracklets, set(card.seen_images)):
        metrics["notes"].append(
            f"{len(seen)} test people were in the model's training set, which inflates the figures."
        )
    embeddings, _, rankings = test.of_model(model)
    served = list(rankings.values())[-1]
    rankings |= _optional_rankings(test, embeddings, model, settings)
    protocols = {name: ranking.accuracy(settings.ap) for name, ranking in rankings.items()}
    protocol, ranking = next(iter(rankings.items()))
    rows = np.array(evenly(test.query.tolist(), PAIRED_QUERIES))
    pairs = Pairs(distances(embeddings[rows], embeddings[test.gallery]), test.labels.take(rows), test.sides[1])
    metrics |= {key: value for key, value in protocols[protocol].items() if key != "cmc"} | {
        "protocol": protocol,
        "intervals": intervals(ranking, settings.ap),
        "test_people": len(people_of(test.tracklets)),
        "matched_people": len(np.unique(ranking.people[ranking.first_hits > 0])),
        "people_seen_in_training": len(seen),
        "embedding_size": embeddings.shape[1],
        "protocols": protocols,
        "thresholds": threshold_rows(pairs, model.calibration),
        "open_set": open_set(pairs, model.calibration),
        "camera_pairs": by_camera_pair(
            pairs, *([test.tracklets[i].camera for i in side] for side in (rows, test.gallery))
        ),
    }
    if source:
        metrics |= _beside_source(source, ranking, test, settings)
    metrics["headline"] = headline(metrics)
    return Assessment(metrics, model, pairs, _examples(test, embeddings, served))


def _beside_source(source: str, ranking: Ranking, test: Test, settings: Evaluate) -> dict[str, Any]:
    before = next(iter(test.of_model(load(source, settings.precision)).rankings.values()))
    accuracy = before.accuracy(settings.ap)
    own = {"model": source, "rank1": accuracy["rank1"], "mAP": accuracy["mAP"]}
    return {
        "source": own | {"intervals": intervals(before, settings.ap)},
        "change": changes(before, ranking, settings.ap),
    }


def _optional_rankings(test: Test, embeddings: np.ndarray, model: ReIDModel, settings: Evaluate) -> dict[str, Ranking]:
    queries, gallery = embeddings[test.query], embeddings[test.gallery]
    cohorts = {"exponential kernel (uses the query set)": queries} if settings.kernel else {}
    if model.cohort is not None:
        cohorts["exponential kernel (stored cohort)"] = model.cohort
    rankings = {}
    for name, cohort in cohorts.items():
        columns = np.array_split(gallery, -(-len(gallery) // KERNEL_BLOCK))
        matrix = np.concatenate([kernel_distance(queries, part, cohort, model.widths) for part in columns], axis=1)
        rankings[name] = rank([matrix], *test.sides)
    if settings.rerank:
        rankings["re-ranked (uses the query set)"] = rank(reranked_blocks(queries, gallery), *test.sides)
    return rankings


def _examples(test: Test, embeddings: np.ndarray, ranking: Ranking) -> list[Example]:
    """Return a few of the best and of the worst queries, each with its nearest gallery entries."""
    first = ranking.first_hits
    order = [position for position in np.argsort(first, kind="stable") if first[position]]
    examples = []
    for position in dict.fromkeys(order[:EXAMPLES] + order[-EXAMPLES:]):
        row, (people, views) = test.query[position], test.labels
        columns = test.gallery[(people[test.gallery] != people[row]) | (views[test.gallery] != views[row])]
        found = distances(embeddings[row : row + 1], embeddings[columns])
        matches = [
            _shown(test.tracklets[columns[i]], f"{found[0, i]:.2f}", people[columns[i]] == people[row])
            for i in nearest(found, EXAMPLE_RANKS)[0]
        ]
        examples.append(Example(_shown(test.tracklets[row], f"found at {first[position]}", False), matches))
    return examples


def _shown(tracklet: Tracklet, caption: str, marked: bool) -> Shown:
    return Shown(tracklet.frames[len(tracklet.frames) // 2], tracklet.person, caption, marked)
