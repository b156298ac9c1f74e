"""An NCP's own routes. They enter its RIB at once, and its record as chunks when that is next published."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping

from ddcos.sdk.tables import NO_PORT, BlockKey, FibKey, NextHop
from ddcos_agent.core.context import Context
from ddcos_agent.core.paths import Route, RoutePage, RoutePath, route_page, route_pages
from ddcos_agent.core.records.chunks import (
    LEARNED_PARTS,
    MAX_CHUNK_BYTES,
    MAX_UNPACKED_BYTES,
    Chunk,
    Kind,
    make_chunk,
    pack_page,
)
from ddcos_agent.core.routing.rib import Rib


class OwnRoutes:
    def __init__(self, context: Context, rib: Rib, own: int) -> None:
        self._context = context
        self._rib = rib
        self.owner = own
        self._parts: dict[int, tuple[Route, ...]] = {}
        self._discards: dict[int, tuple[Route, ...]] = {}
        self._configured: dict[tuple[Kind, int], Chunk] = {}
        self._offered: dict[tuple[Kind, int], Chunk] = {}
        self.unconfirmed: set[FibKey] = set()
        """The pages that the configuration has changed since the chip was last seen to hold them."""
        self._learned: dict[int, dict[FibKey, RoutePage]] = {}
        self._learned_chunks: dict[int, Chunk] = {}
        self._stale_parts: set[int] = set()
        self.unpublished: set[int] = set()
        """The parts with more learned routes than a chunk holds."""
        self._learning = False
        self.shunned = False
        """Whether the last record told other NCPs to avoid this one's next hops."""
        self.next_hops: Counter[NextHop] = Counter()
        self.next_hops_changed = False
        self.changed = False

    @property
    def learning(self) -> bool:
        """While it is set, every NCP keeps the routes that this one had learned before its restart."""
        return self._learning

    @learning.setter
    def learning(self, learning: bool) -> None:
        if learning != self._learning:
            self._learning = learning
            self.changed = self._context.dirty = True

    def configure(self, subnets: tuple[Route, ...], static_routes: Mapping[int, tuple[Route, ...]]) -> None:
        old, self._parts = self._parts, {**static_routes, 0: subnets}
        discards = dict(self._discards)
        for part in old.keys() | self._parts.keys():
            routes = self._parts.get(part, ())
            if routes is not old.get(part):
                self._set_chunk(
                    Kind.ROUTES, part, tuple(each for each in routes if each.system_port != NO_PORT)
                )
                self._discards[part] = tuple(each for each in routes if each.system_port == NO_PORT)
        if discards != self._discards:
            pages = route_pages(self.owner, (each for part in self._discards.values() for each in part))
            self._set_chunk(Kind.DISCARDS, 0, tuple(sorted(map(pack_page, pages))))

    def _set_chunk(self, kind: Kind, part: int, entries: tuple[object, ...]) -> None:
        old = self._configured.pop((kind, part), None)
        before, after = set(old.pages if old else ()), set[RoutePage]()
        if entries:
            chunk = self._configured[kind, part] = make_chunk(kind, BlockKey(self.owner, part), entries)
            after.update(chunk.pages)
        self.unconfirmed.update(page.key for page in before ^ after)
        self._update(before - after, after - before)

    def learn(self, key: FibKey, paths: Mapping[RoutePath, int]) -> None:
        """Replaces the learned paths of one page, each with the mask of its prefixes."""
        part = zlib.crc32(key.page.to_bytes(16), key.length) % LEARNED_PARTS
        pages = self._learned.setdefault(part, {})
        old = pages.pop(key, None)
        masks = {path: mask for path, mask in paths.items() if mask}
        new = pages.setdefault(key, route_page(self.owner, key, masks)) if masks else None
        if new is not old:
            self._update((old,) if old else (), (new,) if new else ())
            self._stale_parts.add(part)
            self.changed = self._context.dirty = True

    def _update(self, gone: Iterable[RoutePage], added: Iterable[RoutePage]) -> None:
        self._rib.update(gone, added)
        counts = self.next_hops
        for pages, step in ((added, 1), (gone, -1)):
            for hop in (hop for page in pages for hop in page.next_hops):
                self.next_hops_changed |= hop not in counts
                counts[hop] += step
                if not counts[hop]:
                    del counts[hop]
                    self.next_hops_changed = True

    def chunks(self, confirmed: bool) -> list[Chunk]:
        """Peers never hear of a configuration that the chip has not taken."""
        if confirmed:
            self._offered = dict(self._configured)
            self.unconfirmed.clear()
        for part in self._stale_parts:
            self._pack(part)
        self._stale_parts.clear()
        return [*self._offered.values(), *self._learned_chunks.values()]

    def _pack(self, part: int) -> None:
        """Peers would refuse the whole record for one chunk that is too large, so such a one is cut short."""
        entries = tuple(sorted(map(pack_page, self._learned[part].values())))
        self.unpublished.discard(part)
        while entries:
            chunk = self._learned_chunks[part] = make_chunk(Kind.LEARNED, BlockKey(self.owner, part), entries)
            if len(chunk.data) <= MAX_CHUNK_BYTES and sum(map(len, entries)) <= MAX_UNPACKED_BYTES // 2:
                return
            entries = entries[: len(entries) // 2]
            self.unpublished.add(part)
        self._learned_chunks.pop(part, None)
