import subprocess
import sys

import numpy as np
import pytest
import scipy.special
import scipy.stats
from support import ROOT

from keras_reid.calibration.probability import calibrate
from keras_reid.calibration.thresholds import Calibration
from keras_reid.files import read_header
from keras_reid.models.card import trained_presets

STORED = [
    read_header(path)["card"]["calibrations"]["distance"]
    for path in (*ROOT.glob("tests/stored/gallery-1/model-*"), *trained_presets().values())
]


def test_calibration_recovers_two_gaussians():
    random = np.random.default_rng(0)
    calibration = calibrate(random.normal(1, 0.3, 3000), random.normal(2, 0.3, 50_000), people=100)
    at = np.array([1.2, 1.5, 1.7])
    same, different = (scipy.stats.norm(mean, 0.3) for mean in (1, 2))
    np.testing.assert_allclose(
        calibration.probability(at), same.pdf(at) / (same.pdf(at) + different.pdf(at)), atol=0.02
    )
    found = [(own.mean(), own.stddev()) for own in calibration.distributions()]
    np.testing.assert_allclose(found, [(1, 0.3), (2, 0.3)], atol=0.06)
    for rate in (0.1, 0.01, 1e-5):
        assert calibration.threshold(rate) == pytest.approx(different.ppf(rate), abs=0.05)
    assert calibration.supports(0.001)
    assert not calibration.supports(1e-5)
    assert 1 - different.sf(calibration.gallery_threshold(0.1, 50)) ** 50 == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("stored", [*STORED, {}, {"slope": 4.0, "intercept": 0.0}])
def test_stored_probabilities_stay_on_arrays_and_in_a_graph(stored):
    import tensorflow as tf

    calibration, at = Calibration(**stored), np.linspace(-1, 4, 12, dtype="float32").reshape(3, 4)
    line = calibration.intercept - calibration.slope * at
    for method, expected in ((calibration.log_odds, line), (calibration.probability, scipy.special.expit(line))):
        graph = tf.function(lambda x, method=method: method(x), input_signature=[tf.TensorSpec([None, 4])])
        assert (type(method(at)), method(at).dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose([method(at), graph(at)], [expected, expected], atol=1e-4)
        assert method(1) == pytest.approx(method([1.0])[0])


@pytest.mark.parametrize("stored", [*STORED, {}])
def test_stored_thresholds_stay_and_their_tail_rises_from_zero(stored):
    calibration = Calibration(**stored)
    assert list(map(calibration.threshold, calibration.rates)) == pytest.approx(stored.get("thresholds", []))
    assert np.all(np.diff([0, *map(calibration.threshold, np.geomspace(1e-12, 0.5, 80))]) > 0)


@pytest.mark.parametrize("scale", [1, 300])
def test_the_tail_continues_a_power_law_at_any_scale(scale):
    truth = scipy.stats.powerlaw(10, scale=scale)
    calibration = calibrate(np.linspace(0.1, 0.5, 9) * scale, truth.rvs(20_000, 0), people=200)
    assert truth.cdf(calibration.threshold(1e-6)) == pytest.approx(1e-6, rel=0.6)


def test_a_perfectly_separated_small_set_is_not_taken_for_certainty():
    calibration = calibrate(np.linspace(0.4, 0.6, 6), np.linspace(1.8, 2.2, 30), people=6)
    assert 0.7 < calibration.probability(0.5) < 0.99
    assert 0 < calibration.gallery_threshold(0.1, 2401) < 1
    assert not Calibration().supports(0.1)


def test_reading_a_card_imports_no_tensorflow():
    script = """
import sys, pkgutil, importlib, keras_reid.calibration as package
from keras_reid.models.card import read_card
for module in pkgutil.iter_modules(package.__path__, "keras_reid.calibration."):
    importlib.import_module(module.name)
read_card("resnet18-cuhk01").calibrations["distance"].threshold(1e-9)
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
