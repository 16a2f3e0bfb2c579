"""Listing the presets. No TensorFlow is imported."""

from keras_reid.models.card import Card, preset_names, read_card


def zoo() -> dict[str, Card]:
    """List the presets that `load` and `model=` take.

    Returns:
        Each one's card by its name, with its `network`, what it was `trained_on`, its `rank1` and its `licence`.
    """
    return {name: read_card(name) for name in preset_names()}
