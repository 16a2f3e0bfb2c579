"""Exporting a model as the next numbered version, or as a preset."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from keras_reid import __version__
from keras_reid.calibration.thresholds import FALSE_ALARMS, REPORTED_RATES
from keras_reid.console import log
from keras_reid.data.records import evenly
from keras_reid.datasets import read_dataset
from keras_reid.errors import InputError
from keras_reid.exporting.portable import write_onnx, write_openvino
from keras_reid.exporting.saved_model import write_saved_model
from keras_reid.exporting.signatures import Enrolled
from keras_reid.exporting.versions import METADATA_FILE, metadata_of, next_version, register, versions
from keras_reid.files import FORMAT_VERSION, visible, write_json
from keras_reid.gallery.gallery import Gallery
from keras_reid.gallery.store import Store
from keras_reid.models.card import MODEL_FILE
from keras_reid.models.model import ReIDModel, load, name_of
from keras_reid.settings.commands import Export
from keras_reid.settings.parse import check
from keras_reid.settings.schema import Source

INT8_FRAMES = 200


def export(model: str | PathLike[str] | ReIDModel, out: str | PathLike[str], **values: Any) -> Path:
    """Write `out/<next integer>/` in float32, once it has been run and compared with the model. Return it."""
    settings = check(Export, values, {"model": name_of(model), "out": out})
    loaded, base = load(model, "float32"), Path(settings.out)
    if settings.format == "preset":
        if visible(base):
            raise InputError(f"{base} is not empty. Choose a new folder for the preset.")
        loaded.to_stored().compact().save(base / MODEL_FILE)
        return base
    for version in versions(base)[-1:]:
        # TensorFlow Serving would try to load the new version, whatever is in it.
        if (other := metadata_of(version)["format"]) != settings.format:
            raise InputError(f"{base} holds {other} versions. Export {settings.format} to a folder of its own.")
    with ExitStack() as stack:
        store = (
            stack.enter_context(Gallery(settings.gallery, loaded, create=False).open(write=True))
            if settings.gallery
            else None
        )
        gallery = _enrolled(store, loaded, settings.top) if store else None
        scratch, version = stack.enter_context(next_version(base))
        write_version(loaded, scratch, settings, gallery)
        if store:
            store.note_export(version.resolve(), store.state[1], settings.top)
    if settings.format == "savedmodel":
        register(base)
    if gallery:
        log(f"This export holds personal data: the labels and embeddings of {len(gallery.ids)} gallery entries.")
    if loaded.to_stored().holds_features:
        log("This export holds personal data: training people's features, as kernel landmarks or a cohort.")
    if not gallery and not loaded.to_stored().holds_features:
        log("This export holds no gallery and no one's features.")
    return version


def _enrolled(store: Store, model: ReIDModel, top: int) -> Enrolled:
    if not len(ids := store.ids()):
        raise InputError("The gallery is empty. Add to it, or export without gallery=.")
    labels = [entry.person or entry.path or str(entry.id) for entry in map(store.entry, ids)]
    return Enrolled(labels, store.vectors(ids), top, model.calibration.gallery_threshold(FALSE_ALARMS, len(ids)))


def write_version(model: ReIDModel, folder: Path, settings: Export, gallery: Enrolled | None = None) -> None:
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
    facts = {
        "format_version": FORMAT_VERSION,
        "format": settings.format,
        "keras_reid": __version__,
        "model": model.fingerprint,
        "probability": calibration.model_dump(include={"slope", "intercept", "prior"}),
        "thresholds": {str(rate): calibration.threshold(rate) for rate in REPORTED_RATES if calibration.supports(rate)},
        "gallery_entries": len(gallery.ids) if gallery else 0,
    }
    kept = {"recipe", "network", "descriptor", "metric", "trained_on", "licence", "seen_people", "seen_images"}
    write_json(folder / METADATA_FILE, facts | model.card.model_dump(include=kept))
