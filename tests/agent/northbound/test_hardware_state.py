import gc
import tracemalloc
from contextlib import aclosing

from ddcos.gnmi.client import Mode, Subscription
from ddcos_agent.northbound.state import hardware
from tests.agent.running import running_box

VALUES = Subscription("/hardware/component[name=*]/sensor-data/value", Mode.SAMPLE, 300, True)


async def test_a_subscription_to_sensor_values_does_not_keep_the_whole_tree(tmp_path):
    async with running_box(tmp_path) as box, box.gnmi() as client:
        values = 0
        tracemalloc.start()
        try:
            async with aclosing(client.subscribe([VALUES])) as batches:
                while not (batch := await anext(batches)).sync:
                    values += len(batch.updates)
                gc.collect()
                held = tracemalloc.take_snapshot().filter_traces(
                    [tracemalloc.Filter(True, hardware.__file__)]
                )
        finally:
            tracemalloc.stop()
    # The whole tree is several hundred bytes a sensor; a name and a value may stay.
    assert values > 100
    assert sum(trace.size for trace in held.traces) < 150 * values
