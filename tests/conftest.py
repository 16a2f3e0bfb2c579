import pytest
from support import TINY

import keras_reid
from keras_reid import runtime
from keras_reid.data.synthetic import write_network

runtime.start()

import tensorflow as tf  # noqa: E402

# Two logical processors stand in for two GPUs.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """48 synthetic people as person/camera/image. Tests must not change it."""
    return write_network(tmp_path_factory.mktemp("data") / "cameras", people=48, cameras=2, frames=2)


@pytest.fixture(scope="session")
def run(network, tmp_path_factory):
    """A finished tiny run, with LOMO beside the network. Tests must not change its model."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    keras_reid.train(network, out=folder, **TINY | {"descriptor.lomo": True, "descriptor.frames": 4})
    return folder


@pytest.fixture(scope="session")
def model(run):
    return keras_reid.load(run, "float32")
