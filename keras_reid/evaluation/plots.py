"""The report's plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_reid.calibration.thresholds import Calibration
from keras_reid.evaluation.decisions import Pairs


def _axes(title: str, across: str, up: str) -> Any:
    axes = Figure((5, 3.4), layout="constrained").add_subplot(title=title, xlabel=across, ylabel=up)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def cmc(curves: Mapping[str, Sequence[float]], title: str = "Cumulative match") -> Figure:
    axes = _axes(title, "rank", "queries matched (%)")
    for name, curve in curves.items():
        axes.plot(range(1, 21), curve[:20], label=name, marker=".")
    axes.set_ylim(min(axes.get_ylim()[0], 95), 100.5)
    axes.set_xticks([1, 5, 10, 15, 20])
    axes.legend(fontsize="small")
    return axes.figure


def losses(stages: Sequence[Mapping[str, Any]]) -> Figure:
    axes, start = _axes("Training loss", "step", "loss"), 0
    for record in stages:
        axes.plot(start + np.arange(len(record["losses"])), record["losses"], label=f"stage {record['stage']}", lw=0.8)
        start += len(record["losses"])
    axes.legend(fontsize="small")
    return axes.figure


def histograms(
    pairs: Pairs, thresholds: Sequence[Mapping[str, Any]], title: str = "Distances between test pairs"
) -> Figure:
    axes = _axes(title, "distance", "density")
    for name, values in (("same person", pairs.same), ("different people", pairs.different)):
        if values.size:
            axes.hist(values, 40, (0, float(pairs.matrix.max()) or 1), density=True, alpha=0.6, label=name)
    for row, style in zip(thresholds, (":", "--", "-.", "-"), strict=False):
        if row["threshold"] is not None:
            axes.axvline(row["threshold"], c="black", ls=style, lw=0.9, label=f"{row['aim']:g}% false accepts")
    axes.legend(fontsize="small")
    return axes.figure


def reliability(pairs: Pairs, calibration: Calibration) -> Figure:
    """Both kinds of pair weigh the same in all, since the probability assumes even odds."""
    edges = np.linspace(0, 1, 11)
    same, different = (
        np.histogram(calibration.probability(values), edges)[0] / max(values.size, 1)
        for values in (pairs.same, pairs.different)
    )
    filled = same + different > 0
    axes = _axes("Reliability, at even odds", "stated probability", "share that are one person")
    axes.plot([0, 1], [0, 1], c="grey", lw=0.8)
    axes.plot((edges[:-1] + 0.05)[filled], same[filled] / (same + different)[filled], marker="o")
    return axes.figure
