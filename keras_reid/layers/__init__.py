"""Serialisable Keras layers for use in other models."""

from keras_reid.layers.lomo import LOMO
from keras_reid.layers.units import ResidualUnit
from keras_reid.layers.xqda import IDBTCA, XQDA

__all__ = ["IDBTCA", "LOMO", "XQDA", "ResidualUnit"]
