import pytest

from tests.ddcos.sdk.rigs import FABRIC
from tests.ddcos.sdk.syncd.boards import bench


@pytest.fixture
async def doubles(tmp_path_factory):
    # A socket's path must be short.
    async with bench(tmp_path_factory.mktemp("s"), FABRIC) as made:
        yield made
