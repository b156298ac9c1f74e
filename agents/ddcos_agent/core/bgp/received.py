"""The routes that one peer has sent (its Adj-RIB-In), held as the FIB's pages are: a mask for each rank."""

from collections.abc import Iterator

from ddcos.packets import bgp
from ddcos.packets.ethernet import MalformedPacket
from ddcos.sdk.fib import page_bits
from ddcos_agent.core.paths import BgpRank

LOCAL_PREFERENCE = 100
"""Of every route, unless its peer is about to shut down. No outside peer may set it (RFC 4271 §5.1.5)."""

PageId = int
"""A page's number, above eight bits of prefix length."""

_SPARE_RANKS = 256
_PAGE_SIZES = [1 << page_bits(length) for length in range(129)]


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
        self._path_id_bytes = 0
        self._ranks: dict[tuple[int, int, int, int], BgpRank] = {}
        self._fresh: dict[PageId, int] = {}
        """The prefixes that the present feed has sent. The others are left from the last."""
        self._stale = False
        self.pages: dict[PageId, dict[BgpRank, int]] = {}
        self.changed: set[PageId] = set()
        self.count = 0
        """Of fresh prefixes."""
        self.complete = False

    def restart(self, path_ids: bool = False) -> None:
        """A new feed begins. What it has not sent again by its End-of-RIB goes then (RFC 4724 §4.2)."""
        self._reader, self._fresh, self.count, self.complete = bgp.MessageReader(), {}, 0, False
        self._path_id_bytes, self._stale = 4 * path_ids, bool(self.pages)

    def clear(self) -> None:
        self.changed.update(self.pages)
        self.pages, self._ranks = {}, {}
        self.restart()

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
                self._drop_stale()

    def _drop_stale(self) -> None:
        for page_id, page in list(self.pages.items()) if self._stale else ():
            if stale := sum(page.values()) & ~self._fresh.get(page_id, 0):
                self._remove(page_id, stale)
        self.complete, self._stale = True, False

    def _rank(self, attributes: bgp.PathAttributes) -> BgpRank | None:
        path, origin, med, communities, uncounted = attributes
        if self._own_asn in path:
            return None
        preference = 0 if bgp.GRACEFUL_SHUTDOWN in communities else LOCAL_PREFERENCE
        fields = preference, len(path) - uncounted, origin, med
        rank = self._ranks.get(fields)
        if rank is None:
            if len(self._ranks) > self.count + _SPARE_RANKS:
                self._ranks.clear()
            rank = self._ranks[fields] = BgpRank(*fields)
        return rank

    def _take(self, nlri: bytes, rank: BgpRank | None) -> None:
        """This runs once for each route, so it reads NLRI itself, and gathers the prefixes of each page."""
        masks: dict[PageId, int] = {}
        at, end, skip, longest = 0, len(nlri), self._path_id_bytes, self._address_bits
        try:
            while at < end:
                at += skip
                length = nlri[at]
                if 16 < length <= 24:  # most of any IPv4 table
                    leading = (nlri[at + 1] << 16 | nlri[at + 2] << 8 | nlri[at + 3]) >> 24 - length
                    at += 4
                else:
                    start, at = at + 1, at + 1 + (length + 7 >> 3)
                    if length > longest or at > end:
                        raise IndexError
                    leading = int.from_bytes(nlri[start:at]) >> (-length & 7)
                size = _PAGE_SIZES[length]
                page_id, mask = leading // size << 8 | length, 1 << leading % size
                masks[page_id] = masks[page_id] | mask if page_id in masks else mask
        except IndexError:
            raise MalformedPacket("a prefix is too long, or cut short") from None
        if rank:
            self._add(masks, rank)
        else:
            for page_id, mask in masks.items():
                self._remove(page_id, mask)

    def _add(self, masks: dict[PageId, int], rank: BgpRank) -> None:
        pages, fresh, stale = self.pages, self._fresh, self._stale
        for page_id, mask in masks.items():
            held = fresh.get(page_id, 0)
            if held & mask or stale:
                self._remove(page_id, mask)
                held &= ~mask
            if page := pages.get(page_id):
                page[rank] = page[rank] | mask if rank in page else mask
                fresh[page_id] = held | mask
            else:
                pages[page_id], fresh[page_id] = {rank: mask}, mask
        self.count += sum(map(int.bit_count, masks.values()))
        self.changed.update(masks)

    def _remove(self, page_id: PageId, mask: int) -> None:
        page = self.pages.get(page_id)
        if page is None:
            return
        self.changed.add(page_id)
        fresh = self._fresh.pop(page_id, 0)
        self.count -= (mask & fresh).bit_count()
        if kept := {rank: held & ~mask for rank, held in page.items() if held & ~mask}:
            self.pages[page_id], self._fresh[page_id] = kept, fresh & ~mask
        else:
            del self.pages[page_id]


def prefixes_in(page_id: PageId, mask: int, address_bits: int) -> Iterator[bgp.Prefix]:
    length, page = page_of(page_id)
    while mask:
        lowest = mask & -mask
        mask ^= lowest
        yield (page << page_bits(length) | lowest.bit_length() - 1) << address_bits - length, length
