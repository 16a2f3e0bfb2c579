"""A registered backbone as a Keras functional model."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_reid.models.backbones.builder import Builder
from keras_reid.models.backbones.registry import BACKBONES
from keras_reid.settings.schema import Network


@keras.saving.register_keras_serializable("keras_reid")
class Backbone(keras.Model):
    """Maps RGB in 0..255 [n, h, w, 3] to a dict of each tap's feature map. A tap is taken after its residual unit.

    Args:
        network: the backbone's name, its input size and the kind of unit.
        taps: the outputs; by default, all. Nothing above the highest is in the model.
        with_units: insert residual units.
        policy: the Keras dtype policy of its layers.
        seed: seeds the units' first weights.
    """

    def __init__(
        self,
        network: Network,
        taps: Sequence[str] = (),
        with_units: bool = False,
        policy: str = "float32",
        seed: int = 0,
    ) -> None:
        architecture, builder = BACKBONES[network.backbone], Builder(network, with_units, policy, seed)
        mean, deviation = np.array(architecture.mean), np.array(architecture.deviation)
        pixels = keras.Input((network.height, network.width, 3), name="pixels")
        scale, offset = (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
        maps = architecture.imported()(builder, keras.layers.Rescaling(scale, offset, dtype="float32")(pixels))
        super().__init__(pixels, {tap: maps[tap] for tap in taps or maps}, name=network.backbone)
        self.builder = builder

    def get_config(self) -> dict[str, Any]:
        network, with_units, policy = self.builder.network.model_dump(), self.builder.with_units, self.builder.dtype
        return {"network": network, "taps": list(self.output), "with_units": with_units, "policy": policy}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(Network(**config["network"]), config["taps"], config["with_units"], config["policy"])
