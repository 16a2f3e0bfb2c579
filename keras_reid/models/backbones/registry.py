"""What is known of each backbone without building it. No TensorFlow is imported."""

from pathlib import Path

from pydantic import BaseModel, ImportString, TypeAdapter

from keras_reid.errors import InputError, suggestion
from keras_reid.settings.parse import read_yaml
from keras_reid.settings.schema import Descriptor, Network

HEAD_TAP = "fc7"
LOMO_TAP = "lomo"
NO_BACKBONE = "none"


class Architecture(BaseModel):
    """One entry of the registry."""

    function: str  # takes a `Builder` and normalised pixels, and returns each tap's feature map [n, h, w, c]
    repository: str
    revision: str
    sha256: str
    licence: str
    mean: list[float] = [0.485, 0.456, 0.406]
    deviation: list[float] = [0.229, 0.224, 0.225]
    recipe: str
    taps: list[str]  # lowest first; the heads sit on the last
    usual_taps: list[str]
    rank1: dict[str, float] = {}
    fixes_size: bool = False  # its weights depend on the input's size
    keeps_columns: bool = False  # a stripe is its columns side by side, not their mean

    def imported(self) -> ImportString:
        return TypeAdapter(ImportString).validate_python(self.function)


BACKBONES = {name: Architecture(**entry) for name, entry in read_yaml(Path(__file__).with_suffix(".yaml")).items()}


def taps_of(network: Network, descriptor: Descriptor) -> list[str]:
    """Return every tap that a descriptor uses: the backbone's, the heads' and LOMO."""
    lomo = [LOMO_TAP] * descriptor.lomo
    if network.backbone == NO_BACKBONE:
        if not lomo:
            raise InputError("network.backbone=none leaves nothing to describe. Set descriptor.lomo=true.")
        return lomo
    if network.backbone not in BACKBONES:
        known = [*BACKBONES, NO_BACKBONE]
        raise InputError(f"There is no backbone '{network.backbone}'. {suggestion(network.backbone, known)}")
    architecture = BACKBONES[network.backbone]
    known = [*architecture.taps, HEAD_TAP]
    for tap in descriptor.taps:
        if tap not in known:
            raise InputError(f"{network.backbone} has no tap '{tap}'. {suggestion(tap, known)}")
    return list(dict.fromkeys((descriptor.taps or architecture.usual_taps) + [HEAD_TAP] * descriptor.heads + lomo))
