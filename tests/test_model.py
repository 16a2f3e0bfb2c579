import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from support import SHARED, frames, needs_weights, rows_of, write_manifest

import keras_reid
from keras_reid import InputError
from keras_reid.datasets import labelled_dataset
from keras_reid.files import write_tensors
from keras_reid.models.card import read_card, trained_presets
from keras_reid.models.stream import Streamer
from keras_reid.settings.schema import Source


def test_an_embedding_does_not_depend_on_its_batch_or_its_form(model, tmp_path):
    tracklets = [frames(person, count=1 + person % 6) for person in range(20)]
    together = model.embed(tracklets)
    np.testing.assert_allclose(np.concatenate([model.embed([own]) for own in tracklets]), together, atol=1e-4)
    image = Image.fromarray(tracklets[0][0])
    image.save(tmp_path / "a.png")
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), image, [image], np.stack(tracklets[0])]
    np.testing.assert_allclose(model.embed(forms), together[[0] * 5], atol=1e-4)
    np.testing.assert_array_equal(model.embed(iter(own) for own in tracklets), together)
    assert model.embed(image).shape[0] == 1
    assert model.embed([]).shape == (0, together.shape[1])
    assert together.shape[1] <= 1024


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_long_tracklets_pool_as_they_stream(model, pooling):
    streamer = Streamer(model.extractor, model.card.descriptor.replace(frames=0, pooling=pooling))
    long = frames(1, count=75)
    found, each = (
        streamer.pooled([long[:3], long, long[:18], long[:32], long[:1]]),
        streamer.pooled([[frame] for frame in long]),
    )
    for tap, x in each.items():
        np.testing.assert_allclose(
            found[tap], [getattr(x[:n], pooling)(0) for n in (3, 75, 18, 32, 1)], rtol=1e-4, atol=1e-6
        )


def test_frames_are_sampled_evenly(model):
    long = frames(1, count=16)
    np.testing.assert_allclose(model.embed([long]), model.embed([long[2::4]]), atol=1e-5)


def test_scores_are_squared_distances_and_falling_probabilities(model):
    queries, gallery = [frames(p) for p in range(60, 70)], [frames(p, camera=1) for p in range(60, 72)]
    scores = model.score(queries, gallery)
    np.testing.assert_allclose(
        scores.distance, ((model.embed(queries)[:, None] - model.embed(gallery)) ** 2).sum(2), atol=1e-4
    )
    assert (np.diff(scores.probability.ravel()[scores.distance.ravel().argsort()]) <= 0).all()
    assert np.diag(scores.probability).mean() > 0.5 > np.median(scores.probability)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([[]], "no frames"),
        ([np.zeros((9, 9, 3))], "uint8"),
        (["gone.png"], "gone.png"),
        ([frames(1), None], "Tracklet 1"),
        ([[frames(1)[0][:0]]], "Tracklet 0"),
    ],
)
def test_bad_tracklets(model, bad, cause):
    with pytest.raises(InputError, match=cause):
        model.embed(bad)


def test_newer_and_damaged_files_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("keras_reid.files.FORMAT_VERSION", 99)
        write_tensors(tmp_path / "model.safetensors", {}, {})
    with pytest.raises(InputError, match="newer"):
        keras_reid.load(tmp_path)
    (tmp_path / "model.safetensors").write_text("broken")
    with pytest.raises(InputError, match="not a whole"):
        keras_reid.load(tmp_path)


def test_evaluate_repeats_trainings_figures_and_keeps_them_from_other_data(run, network):
    stored = json.loads((run / "metrics.json").read_text())
    assert stored["rank1"] > 50
    assert keras_reid.evaluate(run) == stored
    assert keras_reid.evaluate(run, network, split=1)["people_seen_in_training"] > 0
    assert json.loads((run / "metrics.json").read_text()) == stored


def test_shipped_presets_are_small_and_say_what_they_were_trained_on():
    assert len(trained_presets()) == 3
    for name, path in trained_presets().items():
        card = read_card(name)
        assert path.stat().st_size <= 12_000_000
        assert ("research" in card.licence, card.trained_on) == (True, ["CUHK01"])
        assert card.holds_base == card.base_changed == (name == "resnet18-cuhk01")


def test_the_resnet18_preset_works_offline_and_alike_in_both_precisions(monkeypatch):
    monkeypatch.setattr("keras_reid.models.weights.download", None)
    tracklets = [frames(person) for person in range(12)]
    exact, quick = (keras_reid.load("resnet18-cuhk01", name).embed(tracklets) for name in ("float32", "bfloat16"))
    assert 0 < np.square(exact - quick).sum(axis=1).max() < 0.01


@pytest.mark.real_data
@pytest.mark.real_weights
@pytest.mark.skipif(not SHARED.exists(), reason="no benchmark data")
@pytest.mark.parametrize(("name", "least"), [("resnet18-cuhk01", 90), ("resnet50-cuhk01", 90), ("vgg16-cuhk01", 85)])
def test_presets_find_people_whom_they_never_saw(name, least):
    dataset = labelled_dataset(Source(data=str(SHARED / "cuhk01")))
    with needs_weights():
        distance = keras_reid.load(name).score(dataset.query[:40], dataset.gallery[:40]).distance
    assert 100 * np.mean(distance.argmin(1) == np.arange(40)) >= least


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]


@pytest.fixture
def hostile_report(model, network, tmp_path):
    rows = [
        row | {key: f"<script>alert('{row[key]}')</script>" for key in ("person", "camera")} for row in rows_of(network)
    ]
    keras_reid.evaluate(model, write_manifest(tmp_path / "m.csv", rows), out=tmp_path)
    return tmp_path / "report.html"


def test_the_report_is_self_contained_and_names_stay_text(hostile_report):
    text = hostile_report.read_text()
    page = Page(text)
    assert ("script" in page.tags, "&lt;script&gt;" in text) == (False, True)
    assert len(page.sources) > 40
    assert all(source.startswith("data:image/") for source in page.sources)


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium")
def test_the_report_renders_in_a_browser(hostile_report, tmp_path):
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--no-first-run",
    ]
    shot = [
        "--window-size=1100,2600",
        f"--screenshot={tmp_path / 'page.png'}",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    subprocess.run(
        ["chromium", "--headless", "--no-sandbox", "--disable-gpu", *quiet, *shot, hostile_report.as_uri()],
        check=True,
        timeout=90,
    )
    assert len(Image.open(tmp_path / "page.png").convert("RGB").getcolors(2**24)) > 10_000
