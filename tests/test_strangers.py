"""Search and linking on simulated embeddings, whose cameras and strangers the model's calibration knows nothing of."""

from contextlib import contextmanager

import numpy as np
import pytest

from keras_reid import InputError
from keras_reid.association.linking import link_tracks
from keras_reid.calibration.adaptation import adapted, without_bias
from keras_reid.calibration.cameras import PEOPLE_FOR_HALF, CameraBias
from keras_reid.calibration.probability import calibrate
from keras_reid.calibration.repeats import group_repeats
from keras_reid.calibration.sampling import sample
from keras_reid.calibration.thresholds import Calibration
from keras_reid.gallery.search import Options, Searcher
from keras_reid.gallery.store import DATABASE, Entry, Span, create_database, transaction
from keras_reid.ranking.distances import distances, unit_rows

SIZE = 128


class Site:
    """People whose looks vary along few directions, in cameras that each add a bias of their own."""

    def __init__(self, seed, decay=0.3, bias=0.7, noise=0.55):
        self.random, self.noise = np.random.default_rng(seed), noise
        self.looks = unit_rows(self.random.normal(size=(3000, SIZE)) * np.arange(1, SIZE + 1) ** -decay)
        shared, *own = bias * unit_rows(self.random.normal(size=(7, SIZE)))
        self.biases = dict(zip("abcdef", shared + own, strict=True))

    def see(self, people, cameras):
        """Return embeddings, people and cameras: each of the people in each of the cameras."""
        people, cameras = np.repeat(people, len(cameras)), np.tile(list(cameras), len(people))
        noise = self.noise * unit_rows(self.random.normal(size=(len(people), SIZE)))
        x = self.looks[people] + noise + [self.biases[camera] for camera in cameras]
        return unit_rows(x).astype("float32"), people, cameras


class Simulated:
    def __init__(self, store, folder):
        self.store, self.searcher = store, Searcher(folder, Calibration(), {})

    def add(self, embeddings, people, cameras, labelled=False):
        for x, person, camera in zip(embeddings, people, cameras, strict=True):
            self.store.add(Entry(0, str(person) * labelled, camera, "", str(person)), "", [], x)

    def search(self, embeddings, people, cameras, named=True, top=1, only=(), false_alarms=0.1, engine="exact"):
        given = cameras if named else [""] * len(cameras)
        options = Options(top, only, false_alarms, engine)
        return self.searcher.search(self.store, embeddings, people.astype(str), given, options)


@contextmanager
def gallery_in(folder):
    folder.mkdir(exist_ok=True)
    create_database(folder / DATABASE, size=SIZE, epoch=0)
    with transaction(folder, write=True) as store:
        yield Simulated(store, folder)


@pytest.fixture
def gallery(tmp_path):
    with gallery_in(tmp_path) as opened:
        yield opened


def matched(results):
    return np.mean([result.matched for result in results])


def found(results):
    return np.mean([result.matched and result.hits[0].path == result.query for result in results])


@pytest.mark.parametrize(
    ("people", "cameras", "asked_in", "named", "draws"),
    [
        (5, "a", "b", False, 12),
        (20, "ab", "a", False, 6),
        (100, "aaab", "a", True, 2),
        (100, "bcdef", "a", False, 2),
        (1300, "ab", "b", True, 1),
    ],
)
@pytest.mark.parametrize("decay", [0.2, 0.45])
def test_strangers_match_as_rarely_as_promised(tmp_path, people, cameras, asked_in, named, draws, decay):
    wrong, right = [], []
    for seed in range(draws):
        site = Site(seed, decay)
        with gallery_in(tmp_path / str(seed)) as gallery:
            gallery.add(*site.see(range(people), cameras))
            wrong += gallery.search(*site.see(range(2000, 2000 + 600 // draws), asked_in), named)
            right += gallery.search(*site.see(range(min(people, 100)), asked_in), named)
    assert matched(wrong) <= 0.15
    assert found(right) >= (0.85 if people >= 100 else 0.4)
    assert people < 100 or matched(wrong) >= 0.02


def test_the_rate_follows_false_alarms_and_a_filter(gallery):
    site = Site(0)
    gallery.add(*site.see(range(400), "a"))
    gallery.add(*site.see(range(400, 1200), "b"))
    strangers = site.see(range(2000, 3000), "a")
    for rate in (0.02, 0.1, 0.3):
        for only in ((), ("a",)):
            assert rate / 4 < matched(gallery.search(*strangers, False, only=only, false_alarms=rate)) < 1.5 * rate


def test_a_frequent_visitor_is_neither_a_bias_nor_a_crowd(gallery):
    site = Site(1)
    gallery.add(*site.see([0] * 300 + [*range(1, 60)], "a"))
    assert found(gallery.search(*site.see([0] * 50, "a"))) > 0.9
    assert matched(gallery.search(*site.see(range(2000, 2400), "a"))) <= 0.15


def test_one_label_for_a_crowd_is_not_taken_for_one_person(gallery):
    site = Site(7)
    embeddings, _, cameras = site.see(range(200), "a")
    gallery.add(embeddings, ["visitor"] * 200, cameras, labelled=True)
    assert matched(gallery.search(*site.see(range(2000, 2400), "a"))) <= 0.15


@pytest.mark.parametrize("length", [1, 30])
def test_probabilities_are_the_models_for_a_pair_as_unusual(gallery, tmp_path, length):
    """The model's one person is 3 deviations nearer than its strangers, so even odds are passed by 6.7% of them."""
    site, random = Site(8), np.random.default_rng(0)
    same, different = length**2 * random.normal(1.4, 0.2, 3000), length**2 * random.normal(2, 0.2, 50_000)
    gallery.searcher = Searcher(tmp_path, calibrate(same, different, people=200), {})
    (entries, *labels), (strangers, *names) = site.see(range(200), "a"), site.see(range(2000, 2100), "a")
    gallery.add(length * entries, *labels)
    hits = [hit for result in gallery.search(length * strangers, *names, top=200) for hit in result.hits]
    assert np.mean([hit.probability > 0.5 for hit in hits]) == pytest.approx(0.067, abs=0.03)
    assert min(hit.probability for hit in hits if hit.match) > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_any_result_is_in_order_and_an_entry_matches_itself(gallery, seed):
    random = np.random.default_rng(seed)
    site, count = Site(seed, bias=1.5, noise=0.2), (1, 2, 3, 9, 40, 300)[seed]
    embeddings, people, cameras = site.see(random.integers(count, size=count), "ab")
    gallery.add(embeddings, people, cameras, labelled=bool(seed % 2))
    for given in (cameras, cameras[::-1], np.full(len(cameras), "unknown")):
        results = gallery.search(embeddings, people, given, top=5, false_alarms=1e-6)
        assert [(r.hits[0].id, r.matched) for r in results] == [(id, True) for id in range(1, 2 * count + 1)]
    queries = site.see(range(0, 2 * count, count // 10 + 1), "ac")
    for many, one in zip(gallery.search(*queries, top=8), gallery.search(*queries), strict=True):
        distance, probability = np.transpose([(hit.distance, hit.probability) for hit in many.hits])
        assert (np.diff(distance) >= 0).all() and (np.diff(probability) <= 0).all()
        assert [hit.match for hit in many.hits] == list(distance < many.threshold)
        assert (one.hits, many.cautious) == (many.hits[:1], count < 40)


@pytest.mark.parametrize("engine", ["exact", "faiss"])
def test_a_gallery_that_grew_answers_as_one_opened_afresh(gallery, tmp_path, engine):
    site, learnt = Site(2), set()
    queries = site.see(range(280, 320), "b")
    for start, stop, camera in ((0, 3, "a"), (3, 288, "a"), (288, 290, "a"), (290, 292, "a"), (292, 330, "b")):
        gallery.add(*site.see(range(start, stop), camera))
        fresh = Simulated(gallery.store, tmp_path)
        assert gallery.search(*queries, engine=engine) == fresh.search(*queries, engine=engine)
        learnt.add(gallery.searcher.catalogue(gallery.store).strangers)
    assert len(learnt) == 3  # Two more entries among hundreds are not worth learning again.
    assert found(gallery.search(*queries, engine=engine)) > 0.9


@pytest.mark.parametrize("evidence", ["none", "names", "seen together"])
def test_lookalikes_are_two_people_if_named_apart_or_seen_together(gallery, evidence):
    gallery.add(*Site(3, noise=0.1).see(np.arange(24) // 2, "a"))
    for id in range(1, 25):
        gallery.store.put_span(id, Span("monday", id // 25, 9) if evidence == "seen together" else Span("day", id, id))
        gallery.store.put_entry(Entry(id, f"guest {id}" if evidence == "names" else f"a:{id}", "a", "", ""))
    people = gallery.searcher.catalogue(gallery.store).strangers.people
    assert set(people[::2] == people[1::2]) == {evidence == "none"}


def test_repeats_in_six_cameras_are_grouped():
    embeddings, people, _ = Site(4, bias=0, noise=1.0).see(range(80), "abcdef")
    groups = group_repeats(embeddings, np.full(480, ""), np.zeros((480, 480), bool), 0.074)
    together, same = np.equal.outer(groups, groups), np.equal.outer(people, people)
    assert together[same].mean() > 0.95
    assert same[together].mean() > 0.9


def test_biases_are_means_shrunk_by_how_few_people_they_rest_on():
    x, _, cameras = Site(5).see(range(3), "a" + "b" * 40)
    bias = CameraBias.learn(x, cameras, {"f": np.ones(SIZE)})
    centre = x.sum(axis=0) / (123 + PEOPLE_FOR_HALF)
    shrunk = [(x[cameras == c].mean(axis=0) - centre) * n / (n + PEOPLE_FOR_HALF) for c, n in (("a", 3), ("b", 120))]
    expected = centre + np.array([*shrunk, np.ones(SIZE), np.zeros(SIZE), np.zeros(SIZE)])
    np.testing.assert_allclose(bias.table[bias.rows(["a", "b", "f", "", "z"])], expected, atol=1e-6)


def test_the_sample_is_bounded_and_keeps_a_quiet_camera():
    cameras = np.concatenate([np.zeros(200_000, int), np.ones(7, int)])
    assert np.bincount(cameras[sample(cameras)]).tolist() == [1024, 7]
    assert len(sample(np.arange(300_000) % 1000)) < 10_000


def test_adapting_moves_cameras_together_and_thresholds_to_their_strangers():
    site, random = Site(6), np.random.default_rng(0)
    elsewhere = calibrate(random.normal(0.8, 0.2, 300), random.normal(2, 0.2, 20_000), people=200)
    x, _, cameras = (np.concatenate(own) for own in zip(site.see(range(100), "ab"), site.see([1, 2], "c"), strict=True))
    offsets, calibration = adapted(x, cameras, elsewhere)
    assert set(offsets) == {"a", "b"}  # The mean of camera c would be two people's features.
    bias, (x, people, cameras) = CameraBias.of(offsets, SIZE), site.see(range(100, 400), "ab")
    moved, different = without_bias(x, bias, bias.rows(cameras)), np.not_equal.outer(people, people)
    gaps = [np.linalg.norm(own[::2].mean(axis=0) - own[1::2].mean(axis=0)) for own in (x, moved)]
    assert gaps[1] < gaps[0] / 3
    for own in (x, moved):
        accepted = [np.mean(distances(own, own)[different] < c.threshold(0.01)) for c in (elsewhere, calibration)]
        assert accepted[1] < 0.015 < 0.3 < accepted[0]
    with pytest.raises(InputError, match="two cameras saw 5"):
        adapted(*site.see([1, 2] * 20, "ab")[::2], elsewhere)


@pytest.mark.parametrize(("people", "crossing", "draws"), [(6, 0, 40), (120, 0, 3), (70, 35, 2), (70, 70, 1)])
def test_linking_joins_those_who_cross_and_few_strangers(people, crossing, draws):
    wrong, pairs = [], []
    for seed in range(draws):
        site = Site(seed, noise=0.8)
        views = [site.see([person], "abc" if person < crossing else "abc"[person % 3]) for person in range(people)]
        embeddings, truth, cameras = map(np.concatenate, zip(*views, strict=True))
        linked = link_tracks(embeddings, cameras, Calibration())
        joined, same = np.equal.outer(linked, linked), np.equal.outer(truth, truth)
        wrong.append((joined & ~same).any(axis=1).mean())
        pairs += list(joined[np.triu(same, 1)])
    assert np.mean(wrong) <= 0.15
    assert not crossing or np.mean(pairs) >= 0.9


def test_people_who_pass_some_of_six_cameras_are_not_completed_with_strangers():
    site = Site(0, noise=0.8)
    embeddings, truth, cameras = (
        x[np.random.default_rng(0).random(1800) < 0.4] for x in site.see(range(300), "abcdef")
    )
    linked = link_tracks(embeddings, cameras, Calibration())
    joined, same = np.equal.outer(linked, linked), np.equal.outer(truth, truth)
    assert (joined & ~same).any(axis=1).mean() <= 0.15
    assert joined[same].mean() > 0.9


def test_strangers_who_merely_follow_each_other_are_not_joined():
    embeddings, truth, cameras = Site(0).see(range(150), "abc")
    following = np.abs(np.subtract.outer(truth, truth)) == 1
    linked = link_tracks(embeddings, cameras, Calibration(), continuing=following & np.equal.outer(cameras, cameras))
    assert (np.equal.outer(linked, linked) & np.not_equal.outer(truth, truth)).any(axis=1).mean() <= 0.15


@pytest.mark.parametrize("seen_together", [False, True])
def test_in_a_small_gallery_a_match_is_closer_than_tracks_seen_together_are(gallery, seen_together):
    site = Site(0, noise=0.1)
    site.looks[:3] = unit_rows(
        site.looks[0] + [[0.5], [0.3], [0.3]] * site.looks[100:103]
    )  # three people in one uniform
    gallery.add(*site.see(np.arange(1, 11), "a"))
    for id in range(1, 11) if seen_together else ():
        gallery.store.put_span(id, Span("lobby", 1, 50))
    assert gallery.search(*site.see([0], "a"))[0].matched != seen_together
    assert found(gallery.search(*site.see(np.arange(1, 11), "a"))) == 1
