"""The facts about each backbone. They are data, and reading them does not import TensorFlow."""

from pathlib import Path

from pydantic import BaseModel

from keras_reid.errors import InputError, suggestion
from keras_reid.settings.parse import read_yaml
from keras_reid.settings.schema import Descriptor, Network

HEAD_TAP = "fc7"
LOMO_TAP = "lomo"


class Backbone(BaseModel):
    repository: str
    revision: str
    sha256: str
    licence: str
    mean: list[float]
    deviation: list[float]
    recipe: str
    taps: list[str]  # lowest first; the heads sit on the last
    usual_taps: list[str]
    figures: dict[str, float]
    keeps_columns: bool = False  # a stripe is its columns side by side, not their mean


CATALOGUE = {name: Backbone(**values) for name, values in read_yaml(Path(__file__).with_name("catalogue.yaml")).items()}


def network_taps(network: Network, descriptor: Descriptor) -> list[str]:
    """Return the network's taps that the descriptor uses."""
    if network.backbone == "none":
        if not descriptor.lomo:
            raise InputError("network.backbone=none leaves nothing to describe. Set descriptor.lomo=true.")
        return []
    backbone = CATALOGUE[network.backbone]
    known = [*backbone.taps, HEAD_TAP]
    for tap in descriptor.taps:
        if tap not in known:
            raise InputError(f"{network.backbone} has no tap '{tap}'. {suggestion(tap, known)}")
    return list(dict.fromkeys((descriptor.taps or backbone.usual_taps) + [HEAD_TAP] * descriptor.heads))
