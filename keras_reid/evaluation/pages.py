"""Self-contained HTML pages."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from keras_reid.data.images import Frame, encode, thumbnail
from keras_reid.errors import InputError
from keras_reid.evaluation import plots
from keras_reid.evaluation.decisions import Pairs
from keras_reid.evaluation.intervals import comparison_rows
from keras_reid.models.card import Card


class Shown(NamedTuple):
    frame: Frame
    label: str
    caption: str
    marked: bool


class Example(NamedTuple):
    query: Shown
    matches: Sequence[Shown]


def _picture(frame: Frame) -> str:
    try:
        return "data:image/jpeg;base64," + base64.b64encode(encode(thumbnail(frame), "JPEG")).decode()
    except InputError:  # a gallery can outlive its files
        return "data:,"


def _plot(figure: Figure) -> dict[str, str]:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return {
        "title": figure.axes[0].get_title(),
        "uri": "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode(),
    }


def _figure(value: float | None, places: int = 1) -> str:
    return "–" if value is None else f"{value:.{places}f}"


def _render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("keras_reid.evaluation"), autoescape=True)
    pages.filters.update(picture=_picture, figure=_figure)
    return pages.get_template(template).render(values)


def run_page(metrics: Mapping[str, Any], card: Card, pairs: Pairs | None, examples: Sequence[Example]) -> str:
    calibration, figures = card.calibrations["distance"], []
    if pairs:
        figures.append(plots.cmc({name: protocol["cmc"] for name, protocol in metrics["protocols"].items()}))
        figures += [plots.histograms(pairs, metrics["thresholds"]), plots.reliability(pairs, calibration)]
    if trained := [record for record in card.stages if record["losses"]]:
        figures.append(plots.losses(trained))
    return _render(
        "run.html",
        m=metrics,
        card=card,
        calibration=calibration,
        comparison=comparison_rows(metrics),
        plots=map(_plot, figures),
        examples=examples,
    )


def search_page(examples: Sequence[Example], note: str) -> str:
    return _render("search.html", examples=examples, note=note)
