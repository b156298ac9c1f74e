import pytest

from tests.controller.telemetry.rig import watched_fabric


@pytest.fixture
async def lab(tmp_path):
    async with watched_fabric(tmp_path) as watched:
        yield watched
