"""Between single prefixes and the pages in which the FIB is written.

A page holds a mask of prefixes for each target, so a million routes can be a few thousand values, which
the chips of one process share. A write replaces one page; `changes` gives a back end the routes that differ.
"""

from collections.abc import Iterator, Mapping
from ipaddress import IPv6Address
from typing import NamedTuple

from ddcos.base.cache import AgingCache
from ddcos.base.masks import members
from ddcos.packets.ip import parse_prefix
from ddcos.sdk.tables import FibKey, FibPage, Target, ToGroup, ToNextHop

ADDRESS_BITS = (32, 128)


def page_bits(length: int) -> int:
    """A page holds 2**page_bits prefixes of one length.

    A peer's table is mostly of short prefixes, thinly spread over few targets, so their pages are large. Long
    ones are mostly subnets, each with its own target, and a change works through all of a page's targets.
    """
    return 12 if length <= 24 else 8


def locate(vrf: str, address_bits: int, length: int, leading_bits: int) -> tuple[FibKey, int]:
    """A prefix's page, and its bit in that page's masks."""
    page, bit = divmod(leading_bits, 1 << page_bits(length))
    return FibKey(vrf, address_bits, length, page), bit


def locate_prefix(vrf: str, prefix: str) -> tuple[FibKey, int]:
    """Raises ValueError for text that is no prefix."""
    bits, length, first = parse_prefix(prefix)
    return locate(vrf, bits, length, first >> bits - length)


def prefix_text(key: FibKey, bit: int) -> str:
    first = (key.page << page_bits(key.length) | bit) << key.address_bits - key.length
    # Not by `address_text`: BGP's prefixes come and go, and would keep filling its cache.
    address = ".".join(map(str, first.to_bytes(4))) if key.address_bits == 32 else IPv6Address(first)
    return f"{address}/{key.length}"


def whole_page(key: FibKey) -> int:
    """The mask of all the prefixes that a page can hold. Raises ValueError for a key that names none."""
    if key.address_bits not in ADDRESS_BITS or not 0 <= key.length <= key.address_bits:
        raise ValueError(f"there are no prefixes of length {key.length} in {key.address_bits} bits")
    if not 0 <= key.page < 1 << max(0, key.length - page_bits(key.length)):
        raise ValueError(f"prefixes of length {key.length} have no page {key.page}")
    return (1 << (1 << min(key.length, page_bits(key.length)))) - 1


def make_page(masks: Mapping[Target, int]) -> FibPage | None:
    """Equal routes give an equal page."""
    routes = sorted((item for item in masks.items() if item[1]), key=lambda item: item[1])
    return FibPage(tuple(routes)) if routes else None


def prefixes(key: FibKey, page: FibPage) -> Iterator[tuple[str, Target]]:
    for bit, target in sorted(targets(page).items()):
        yield prefix_text(key, bit), target


def changes(key: FibKey, old: FibPage | None, new: FibPage | None) -> Iterator[tuple[str, Target | None]]:
    """Each prefix that differs, with its new target, or None if it is gone."""
    before, after = targets(old) if old else {}, targets(new) if new else {}
    for bit in sorted(before.keys() | after.keys()):
        if before.get(bit) != after.get(bit):
            yield prefix_text(key, bit), after.get(bit)


def targets(page: FibPage) -> dict[int, Target]:
    return {bit: target for target, mask in page.routes for bit in members(mask)}


class PageSummary(NamedTuple):
    mask: int
    routes: int
    """More than the mask has bits if some prefix has two targets."""
    references: tuple[ToNextHop | ToGroup, ...]


def _summarize(page: FibPage) -> PageSummary:
    mask = routes = 0
    for _, each in page.routes:
        mask |= each
        routes += each.bit_count()
    references = (target for target, _ in page.routes if isinstance(target, ToNextHop | ToGroup))
    return PageSummary(mask, routes, tuple(dict.fromkeys(references)))


summaries: AgingCache[FibPage, PageSummary] = AgingCache(_summarize, limit=1 << 17, fewest_new=256)
"""Every chip of a lab is given the same pages."""


def count(fib: Mapping[FibKey, FibPage]) -> int:
    return sum(summaries[page].routes for page in fib.values())
