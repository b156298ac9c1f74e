import math

import pytest

from ddcos_controller.telemetry import collector
from tests.controller.telemetry.rig import watched_fabric
from tests.controller.telemetry.servers import SERVERS


@pytest.fixture(scope="module")
def slow_sampling():
    """For tests that read no counter: a small fabric is otherwise sampled every second."""
    pace = collector.SampleRate(math.inf, queues_s=10, counters_s=600, sensors_s=600, longest_retry_s=0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collector, "PACES", (pace,))
        yield


@pytest.fixture
async def lab(tmp_path):
    async with watched_fabric(tmp_path) as watched:
        yield watched


@pytest.fixture
async def servers(tmp_path):
    async with watched_fabric(tmp_path, SERVERS) as watched:
        yield watched
