import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from support import frames

from keras_reid.settings.schema import Training
from keras_reid.training.augment import GREY, RANDOM_NUMBERS, augment

IMAGE = frames(1)[0]


def augmented(uniform, **settings):
    images = tf.constant(np.stack([IMAGE] * len(uniform)))
    return augment(images, tf.constant(uniform, tf.float32), Training(**{"flip": False} | settings)).numpy()


@pytest.fixture
def uniform():
    return np.random.default_rng(0).random((200, RANDOM_NUMBERS))


def test_with_everything_off_nothing_changes_and_a_flip_mirrors_half(uniform):
    np.testing.assert_allclose(augmented(uniform[:4]), [IMAGE] * 4, atol=1e-3)
    for numbers, found in zip(uniform[:8], augmented(uniform[:8], flip=True), strict=True):
        np.testing.assert_allclose(found, IMAGE[:, ::-1] if numbers[0] < 0.5 else IMAGE, atol=1e-3)


def test_shift_and_zoom_are_about_the_centre(uniform):
    for numbers, found in zip(2 * uniform[:4] - 1, augmented(uniform[:4], shift=0.1), strict=True):
        zoom = np.array([1 + 0.1 * numbers[2], 1 + 0.15 * numbers[1], 1])
        offset = (1 - zoom) * [63.5, 31.5, 0] + 6.4 * np.array([numbers[4], numbers[3], 0])
        expected = scipy.ndimage.affine_transform(IMAGE.astype(float), zoom, offset, order=1, mode="nearest")
        np.testing.assert_allclose(found, expected, atol=0.05)


def test_colour_is_a_gamma_and_a_gain_for_each_channel(uniform):
    for logs, found in zip(0.3 * (2 * uniform[:4, 5:10] - 1), augmented(uniform[:4], colour=0.3), strict=True):
        expected = 255 * np.minimum((IMAGE / 255) ** np.exp(logs[0]) * np.exp(logs[1] + logs[2:] / 4), 1)
        np.testing.assert_allclose(found, expected, atol=0.5)


def test_erasing_greys_one_rectangle_in_its_share_of_images(uniform):
    found = augmented(uniform, erase=0.3)
    erased = np.isclose(found, 255 * GREY, atol=1e-3).all(axis=3)
    np.testing.assert_allclose(found[~erased], np.stack([IMAGE] * 200)[~erased], atol=1e-3)
    assert erased.any(axis=(1, 2)).mean() == pytest.approx(0.3, abs=0.08)
    for mask in erased[erased.any(axis=(1, 2))]:
        assert (mask == np.outer(mask.any(1), mask.any(0))).all()
        assert 0.015 < mask.mean() < 0.33
