"""Exporting a model as the next numbered version, or as a preset."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from keras_reid import __version__
from keras_reid.calibration.thresholds import REPORTED_RATES
from keras_reid.console import log
from keras_reid.data.records import evenly
from keras_reid.datasets import read_dataset
from keras_reid.errors import InputError
from keras_reid.exporting.portable import write_onnx, write_openvino
from keras_reid.exporting.ranking import Enrolled
from keras_reid.exporting.saved_model import write_saved_model
from keras_reid.exporting.server_config import read_models_config, register
from keras_reid.exporting.versions import metadata_of, next_version, versions
from keras_reid.files import FORMAT_VERSION, METADATA_FILE, visible, write_json
from keras_reid.gallery.exports import EXPORT_ID, recording_export
from keras_reid.gallery.gallery import Gallery
from keras_reid.gallery.search import CAUTION
from keras_reid.gallery.store import Store, sole_writer
from keras_reid.models.card import MODEL_FILE
from keras_reid.models.model import ReIDModel, load, name_of
from keras_reid.settings.commands import Export
from keras_reid.settings.keywords import takes
from keras_reid.settings.parse import check
from keras_reid.settings.schema import Source, StrPath

INT8_FRAMES = 200


@takes(Export)
def export(model: StrPath | ReIDModel, out: StrPath, **values: Any) -> Path:
    """Write `out/<next integer>/` in float32, once it has been run and compared with the model.

    Returns:
        The new version's folder, or the preset's.
    """
    settings = check(Export, values, {"model": name_of(model), "out": out})
    loaded, base = load(model, "float32"), Path(settings.out)
    if settings.format == "preset":
        if base.is_file() or visible(base):
            raise InputError(f"{base} is not empty. Choose a new folder for the preset.")
        loaded.to_stored().compact().save(base / MODEL_FILE)
        return base
    for version in versions(base)[-1:]:
        # TensorFlow Serving would try to load the new version, whatever is in it.
        if (other := metadata_of(version)["format"]) != settings.format:
            raise InputError(f"{base} holds {other} versions. Export {settings.format} to a folder of its own.")
    if settings.format == "savedmodel":
        read_models_config(base)
    version = _add_version(loaded, settings)
    if settings.format == "savedmodel":
        register(base)
    return version


def export_again(gallery: Path, served: Path, top: int) -> Path:
    """Write a version to take over from one that holds deleted entries, with what the gallery holds now."""
    opened = Gallery(gallery, precision="float32")
    settings = Export(model="", out=str(served.parent), gallery=str(gallery) if len(opened) else "", top=top)
    if metadata_of(served)["model"] != opened.model.fingerprint:
        log(f"{gallery} was reindexed after {served} was written, so the new version has the gallery's new model.")
    return _add_version(opened.model, settings)


def _add_version(model: ReIDModel, settings: Export) -> Path:
    if settings.gallery:
        version = _add_version_with_gallery(model, settings)
        entries = metadata_of(version)["gallery_entries"]
        log(f"This export holds personal data: the labels and embeddings of {entries} gallery entries.")
    else:
        with next_version(Path(settings.out)) as (scratch, version):
            write_version(model, scratch, settings)
    if model.to_stored().holds_features:
        log("This export holds personal data: training people's features, as kernel landmarks or a cohort.")
    elif not settings.gallery:
        log("This export holds no gallery and no one's features.")
    return version


def _add_version_with_gallery(model: ReIDModel, settings: Export) -> Path:
    gallery = Gallery(settings.gallery, model, create=False)
    with sole_writer(gallery.folder), ExitStack() as recorded:
        with gallery.open() as store:
            enrolled = _enrolled(store, gallery, settings.top)
        with next_version(Path(settings.out)) as (scratch, version):
            export_id = recorded.enter_context(recording_export(gallery.folder, version, settings.top))
            write_version(model, scratch, settings, enrolled, export_id)
    return version


def _enrolled(store: Store, gallery: Gallery, top: int) -> Enrolled:
    if not store.last_id:
        raise InputError("The gallery is empty. Add to it, or export without gallery=.")
    catalogue = gallery.searcher.catalogue(store)
    if catalogue.strangers.cautious:
        log(CAUTION)
    labels = [entry.person or entry.path or str(entry.id) for entry in map(store.entry, catalogue.ids.tolist())]
    return Enrolled(labels, catalogue.units(store, np.arange(len(labels))), catalogue.rows, catalogue.strangers, top)


def write_version(
    model: ReIDModel, folder: Path, settings: Export, gallery: Enrolled | None = None, export_id: str = ""
) -> None:
    folder.mkdir(exist_ok=True)
    if settings.format == "savedmodel":
        write_saved_model(model, folder, gallery)
    elif settings.format == "onnx":
        write_onnx(model, folder)
    else:
        dataset = read_dataset(Source(data=settings.int8)) if settings.int8 else None
        tracklets = evenly(dataset.train or dataset.tracklets, INT8_FRAMES) if dataset else []
        write_openvino(model, folder, [tracklet.frames[0] for tracklet in tracklets])
    calibration = model.calibration
    metadata = {
        "format_version": FORMAT_VERSION,
        "format": settings.format,
        "keras_reid": __version__,
        "model": model.fingerprint,
        "probability": calibration.model_dump(include={"slope", "intercept", "prior"}),
        "thresholds": {str(rate): calibration.threshold(rate) for rate in REPORTED_RATES if calibration.supports(rate)},
        "gallery_entries": len(gallery.ids) if gallery else 0,
        "cameras": list(model.camera_bias.names),
        **(
            {"gallery_cameras": list(gallery.strangers.bias.names), "cautious": gallery.strangers.cautious}
            if gallery
            else {}
        ),
        **({EXPORT_ID: export_id} if export_id else {}),
    }
    kept = {"recipe", "network", "descriptor", "metric", "trained_on", "licence", "seen_people", "seen_images"}
    write_json(folder / METADATA_FILE, metadata | model.card.model_dump(include=kept))
