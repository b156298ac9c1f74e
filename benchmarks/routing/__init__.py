"""BGP routes into the chips, beside FRR's bgpd and zebra; and failover between two real border routers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.figures import Figure


SMALL = {"pod": "small.yaml", "routes": 3000}


def measure(pod: str = "pod.yaml", routes: int = 100_000) -> Iterator["Figure"]:
    """But for the comparison with FRR, the routes are scattered, which is the harder case."""
    # Imported late, since the peer's process imports this package too.
    from benchmarks.routing import changes, edges, loading

    yield from loading.beside_frr(routes)
    yield from loading.on_the_pod(pod, routes)
    yield from changes.one_more_route(routes)
    yield from changes.lost_next_hop(pod, routes)
    yield from loading.tenfold(routes)
    yield from edges.failover()
