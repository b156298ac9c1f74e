from ipaddress import IPv4Address, ip_address, ip_network
from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from ddcos.sdk.forwarding import Rib
from ddcos.sdk.tables import BlockKey, Neighbor, Route, SystemPort, Tables


def claim(owner, prefix, via=None, host=None, vrf=""):
    """One owner's blocks: a route out of its one port, and perhaps a neighbour there."""
    return owner, Route(vrf, prefix, owner, via), host and Neighbor(vrf, host, "02:00:00:00:00:01", owner, 1)


def merged(*claims):
    tables = Tables()
    for owner, route, neighbor in claims:
        tables.system_ports[BlockKey(owner)] = (SystemPort(owner, "eth1", 200, 9000, route.vrf, 4),)
        tables.routes[BlockKey(owner)] = (route,)
        if neighbor:
            tables.neighbors[BlockKey(owner)] = (neighbor,)
    return Rib(tables)


def owners(claims, address, vrf=""):
    """Where an address goes, which must not depend on the order of the claims."""
    [result] = {
        tuple(hop.owner for hop in merged(*order).lookup(vrf, address)) for order in permutations(claims)
    }
    return result


def test_a_subnet_beats_an_equal_static_route_but_not_a_longer_one():
    claims = [
        claim(1, "10.0.0.0/24", "10.1.0.1"),
        claim(2, "10.0.0.0/24"),
        claim(3, "10.0.0.8/32", "10.3.0.1"),
    ]
    assert (owners(claims, "10.0.0.1"), owners(claims, "10.0.0.8"), owners(claims, "10.0.1.1")) == (
        (2,),
        (3,),
        (),
    )


def test_conflicting_claims_have_one_winner_and_the_survivor_is_promoted():
    silent, *answered = claim(1, "10.0.0.0/31"), *(claim(n, "10.0.0.0/31", host="10.0.0.1") for n in (2, 3))
    assert owners([silent, *answered], "10.0.0.1") == (2,)
    assert owners([silent, answered[1]], "10.0.0.1") == (3,)
    assert owners([silent, *answered], "10.0.0.0") == (1,)


def test_equal_static_routes_merge_over_their_resolved_next_hops():
    claims = [claim(n, "::/0", f"fd00::{n}", f"fd00::{n}" if n != 2 else None) for n in (1, 2, 3)]
    assert owners(claims, "2001:db8::1") == (1, 3)
    assert [[route.system_port for route in routes] for routes in merged(*claims).routes()] == [[1, 2, 3]]


def test_tenants_and_address_families_are_separate():
    claims = [claim(1, "0.0.0.0/0", vrf="red"), claim(2, "::/0")]
    assert (owners(claims, "10.0.0.1", "red"), owners(claims, "10.0.0.1"), owners(claims, "::1")) == (
        (1,),
        (),
        (2,),
    )


def test_chips_with_equal_tables_share_one_index():
    first, second = (merged(claim(1, "10.0.0.0/31")).matching("", "10.0.0.1") for _ in range(2))
    assert first is second


@given(st.sets(st.tuples(st.integers(0, 255), st.integers(24, 32)), min_size=1), st.integers(0, 255))
def test_the_longest_prefix_wins(prefixes, last_byte):
    networks = sorted({ip_network((0x0A000000 + start, length), strict=False) for start, length in prefixes})
    address = str(IPv4Address(0x0A000000 + last_byte))
    holding = sorted(
        (each for each in networks if ip_address(address) in each), key=lambda each: each.prefixlen
    )
    hops = merged(*(claim(owner, str(each)) for owner, each in enumerate(networks))).lookup("", address)
    assert [hop.route.prefix for hop in hops] == [str(each) for each in holding[-1:]]
