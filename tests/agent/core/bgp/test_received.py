import random
from ipaddress import ip_network

import pytest

from ddcos.packets import bgp
from ddcos.sdk.fib import locate_prefix
from ddcos_agent.core.bgp.policy import NEVER_ROUTED, ImportPolicy
from ddcos_agent.core.bgp.received import ReceivedRoutes, TooManyPrefixes, prefixes_in

OWN_ASN, LIMIT = 65000, 10_000


def announcing(prefixes, *path, bits=32, **others):
    return b"".join(bgp.announcements(prefixes, bgp.PathAttributes(path, **others), bytes(bits // 8)))


def held(routes, bits=32):
    return {
        prefix: rank
        for page_id, page in routes.pages.items()
        for rank, mask in page.items()
        for prefix in prefixes_in(page_id, mask, bits)
    }


@pytest.mark.parametrize("bits", [32, 128])
def test_pages_hold_what_a_dictionary_would(bits):
    chance, routes, expected = random.Random(bits), ReceivedRoutes(OWN_ASN, bits), {}
    for _ in range(300):
        lengths = chance.choices((0, 3, 8, 9, 23, bits), k=8)
        some = [(chance.getrandbits(min(length, 9)) << bits - length, length) for length in lengths]
        if hops := chance.randrange(4):
            routes.feed(announcing(some, *[65100] * hops, bits=bits), LIMIT)
            expected |= dict.fromkeys(some, (100, hops, 0, 0))
        else:
            routes.feed(b"".join(bgp.withdrawals(some, bits)), LIMIT)
            expected = {prefix: rank for prefix, rank in expected.items() if prefix not in some}
    assert (held(routes, bits), routes.count) == (expected, len(expected))


def test_routes_that_a_new_feed_does_not_repeat_stay_until_its_end_of_rib():
    routes, kept, gone = ReceivedRoutes(OWN_ASN, 32), (11 << 24, 8), (12 << 24, 8)
    routes.feed(announcing([kept, gone], 65100), 2)
    routes.restart()
    routes.feed(announcing([kept], 65100), 2)
    assert set(held(routes)) == {kept, gone}
    routes.feed(bgp.end_of_rib(32), 2)
    assert set(held(routes)) == {kept}


def test_a_route_that_has_been_through_this_as_replaces_the_last_and_is_not_kept():
    routes = ReceivedRoutes(OWN_ASN, 32)
    routes.feed(announcing([(0, 0)], 65100) + announcing([(0, 0)], 65100, OWN_ASN), LIMIT)
    assert held(routes) == {}


def test_a_peer_that_is_shutting_down_is_least_preferred():
    routes = ReceivedRoutes(OWN_ASN, 32)
    routes.feed(announcing([(0, 0)], 65100, communities=(bgp.GRACEFUL_SHUTDOWN,)), LIMIT)
    assert held(routes)[0, 0].local_preference == 0


def test_the_limit_counts_prefixes_and_not_announcements():
    routes, two = ReceivedRoutes(OWN_ASN, 32), announcing([(0, 0), (11 << 24, 8)], 65100)
    routes.feed(two * 3, 2)
    with pytest.raises(TooManyPrefixes):
        routes.feed(announcing([(12 << 24, 8)], 65100), 2)


@pytest.mark.parametrize("seed", range(5))
def test_the_policy_imports_what_is_inside_an_import_and_inside_nothing_protected(seed):
    chance = random.Random(seed)

    def network(shortest, longest):
        address = (
            chance.choice((10, 11, 127, 224)) << 24 | chance.getrandbits(3) << 21 | chance.getrandbits(12)
        )
        return ip_network((address, chance.randint(shortest, longest)), strict=False)

    imports, protected = [network(1, 24) for _ in range(8)], [network(10, 26) for _ in range(8)]
    policy = ImportPolicy(map(str, imports), map(str, protected), 32)
    refused = protected + [each for each in map(ip_network, NEVER_ROUTED) if each.version == 4]
    for asked in (network(0, 32) for _ in range(400)):
        key, bit = locate_prefix("", str(asked))
        expected = any(map(asked.subnet_of, imports)) and not any(map(asked.subnet_of, refused))
        assert bool(policy.allowed(key.length, key.page) >> bit & 1) == expected, asked
