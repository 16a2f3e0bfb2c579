"""What earlier releases stored still opens. Never write tests/stored/ again.

release-0.2.0.tar.xz was written by that release in /tmp/project, from synthetic people: a finished run, the same run
stopped in stage 3, its preset, a pipeline with a served version, and each model's fingerprint and embeddings.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ROOT, cli, needs_weights

import keras_reid
from keras_reid.data.records import Tracklet
from keras_reid.exporting.saved_model import served_embeddings

PROBES = [["data/00/cam0/0.jpg", "data/00/cam1/0.jpg"], ["data/01/cam0/0.jpg"]]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ROOT / "tests/stored/release-0.2.0.tar.xz") as archive:
        archive.extractall(filter="data")
    return json.loads(Path("expected.json").read_text())


def sampled(model):
    return model.embed(PROBES)[:, :: max(sum(model.widths) // 48, 1)]


@pytest.mark.parametrize(
    "name",
    [
        "finished",
        "preset",
        "resnet18-cuhk01",
        pytest.param("resnet50-cuhk01", marks=pytest.mark.real_weights),
        pytest.param("vgg16-cuhk01", marks=pytest.mark.real_weights),
    ],
)
def test_models_keep_their_fingerprints_and_embeddings(expected, name):
    with needs_weights():
        model = keras_reid.load(name, "float32")
    assert model.fingerprint == expected[name]["fingerprint"]
    np.testing.assert_allclose(sampled(model), expected[name]["embeddings"], atol=2e-4)


def test_a_finished_run_keeps_its_probabilities_and_metrics_and_trains_on(expected):
    before = json.loads(Path("finished/metrics.json").read_text())
    model = keras_reid.train("data", out="finished")
    assert model.fingerprint == expected["finished"]["fingerprint"]
    assert model.score(*PROBES).probability.shape == (2, 1)
    probability = model.score(PROBES[:1], PROBES[1:]).probability.item()
    assert probability == pytest.approx(expected["finished"]["probability"], abs=1e-4)
    assert keras_reid.evaluate("finished", "data")["mAP"] == pytest.approx(before["mAP"])
    assert len(keras_reid.train("data", out="finished", stage=4).card.stages) == 4


def test_a_half_trained_run_ends_where_that_release_would_have(expected, capsys):
    status, _, errors = cli(capsys, "train", out="unfinished", data="data")
    assert (status, "resuming at step 2" in errors) == (0, True)
    resumed, whole = (keras_reid.load(name) for name in ("unfinished", "finished"))
    np.testing.assert_allclose(resumed.card.stages[2]["losses"], whole.card.stages[2]["losses"], rtol=1e-3)
    for name, weights in whole.to_stored().under("network/").items():
        np.testing.assert_allclose(resumed.to_stored().under("network/")[name], weights, atol=2e-3, err_msg=name)


def test_an_export_and_its_lineage_open_after_the_folder_has_moved(expected, capsys):
    story = yaml.safe_load(cli(capsys, "lineage", serving="pipeline/serving")[1])
    assert story["steps"]["stage1"]["settings"]["training"]["people"] == 4
    [folder] = Path("pipeline/steps").glob("model-*")
    model = keras_reid.load(folder, "float32")
    assert story["model"] == model.fingerprint
    served = served_embeddings(Path("pipeline/serving/1"), [Tracklet(tuple(frames), "") for frames in PROBES])
    np.testing.assert_allclose(served, model.embed(PROBES), atol=1e-3)
    assert keras_reid.export(model, "pipeline/serving").name == "2"
    assert cli(capsys, "rollback", serving="pipeline/serving")[1].strip().endswith("1")
