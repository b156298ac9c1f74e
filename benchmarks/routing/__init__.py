"""BGP routes into the chips, beside FRR's bgpd and zebra; and failover between two real border routers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.figures import Figure


def measure() -> Iterator["Figure"]:
    # Imported late, since the peer's process imports this package too.
    from benchmarks.routing import changes, edges, loading

    yield from loading.beside_frr()
    yield from loading.on_the_pod()
    yield from changes.one_more_route()
    yield from changes.lost_next_hop()
    yield from loading.a_million()
    yield from edges.failover()
