import pytest

from ddcos.fabric.loader import load_fabric
from ddcos_lab.sim.programming import program
from tests.support import EXAMPLES


@pytest.fixture(scope="session")
def small():
    return program(load_fabric(EXAMPLES / "small.yaml"))


@pytest.fixture(scope="session")
def features():
    return program(load_fabric(EXAMPLES / "features.yaml"))
