"""The presets' calibrations, kept beside their weights so that they also reach the copies in stored galleries."""

import json
from pathlib import Path
from typing import Any

from keras_reid.files import digest

CALIBRATIONS_FILE = "calibrations.json"


def preset_key(card: dict[str, Any]) -> str:
    """Return what tells a preset's stored card from any other, including that of a model fine-tuned from it."""
    return digest(card["network"]["backbone"], card.get("rank1", card.get("figures")), card.get("seen_images"))[:16]


def recalibrated(card: dict[str, Any], presets: Path) -> dict[str, Any]:
    """Return a stored card, with the calibrations in the `presets` folder if it is one of theirs."""
    listed = json.loads((presets / CALIBRATIONS_FILE).read_text(encoding="utf-8"))
    own = listed.get(preset_key(card))
    # A copy that has quality shifts was made since, and `adapt` may have moved its thresholds.
    is_older = not card.get("calibrations", {}).get("distance", {}).get("quality_shifts")
    return card | {"calibrations": own["calibrations"]} if own and is_older else card
