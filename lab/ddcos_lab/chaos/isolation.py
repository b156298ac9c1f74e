"""Watches every host's cable for a packet that came in from a tenant that must not reach it."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from ddcos.base.wording import routing_table
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.packets import ethernet, ip
from ddcos_lab.chaos.violations import Invariant, Violation

if TYPE_CHECKING:
    from ddcos_lab.chaos.world import ChaosFabric

IN_FLIGHT_S = 0.001
"""A frame that had left the chip when its port changed tenant may arrive this much later."""
_SHOWN = 3


class Isolation:
    """A packet is known by where it entered. Its addresses prove nothing: a border answers for any."""

    def __init__(self, world: "ChaosFabric") -> None:
        self._world = world
        self._entered: dict[int, tuple[Endpoint, str]] = {}
        self._crossings: list[str] = []
        for end in world.hosts.tenants:
            world.rack.tap(end, partial(self._see, end))

    def _see(self, end: Endpoint, frame: bytes, to_chip: bool, _at_s: float) -> None:
        parsed, hosts, now_s = ethernet.Frame.parse(frame), self._world.hosts, self._world.now
        if parsed.ethertype not in (ethernet.IPV4, ethernet.IPV6):
            return
        packet = ip.Packet.parse(parsed.payload)
        key = hash((packet.source, packet.destination, packet.payload))
        if to_chip:
            self._entered[key] = end, hosts.tenants[end]
        elif key in self._entered:
            (source, tenant), move = self._entered[key], hosts.moves.get(end)
            just_left = move and hosts.joined(move.old_tenant, tenant) and now_s - move.at_s < IN_FLIGHT_S
            if not hosts.joined(tenant, hosts.tenants[end]) and not just_left:
                self._crossings.append(
                    f"a packet from {source} in {routing_table(tenant)} reached {end} in"
                    f" {routing_table(hosts.tenants[end])} at {now_s:.3f} s"
                )

    def check(self) -> Iterator[Violation]:
        crossings, self._crossings = self._crossings, []
        return (Violation(Invariant.ISOLATION, text) for text in crossings[:_SHOWN])
