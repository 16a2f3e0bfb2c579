"""Indexing, searching and deleting."""

import shutil
from os import PathLike
from pathlib import Path
from typing import Any

from keras_reid.api.export import export
from keras_reid.data.records import group
from keras_reid.datasets import read_dataset
from keras_reid.errors import InputError
from keras_reid.evaluation.pages import Example, Shown, search_page
from keras_reid.exporting.versions import WITHDRAWN, served_version
from keras_reid.files import write_text
from keras_reid.gallery.gallery import Gallery, Result
from keras_reid.gallery.store import DATABASE
from keras_reid.models.model import ReIDModel, load, name_of
from keras_reid.settings.commands import Delete, Index, Reindex, Search
from keras_reid.settings.parse import check
from keras_reid.settings.schema import Source

Place = str | PathLike[str]
SHOWN_QUERIES = 200


def index(model: Place | ReIDModel = "", data: Place = "", **values: Any) -> int:
    """Add a dataset's tracklets to `gallery`, and return how many were new."""
    settings = check(Index, values, {"model": name_of(model), "data": data})
    if not model and not Path(settings.gallery, DATABASE).exists():
        raise InputError(f"{settings.gallery} is not a gallery yet. Give model= to make one.")
    loaded = load(model, settings.precision) if model else None
    dataset = read_dataset(settings.source())
    gallery = Gallery(settings.gallery, loaded, settings.precision)
    return gallery.add([t for t in dataset.tracklets if not t.junk], copy=dataset.scratch is not None)


def reindex(gallery: Place, model: Place | ReIDModel, **values: Any) -> int:
    """Move a gallery to another model, and return its size."""
    settings = check(Reindex, values, {"gallery": gallery, "model": name_of(model)})
    return Gallery(gallery, precision=settings.precision).reindex(model)


def find(gallery: Place, query: Place, **values: Any) -> list[Result]:
    """Return the nearest entries to each tracklet in `query`."""
    settings = check(Search, values, {"gallery": gallery, "query": query})
    opened = Gallery(gallery, precision=settings.precision)
    dataset = read_dataset(Source(data=settings.query, pattern=settings.pattern, tracks=settings.tracks))
    results = opened.search(dataset.tracklets, settings.top, settings.cameras, settings.false_alarms, settings.engine)
    if settings.report:
        with opened.open() as store:
            examples = [
                Example(
                    Shown(
                        tracklet.frames[0], Path(result.query).name, "match" if result.matched else "no match", False
                    ),
                    [
                        Shown(store.frames(h.id)[0], h.person or h.path, f"{h.distance:.2f}", h.match)
                        for h in result.hits
                    ],
                )
                for tracklet, result in zip(dataset.tracklets, results[:SHOWN_QUERIES], strict=False)
            ]
        write_text(Path(settings.report), search_page(examples))
    return results


def delete(gallery: Place, **values: Any) -> tuple[int, list[Path]]:
    """Erase entries. Return their number, and the exported versions that still hold erased entries."""
    settings = check(Delete, values, {"gallery": gallery})
    opened = Gallery(gallery)
    only_reexport = settings.reexport and not settings.person and not settings.before
    count = 0 if only_reexport else opened.delete(settings.person, settings.before)
    with opened.open() as store:
        stale = store.stale_exports()
    for base, versions in group(stale, lambda version: version.parent).items() if settings.reexport else ():
        if (served := served_version(base)) in versions:
            export(opened.model, base, gallery=gallery if len(opened) else "", top=stale[served])
        for holder in _existing(versions):
            shutil.rmtree(holder)
    return count, _existing(list(stale))


def _existing(versions: list[Path]) -> list[Path]:
    return [place for v in versions for place in (v, v.parent / WITHDRAWN / v.name) if place.exists()]
