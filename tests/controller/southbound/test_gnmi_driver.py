"""Which extension the gNMI driver sends, to boxes of this release and of gNMI 0.8."""

import json
from types import SimpleNamespace

import pytest
from grpc import StatusCode
from pygnmi.spec.v080 import gnmi_pb2 as v080

from ddcos.config import Confirm, DatastoreId, NodeChange, Writer, parse_path
from ddcos.gnmi import service
from ddcos.gnmi.errors import GnmiError, invalid, unimplemented
from ddcos.models import box_schema
from ddcos_controller.inventory import InventoryEntry
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import BoxRefused, Timer
from ddcos_controller.southbound.gnmi import GnmiDriver
from tests.agent.running import running_box
from tests.controller.running import TINY, mtu, plan

NAME = "ncp-1-1"
MTU = "/ietf-interfaces:interfaces/interface[name='eth1']/ietf-ip:ipv4/mtu"


@pytest.fixture
async def box(tmp_path):
    async with running_box(tmp_path, NAME, plan(TINY)) as running:
        yield running


@pytest.fixture
async def driver(box):
    southbound = Southbound(SimpleNamespace(boxes={NAME: InventoryEntry(**box.inventory)}), 30)
    yield GnmiDriver(southbound, box_schema(), lambda: 5)
    await southbound.close()


async def stage(driver):
    await driver.stage(NAME, [NodeChange(parse_path(box_schema(), MTU), 9000, 4000)])


@pytest.fixture
async def staged(driver):
    await stage(driver)
    return driver


@pytest.mark.parametrize(("ending", "left"), [("confirm", 4000), ("cancel", 9000)])
async def test_a_timer_travels_in_the_standard_extension(box, staged, monkeypatch, ending, left):
    serve, steps = service.set_, []

    async def noting(store, request, who, audit):
        steps.append(
            [each.commit.WhichOneof("action") for each in request.extension if each.HasField("commit")]
        )
        return await serve(store, request, who, audit)

    monkeypatch.setattr(service, "set_", noting)
    await staged.commit(NAME, Timer("one", 600))
    await getattr(staged, ending)(NAME, "one")
    assert (steps, mtu(box)) == ([["commit"], [ending]], left)


async def test_a_box_of_gnmi_0_8_is_still_driven(box, driver, monkeypatch):
    serve = service.set_

    async def older(store, request, who, audit):
        known = v080.SetRequest.FromString(request.SerializeToString())
        known.DiscardUnknownFields()
        if known.ByteSize() != request.ByteSize():
            raise unimplemented("the SetRequest has a field that gNMI 0.8.0 lacks")
        for extension in known.extension:
            if json.loads(extension.registered_ext.msg or "{}").keys() & {"mark", "since"}:
                raise invalid("registered extension 999: Object contains unknown field")
        return await serve(store, request, who, audit)

    monkeypatch.setattr(service, "set_", older)
    await stage(driver)
    await driver.commit(NAME, Timer("one", 600))
    assert box.store.pending.persist == "one"
    await driver.confirm(NAME, "one")
    assert (mtu(box), box.store.pending) == (4000, None)


async def test_a_commit_whose_reply_is_lost_is_not_taken_for_refused(box, staged, monkeypatch):
    serve = service.set_

    async def losing(store, request, who, audit):
        monkeypatch.setattr(service, "set_", serve)
        await serve(store, request, who, audit)
        raise GnmiError(StatusCode.UNAVAILABLE, "the connection broke")

    monkeypatch.setattr(service, "set_", losing)
    await staged.commit(NAME, Timer("one", 600))
    assert (mtu(box), box.store.pending.persist) == (4000, "one")


async def test_another_writers_pending_commit_is_left_alone(box, staged):
    await box.store.edit(DatastoreId.RUNNING, [], Writer("admin", "gnmi"), confirm=Confirm(600, "theirs"))
    with pytest.raises(BoxRefused, match="awaits confirmation"):
        await staged.commit(NAME, Timer("one", 600))
    assert (mtu(box), box.store.pending.persist) == (9000, "theirs")
