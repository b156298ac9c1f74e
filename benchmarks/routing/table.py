"""The routes that are measured, and the peer that sends them over TCP: python -m benchmarks.routing.table."""

import random
import socket
import sys
import time
from collections.abc import Iterator
from ipaddress import IPv4Address
from itertools import islice

from ddcos.packets import bgp

FABRIC_ASN, PEER_ASN = 65000, 65100
NCP_ADDRESS, PEER_ADDRESS = "192.0.2.1", "192.0.2.0"
SHAPES = CONSECUTIVE, SCATTERED = "consecutive", "scattered"
NOTE = (
    "Consecutive routes are /24s in a row with one AS path, which is the best case for tables that are kept "
    "in pages. Scattered ones are drawn from all of 11.0.0.0 to 126.0.0.0, 60% of them /24s and the rest /16 "
    "to /23, in random order and ten to a path of 2 to 6 AS numbers, which is near the worst."
)
_ROUTES_PER_PATH = 10


def routes(shape: str, count: int) -> Iterator[tuple[bgp.PathAttributes, list[bgp.Prefix]]]:
    if shape == CONSECUTIVE:
        yield bgp.PathAttributes((PEER_ASN,)), [((11 << 24) + (number << 8), 24) for number in range(count)]
        return
    chance = random.Random(0)
    prefixes: dict[bgp.Prefix, None] = {}
    while len(prefixes) < count:
        length = 24 if chance.random() < 0.6 else chance.choices(range(16, 24), (1, 1, 2, 3, 5, 6, 12, 10))[0]
        prefixes[chance.randrange(11 << 24, 126 << 24) >> 32 - length << 32 - length, length] = None
    remaining = iter(prefixes)
    while some := list(islice(remaining, _ROUTES_PER_PATH)):
        yield bgp.PathAttributes((PEER_ASN, *chance.sample(range(1, 60000), chance.randint(1, 5)))), some


def _establish() -> socket.socket:
    """The daemon may not be listening yet, or may turn the first connection away."""
    for _ in range(300):
        try:
            connection = socket.create_connection((NCP_ADDRESS, bgp.PORT), 2)
            connection.sendall(bgp.greeting(PEER_ASN, int(IPv4Address(PEER_ADDRESS)), 32))
            reader = bgp.MessageReader()
            while data := connection.recv(bgp.MAX_BYTES):
                if any(kind == bgp.KEEPALIVE for kind, _ in reader.read(data)):
                    connection.settimeout(None)
                    return connection
        except OSError:
            pass
        time.sleep(0.2)
    sys.exit("the session did not come up")


def _main(shape: str, count: int) -> None:
    """Prints a line once the session is up, sends when it reads one, and ends with its input."""
    next_hop = IPv4Address(PEER_ADDRESS).packed
    updates = (bgp.announcements(some, attributes, next_hop) for attributes, some in routes(shape, count))
    stream = b"".join(message for messages in updates for message in messages) + bgp.end_of_rib(32)
    with _establish() as connection:
        print("established", flush=True)
        sys.stdin.readline()
        connection.sendall(stream)
        sys.stdin.read()


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]))
