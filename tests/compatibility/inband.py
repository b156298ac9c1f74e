"""All that one NCP hears from its peers in a short life, recorded once and played to later agents.

Every agent draws one number for ever, so the nonces that the recorded peers echo are those of any later
listener, whenever it draws them.
"""

import asyncio
import contextlib
import dataclasses
from random import Random

import msgspec

from ddcos.sdk.events import InbandMessage, LinkMessage
from ddcos.sdk.fib import prefix_text, targets
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import Table
from ddcos_agent.core.config import FabricKey
from ddcos_agent.core.inband import wire
from ddcos_agent.core.paths import Route
from ddcos_agent.loop import Agent
from ddcos_lab import virtual_time
from ddcos_lab.chaos.world import ChaosFabric
from tests.controller.running import plan

LISTENER = "ncp-1-1"
_CHANNELS = {"link": LinkMessage, "inband": InbandMessage}
_LATER_S = 0.5
"""The listener gets this long to ask its questions before the recorded answers come."""
_INTENT = {
    "name": "heard",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 2, "links-per-ncf": 4},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 1},
    },
    "hosts": {"ipv4-pool": "10.64.0.0/14", "ipv6-pool": "fd00:64::/48"},
    "ports": [{"select": "ncp-1-[1-2]:eth[3-36]", "ipv4": "none", "ipv6": "none"}],
    "tenants": [{"name": "red", "ports": ["ncp-1-[1-2]:eth2"]}],
    "routes": [{"prefix": "10.99.0.0/24", "via": "ncp-1-2:eth1"}],
}


class _Constant(Random):
    def __init__(self, number):
        super().__init__()
        self._number = number

    def getrandbits(self, bits):
        return self._number % 2**bits


class _World(ChaosFabric):
    async def start_agent(self, name):
        self.chips[name] = self.rack.session(name)
        self.agents[name] = Agent(self.chips[name], _Constant(1001 + 2 * self.fabric.boxes[name].switch_id))
        await self.agents[name].start(self.configs[name])


def fields(world, message):
    """A message as today's code reads it, with bytes as their length."""
    kinds = wire.HELLO if isinstance(message, LinkMessage) else wire.SYNC
    return _plain(wire.Keyring(world.configs[LISTENER].keys).open(message.payload, kinds))


def _plain(value):
    if isinstance(value, msgspec.Struct):
        members = {name: _plain(getattr(value, name)) for name in value.__struct_fields__}
        return (
            {"kind": value.__struct_config__.tag, **members}
            if isinstance(value, wire.AgentMessage)
            else members
        )
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    return f"{len(value)} B" if isinstance(value, bytes) else value


def _routes(tables, system_ports):
    """Subnets first, and then by port."""
    forwarding, found = Forwarding(tables), []
    for key, page in sorted(tables.fib.items()):
        for bit, target in targets(page).items():
            prefix = prefix_text(key, bit)
            ways = forwarding.ways(target, prefix.partition("/")[0])
            found += (Route(key.vrf, prefix, way.system_port, way.via) for way in ways)
    theirs = (route for route in found if route.system_port in system_ports)
    return sorted(theirs, key=lambda route: (route.via is not None, route.system_port))


def _learned(world):
    """What the listener can know only from messages."""
    chip, peer = world.rack.chips[LISTENER], world.fabric.boxes["ncp-1-2"].switch_id
    entries = {
        table.value: [
            _plain(entry)
            for key, block in sorted(chip.tables[table].items())
            if key.owner == peer
            for entry in block
        ]
        for table in (Table.SYSTEM_PORTS, Table.NEIGHBORS)
    }
    entries["routes"] = [_plain(route) for route in _routes(chip.tables, world.fabric.ids.system_ports(peer))]
    links = [link.state.value for link in world.agents[LISTENER].links() if link.expected]
    return {"sprays": sorted(world.sprays(LISTENER, "ncp-1-2")), "links": links, **entries}


async def _record():
    async with _World(plan(_INTENT)) as world:
        session, heard = world.rack.chips[LISTENER].session, []
        offer = session.offer

        def overhear(packet):
            for channel, kind in _CHANNELS.items():
                if isinstance(packet, kind):
                    source = packet.link if kind is LinkMessage else packet.switch_id
                    at = {"at_s": round(world.now - began_s, 3), "channel": channel, "from": source}
                    heard.append(at | {"means": fields(world, packet), "bytes": packet.payload.hex()})
            return offer(packet)

        session.offer, began_s = overhear, world.now
        await world.settle()
        await world.drain("ncf-1-1:fab4")
        await world.settle()
        await world.drain("ncp-1-2:fab1")  # the NCF now grants fewer links towards it
        await world.settle()
        key_id, secret = world.configs[LISTENER].keys[0].id, world.configs[LISTENER].keys[0].secret
        return {
            "intent": _INTENT,
            "key": [key_id, secret.decode()],
            "learned": _learned(world),
            "heard": heard,
        }


async def _play(recording):
    """The listener's peers run too, so that their chips carry cells, but it hears nothing of theirs."""
    world = _World(plan(recording["intent"]))
    key_id, secret = recording["key"]
    keys = (FabricKey(key_id, secret.encode()),)
    world.configs = {name: dataclasses.replace(config, keys=keys) for name, config in world.configs.items()}
    world.rack.interference = lambda kind, source, target: () if target == LISTENER else (0,)
    async with world:
        began_s, meant = world.now + _LATER_S, []
        for each in recording["heard"]:
            await asyncio.sleep(max(0, began_s + each["at_s"] - world.now))
            message = _CHANNELS[each["channel"]](each["from"], bytes.fromhex(each["bytes"]))
            world.rack.chips[LISTENER].session.offer(message)
            with contextlib.suppress(wire.DecodeError):  # the agent counts it
                meant.append(fields(world, message))
        await asyncio.sleep(2)
        return _learned(world), meant, dict(world.agents[LISTENER].counters().refusals)


def record():
    return virtual_time.run(_record())


def play(recording):
    """What the listener learns, what each message means to it, and its refusals."""
    return virtual_time.run(_play(recording))
