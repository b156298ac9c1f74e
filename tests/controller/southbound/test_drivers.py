"""One suite for both southbound drivers, against a real agent."""

import asyncio
from types import SimpleNamespace

import pytest

from ddcos.config import Edit, NodeChange, Op, Writer, parse_path
from ddcos.models import box_schema
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos_controller.inventory import InventoryEntry
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import BoxRefused, StaleEpoch, Timer, Unreachable
from ddcos_controller.southbound.gnmi import GnmiDriver
from ddcos_controller.southbound.netconf import NetconfDriver
from tests.agent.running import running_box
from tests.controller.running import TINY, edit_port, mtu, plan
from tests.support import eventually

NAME = "ncp-1-1"


def set_mtu(value):
    path = parse_path(box_schema(), "/ietf-interfaces:interfaces/interface[name='eth1']/ietf-ip:ipv4/mtu")
    return [NodeChange(path, 9000, value)]


@pytest.fixture
async def box(tmp_path):
    async with running_box(tmp_path, NAME, plan(TINY)) as running:
        yield running


def netconf_driver(*arguments):
    return NetconfDriver(*arguments, GnmiDriver(*arguments))


@pytest.fixture(params=[netconf_driver, GnmiDriver])
async def connect(request, box):
    made = []

    def driver(epoch=5, timeout_s=30, **entry):
        made.append(
            Southbound(SimpleNamespace(boxes={NAME: InventoryEntry(**box.inventory | entry)}), timeout_s)
        )
        return request.param(made[-1], box_schema(), lambda: epoch)

    yield driver
    for southbound in made:
        await southbound.close()


async def change(driver, value, timer=None):
    await driver.stage(NAME, set_mtu(value))
    await driver.commit(NAME, timer)


async def test_commit_under_a_timer_is_confirmed_cancelled_or_undone_by_the_box(box, connect):
    driver = connect()
    await change(driver, 4000, Timer("one", 600))
    await connect().confirm(NAME, "one")  # on another connection, as a restarted controller does
    assert (mtu(box), box.store.pending) == (4000, None)

    await change(driver, 5000, Timer("two", 600))
    assert mtu(box) == 5000
    await driver.cancel(NAME, "two")
    assert mtu(box) == 4000

    await change(driver, 6000, Timer("three", 1))
    await eventually(lambda: not box.store.pending and mtu(box) == 4000)
    for settle in (driver.confirm, driver.cancel):
        with pytest.raises(BoxRefused):
            await settle(NAME, "three")


async def test_staging_validates_and_leaves_nothing_behind(box, connect):
    driver = connect()
    signing_key = parse_path(box_schema(), "/ddcos-fabric:fabric/signing-key")
    with pytest.raises(BoxRefused, match="signing-key"):
        await driver.stage(NAME, [NodeChange(signing_key, 1, 99)])
    await driver.stage(NAME, set_mtu(4000))
    await driver.abandon(NAME)
    assert (mtu(box), box.store.locks, box.store.candidate_dirty) == (9000, {}, False)


async def test_read_returns_what_the_outline_names(box, connect):
    assert await connect().read(NAME, box.store.running) == box.store.running


async def test_newer_epoch_shuts_out_a_leader_in_mid_change(box, connect):
    old, new = connect(epoch=5), connect(epoch=6)
    await old.stage(NAME, set_mtu(4000))
    await new.fence(NAME)
    with pytest.raises((StaleEpoch, Unreachable)):
        await old.commit(NAME, None)
    with pytest.raises(StaleEpoch):
        await old.stage(NAME, set_mtu(4000))
    await change(new, 5000)
    assert mtu(box) == 5000


async def test_box_with_another_identity_is_not_trusted(box, connect):
    stranger = connect(host_key=public_host_key(new_host_key()), ca=Authority.create().certificate.decode())
    with pytest.raises(Unreachable, match=r"(?i)host key|certificate|ssl|tls"):
        await change(stranger, 4000)
    with pytest.raises(Unreachable, match="password"):
        await change(connect(password="wrong"), 4000)
    assert mtu(box) == 9000


async def test_silent_box_is_given_up_at_the_deadline(connect):
    held = []
    async with await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1", 0) as silent:
        port = silent.sockets[0].getsockname()[1]
        with pytest.raises(Unreachable):
            await asyncio.wait_for(connect(timeout_s=0.4, netconf_port=port, gnmi_port=port).fence(NAME), 10)
        for writer in held:
            writer.close()


async def test_box_that_restarted_is_reached_at_the_first_try(box, connect):
    driver = connect()
    await driver.fence(NAME)
    await box.stop()
    with pytest.raises(Unreachable):
        await driver.fence(NAME)
    await box.start()
    await change(driver, 4000)
    assert mtu(box) == 4000


async def test_call_to_a_box_that_is_replaced_meanwhile_fails_as_unreachable(box):
    inventory = SimpleNamespace(boxes={NAME: InventoryEntry(**box.inventory)})
    southbound = Southbound(inventory)
    reading = asyncio.create_task(
        GnmiDriver(southbound, box_schema(), lambda: 1).read(NAME, box.store.running)
    )
    await asyncio.sleep(0)
    inventory.boxes = {}
    southbound.forget_changed()
    with pytest.raises(Unreachable, match="inventory"):
        await reading
    await southbound.close()


@pytest.mark.parametrize("staged_first", [False, True])
async def test_direct_edit_in_the_middle_of_a_change_is_not_replaced(box, connect, staged_first):
    driver = connect()
    await (driver.stage(NAME, set_mtu(4200)) if staged_first else driver.begin(NAME))
    await edit_port(box, "eth1", **{"ietf-ip:ipv4": {"mtu": 1500}})
    with pytest.raises(BoxRefused, match="mtu was changed meanwhile by admin"):
        await (driver.commit(NAME, None) if staged_first else change(driver, 4200))
    assert (mtu(box), box.store.locks) == (1500, {})


JOB = {"tenant": "job:7:a", "started": "2026-01-01T00:00:00+00:00", "port": ("eth1",)}
ALLOCATE = "ddcos-tenant:allocate"


async def test_call_runs_the_rpc_on_the_box(box, connect):
    await connect().call(NAME, ALLOCATE, {"allocation": {("job:7:a",): JOB}})
    assert [each.port for each in box.service.folder.read_allocations()] == [("eth1",)]


async def test_call_of_a_deposed_leader_is_refused(box, connect):
    await connect(epoch=6).fence(NAME)
    with pytest.raises(StaleEpoch):
        await connect(epoch=5).call(NAME, ALLOCATE, {"allocation": {("job:7:a",): JOB}})
    assert box.service.folder.read_allocations() == ()


def routes_outline(*prefixes):
    protocol = {"type": "ietf-routing:static", "name": "mine"}
    routes = {
        (prefix,): {"destination-prefix": prefix, "next-hop": {"special-next-hop": "blackhole"}}
        for prefix in prefixes
    }
    below = {"static-routes": {"ietf-ipv4-unicast-routing:ipv4": {"route": routes}}} if routes else {}
    protocols = {"control-plane-protocol": {tuple(protocol.values()): protocol | below}}
    return {"ietf-routing:routing": {"control-plane-protocols": protocols}}


@pytest.mark.parametrize("asked", [["10.9.1.0/24"], ["10.9.1.0/24", "10.8.0.0/24"], ["10.8.0.0/24"]])
async def test_read_of_a_few_routes_leaves_the_others_on_the_box(box, connect, asked):
    held = [f"10.9.{n}.0/24" for n in range(20)]
    await box.store.edit("running", [Edit(Op.MERGE, (), routes_outline(*held))], Writer("me", "console"))
    assert await connect().read(NAME, routes_outline(*asked)) == routes_outline(*set(asked) & set(held))


async def test_session_that_no_driver_needs_ends_when_idle(box, monkeypatch):
    monkeypatch.setattr("ddcos_controller.southbound.connections._IDLE_SESSION_S", 0.05)
    southbound = Southbound(
        SimpleNamespace(boxes={NAME: InventoryEntry(**box.inventory)}), keeps_sessions=False
    )
    for _ in range(2):
        await southbound.repeatable_rpc(NAME, "<discard-changes/>")
        assert southbound.has_session(NAME)
        await eventually(lambda: not southbound.has_session(NAME))
