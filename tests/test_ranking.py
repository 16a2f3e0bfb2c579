import numpy as np
import pytest
import reference
from support import clusters

from keras_reid.ranking import distances as blocks
from keras_reid.ranking.cmc import Labels, rank, separation
from keras_reid.ranking.protocols import frame_protocols
from keras_reid.ranking.rerank import reranked_blocks


def labels(people, views):
    return Labels(np.array(people), np.array(views))


def test_worked_example():
    gallery = labels([1, 2, 1, 3, 1], [0, 1, 1, 1, 2])
    query = labels([1, 3, 9], [0, 0, 0])
    # The first query's nearest entry is itself in its own camera, which leaves matches at ranks 2 and 4.
    ranking = rank([np.array([[0.0, 1, 2, 3, 4], [5, 4, 3, 0, 2], [1, 2, 3, 4, 5]])], query, gallery)
    figures = ranking.accuracy()
    assert (figures["rank1"], figures["rank5"], figures["rank10"]) == (50, 100, 100)
    assert figures["mAP"] == pytest.approx(100 * ((1 / 2 + 2 / 4) / 2 + 1) / 2)
    assert figures["mINP"] == pytest.approx(100 * (2 / 4 + 1) / 2)
    assert (figures["queries"], figures["queries_without_match"]) == (2, 1)
    trapezoid = ((0 + 1 / 2) / 2 + (1 / 3 + 2 / 4) / 2) / 2
    assert ranking.accuracy("trapezoid")["mAP"] == pytest.approx(100 * (trapezoid + 1) / 2)


def test_a_collapsed_model_does_not_score_through_ties():
    figures = rank([np.zeros((3, 3))], labels([0, 1, 2], [0] * 3), labels([0, 1, 2], [1] * 3)).accuracy()
    assert figures["rank1"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_ranks_match_a_full_sort_in_any_blocks(seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 1)
    x, people, cameras = clusters(seed, cameras=3, noise=1.0)
    found = rank(blocks.distance_blocks(x, x), labels(people, cameras), labels(people, cameras))
    for row, hits in enumerate(found.hits):
        order = [
            j for j in ((x - x[row]) ** 2).sum(1).argsort() if (people[j], cameras[j]) != (people[row], cameras[row])
        ]
        assert hits.tolist() == (np.flatnonzero(people[order] == people[row]) + 1).tolist()


def test_multi_shot_sums_the_four_image_distances():
    x, people, cameras = clusters(0, noise=1.5)
    tracklet_ids = 2 * people + cameras
    found = frame_protocols(x, tracklet_ids, labels(people[::2], cameras[::2]), cameras[::2] == 0)
    shots = x.reshape(30, 2, 2, -1)
    pairs = ((shots[:, None, 0, :, None] - shots[None, :, 1, None, :]) ** 2).sum(-1)
    for name, matrix in (("multi-shot", pairs.sum((2, 3))), ("single-shot", pairs[:, :, 0, 0])):
        assert found[name].accuracy()["rank1"] == pytest.approx(100 * np.mean(matrix.argmin(1) == np.arange(30)))
    assert found["all images, both directions"].accuracy()["queries"] == 120


@pytest.mark.parametrize("people", [3, 40])
def test_sparse_reranking_matches_the_dense_definition(people):
    x, _, cameras = clusters(1, people=people)
    found = np.concatenate(list(reranked_blocks(x[cameras == 0], x[cameras == 1])))
    np.testing.assert_allclose(found, reference.rerank(x[cameras == 0], x[cameras == 1]), atol=1e-5)


def test_separation_prefers_cleaner_features_even_when_rank1_is_perfect():
    scores = []
    for noise in (0.01, 0.1):
        x, people, _ = clusters(2, cameras=1, shots=4, noise=noise)
        own = labels(people, np.arange(len(x)))
        assert rank([blocks.distances(x, x)], own, own).accuracy()["rank1"] == 100
        scores.append(separation(blocks.distances(x, x), own).mean())
    assert scores[0] > scores[1]
