import pytest

from tests.ddcos.gnmi.rig import running_rig


@pytest.fixture
async def rig():
    async with running_rig() as running:
        yield running
