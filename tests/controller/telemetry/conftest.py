import pytest

from tests.controller.telemetry.rig import watched_fabric
from tests.controller.telemetry.servers import SERVERS


@pytest.fixture
async def lab(tmp_path):
    async with watched_fabric(tmp_path) as watched:
        yield watched


@pytest.fixture
async def servers(tmp_path):
    async with watched_fabric(tmp_path, SERVERS) as watched:
        yield watched
