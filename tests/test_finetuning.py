"""Fine-tuning from each kind of source, and its report."""

import json
import shutil

import keras
import numpy as np
import pytest
import yaml
from PIL import Image
from support import TINY, cli, frames, same_arrays, weights_of, write_manifest

import keras_reid
from keras_reid.calibration.quality import DEGRADATIONS
from keras_reid.data.synthetic import write_network
from keras_reid.models.stored import StoredModel
from keras_reid.ranking.distances import distances
from keras_reid.settings.schema import Train
from keras_reid.training.people import People
from keras_reid.training.stages import Trainer
from keras_reid.training.tuning import is_worth_keeping

QUICK = {"training.steps": "2,2,2,2", "training.people": 4, "precision": "float32"}
PROBES = [frames(person, camera) for person in range(200, 212) for camera in (0, 1)]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Returns a manifest of people whom `run` never saw."""
    folder = write_network(tmp_path_factory.mktemp("new") / "cameras", people=110, cameras=2, frames=1)

    def write(train, test):
        sides = dict.fromkeys(range(48, 48 + train), "train") | dict.fromkeys(range(110 - test, 110), "test")
        rows = [
            {"path": str(path), "person": path.parts[-3], "camera": path.parts[-2], "split": sides[int(path.parts[-3])]}
            for path in sorted(folder.rglob("*.png"))
            if int(path.parts[-3]) in sides
        ]
        return write_manifest(folder.parent / f"{train}-{test}.csv", rows)

    return write


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def strangers(model):
    x = model.embed(PROBES)
    return distances(x[::2], x[1::2])[~np.eye(12, dtype=bool)]


def same_network(a, b):
    a, b = weights_of(a), weights_of(b)
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_four_people_keep_the_network_the_thresholds_and_the_accuracy(run, model, manifest, tmp_path, capsys):
    status, output, errors = cli(capsys, "train", data=manifest(4, 30), model=run, out=tmp_path, **QUICK)
    tuned, metrics = keras_reid.load(tmp_path, "float32"), metrics_of(tmp_path)
    assert (status, errors.count("is skipped")) == (0, 3)
    assert same_network(tuned, model)
    assert 0.7 * model.threshold(0.3) < tuned.threshold(0.3) <= model.threshold(0.3)
    assert 0.9 < np.corrcoef(strangers(tuned), strangers(model))[0, 1] < 0.9999
    assert metrics["mAP"] > metrics["source"]["mAP"] - 3
    alone = keras_reid.evaluate(run, manifest(4, 30), out=tmp_path / "source")
    assert (metrics["source"]["mAP"], metrics["source"]["intervals"]) == (alone["mAP"], alone["intervals"])
    assert metrics["change"]["mAP"] == pytest.approx(metrics["mAP"] - alone["mAP"])
    low, high = alone["intervals"]["mAP"]
    for text in (output, (tmp_path / "report.html").read_text()):
        assert f"{alone['mAP']:.1f} ({low:.1f} to {high:.1f})" in text
        assert "Training the network was skipped" in text
    anew = {"training.keep_source": False, "stage": 1}
    keras_reid.train(manifest(4, 30), model=run, out=tmp_path / "anew", **QUICK | anew)
    assert metrics_of(tmp_path / "anew")["change"]["mAP"] < -10


def test_three_test_people_are_not_headlined_and_a_source_may_go(run, manifest, tmp_path, capsys):
    source, out = shutil.copytree(run, tmp_path / "source"), tmp_path / "tuned"
    first = cli(capsys, "train", data=manifest(4, 3), model=source, out=out, stage=1, **QUICK)[1].splitlines()[0]
    assert first.startswith("Too few people were tested")
    assert "not clearly different" in first
    assert first in (out / "report.html").read_text()
    assert keras_reid.evaluate(out)["source"]["model"] == str(source)
    shutil.rmtree(source)
    assert "source" not in keras_reid.evaluate(out)


@pytest.mark.parametrize(
    ("before", "leads", "is_kept"),
    [(-1, [0.9, -0.5] * 3, False), (-1, [0.2, 0.1] * 3, True), (-0.003, [0.002, 0.001] * 3, False)],
    ids=["a lead by chance", "a small sure lead", "nothing left to gain"],
)
def test_a_stage_needs_proof(run, model, manifest, tmp_path, monkeypatch, before, leads, is_kept):
    scores = iter([np.full(6, before), np.add(before, leads)])

    def judge(*_):
        own = next(scores)
        return {"separation": own.mean(), "by_person": own.tolist(), "validation_rank1": 0.0}

    monkeypatch.setattr(Trainer, "_judge", judge)
    keras_reid.train(manifest(24, 2), model=run, out=tmp_path, stage=1, **QUICK)
    tuned = keras_reid.train(out=tmp_path, stage=2)
    assert (tuned.card.stages[1]["kept"], same_network(tuned, model)) == (is_kept, not is_kept)
    # People whom the network has learned from cannot calibrate it.
    assert tuned.calibration.people - model.calibration.people == (6 if is_kept else 24)


@pytest.mark.parametrize(
    ("people", "source", "lead", "is_kept"),
    [(20, -2, 0.01, True), (20, -1, 0.01, False), (20, -2, -0.01, False), (10, -2, 0.01, False)],
)
def test_among_enough_people_a_lead_needs_proof_only_against_the_source(model, people, source, lead, is_kept):
    trainer = Trainer(Train(), People([], []), {}, prior=model.to_stored())
    trainer.history = [
        {"kept": True, "separation": -1, "by_person": [-1] * people, "source_by_person": [source] * people}
    ]
    scores = lead - 1 + np.resize([0.3, -0.3], people)
    assert trainer._is_kept({"separation": scores.mean(), "by_person": scores}) == is_kept


def test_the_pipeline_fine_tunes_as_train_does(run, manifest, tmp_path):
    values = QUICK | {"model": run, "data": manifest(24, 6), "stage": "1..2"}
    tuned = keras_reid.train(out=tmp_path / "run", **values)
    keras_reid.run_pipeline(out=tmp_path / "pipeline", serving=tmp_path / "served", **values)
    [folder] = (tmp_path / "pipeline/steps").glob("model-*")
    [report] = (tmp_path / "pipeline/steps").glob("*/metrics.json")
    assert same_arrays(keras_reid.load(folder), tuned)
    assert json.loads(report.read_text())["change"] == metrics_of(tmp_path / "run")["change"]


def test_a_kernel_source_keeps_its_landmarks_and_its_scale(network, manifest, tmp_path):
    source = keras_reid.train(network, out=tmp_path / "source", recipe="lomo", **{"network.height": 64})
    tuned = keras_reid.train(manifest(4, 30), model=tmp_path / "source", out=tmp_path / "tuned")
    before, after = (own.to_stored().arrays["metric/lomo_whole/landmarks"] for own in (source, tuned))
    np.testing.assert_array_equal(before, after)
    assert strangers(tuned).mean() == pytest.approx(strangers(source).mean(), rel=0.25)
    assert metrics_of(tmp_path / "tuned")["change"]["mAP"] > -3


def test_a_euclidean_source_is_whitened_twice_saved_and_exported(network, manifest, tmp_path):
    plain = TINY | {"metric.method": "euclidean", "recipe": "fast", "stage": 1}
    source = keras_reid.train(network, out=tmp_path / "0", **plain)
    for turn in (1, 2):
        tuned = keras_reid.train(
            manifest(4 * turn, 30), model=tmp_path / f"{turn - 1}", out=tmp_path / f"{turn}", **QUICK
        )
        assert metrics_of(tmp_path / f"{turn}")["change"]["mAP"] > 0
        assert sum(tuned.widths) == sum(source.widths)
    expected = tuned.embed(PROBES)
    tuned.save(tmp_path / "tuned.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "tuned.keras").embed(PROBES), expected, atol=1e-5)
    preset = keras_reid.export(tuned, tmp_path / "preset", format="preset")
    np.testing.assert_allclose(keras_reid.load(preset, "float32").embed(PROBES), expected, atol=0.02)
    for format in ("savedmodel", "onnx"):  # Each export checks itself against the model.
        assert keras_reid.export(tuned, tmp_path / format, format=format).exists()


def test_a_preset_passes_on_its_knowledge_of_poor_crops(manifest, tmp_path):
    tuned = keras_reid.train(manifest(4, 2), model="resnet18-cuhk01", out=tmp_path)
    crops = [Image.fromarray(own[0]) for own in PROBES]
    grey = tuned.embed([crop.convert("L") for crop in crops]).mean(axis=0) - tuned.embed(crops).mean(axis=0)
    assert np.corrcoef(tuned.calibration.quality_shifts[list(DEGRADATIONS).index("grey")], grey)[0, 1] > 0.5


def test_many_people_replace_a_plain_backbones_metric_and_never_a_trained_models(model):
    plain = StoredModel.read("resnet18")
    assert [is_worth_keeping(plain, people) for people in (4, 99, 100)] == [True, True, False]
    assert is_worth_keeping(model.to_stored(), 10_000)


def test_other_stripes_get_a_new_metric_and_lomo_keeps_the_sources(run, manifest, tmp_path):
    tuned = keras_reid.train(manifest(4, 2), model=run, out=tmp_path, **QUICK | {"network.stripes": 2})
    updated = {tap for tap, metric in tuned.card.metric.items() if "source" in metric}
    assert (updated, set(tuned.card.gains)) == ({"lomo"}, {"layer2", "layer3", "lomo"})
    assert tuned.card.gains["lomo"] ** 2 > 0.9


def test_a_run_begun_before_sources_were_kept_ends_as_it_began(run, manifest, tmp_path):
    values = QUICK | {"model": run, "training.keep_source": False}
    whole = keras_reid.train(manifest(6, 2), out=tmp_path / "whole", stage="1..2", **values)
    keras_reid.train(manifest(6, 2), out=tmp_path / "old", stage=1, **values)
    config, record = (yaml.safe_load((tmp_path / "old" / name).read_text()) for name in ("config.yaml", "run.json"))
    del config["training"]["keep_source"], record["asked"]["training"]["keep_source"]
    (tmp_path / "old/config.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "old/run.json").write_text(json.dumps(record))
    assert same_arrays(keras_reid.train(manifest(6, 2), model=run, out=tmp_path / "old", stage=2), whole)
