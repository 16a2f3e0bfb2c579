"""Results, on standard output."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import yaml
from pydantic import BaseModel
from rich.console import Console
from rich.table import Table

from keras_reid.console import log
from keras_reid.settings.parse import keys_of

RANKING = ("rank1", "rank5", "rank10", "mAP", "mINP", "queries")
UNWRAPPED = 1000


def _print_rows(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*header, box=None, pad_edge=False, show_header=bool(header))
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(
            *("–" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        )
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else UNWRAPPED).print(table)


def print_table(corner: str, rows: Mapping[str, Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    columns = columns or list(next(iter(rows.values())))
    _print_rows([corner, *columns], ([name, *(row[column] for column in columns)] for name, row in rows.items()))


def print_usage(summaries: Mapping[str, str]) -> None:
    print(
        "Person re-identification for small camera networks.\n\nusage: keras_reid COMMAND [FILE.yaml] [key=value ...]\n"
    )
    _print_rows([], summaries.items())
    print("\nkeras_reid COMMAND --help lists a command's settings.")


def print_help(name: str, summary: str, schema: type[BaseModel]) -> None:
    print(f"{summary}.\n\nusage: keras_reid {name} [FILE.yaml] [key=value ...]\n")
    rows = [
        (key, "required" if field.is_required() else str(field.default), field.description)
        for key, field in keys_of(schema)
    ]
    if rows:
        _print_rows(["key", "default, before the recipe" if "recipe" in schema.model_fields else "default", ""], rows)


def print_metrics(metrics: Mapping[str, Any]) -> None:
    from keras_reid.evaluation.intervals import comparison_rows

    print(metrics["headline"])
    if comparison := comparison_rows(metrics):
        print_table("with 95% intervals", comparison)
    if metrics["rank1"] is not None:
        print_table(metrics["dataset"], metrics["protocols"], RANKING)
        _print_threshold(*metrics["thresholds"][:2])
    if metrics["average_precision"] != "mean":
        print(f"mAP is by the {metrics['average_precision']} formula.")
    if "table" in metrics:
        print_table("model", metrics["table"], ("rank1", "rank5", "rank10", "mAP", "pooled_rank1", "kernel_rank1"))
        print("kernel_rank1 uses the query set, and compares with pooled_rank1.")
    print(f"Metric: {metrics['metric']}")
    for note in metrics["notes"]:
        print(f"Note: {note}")


def _print_threshold(loose: Mapping[str, Any], usual: Mapping[str, Any]) -> None:
    row = loose if usual["threshold"] is None else usual
    if row["false_accepts"] is not None:
        print(
            f"Accept below {row['threshold']:.3f} for {row['aim']:g}% false accepts "
            f"({row['false_accepts']:.2f}% on test people)."
        )
    if row is loose:
        print(f"There are too few validation pairs to set a threshold for {usual['aim']:g}% false accepts.")


def print_summary(summary: Mapping[str, Any]) -> None:
    corner = f"{summary['protocol']}, {len(summary['splits'])} splits"
    print_table(corner, {name: summary[name] for name in ("mean", "deviation")})


def print_zoo(cards: Mapping[str, Any]) -> None:
    rows = {
        name: {
            "backbone": card.network.backbone,
            "input": f"{card.network.height}×{card.network.width}",
            "trained on": ", ".join(card.trained_on) or "general images only",
            "rank-1": ", ".join(f"{key} {value:.1f}" for key, value in card.rank1.items()),
            "licence": card.licence,
        }
        for name, card in cards.items()
    }
    print_table("preset", rows)


def print_results(results: Sequence[Any], format: str) -> None:
    from keras_reid.data.tables import to_csv
    from keras_reid.gallery.search import CAUTION

    cautious = any(result.cautious for result in results)
    if format == "json":
        print(json.dumps([asdict(result) | {"matched": result.matched} for result in results], indent=2))
    elif format == "csv":
        header = ["query", "rank", "id", "person", "camera", "time", "path", "distance", "probability", "match"]
        rows = [
            [result.query, rank, *asdict(hit).values()] for result in results for rank, hit in enumerate(result.hits, 1)
        ]
        sys.stdout.write(to_csv(header, rows))
        if cautious:
            log(CAUTION)
    else:
        for result in results:
            print(f"{result.query}: {result.hits[0].person or result.hits[0].path if result.matched else 'no match'}")
            _print_rows(
                ["rank", "person", "camera", "path", "distance", "probability", "match"],
                (
                    [
                        rank,
                        hit.person,
                        hit.camera,
                        hit.path,
                        f"{hit.distance:.3f}",
                        f"{hit.probability:.3f}",
                        "yes" * hit.match,
                    ]
                    for rank, hit in enumerate(result.hits, 1)
                ),
            )
        if cautious:
            print(f"Note: {CAUTION}")


def print_yaml(value: Any) -> None:
    print(yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=None), end="")
