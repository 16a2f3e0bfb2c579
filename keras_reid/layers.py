"""Serialisable Keras layers for use in other models."""

from keras_reid.features.lomo import LOMO
from keras_reid.metric.layers import IDBTCA, XQDA
from keras_reid.networks.units import ResidualUnit

__all__ = ["IDBTCA", "LOMO", "XQDA", "ResidualUnit"]
