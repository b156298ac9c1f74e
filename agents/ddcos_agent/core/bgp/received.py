"""The routes that one peer has sent (its Adj-RIB-In), held as the FIB's pages are: a mask for each rank."""

from collections.abc import Iterator

from ddcos.packets import bgp
from ddcos.packets.ethernet import MalformedPacket
from ddcos.sdk.fib import PAGE_BITS, PAGE_PREFIXES
from ddcos_agent.core.routing.paths import BgpRank

LOCAL_PREFERENCE = 100
"""Of every route, unless its peer is about to shut down. No outside peer may set it (RFC 4271 §5.1.5)."""

PageId = int
"""A page's number, above eight bits of prefix length."""

_BITS = [1 << bit for bit in range(PAGE_PREFIXES)]


class TooManyPrefixes(Exception):
    pass


def page_of(page_id: PageId) -> tuple[int, int]:
    """The prefixes' length, and the page's number."""
    return page_id & 0xFF, page_id >> 8


class ReceivedRoutes:
    def __init__(self, own_asn: int, address_bits: int) -> None:
        self._own_asn = own_asn
        self._address_bits = address_bits
        self._reader = bgp.MessageReader()
        self._ranks: dict[tuple[int, int, int, int], BgpRank] = {}
        self._fresh: dict[PageId, int] = {}
        """The prefixes that the present feed has sent. The others are left from the last."""
        self.pages: dict[PageId, dict[BgpRank, int]] = {}
        self.changed: set[PageId] = set()
        self.count = 0
        """Of fresh prefixes."""
        self.complete = False

    def restart(self) -> None:
        """A new feed begins. What it has not sent again by its End-of-RIB goes then (RFC 4724 §4.2)."""
        self._reader, self._fresh, self.count, self.complete = bgp.MessageReader(), {}, 0, False

    def clear(self) -> None:
        self.restart()
        self.changed.update(self.pages)
        self.pages, self._ranks = {}, {}

    def feed(self, data: bytes, limit: int) -> None:
        """Raises `MalformedPacket` or `TooManyPrefixes`, after which the session must end."""
        for kind, body in self._reader.read(data):
            if kind != bgp.UPDATE:
                continue
            withdrawn, announced, attributes, end_of_rib = bgp.parse_update(body, self._address_bits)
            for nlri in withdrawn:
                self._take(nlri, None)
            if attributes:
                rank = self._rank(attributes)
                for nlri in announced:
                    self._take(nlri, rank)
                if self.count > limit:
                    raise TooManyPrefixes
            elif end_of_rib:
                self.drop_stale()

    def drop_stale(self) -> None:
        self.complete = True
        for page_id, page in list(self.pages.items()):
            if stale := sum(page.values()) & ~self._fresh.get(page_id, 0):
                self._set(page_id, stale, None)

    def _rank(self, attributes: bgp.PathAttributes) -> BgpRank | None:
        path, origin, med, communities, uncounted = attributes
        if self._own_asn in path:
            return None
        preference = 0 if bgp.GRACEFUL_SHUTDOWN in communities else LOCAL_PREFERENCE
        fields = preference, len(path) - uncounted, origin, med
        rank = self._ranks.get(fields)
        if rank is None:
            if len(self._ranks) > self.count + PAGE_PREFIXES:
                self._ranks.clear()
            rank = self._ranks[fields] = BgpRank(*fields)
        return rank

    def _take(self, nlri: bytes, rank: BgpRank | None) -> None:
        """This runs once for each route, so it reads NLRI itself, and gathers neighbours in one page."""
        at = mask = last = 0
        end, longest, from_bytes = len(nlri), self._address_bits, int.from_bytes
        while at < end:
            length = nlri[at]
            start = at + 1
            at = start + (length + 7 >> 3)
            if length > longest or at > end:
                raise MalformedPacket("a prefix is too long, or cut short")
            leading = from_bytes(nlri[start:at]) >> (-length & 7)
            page_id = leading >> PAGE_BITS << 8 | length
            if page_id == last:
                mask |= _BITS[leading % PAGE_PREFIXES]
            else:
                if mask:
                    self._set(last, mask, rank)
                last, mask = page_id, _BITS[leading % PAGE_PREFIXES]
        if mask:
            self._set(last, mask, rank)

    def _set(self, page_id: PageId, mask: int, rank: BgpRank | None) -> None:
        page = self.pages.get(page_id)
        if page is None:
            if rank:
                self.pages[page_id], self._fresh[page_id] = {rank: mask}, mask
                self.count += mask.bit_count()
                self.changed.add(page_id)
            return
        self.changed.add(page_id)
        fresh = self._fresh.get(page_id, 0)
        for old in [old for old, held in page.items() if held & mask]:
            page[old] &= ~mask
            if not page[old]:
                del page[old]
        if rank:
            page[rank] = page.get(rank, 0) | mask
            self._fresh[page_id] = fresh | mask
            self.count += (mask & ~fresh).bit_count()
            return
        self.count -= (mask & fresh).bit_count()
        if page:
            self._fresh[page_id] = fresh & ~mask
        else:
            del self.pages[page_id]
            self._fresh.pop(page_id, None)


def prefixes_in(page_id: PageId, mask: int, address_bits: int) -> Iterator[bgp.Prefix]:
    length, page = page_of(page_id)
    while mask:
        lowest = mask & -mask
        mask ^= lowest
        yield (page << PAGE_BITS | lowest.bit_length() - 1) << address_bits - length, length
