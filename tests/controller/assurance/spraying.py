"""The worst pair's bandwidth worked out the long way: follow one unit of cells through every table."""

from collections import Counter
from fractions import Fraction
from itertools import permutations

from ddcos.fabric.intent.selectors import Endpoint


def worst_ratio(fabric, ports_towards, leaving_out=()):
    """`ports_towards(box, ncp)` gives the ports that a chip sprays over."""
    ncps = [box.name for box in fabric.topology.ncps if box.name not in leaving_out]
    planned = len(fabric.topology.expected_peers(ncps[0]))
    return float(min(_links(fabric, ports_towards, *pair) for pair in permutations(ncps, 2)) / planned)


def _links(fabric, ports_towards, source, destination):
    arriving, busiest = {source: Fraction(1)}, 0
    while arriving:
        onward = Counter()
        for box, share in arriving.items():
            ports = ports_towards(box, destination)
            if not ports:
                return 0
            busiest = max(busiest, share / len(ports))
            for far, count in Counter(
                fabric.topology.peer(Endpoint(box, port)).box for port in ports
            ).items():
                onward[far] += share * count / len(ports)
        arriving = {box: share for box, share in onward.items() if box != destination}
    return 1 / busiest
