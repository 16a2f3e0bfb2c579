from itertools import combinations

import keras
import numpy as np
import pytest
import reference
import scipy.linalg
import scipy.stats
from support import clusters

from keras_reid import InputError
from keras_reid.layers import IDBTCA, XQDA
from keras_reid.layers.kernel import kernel_distance
from keras_reid.metric.basis import rbf_basis
from keras_reid.metric.selection import best
from keras_reid.metric.solvers import Choice, Problem
from keras_reid.ranking.cmc import Labels
from keras_reid.ranking.distances import distances

LAYERS = [XQDA, lambda **k: IDBTCA("linear", **k), lambda **k: IDBTCA("rbf", landmarks=80, **k)]


def ridged(within, ridge, scale=None):
    return within + ridge * (scale or np.trace(within)) * np.eye(len(within))


def self_distances(x):
    return distances(np.asarray(x), np.asarray(x))


@pytest.mark.parametrize(("size", "cameras"), [(12, 2), (12, 4), (150, 2)])
def test_xqda_matches_a_pair_by_pair_reference(size, cameras):
    x, people, views = (a[3:] for a in clusters(size, cameras=cameras, size=size))
    within, between = reference.pair_covariances(x, people, views)
    new = np.random.default_rng(0).normal(size=(8, size))
    layer = XQDA(ridge=0.002)
    layer.adapt(x, people, views)
    expected = reference.quadratic_distances(new, reference.xqda_matrix(ridged(within, 0.002), between))
    np.testing.assert_allclose(self_distances(layer(new)), expected, rtol=2e-3, atol=1e-3)


def test_one_camera_pairs_any_two_samples():
    x, people, _ = clusters(0)
    within, between = reference.pair_covariances(x, people, np.arange(len(x)))
    layer = XQDA()
    layer.adapt(x, people)
    expected = reference.quadratic_distances(x, reference.xqda_matrix(ridged(within, layer.ridge), between))
    np.testing.assert_allclose(self_distances(layer(x)), expected, rtol=2e-3, atol=1e-2)


def test_linear_idbtca_matches_its_definition_with_three_cameras():
    x, people, cameras = clusters(3, cameras=3, size=20)
    within, between = reference.pair_covariances(x, people, cameras)
    means = x.reshape(30, 3, 2, -1).mean(2)
    gaps = np.concatenate([means[:, a] - means[:, b] for a, b in combinations(range(3), 2)])
    cost = ridged(gaps.T @ gaps / len(gaps), 0.01, np.trace(within))
    basis = scipy.linalg.orth(scipy.linalg.eigh(cost, np.cov(x.T, bias=True))[1][:, :8])
    small = ridged(basis.T @ within @ basis, 0.001, np.trace(within)), basis.T @ between @ basis
    layer = IDBTCA("linear", mu=0.01, size=8, ridge=0.001)
    layer.adapt(x, people, cameras)
    expected = reference.quadratic_distances(x @ basis, reference.xqda_matrix(*small))
    np.testing.assert_allclose(self_distances(layer(x)), expected, rtol=5e-3, atol=1e-2)


def test_rbf_coordinates_reproduce_the_centred_kernel():
    x = clusters(4)[0]
    squared = ((x[:, None] - x) ** 2).sum(2)
    centring = np.eye(len(x)) - 1 / len(x)
    basis = rbf_basis(x)
    np.testing.assert_allclose(
        basis.coordinates @ basis.coordinates.T, centring @ np.exp(-squared / squared.mean()) @ centring, atol=1e-8
    )
    np.testing.assert_allclose(basis.project(x), basis.coordinates, atol=1e-8)


def test_rbf_layer_gives_what_was_fitted():
    x, people, cameras = clusters(5)
    layer = IDBTCA(landmarks=50)
    layer.adapt(x, people, cameras)
    solution = Problem(x, Labels(people, cameras), 50).solve(Choice("idbtca", kernel="rbf", size=30))
    assert layer.points.shape == (50, 12)
    np.testing.assert_allclose(self_distances(layer(x)), self_distances(solution.apply(x)), rtol=0.02, atol=0.05)


def test_kissme_is_the_difference_of_inverse_covariances():
    x, people, _ = clusters(6, cameras=1, shots=4, noise=0.1)
    views = np.arange(len(x))
    within, between = reference.pair_covariances(x, people, views)
    solution = Problem(x, Labels(people, views)).solve(Choice("kissme", ridge=1e-12, size=12))
    expected = reference.quadratic_distances(x, np.linalg.inv(within) - np.linalg.inv(between))
    np.testing.assert_allclose(self_distances(solution.apply(x)), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("make", LAYERS)
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_distances_do_not_depend_on_the_features_scale(make, scale):
    x, people, cameras = clusters(7, people=20)
    layers = make(), make()
    layers[0].adapt(x, people, cameras)
    layers[1].adapt(scale * x, people, cameras)
    np.testing.assert_allclose(self_distances(layers[0](x)), self_distances(layers[1](scale * x)), rtol=0.02, atol=0.05)


def test_likelihood_ratio_is_minus_half_the_distance_plus_a_constant():
    x, people, cameras = clusters(8)
    layer = XQDA(rank=15)  # more than the 12 that can be used
    layer.adapt(x, people, cameras)
    ratios = layer.ratios.numpy()
    expected = np.log(ratios[ratios > 1]).sum() / 2 - np.sum((layer(x[:9]) - layer(x[1:10])) ** 2, 1) / 2
    np.testing.assert_allclose(layer.log_likelihood_ratio(x[:9], x[1:10]), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("make", LAYERS)
@pytest.mark.parametrize("adapt_first", [True, False])
def test_layers_work_and_save_inside_other_models(make, adapt_first, tmp_path):
    x, people, cameras = clusters(9)
    layer, names = make(), [f"person {person}" for person in people]
    if adapt_first:
        layer.adapt(x, names, cameras)
    model = keras.Sequential([keras.Input((12,)), layer])
    if not adapt_first:
        layer.adapt(x, names, cameras)
    model.save(tmp_path / "model.keras")
    assert np.std(model(x)) > 0.1
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))


@pytest.mark.parametrize("make", LAYERS)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x, p, c: (np.full_like(x, 0.3), p, c), "constant"),
        (lambda x, p, c: (x[p], p, c), "identical"),
        (lambda x, p, c: (x, np.arange(len(x)), c), "No person has two"),
        (lambda x, p, c: (x, 0 * p, c), "different people"),
        (lambda x, p, c: (np.where(x > 3, np.nan, x), p, c), "NaN"),
        (lambda x, p, c: (x, p[1:], c), "n people"),
    ],
)
def test_degenerate_input_names_its_cause(make, spoil, cause):
    with pytest.raises(InputError, match=cause):
        make().adapt(*spoil(*clusters(0)))


@pytest.mark.parametrize("make", LAYERS)
def test_some_duplicates_and_one_camera_people_still_fit(make):
    x, people, cameras = clusters(0, size=200)
    x[1], cameras[people < 3] = x[0], 0
    layer = make()
    layer.adapt(x, people, cameras)
    matrix, same = self_distances(layer(x)), people[:, None] == people
    assert matrix[same].mean() < matrix[~same].mean() / 2


def test_too_large_a_ridge_is_an_error_and_not_a_collapse():
    with pytest.raises(InputError, match="No direction"):
        XQDA(ridge=100).adapt(*clusters(0))


def test_exponential_kernel_matches_equation_3_and_ignores_other_requests():
    queries, gallery, cohort = (np.random.default_rng(n).normal(size=(n, 5)).astype("float32") for n in (4, 6, 9))
    total = 0
    for part in (slice(2), slice(2, 5)):
        d, ref = distances(queries[:, part], gallery[:, part]), distances(cohort[:, part], gallery[:, part])
        total = total + np.exp(-3 * (d - ref.min(0)) / (ref.max(0) - ref.min(0)))
    found = np.asarray(kernel_distance(queries, gallery, cohort, [2, 3]))
    np.testing.assert_allclose(2 * np.exp(-found), total, rtol=1e-4)
    np.testing.assert_allclose(
        kernel_distance(queries[1:2], gallery[1:2], cohort, [2, 3], paired=True), found[1, 1], rtol=1e-4
    )


def test_a_candidate_must_lead_by_more_than_noise():
    noise = np.random.default_rng(0).normal(size=40)
    noise -= noise.mean()
    assert best([np.zeros(40), noise + 0.05]) == 0
    assert best([np.zeros(40), noise + 0.05, noise + 0.5]) == 2
