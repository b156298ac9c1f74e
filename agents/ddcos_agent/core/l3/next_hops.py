"""Watches the next hops on an NCP's own ports, which must keep answering ARP or neighbour discovery."""

from collections.abc import Collection

from ddcos.sdk.tables import NextHop
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.l3.neighbors import PROBES, NeighborTable
from ddcos_agent.core.views import AlarmKind

PROBE_INTERVAL_S = 2.0
"""So one that hangs is dead within 8 s."""


class NextHopWatch:
    def __init__(self, context: Context, neighbors: NeighborTable, box: str) -> None:
        self._context = context
        self._neighbors = neighbors
        self._box = box
        self._unanswered: dict[NextHop, int] = {}
        self._answered: set[NextHop] = set()
        """Those that have ever been alive."""
        self.lost: frozenset[NextHop] = frozenset()
        self._alarmed: set[str] = set()
        self._probed_s = context.now_s
        self.due_s = NEVER

    def watch(self, next_hops: Collection[NextHop]) -> None:
        self._unanswered = {hop: self._unanswered.get(hop, 0) for hop in sorted(next_hops)}
        self._answered.intersection_update(next_hops)
        self._neighbors.expect(next_hops)
        self.due_s = min(self.due_s, self._context.now_s + PROBE_INTERVAL_S) if next_hops else NEVER
        self.review()

    def process(self) -> None:
        now_s, neighbors = self._context.now_s, self._neighbors
        if self.due_s > now_s:
            return
        for hop, unanswered in self._unanswered.items():
            port = self._port(hop)
            if port not in self._context.ports_up:
                self._unanswered[hop] = 0
                continue
            unanswered = 0 if neighbors.heard_s(port, hop.address) >= self._probed_s else unanswered
            if unanswered >= PROBES:
                neighbors.lose(port, hop.address)
            self._unanswered[hop] = unanswered + 1
            neighbors.probe(port, hop.address)
        self._probed_s, self.due_s = now_s, now_s + PROBE_INTERVAL_S
        self.review()

    def review(self) -> None:
        """After a change among the neighbours."""
        context = self._context
        alive = {hop for hop in self._unanswered if self._neighbors.mac_of(self._port(hop), hop.address)}
        self._answered |= alive
        self.lost = frozenset(self._answered - alive)
        silent: dict[str, list[str]] = {}
        for hop, unanswered in self._unanswered.items():
            # A port without carrier has an alarm of its own.
            if unanswered > PROBES and hop not in alive and self._port(hop) in context.ports_up:
                silent.setdefault(f"{self._box}:{self._port(hop)}", []).append(hop.address)
        for resource in sorted(self._alarmed - silent.keys()):
            context.clear_alarm(AlarmKind.NEXT_HOP_DOWN, resource)
        for resource, (first, *others) in silent.items():
            who = f"next hops {first} and {len(others)} more do" if others else f"next hop {first} does"
            text = f"{resource} has carrier, but its {who} not answer, so routes avoid it; check that host"
            context.raise_alarm(AlarmKind.NEXT_HOP_DOWN, resource, text)
        self._alarmed = set(silent)

    def _port(self, hop: NextHop) -> str:
        return self._neighbors.port_names.get(hop.system_port, "")
