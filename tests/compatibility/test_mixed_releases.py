"""A fabric of release 0.1.0's agents, run from their own source, is upgraded box by box under traffic."""

import asyncio
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import msgspec
import pytest
from msgspec import json

from ddcos.sdk.events import Packet
from ddcos.sdk.tables import KEY_AND_VALUE_TYPES, ROUTING_TABLES, RouterInterface, Table, Write
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.hardware.fabric import messages
from tests.controller.running import plan
from tests.ddcos.sdk.routing_writes import routing_writes
from tests.support import REPO, eventually, require

RELEASE = "ec3c2ddc0475b896a7b71fcf69e369b0f8274e45"
PACKAGES = ("ddcos", "yang", "agents", "controller", "lab")
INTENT = {
    "name": "mixed",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 3, "links-per-ncf": 4},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 2},
    },
    "hosts": {"ipv4-pool": "10.64.0.0/14", "ipv6-pool": "fd00:64::/48"},
    "tenants": [{"name": "red", "ports": ["ncp-1-[1-3]:eth2"]}],
    "routes": [
        {"prefix": "0.0.0.0/0", "via": ["ncp-1-2:eth3", "ncp-1-3:eth3"]},
        {"prefix": "10.99.0.0/24", "via": "ncp-1-3:eth4"},
    ],
}
FLOWS = [
    ("ncp-1-1:eth1", "ncp-1-2:eth1", 4),
    ("ncp-1-2:eth2", "ncp-1-3:eth2", 4),
    ("ncp-1-3:eth1", "ncp-1-1:eth1", 6),
    ("ncp-1-1:eth1", "10.99.0.7", 4),
    ("ncp-1-1:eth1", "203.0.113.9", 4),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run([require("git"), "-C", REPO, "archive", RELEASE, *PACKAGES], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history that holds release 0.1.0")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return os.pathsep.join(str(folder / each) for each in ("", "agents", "controller", "lab"))


class OldShim:
    """A virtual chip behind the shim of 0.1.0, in which the chip merged each owner's routes itself."""

    def __init__(self, chip):
        self._chip = chip
        self._routes = {}

    async def attend(self, reader, writer):
        self.writer, session = writer, self._chip.open_session()
        writer.write(json.encode(await session.describe()) + b"\n")
        self._relay = asyncio.create_task(self._relay_events(session))
        while (line := await reader.readline()) and not writer.is_closing():
            call, items = json.decode(line)
            if call == "send":
                await session.send(msgspec.convert(items, list[Packet], builtin_types=()))
            else:
                writes = [write for item in items for write in self._translate(*item)]
                assert not any(await session.apply(writes + self._routing()))

    def close(self):
        self._relay.cancel()
        self.writer.close()

    async def _relay_events(self, session):
        while True:
            self.writer.write(json.encode(await session.events()) + b"\n")

    def _translate(self, table, key, value):
        if table == "routes":
            self._routes[tuple(key)] = value or ()
            return
        if table == "ports":
            yield Write(Table.ROUTER_INTERFACES, key, RouterInterface(key, value[8], tuple(value[9])))
            del value[8:10]
        key_type, value_type = KEY_AND_VALUE_TYPES[Table(table)]
        yield Write(Table(table), msgspec.convert(key, key_type), msgspec.convert(value, value_type | None))

    def _routing(self):
        writes = routing_writes(route for block in self._routes.values() for route in block)
        kept = {write[:2] for write in writes}
        held = ((table, key) for table in reversed(ROUTING_TABLES) for key in self._chip.tables[table])
        return writes + [Write(*entry, None) for entry in held if entry not in kept]


async def ping_all(world, timeout_s):
    pings = (
        world.rack.ping(*ends, version=version, size=2000, timeout_s=timeout_s) for *ends, version in FLOWS
    )
    return [result.received for result in await asyncio.gather(*pings)]


@pytest.mark.parametrize("learning", [False, True], ids=["programmed", "learning"])
async def test_released_agents_are_replaced_one_by_one_with_no_frame_lost(
    released, learning, tmp_path, monkeypatch
):
    world = ChaosFabric(plan(INTENT), learning=learning)
    shims = {name: OldShim(chip) for name, chip in world.rack.chips.items()}
    send_echo = messages._send_echo

    def echo_of_new_chips(chip, echo):
        new = sum(1 << world.fabric.boxes[name].switch_id for name in world.agents)
        send_echo(chip, type(echo)(echo.switch_ids & new))

    monkeypatch.setattr(messages, "_send_echo", echo_of_new_chips)
    servers = [
        await asyncio.start_unix_server(shim.attend, tmp_path / name, limit=1 << 24)
        for name, shim in shims.items()
    ]
    (tmp_path / "intent.json").write_bytes(json.encode(INTENT))
    script = Path(__file__).with_name("released_agents.py")
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", script, tmp_path, env=os.environ | {"PYTHONPATH": released}
    )
    answers = []

    async def all_answer():
        return all(await ping_all(world, 0.2)) and not any(
            link.isolated for name in shims for link in world.rack.chips[name].tables.fabric_links.values()
        )

    async def keep_pinging():
        while True:
            answers.extend(await ping_all(world, 10))
            await asyncio.sleep(0.01)

    def has_heard_all(name):
        agent = world.agents[name]
        return not agent.busy and all(peer.state == "current" for peer in agent.peers())

    try:
        await eventually(all_answer, 60)
        dropped, pinging = world.rack.ledger().dropped, asyncio.create_task(keep_pinging())
        for name in ("ncp-1-1", "ncf-1-1", "ncp-1-3", "ncp-1-2", "ncf-1-2"):
            shims[name].close()
            await asyncio.sleep(0.1)
            await world.start_agent(name)
            await eventually(partial(has_heard_all, name))
            await asyncio.sleep(
                1 if name == "ncp-1-1" else 0
            )  # for longer than echoes take to condemn an NCP
        pinging.cancel()
        assert await process.wait() == 0
        lost = {why for why, count in world.rack.ledger().dropped.items() if count > dropped.get(why, 0)}
        assert (len(answers) > 100, all(answers), lost - {"no-agent"}) == (True, True, set())
        assert world.problems() == []
    finally:
        if process.returncode is None:
            process.kill()
        for server in servers:
            server.close()
        await world.__aexit__()
