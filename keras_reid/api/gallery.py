"""Indexing and searching."""

from pathlib import Path
from typing import Any

from keras_reid.api.outputs import is_search_page
from keras_reid.datasets import read_dataset
from keras_reid.errors import InputError
from keras_reid.evaluation.pages import Example, Shown, search_page
from keras_reid.files import require_replaceable, write_text
from keras_reid.gallery.gallery import Gallery, load_at
from keras_reid.gallery.identity import original_frames
from keras_reid.gallery.search import Hit, Result
from keras_reid.gallery.store import DATABASE, Store
from keras_reid.gallery.tracks import with_stored_frames
from keras_reid.models.model import ReIDModel, name_of
from keras_reid.settings.commands import Index, Reindex, Search
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import Source, StrPath

SHOWN_QUERIES = 200


@takes(Index)
def index(model: StrPath | ReIDModel = "", data: StrPath = "", **values: Any) -> int:
    """Add a dataset's tracklets to a gallery, which is made if need be.

    Returns:
        The number of new entries.
    """
    settings = check(Index, values, {"model": name_of(model), "data": data})
    if not model and not Path(settings.gallery, DATABASE).exists():
        raise InputError(f"{settings.gallery} is not a gallery yet. Give model= to make one.")
    loaded = load_at(model, values.get("precision")) if model else None
    dataset = read_dataset(settings.source())
    gallery = Gallery(settings.gallery, loaded, values.get("precision"))
    copy = settings.keep_images or dataset.scratch is not None
    with gallery.open() as store:
        tracklets = with_stored_frames(store, [tracklet for tracklet in dataset.tracklets if not tracklet.junk])
    return gallery.add(tracklets, copy=copy)


@takes(Reindex)
def reindex(gallery: StrPath, model: StrPath | ReIDModel, **values: Any) -> int:
    """Move a gallery to another model, by embedding its entries' images again.

    Returns:
        The number of entries.
    """
    settings = check(Reindex, values, {"gallery": gallery, "model": name_of(model)})
    return Gallery(gallery, precision=values.get("precision")).reindex(model, settings.drop_missing)


@takes(Search)
def search(gallery: StrPath, query: StrPath, **values: Any) -> list[Result]:
    """Find the nearest entries of a gallery to each tracklet in `query`.

    Returns:
        A result for each tracklet, with its `hits`, nearest first, and whether any `matched`.

    Example:
        [result] = keras_reid.search("galleries/lobby", "visitor.jpg", top=5)
    """
    settings = check(Search, values, {"gallery": gallery, "query": query})
    if settings.report:
        require_replaceable(Path(settings.report), is_search_page, "report")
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
                    [_shown(store, opened.folder, hit) for hit in result.hits],
                )
                for tracklet, result in zip(dataset.tracklets, results[:SHOWN_QUERIES], strict=False)
            ]
        write_text(Path(settings.report), search_page(examples))
    return results


find = search


def _shown(store: Store, folder: Path, hit: Hit) -> Shown:
    frames = original_frames(store, folder, hit.id) or [b""]  # Better no picture than someone else's.
    return Shown(frames[0], hit.person or hit.path, f"{hit.distance:.2f}", hit.match)
