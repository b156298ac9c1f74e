"""Fuzzes the packed chunks of a record. Needs atheris: python -m tests.fuzz.record_chunks -max_total_time=60

Whatever a peer's chunk holds, it is refused, or the RIB makes of it pages that a chip takes.
"""

import random
import sys
import zlib

import atheris
import msgspec

with atheris.instrument_imports(include=["ddcos.sdk", "ddcos_agent"]):
    from ddcos.sdk.fib import summaries, whole_page
    from ddcos.sdk.tables import Neighbor, NextHop, SystemPort, ToNextHop
    from ddcos_agent.core.inband.wire import DecodeError
    from ddcos_agent.core.paths import BgpRank, Protocol, RoutePath
    from ddcos_agent.core.records.chunks import Kind, NcpStatus, read_chunk
    from ddcos_agent.core.routing.selection import PageSources, select

HOP = NextHop("red", 7, "10.0.0.1")
LEARNED = RoutePath(Protocol.BGP, HOP, BgpRank(100, 1, 0, 0))
PAGES = [
    ("red", 32, 24, b"\x00\x0b", [(LEARNED, b"\x0f\x01"), (RoutePath(Protocol.STATIC, None), b"\x03")]),
    ("red", 128, 4, b"", [(LEARNED, b"\x81")]),
]
SOUND = {
    Kind.SYSTEM_PORTS: [SystemPort(7, "eth1", 200, 9000, "red", 4)],
    Kind.NEIGHBORS: [Neighbor("red", "10.0.0.1", "02:00:00:00:00:01", 7, 1)],
    Kind.ROUTES: [("red", "10.0.0.0/31", 7, None), ("red", "2001:db8::/32", 7, "fd00::1")],
    Kind.LEARNED: list(map(msgspec.msgpack.encode, PAGES)),
    Kind.STATUS: [NcpStatus((HOP,), uses=(("red", ""),))],
}
ENCODED = [msgspec.msgpack.encode((kind, 4, 0, entries)) for kind, entries in SOUND.items()]


def mutate(data, limit, seed):
    """Chance would seldom find a sound chunk to begin from."""
    return random.Random(seed).choice(ENCODED) if seed % 50 == 0 else atheris.Mutate(data, limit)


def check(data):
    for packed in (data, zlib.compress(data)):
        try:
            chunk = read_chunk(packed)
        except DecodeError:
            continue
        for page in chunk.pages:
            selected = select(PageSources(frozenset([page])))
            summary = summaries[selected.page(tuple(map(ToNextHop, range(len(selected.choices)))))]
            assert 0 < summary.mask <= whole_page(page.key)
            assert summary.routes == summary.mask.bit_count() == selected.count


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-timeout=5"], check, custom_mutator=mutate)
    atheris.Fuzz()
