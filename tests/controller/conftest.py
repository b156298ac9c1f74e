import math

import pytest

from ddcos_controller.telemetry import collector


@pytest.fixture(scope="module")
def slow_sampling():
    """For tests that read no counter: a small fabric is otherwise sampled every second."""
    pace = collector.Pace(math.inf, queues_s=10, counters_s=600, sensors_s=600, longest_retry_s=0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collector, "PACES", (pace,))
        yield
