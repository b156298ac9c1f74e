"""A large request is worked on beside the event loop, so other clients are served meanwhile."""

import asyncio
import threading

import pytest

from ddcos.config import DatastoreId, from_json
from ddcos.config.datastore import datastore, offload, operational
from ddcos.config.validation import incremental
from ddcos.gnmi import set as gnmi_set
from ddcos.gnmi import shape
from ddcos.models import box_schema
from ddcos_agent.northbound.configuration import TranslatedConfig
from tests.agent.northbound.documents import interface, routes
from tests.agent.running import running_box

MANY = routes([f"100.{n >> 8}.{n & 255}.0/24" for n in range(1400)], **{"outgoing-interface": "eth1"})
STEPS = [
    (gnmi_set, "read_value"),
    (datastore, "apply_edits"),
    (incremental.Validator, "check"),
    (TranslatedConfig, "after"),
    (datastore, "rows_for"),
    (operational, "add_defaults"),
    (shape.NodeShape, "encode_json"),
]


async def test_every_step_of_a_large_set_and_get_leaves_the_loop_free(tmp_path, monkeypatch):
    loop, served_during = asyncio.get_running_loop(), set()

    def watch(owner, name):
        step = getattr(owner, name)

        def watched(*arguments):
            if threading.current_thread() is not threading.main_thread() and name not in served_during:
                served_during.add(name)
                other = asyncio.run_coroutine_threadsafe(client.get("/fabric-state/box"), loop)
                assert other.result(60) == "ncp-1-1"
            return step(*arguments)

        monkeypatch.setattr(owner, name, watched)

    async with running_box(tmp_path) as box, box.gnmi() as client:
        for owner, name in STEPS:
            watch(owner, name)
        await client.set(update=[("/", interface("eth1", description="small"))])
        assert served_during == {"rows_for"}, "a small edit should not pay for a thread"
        await client.set(update=[("/", MANY)])
        assert "100.5.119.0/24" in str(await client.get("/"))
    assert served_during == {name for _, name in STEPS}


@pytest.mark.parametrize(("count", "large"), [(10, False), (1400, True)])
async def test_size_is_judged_by_the_part_that_is_read(count, large):
    document = routes(
        [f"100.{n >> 8}.{n & 255}.0/24" for n in range(count)], **{"outgoing-interface": "eth1"}
    )
    tree = from_json(box_schema().root, document | interface("eth1"))
    store = operational.Operational(box_schema(), tree)
    assert offload.is_large([tree]) == store.holds_much(None, DatastoreId.CANDIDATE) == large
    assert not store.holds_much([store._path("/ietf-interfaces:interfaces")])
