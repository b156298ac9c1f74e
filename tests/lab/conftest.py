import pytest

from tests.lab.direct import direct_lab
from tests.support import EXAMPLES


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A small lab that a module's tests share. Each leaves it as it found it."""
    with direct_lab(tmp_path_factory.mktemp("small") / "lab", EXAMPLES / "small.yaml") as running:
        yield running
