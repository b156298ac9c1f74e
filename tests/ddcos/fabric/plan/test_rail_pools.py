import pytest

from ddcos.documents.problems import Malformed
from ddcos.fabric.design.from_gpus import design, platform_pair
from ddcos.hostconfig.server import plan_nics
from tests.ddcos.fabric.intents import planned, refusal

RAIL = {"select": "ncp-1-[1-2]:eth[1-2]", "ipv4-pool": "10.100.0.0/24"}


def addresses(*entries, ports="ncp-1-[1-2]:eth[1-2]"):
    fabric = planned("small", {"ports": list(entries)})
    return [port.ipv4.ncp_interface.removeprefix("10.100.0.") for port in fabric.names.ports([ports])]


def test_ports_take_a_pool_in_the_order_of_their_selector():
    assert addresses(RAIL | {"select": "ncp-1-[2,1]:eth[1-2]"}) == ["4/31", "6/31", "0/31", "2/31"]


def test_a_later_entry_goes_on_in_the_same_pool():
    assert addresses(RAIL, RAIL | {"select": "ncp-1-3:eth1"}, ports="ncp-1-3:eth1") == ["8/31"]


def test_an_address_of_a_ports_own_renumbers_no_other():
    own = {"select": "ncp-1-1:eth2", "ipv4": "192.0.2.0/31"}
    assert addresses(RAIL, own) == ["0/31", "192.0.2.0/31", "4/31", "6/31"]


def test_channels_take_a_pool_in_order():
    assert addresses(RAIL | {"breakout": "2x100g"}, ports="ncp-1-1:eth[1-2]") == [
        "0/31",
        "2/31",
        "4/31",
        "6/31",
    ]


def test_a_later_breakout_renumbers_no_port():
    split = {"select": "ncp-1-1:eth1", "breakout": "2x100g"}
    assert addresses(RAIL, split) == ["0/31", "254/31", "2/31", "4/31", "6/31"]


def test_an_ipv6_pool_needs_none_under_hosts():
    fabric = planned("small", {"ports": [{"select": "ncp-1-1:eth[1-2]", "ipv6-pool": "fd00:1::/64"}]})
    assert fabric.host_port("ncp-1-1:eth2").ipv6.host_interface == "fd00:1::3/127"


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([RAIL | {"ipv4-pool": "10.100.0.0/30"}], "ports[0].ipv4-pool: 4 ports need 8 addresses"),
        ([RAIL | {"ipv4-pool": "127.0.0.0/24"}], "overlaps loopback"),
        ([RAIL | {"ipv4-pool": "10.64.0.4/30", "select": "ncp-1-2:eth1"}], "give the entry another pool"),
        ([RAIL, {"select": "ncp-1-3:eth1", "ipv4-pool": "10.100.0.0/25"}], "give the entry another pool"),
    ],
)
def test_a_pool_that_cannot_be_dealt_is_refused(entries, words):
    assert words in refusal("small", {"ports": entries})


def test_an_entry_has_a_pool_or_an_address():
    assert "remove one" in refusal("small", {"ports": [RAIL | {"ipv4": "none"}]}, Malformed)


def test_a_design_gives_each_rail_a_pool_that_growth_leaves_alone():
    small, large = (design(gpus, 1024, *platform_pair(None, None)) for gpus in (300, 1024))
    assert large.text.count("ipv4-pool") == 1 + 8
    assert large.fabric.host_port("gpu-128:nic3").ipv4.host == "10.103.0.255"
    for port in small.fabric.names.ports(["gpu-[001-038]"]):
        assert large.fabric.host_port(port.host).ipv4 == port.ipv4


def test_a_server_routes_whole_pools_so_that_it_reaches_later_servers():
    fabric = design(64, 1024, *platform_pair(None, None)).fabric
    (nic,) = plan_nics(fabric, [fabric.host_port("gpu-001:nic3")], ["eth0"])
    routes = nic.families[0].routes
    assert min(routes, key=routes.get) == "10.103.0.0/16"
