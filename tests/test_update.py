"""The numerics of fine-tuning: updating a metric, the evidence for a stage, and the report's intervals."""

from dataclasses import replace

import numpy as np
import pytest
import reference
import scipy.linalg
import scipy.stats
from support import clusters

from keras_reid.calibration.probability import calibrate
from keras_reid.evaluation.intervals import changes, intervals, wilson
from keras_reid.layers.projection import metric_layer
from keras_reid.metric.covariance import camera_shifts
from keras_reid.metric.selection import is_ahead
from keras_reid.metric.solvers import Choice, Problem
from keras_reid.metric.update import SHIFT_PRIOR_PEOPLE, UPDATES, WHITENING, Update, whitening
from keras_reid.ranking.cmc import Labels, Ranking, rank
from keras_reid.ranking.distances import distances
from keras_reid.training.inheritance import blended, tightened

XQDA = Choice()


def source_of(x, people, cameras, choice=XQDA, rank=0):
    return Problem(x, Labels(people, cameras)).solve(choice, rank).weights()


def distances_under(weights, x):
    y = np.asarray(metric_layer(weights, "metric")(x.astype(np.float32)))
    return distances(y, y)


@pytest.mark.parametrize("seed", range(3))
def test_camera_shifts_match_the_loop_over_people(seed):
    x, people, cameras = clusters(seed, people=6, cameras=4)
    kept = np.random.default_rng(seed).random(len(x)) < 0.5
    x, people, cameras = x[kept], people[kept], cameras[kept]
    np.testing.assert_allclose(camera_shifts(x, Labels(people, cameras)), reference.camera_shifts(x, people, cameras))
    assert not camera_shifts(x, Labels(people, np.arange(len(x)))).any()


@pytest.mark.parametrize("size", [12, 60], ids=["more samples than values", "fewer"])
@pytest.mark.parametrize("choice", UPDATES)
def test_an_update_is_xqda_on_the_summed_covariances(size, choice):
    source = source_of(*clusters(0, people=60, size=size), rank=5)
    x, people, cameras = clusters(1, people=8, size=size)
    ratios, unseen = source["ratios"], clusters(2, people=3, size=size)[0]
    stack = np.hstack([source["projection"] / np.sqrt(1 - 1 / ratios), np.eye(size)])
    within, between = reference.pair_covariances(x @ stack, people, cameras)
    unit, ridge = np.trace(within[:5, :5]) / 5, [choice.ridge * np.trace(within[5:, 5:])] * size
    shifts = 8 / SHIFT_PRIOR_PEOPLE * np.pad(reference.camera_shifts(x @ stack[:, :5], people, cameras), (0, size))
    within = np.diag([unit] * 5 + ridge) + 8 / choice.prior * within + shifts
    between = np.diag([*unit * ratios, *ridge]) + 8 / choice.prior * between
    expected = unit * reference.quadratic_distances(unseen @ stack, reference.xqda_matrix(within, between))
    weights = Update(source, x, Labels(people, cameras), whiten=0).solve(choice)
    np.testing.assert_allclose(distances_under(weights, unseen), expected, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("fitted", [XQDA, Choice("idbtca", kernel="rbf", size=20), Choice("kissme", size=8)])
@pytest.mark.parametrize("whiten", [0, 0.25])
def test_with_no_evidence_an_update_is_the_source(fitted, whiten):
    source, (x, people, _) = source_of(*clusters(0), fitted), clusters(1, people=4)
    update = Update(source, x, Labels(people, np.arange(len(x))), whiten)
    weights = update.solve(replace(UPDATES[0], prior=10**9))
    np.testing.assert_allclose(distances_under(weights, x), distances_under(source, x), rtol=1e-3, atol=1e-2)


def test_whitening_is_the_inverse_root_of_the_summed_covariances_twice_over():
    weights, covariance, unseen = {}, np.eye(40), clusters(9, people=3, size=40)[0]
    for seed in (0, 1):
        x, people, cameras = clusters(seed, people=4, size=40)
        within = reference.pair_covariances(x, people, cameras)[0]
        covariance += 4 / WHITENING.prior * within / (WHITENING.ridge * np.trace(within))
        weights = whitening(weights, x, Labels(people, cameras), WHITENING, rank=40)
        expected = (unseen - weights["mean"]) @ scipy.linalg.inv(scipy.linalg.sqrtm(covariance))
        np.testing.assert_allclose(metric_layer(weights, "metric")(unseen.astype(np.float32)), expected, atol=2e-3)


@pytest.mark.parametrize("rank", [0, 20])
def test_updating_again_and_again_does_not_grow_the_weights(rank):
    weights, whitened = source_of(*clusters(0, size=200), rank=10), {}
    for seed in range(1, 7):
        x, people, cameras = clusters(seed, people=6, size=200)
        weights = Update(weights, x, Labels(people, cameras), 0.25).solve(UPDATES[-1], rank)
        whitened = whitening(whitened, x, Labels(people, cameras), WHITENING, rank)
    assert 10 < len(weights["ratios"]) <= (rank or len(x))
    assert 10 < len(whitened["variances"]) <= (rank or len(x))


@pytest.mark.parametrize("people", [4, 10, 30])
def test_a_few_people_do_no_harm_where_a_new_metric_would(people):
    rises = []
    for seed in range(8):
        x, who, cameras = clusters(seed, people=500, shots=1, size=40, noise=0.7)
        known, few, tested = who < 200, (who >= 200) & (who < 200 + people), who >= 300
        source, labels = source_of(x[known], who[known], cameras[known]), Labels(who, cameras)
        updated = Update(source, x[few], labels.take(few), 0).solve(UPDATES[0])
        before, *after = (
            rank([distances_under(weights, x[tested])], labels.take(tested), labels.take(tested)).accuracy()["rank1"]
            for weights in (source, updated, source_of(x[few], who[few], cameras[few]))
        )
        rises.append(np.subtract(after, before))
    updated, anew = np.mean(rises, axis=0)
    assert updated > -1
    assert anew < -10


def test_being_ahead_is_a_paired_t_test():
    random, verdicts = np.random.default_rng(0), []
    for people in random.integers(6, 30, 200):
        scores, rival = random.normal(0.5, 1, people), random.normal(0, 1, people)
        verdicts.append(is_ahead(scores, rival))
        assert verdicts[-1] == (scipy.stats.ttest_rel(scores, rival, alternative="greater").pvalue < 0.05)
    assert 0 < sum(verdicts) < 200
    assert not is_ahead(rival, rival)


def test_a_calibration_moves_from_the_sources_as_people_are_added():
    random = np.random.default_rng(0)
    prior = calibrate(random.normal(1, 0.2, 200), random.normal(2, 0.2, 20000), 200)
    own = calibrate(random.normal(0.5, 0.2, 20), random.normal(1.5, 0.2, 400), 0)
    few, many = (blended(prior, own.model_copy(update={"people": people})) for people in (6, 200))
    assert prior.threshold(0.1) > few.threshold(0.1) > many.threshold(0.1) > own.threshold(0.1)
    assert many.threshold(0.1) == pytest.approx(own.threshold(0.1), abs=0.05)
    assert few.supports(0.001)
    assert few.thresholds == sorted(few.thresholds)


def test_inherited_thresholds_tighten_where_strangers_are_nearer_and_never_loosen():
    random = np.random.default_rng(0)
    prior, strangers = calibrate(random.normal(1, 0.2, 200), random.normal(2, 0.2, 20000), 200), np.array([1.0])
    few, many = (tightened(prior, strangers, people) for people in (4, 1000))
    assert prior.threshold(0.01) > few.threshold(0.01) > many.threshold(0.01)
    assert (many.threshold(0.01), many.even_odds) == pytest.approx(
        (prior.threshold(0.01) / 2, prior.even_odds / 2), 0.02
    )
    assert tightened(prior, 3 * strangers, 1000) == prior


@pytest.mark.parametrize(("right", "people"), [(3, 3), (0, 5), (41, 60)])
def test_wilson_matches_scipy(right, people):
    expected = scipy.stats.binomtest(right, people).proportion_ci(method="wilson")
    assert wilson(right / people, people) == pytest.approx(100 * np.array(expected))


def ranking_of(right, queries_each):
    return Ranking(
        [np.array([2 - hit]) for hit in np.repeat(right, queries_each)], np.repeat(range(len(right)), queries_each)
    )


def test_more_queries_of_the_same_people_do_not_narrow_an_interval():
    right = np.arange(10) < 7
    assert intervals(ranking_of(right, 20))["rank1"] == pytest.approx(wilson(0.7, 10))


@pytest.mark.parametrize("people", [3, 10, 100])
def test_the_interval_of_a_change_holds_the_truth_and_is_no_wider_than_it_needs(people):
    random, found = np.random.default_rng(people), []
    for luck in random.random((300, people)):
        found.append(changes(ranking_of(luck < 0.6, 3), ranking_of(luck < 0.7, 3))["intervals"]["rank1"])
    low, high = np.transpose(found)
    assert np.mean((low <= 10) & (high >= 10)) > 0.92
    assert people < 100 or np.mean(high - low) < 14  # unpaired, it would be 26
