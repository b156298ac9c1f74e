from ipaddress import IPv4Address, ip_address, ip_network

from hypothesis import given
from hypothesis import strategies as st

from ddcos.sdk.fib import locate_prefix, make_page
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import Discard, Tables


def holding(*routes):
    masks = {}
    for vrf, prefix in routes:
        key, bit = locate_prefix(vrf, prefix)
        masks[key] = masks.get(key, 0) | 1 << bit
    return Forwarding(Tables(fib={key: make_page({Discard(): mask}) for key, mask in masks.items()}))


def test_tenants_and_address_families_are_separate():
    forwarding = holding(("red", "0.0.0.0/0"), ("", "::/0"))
    found = [forwarding.match(*asked) for asked in (("red", "10.0.0.1"), ("", "10.0.0.1"), ("", "::1"))]
    assert [match and match.prefix for match in found] == ["0.0.0.0/0", None, "::/0"]


@given(st.sets(st.tuples(st.integers(0, 1023), st.integers(20, 32)), min_size=1), st.integers(0, 1023))
def test_the_longest_prefix_wins(prefixes, last_bits):
    networks = {ip_network((0x0A000000 + start, length), strict=False) for start, length in prefixes}
    address = str(IPv4Address(0x0A000000 + last_bits))
    covering = [each for each in networks if ip_address(address) in each]
    longest = max(covering, key=lambda each: each.prefixlen, default=None)
    match = holding(*(("", str(each)) for each in networks)).match("", address)
    assert (match and match.prefix) == (longest and str(longest))
