import json
import shutil
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image
from support import TINY, TINY_VGG, cli, frames, rows_of, same_arrays, weights_of, write_manifest

import keras_reid
from keras_reid import InputError
from keras_reid.data.records import Tracklet
from keras_reid.data.sampling import Sampler
from keras_reid.data.synthetic import write_network
from keras_reid.datasets import labelled_dataset
from keras_reid.files import folder_digest, locked, read_tensors
from keras_reid.models.weights import arrays_of, base_weights
from keras_reid.settings.schema import Source, Train, Training
from keras_reid.training.inputs import batches, image_fetcher
from keras_reid.training.learner import Learner
from keras_reid.training.losses import triplet_loss
from keras_reid.training.people import choose_samples
from keras_reid.training.run import layered
from keras_reid.training.schedule import steps_for
from keras_reid.training.stages import Trainer


def kind(name):
    return "heads" if name.startswith("heads/") else "units" if name.startswith("unit_") else "base"


def stepped(network, values, stage, strategy=None, steps=3):
    """Return every weight before and after a few steps."""
    settings, strategy = layered(values, Train), strategy or tf.distribute.get_strategy()
    sampler = Sampler(labelled_dataset(Source(data=str(network))).train, 4, 2, [0])
    learner = Learner(settings, stage, base_weights(settings.network), len(sampler.cameras), strategy)
    variables = learner.extractor.named_weights()
    random = np.random.default_rng(0)
    classifier = variables["heads/classifier"]
    classifier.assign(random.normal(size=classifier.shape))  # as after stage 1; zeros would pass no gradient down
    channels = learner.heads.weights[0].shape[1]
    stripes = random.random((len(sampler.frames), settings.network.stripes, channels), "float32")
    fetch = stripes.__getitem__ if stage == 1 else image_fetcher(sampler.frames, (64, 32), 10)
    before = arrays_of(variables)
    for step, batch in enumerate(batches(strategy, sampler, fetch, range(steps), settings.training)):
        learner.step(batch, tf.constant(step))
    return before, arrays_of(variables)


@pytest.mark.parametrize(
    ("method", "stage", "expected"),
    [
        ("residual", 1, {"heads"}),
        ("residual", 2, {"units"}),
        ("residual", 3, {"units", "heads"}),
        ("residual", 4, {"units", "heads", "base"}),
        ("finetune", 3, {"base", "heads"}),
    ],
)
def test_each_stage_changes_exactly_its_weights(network, method, stage, expected):
    before, after = stepped(
        network, TINY_VGG | {"training.method": method, "training.rates": "0.01,0.01,0.01,0.01"}, stage
    )
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {name for name in before if kind(name) in expected}
    assert set(map(kind, changed)) == expected


def test_two_replicas_match_one(network):
    values = TINY | {"training.optimiser": "sgd"}
    before, one = stepped(network, values, 3, steps=2)
    _, two = stepped(network, values, 3, tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), steps=2)
    assert not np.allclose(before["heads/kernel"], one["heads/kernel"], atol=1e-3)
    for name in one:
        np.testing.assert_allclose(two[name], one[name], rtol=1e-2, atol=2e-4, err_msg=name)


def test_an_interrupted_and_staged_run_ends_as_an_unbroken_one(network, tmp_path, monkeypatch, capsys):
    values = TINY | {"checkpoint_seconds": 0}
    whole = keras_reid.train(network, out=tmp_path / "whole", stage="1..3", **values)
    keras_reid.train(network, out=tmp_path / "parts", stage=1, **values)
    state = Learner.state

    def interrupt(learner):
        if learner.stage == 3 and learner.optimiser.iterations == 3:
            raise KeyboardInterrupt
        return state(learner)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "state", interrupt)
        assert cli(capsys, "train", out=tmp_path / "parts", stage="2..3")[0] == 130
    moved = (tmp_path / "parts").rename(tmp_path / "moved")
    status, _, errors = cli(capsys, "train", out=moved, stage=3)
    assert (status, "resuming at step 2" in errors) == (0, True)
    assert same_arrays(keras_reid.load(moved), whole)
    assert list((moved / "checkpoints/tensorboard").iterdir())


def test_divergence_stops_with_the_last_good_checkpoint(network, tmp_path):
    values = TINY_VGG | {"training.optimiser": "sgd", "training.rates": "0.1,1e30,1,1", "checkpoint_seconds": 0}
    with pytest.raises(InputError, match="not finite"):
        keras_reid.train(network, out=tmp_path, **values)
    saved = list((tmp_path / "checkpoints").glob("*.safetensors"))
    assert tmp_path / "checkpoints/stage-1.safetensors" in saved
    assert all(np.isfinite(x).all() for path in saved for x in read_tensors(path).values())


def test_a_stage_that_hurts_is_not_kept(network, tmp_path, monkeypatch):
    scores = iter([-1.0, -2.0])
    monkeypatch.setattr(Trainer, "_judge", lambda *_: {"separation": next(scores), "validation_rank1": 0.0})
    model = keras_reid.train(network, out=tmp_path, stage="1..2", **TINY | {"training.keep_worse": False})
    assert [record["kept"] for record in model.card.stages] == [True, False]
    assert set(map(kind, weights_of(model))) == {"base", "heads"}


def test_test_people_change_nothing_that_is_fitted(network, tmp_path):
    rows = [row | {"split": "train" if row["person"] < "036" else "test"} for row in rows_of(network)]
    others = write_network(tmp_path / "others", people=60, cameras=2, frames=1)
    altered = [row for row in rows if row["split"] == "train"]
    altered += [row | {"person": f"x{int(row['person']) // 2}", "split": "test"} for row in rows_of(others)[100:]]
    a, b = (
        keras_reid.train(write_manifest(tmp_path / f"{name}.csv", own), out=tmp_path / name, stage="1..2", **TINY)
        for name, own in (("a", rows), ("b", altered))
    )
    assert same_arrays(a, b)
    assert a.calibration == b.calibration
    assert a.calibration.people == 9


def test_the_network_never_sees_validation_people_or_copies_of_test_images(network, tmp_path, monkeypatch):
    rows = [row | {"split": "train" if row["person"] < "036" else "test"} for row in rows_of(network)]
    rows.append(rows[0] | {"path": str(shutil.copy(rows[-1]["path"], tmp_path / "copy.png"))})
    trainers, sampled, start, draw = [], set(), Trainer.__init__, Sampler.__init__
    monkeypatch.setattr(Trainer, "__init__", lambda self, *a: (start(self, *a), trainers.append(self))[0])
    monkeypatch.setattr(Sampler, "__init__", lambda self, *a: (draw(self, *a), sampled.update(self.frames))[0])
    keras_reid.train(write_manifest(tmp_path / "m.csv", rows), out=tmp_path / "run", stage="1..2", **TINY)
    held = {frame for tracklet in trainers[0].people.validation for frame in tracklet.frames}
    assert len(held) == 9 * 4
    assert sampled == {row["path"] for row in rows[:-1] if row["split"] == "train"} - held


def test_the_paper_recipe_trains_and_gives_its_table(network, tmp_path, capsys):
    values = {key: TINY[key] for key in ("network.weights", "network.thin", "training.steps", "training.people")}
    assert cli(capsys, "train", data=network, out=tmp_path, recipe="paper", **values)[0] == 0
    assert len(keras_reid.load(tmp_path).widths) == 8
    status, output, _ = cli(capsys, "evaluate", model=tmp_path, table=True, kernel=True, rerank=True, ap="trapezoid")
    [metrics] = [json.loads(path.read_text()) for path in tmp_path.glob("evaluations/*/metrics.json")]
    assert (status, list(metrics["table"])) == (0, ["B7", "B5", "B4", "H7", "H5", "H4"])
    assert "exponential kernel (uses the query set)" in output
    assert metrics["table"]["H4"]["rank1"] == pytest.approx(metrics["rank1"], abs=5)


def test_minutes_become_steps_once(network, tmp_path, capsys):
    values = TINY | {"training.steps": "2,0,0,0", "minutes": 0.0005, "stage": "1..2"}
    status, _, errors = cli(capsys, "train", data=network, out=tmp_path, **values)
    steps = yaml.safe_load((tmp_path / "config.yaml").read_text())["training"]["steps"]
    assert (status, "will take about" in errors, steps[0], min(steps) > 0) == (0, True, 2, True)
    assert cli(capsys, "train", data=network, out=tmp_path, **values)[0] == 0
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["training"]["steps"] == steps


@pytest.mark.parametrize("method", ["idbtca", "auto", "kissme", "tca", "euclidean"])
def test_every_metric_gives_a_working_model_and_is_named(network, tmp_path, method):
    values = {"network.height": 64, "metric.method": method}
    keras_reid.train(network, out=tmp_path, recipe="lomo", **values)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["rank1"] > 30 or method == "euclidean"  # which matches the backgrounds
    assert {"idbtca": "IDB-TCA", "auto": "XQDA"}.get(method, f": {method}").lower() in metrics["metric"].lower()


def test_fine_tuning_keeps_the_units_and_leaves_the_source_alone(run, model, network, tmp_path):
    preset, before = keras_reid.export(run, tmp_path / "preset", format="preset"), folder_digest(run)
    np.testing.assert_allclose(keras_reid.load(preset, "float32").embed(frames(0)), model.embed(frames(0)), atol=0.01)
    data = write_network(tmp_path / "new", people=6, cameras=3, frames=1)
    tuned = keras_reid.train(
        data, model=run, out=tmp_path / "tuned", stage=1, test_share=0, **{"training.steps": "2,2,2,2"}
    )
    changed = {name for name, x in weights_of(model).items() if not np.array_equal(x, weights_of(tuned)[name])}
    assert not changed
    assert "units" in map(kind, weights_of(tuned))
    assert folder_digest(run) == before
    assert json.loads((tmp_path / "tuned/metrics.json").read_text())["rank1"] is None
    assert keras_reid.evaluate(tuned, network, test_share=1)["people_seen_in_training"] >= 30
    with pytest.raises(InputError, match="too few"):
        tuned.threshold(0.01)


def test_the_command_says_when_pairs_are_too_few_for_a_threshold(run, tmp_path, capsys):
    assert "too few validation pairs to set a threshold for 1%" in cli(capsys, "evaluate", model=run, out=tmp_path)[1]


def test_repeat_averages_different_splits(network, tmp_path):
    summary = keras_reid.repeat(network, out=tmp_path, splits=[0, 1], stage=1, **TINY)
    each = [json.loads((tmp_path / f"split-{k}/metrics.json").read_text()) for k in (0, 1)]
    assert each[0]["test_images"] != each[1]["test_images"]
    assert summary["mean"]["mAP"] == pytest.approx((each[0]["mAP"] + each[1]["mAP"]) / 2)
    assert summary["deviation"]["mAP"] == pytest.approx(abs(each[0]["mAP"] - each[1]["mAP"]) / 2**0.5)


def test_one_camera_and_lone_images_train_and_are_reported(tmp_path):
    for person in range(24):
        (tmp_path / f"data/p{person}").mkdir(parents=True)
        for number, frame in enumerate(frames(person, count=3 if person % 3 else 1)):
            Image.fromarray(frame).save(tmp_path / f"data/p{person}/{number}.png")
    keras_reid.train(tmp_path / "data", out=tmp_path / "run", stage=1, test_share=0.5, **TINY | {"training.people": 64})
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["queries_without_match"] > 0
    assert "not a cross-camera test" in (tmp_path / "run/report.html").read_text()


def test_mistakes_get_one_sentence_and_change_nothing(run, network, tmp_path, capsys, monkeypatch):
    few = write_network(tmp_path / "few", people=3)
    broken = shutil.copytree(network, tmp_path / "broken")
    (broken / "005/cam1/0.png").write_bytes((broken / "005/cam1/0.png").read_bytes()[:200])
    other = shutil.copytree(network, tmp_path / "other", ignore=shutil.ignore_patterns("1.png"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    before = folder_digest(run)
    for changes, cause in [
        ({"data": tmp_path / "nowhere"}, "no file or folder"),
        ({"data": broken}, "0.png cannot be read"),
        ({"stagee": 1}, "Did you mean 'stage'"),
        ({"stage": "3..1"}, "rising range"),
        ({"recipe": "vg16"}, "Did you mean 'vgg16'"),
        ({"descriptor.taps": "layer9"}, "no tap"),
        ({"data": few, "test_share": 0}, "at least 4 people"),
        ({"network.weights": ""}, "could not be downloaded"),
        ({"out": few}, "other files"),
        ({"out": run, "descriptor.lomo": True, "seed": 5}, "different run, with seed=0"),
        ({"out": run, "descriptor.lomo": True, "data": other}, "training images"),
    ]:
        status, output, errors = cli(capsys, "train", **TINY | {"data": network, "out": tmp_path / "out"} | changes)
        assert (status, output) == (2, ""), errors
        assert cause in errors.splitlines()[-1]
    assert not (tmp_path / "out").exists()
    assert folder_digest(run) == before
    with locked(run):
        assert "Another process" in cli(capsys, "train", out=run)[2]


def test_sampler_draws_everyone_once_a_cycle_and_crosses_cameras():
    tracklets = [Tracklet((f"{p}{c}0", f"{p}{c}1"), "", str(p), c) for p in range(9) for c in ("abc" if p else "a")]
    sampler = Sampler(tracklets, 3, 2, [0])
    drawn = [[sampler.frames[position] for position in sampler.batch(step)[0]] for step in range(6)]
    assert Counter(frame[0] for batch in drawn[:3] for frame in batch) == dict.fromkeys("012345678", 2)
    assert drawn[:3] != drawn[3:]
    for a, b in np.reshape(drawn, (-1, 2)):
        assert a != b
        assert a[1] != b[1] or a[0] == "0"


def test_the_schedule_follows_the_data_within_bounds():
    training = Training(epochs=[10, 10, 20, 20], people=64)
    assert steps_for(training, 128 * 200) == [2000, 2000, 4000, 4000]
    assert (
        steps_for(training.replace(max_steps=600), 10**6)
        == steps_for(training.replace(min_steps=600), 600)
        == [100, 100, 200, 200]
    )


def test_metric_samples_are_bounded_and_keep_people_matchable():
    tracklets = [Tracklet((f"{p}/{c}/{i}",), "", str(p), c) for p in range(50) for c in "ab" for i in range(20)]
    chosen = [pieces[0] for pieces in choose_samples(tracklets, 60)]
    assert len({(t.person, t.camera) for t in chosen}) == len(chosen) == 60
    assert len({t.person for t in chosen}) == 30


def test_triplet_loss_matches_its_formula():
    parts, people = np.random.default_rng(0).normal(size=(6, 1, 4)).astype("float32"), np.arange(6) // 2
    unit = parts[:, 0] / np.linalg.norm(parts[:, 0], axis=1, keepdims=True)
    cosine = 20 * unit @ unit.T
    expected = [
        np.log1p(
            sum(
                np.exp(cosine[a, n] - cosine[a, p])
                for p in np.flatnonzero(people == people[a])
                for n in np.flatnonzero(people != people[a])
            )
        )
        for a in range(6)
    ]
    assert float(triplet_loss(tf.constant(parts), tf.constant(people))) == pytest.approx(np.mean(expected), rel=1e-4)
