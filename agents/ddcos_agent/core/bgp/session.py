"""One peer: its session's state, its routes, and which of them are imported."""

from collections import defaultdict

from ddcos.packets import bgp, ip
from ddcos.sdk.tables import NextHop
from ddcos_agent.core.bgp.config import BgpConfig, BgpPeer
from ddcos_agent.core.bgp.policy import ImportPolicy
from ddcos_agent.core.bgp.received import PageId, ReceivedRoutes, page_of, prefixes_in
from ddcos_agent.core.bgp.views import LearnedView, SessionState
from ddcos_agent.core.paths import BgpRank, Protocol, RoutePath
from ddcos_agent.core.ports import PortConfig

FIRST_PENALTY_S = 5.0
LONGEST_PENALTY_S = 30.0
"""A peer that has sent too much, or rubbish, is kept out for a time that doubles."""


class BgpSession:
    """It lasts while the peer keeps its port, address, tenant and AS."""

    def __init__(self, config: BgpConfig, peer: BgpPeer, port: PortConfig, local: str, now_s: float) -> None:
        self.peer, self.port, self.local = peer, port, local
        self.identity = config.asn, peer.asn, port.vrf, port.system_port, local
        self.local_bytes = ip.interface_address(local).packed
        self.address_bits = 8 * len(self.local_bytes)
        self.next_hop = NextHop(port.vrf, port.system_port, peer.address)
        self.routes = ReceivedRoutes(config.asn, self.address_bits)
        self.state = SessionState.IDLE
        self.since_s = now_s
        """When it last became, or stopped being, established."""
        self.error = ""
        self.offence = ""
        """Why it was last thrown out, until it has come back and lasted."""
        self.modelled = False
        self.drops = 0
        self.feeding = False
        self.barred_until_s: float | None = None
        self.received = self.accepted = 0
        self._penalty_s = FIRST_PENALTY_S
        self._protected = config.protected + peer.protected
        self._policy = ImportPolicy(peer.imports, self._protected, self.address_bits)
        self._counts: dict[PageId, tuple[int, int]] = {}
        self._paths: dict[BgpRank, RoutePath] = {}

    def configure(self, config: BgpConfig, peer: BgpPeer, port: PortConfig) -> None:
        protected = config.protected + peer.protected
        if (peer.imports, protected) != (self.peer.imports, self._protected):
            self._policy = ImportPolicy(peer.imports, protected, self.address_bits)
            self.routes.changed.update(self.routes.pages)
        if peer != self.peer:
            self.barred_until_s, self._penalty_s, self.offence = None, FIRST_PENALTY_S, ""
        self.peer, self.port, self._protected = peer, port, protected

    def enter(self, state: SessionState, now_s: float) -> None:
        was_up, up = self.state is SessionState.ESTABLISHED, state is SessionState.ESTABLISHED
        if was_up and now_s - self.since_s > LONGEST_PENALTY_S:
            self._penalty_s = FIRST_PENALTY_S
        if was_up != up:
            self.since_s = now_s
            self.drops += was_up
        self.state = state

    def close_feed(self) -> None:
        self.feeding = False
        self.routes.clear()

    def bar(self, error: str, now_s: float) -> None:
        self.enter(SessionState.IDLE, now_s)
        self.close_feed()
        self.error = self.offence = error
        self.barred_until_s = now_s + self._penalty_s
        self._penalty_s = min(2 * self._penalty_s, LONGEST_PENALTY_S)

    def offer(self, page_id: PageId, paths: dict[RoutePath, int]) -> None:
        """Adds the page's imported routes to `paths`, and brings the counts up to date."""
        received = accepted = 0
        if page := self.routes.pages.get(page_id):
            allowed = self._policy.allowed(page_id & 0xFF, page_id >> 8)
            for rank, mask in page.items():
                received += mask.bit_count()
                if mask & ~allowed:  # otherwise the RIB shares the mask, which may be 512 bytes
                    mask &= allowed
                if mask:
                    accepted += mask.bit_count()
                    paths[self._paths.get(rank) or self._new_path(rank)] = mask
        if old := self._counts.pop(page_id, None):
            self.received -= old[0]
            self.accepted -= old[1]
        if received:
            self._counts[page_id] = received, accepted
            self.received += received
            self.accepted += accepted

    def _new_path(self, rank: BgpRank) -> RoutePath:
        if len(self._paths) > 2 * self.routes.count + 256:
            self._paths.clear()
        path = self._paths[rank] = RoutePath(Protocol.BGP, self.next_hop, rank)
        return path

    def learned(self) -> list[LearnedView]:
        masks: defaultdict[BgpRank, list[tuple[PageId, int]]] = defaultdict(list)
        for page_id, page in sorted(self.routes.pages.items()):
            allowed = self._policy.allowed(*page_of(page_id))
            for rank, mask in page.items():
                if mask & allowed:
                    masks[rank].append((page_id, mask & allowed))
        bits = self.address_bits
        return [
            LearnedView(
                self.port.name,
                self.peer.address,
                self.port.vrf,
                rank,
                bgp.pack_prefixes((each for pair in pairs for each in prefixes_in(*pair, bits)), bits),
            )
            for rank, pairs in sorted(masks.items())
        ]
