"""The faults of a border: peers that change their minds or flap, static routes, and next hops that hang.

Each NCP's second host becomes a router when a fault first needs it. All draw on a few prefixes that overlap.
"""

import asyncio
import dataclasses
import random
from collections.abc import Awaitable, Callable, Iterable

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.packets.bgp import PathAttributes
from ddcos.sdk.tables import NO_PORT
from ddcos_agent.core.bgp.config import BgpConfig, BgpPeer
from ddcos_agent.core.paths import Route, route_part
from ddcos_lab.chaos.faults import Injected, NothingFree
from ddcos_lab.chaos.world import ChaosFabric
from ddcos_lab.peering.peer import ModelledPeer, as_prefix

_PREFIXES = {
    4: ("0.0.0.0/0", "198.51.100.0/24", "198.51.100.0/25", "198.51.101.0/24"),
    6: ("::/0", "2001:db8::/32", "2001:db8::/48"),
}
_OWN_ASN, _PEER_ASN = 65000, 65100
_FLAP_PERIODS_S = (0.01, 0.3, 1.0, 6.0)


class RouteFaults:
    def __init__(
        self, world: ChaosFabric, chance: random.Random, pick: Callable[[Iterable[Endpoint]], Endpoint]
    ) -> None:
        self._world = world
        self._chance = chance
        self._pick = pick
        self.kinds: dict[str, Callable[[], Awaitable[Injected]]] = {
            "announce": self._announce,
            "peer-flap": self._peer_flap,
            "static-route": self._static_route,
            "hung-next-hop": self._hung_next_hop,
        }

    def _router(self) -> tuple[Endpoint, int]:
        """A port, and one of its IP versions."""
        end = self._pick(end for end in self._world.hosts.routers if end.box in self._world.agents)
        return end, self._chance.choice(sorted(self._world.rack.host(end).config.addresses))

    async def _reconfigure(self, box: str, **changes: object) -> None:
        self._world.rack.chips[box].faults.fail_write(0, 0)
        if not await self._world.reconfigure(box, **changes):
            raise NothingFree

    async def _peer(self, end: Endpoint, version: int) -> ModelledPeer:
        host = self._world.rack.host(end)
        address, bgp = host.address(version), self._world.configs[end.box].bgp or BgpConfig(_OWN_ASN, ())
        peer = next((each for each in bgp.peers if (each.port, each.address) == (end.port, address)), None)
        if peer is None:
            peer = BgpPeer(end.port, address, _PEER_ASN, imports=_PREFIXES[version][:1])
            await self._reconfigure(end.box, bgp=dataclasses.replace(bgp, peers=(*bgp.peers, peer)))
        return ModelledPeer.on(host, address, peer.asn)

    async def _change_routes(self, end: Endpoint, version: int) -> tuple[ModelledPeer, str]:
        """One of the prefixes on offer would take a host's traffic."""
        chance, peer = self._chance, await self._peer(end, version)
        victim = self._world.rack.host(chance.choice(self._world.hosts.routers)).config.addresses.get(version)
        offered = [*_PREFIXES[version], *[f"{victim}/{peer.address_bits}"] * bool(victim)]
        prefixes, length = chance.sample(offered, chance.randint(1, len(offered))), chance.randint(1, 2)
        peer.withdraw(set(peer.routes) - set(map(as_prefix, prefixes)))
        peer.announce(map(as_prefix, prefixes), PathAttributes((peer.asn,) * length))
        return peer, f"the peer on {end} announces {' '.join(prefixes)} with a path of {length}"

    async def _announce(self) -> Injected:
        return Injected((await self._change_routes(*self._router()))[1])

    async def _peer_flap(self) -> Injected:
        end, version = self._router()
        (peer, text), period_s = await self._change_routes(end, version), self._chance.choice(_FLAP_PERIODS_S)

        async def flap() -> None:
            for _ in range(10):
                for step in (peer.stop, peer.start):
                    await asyncio.sleep(period_s / 2)
                    step()

        def heal() -> None:
            task.cancel()
            peer.start()

        task = asyncio.create_task(flap())
        return Injected(f"{text}, and flaps every {period_s:g} s", (end,), heal)

    async def _static_route(self) -> Injected:
        """Adds one, or removes the one that the NCP has for that prefix."""
        end, version = self._router()
        config, prefix = self._world.configs[end.box], self._chance.choice(_PREFIXES[version][1:])
        port, part = config.ports[end.port], route_part(prefix)
        old = config.static_routes.get(part, ())
        routes = tuple(each for each in old if (each.vrf, each.prefix) != (port.vrf, prefix))
        if routes != old:
            text = f"remove the route to {prefix} from {end.box}"
        elif self._chance.random() < 0.3:
            routes, text = (*old, Route(port.vrf, prefix, NO_PORT)), f"drop {prefix} on {end.box}"
        else:
            via = self._world.rack.host(end).address(version)
            routes, text = (*old, Route(port.vrf, prefix, port.system_port, via)), f"route {prefix} by {end}"
        await self._reconfigure(end.box, static_routes={**config.static_routes, part: routes})
        return Injected(text)

    async def _hung_next_hop(self) -> Injected:
        end, _ = self._router()
        host = self._world.rack.host(end)
        host.hung = True
        return Injected(f"hang the host on {end}", (end,), lambda: setattr(host, "hung", False))
