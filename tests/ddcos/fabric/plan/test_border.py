"""Next hops, discards, BGP peers and shared services, as planned and as a box understands them."""

import pytest

from ddcos.documents.problems import DocumentError
from ddcos.sdk.tables import NO_PORT
from ddcos_agent.core.paths import Route
from ddcos_agent.northbound.configuration import box_config
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.secrets import new_secret
from tests.controller.running import intent, plan

KEYS = ((1, b"k" * 32),)
EDGE = {"select": "ncp-1-1:eth36", "ipv4": "192.0.2.6/29", "ipv6": "2001:db8::1/127"}
TENANTS = [
    {"name": "storage", "ports": "ncp-1-1:eth[1-2]"},
    {"name": "red", "ports": "ncp-1-2:eth[1-2]", "uses": "storage"},
    {"name": "blue", "ports": "ncp-1-2:eth[3-4]", "uses": ["storage"]},
]
STORAGE, RED, BLUE = "ncp-1-1:eth1", "ncp-1-2:eth1", "ncp-1-2:eth3"


def config(fabric, box, **secrets):
    secrets = {name: new_secret(value) for name, value in secrets.items()}
    return box_config(compile_box(fabric, KEYS, box, secrets), fabric.boxes[box].platform)


def statics(fabric, box):
    return {route for part in config(fabric, box).static_routes.values() for route in part}


def peered(*peers, **sections):
    entries = [{"port": "ncp-1-1:eth36", "asn": 65100} | peer for peer in peers]
    return intent(ports=[EDGE], bgp={"asn": 65000, "peers": entries}, **sections)


def refusal(document):
    with pytest.raises(DocumentError) as caught:
        plan(document)
    return str(caught.value)


@pytest.mark.parametrize(
    ("address", "host"), [("172.16.0.1/31", "172.16.0.0"), ("172.16.0.0/31", "172.16.0.1")]
)
def test_the_ncp_may_have_either_address_of_a_31(address, host):
    fabric = plan(intent(ports=[{"select": "ncp-1-1:eth1", "ipv4": address}]))
    assert fabric.host_port("ncp-1-1:eth1").ipv4.host == host


def test_a_named_next_hop_and_a_discard_of_the_same_prefix_both_reach_the_core():
    routes = [
        {"prefix": "10.99.0.0/24", "via": "ncp-1-1:eth36", "next-hop": "192.0.2.1"},
        {"prefix": "10.99.0.0/24", "drop": True},
    ]
    fabric = plan(intent(ports=[EDGE], routes=routes))
    port, discard = fabric.host_port("ncp-1-1:eth36").system_port, Route("", "10.99.0.0/24", NO_PORT)
    assert statics(fabric, "ncp-1-1") == {Route("", "10.99.0.0/24", port, "192.0.2.1"), discard}
    assert statics(fabric, "ncp-1-2") == {discard}


def test_a_discard_goes_only_to_the_ncps_of_its_tenant():
    before = plan(intent(tenants=TENANTS))
    after = plan(intent(tenants=TENANTS, routes=[{"prefix": "10.9.0.0/16", "drop": True, "tenant": "red"}]))
    assert after.boxes_unlike(before) == ["ncp-1-2"]


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ({}, "add 'via: ...', or 'drop: true'"),
        ({"via": "ncp-1-1:eth36", "drop": True}, "remove 'drop' or 'via'"),
        (
            {"via": "ncp-1-1:eth36", "next-hop": "192.0.2.9"},
            "next-hop: 192.0.2.9 is not a host in 192.0.2.0/29",
        ),
        ({"via": "ncp-1-1:eth36", "next-hop": "192.0.2.7"}, "not a host"),
        ({"via": "ncp-1-1:eth36", "next-hop": "192.0.2.6"}, "the NCP's own address"),
        ({"via": "ncp-1-1:eth36", "next-hop": "2001:db8::"}, "not a host"),
        ({"via": "ncp-1-1:eth[35-36]", "next-hop": "192.0.2.1"}, "a next hop is on one port"),
    ],
)
def test_a_route_that_leads_nowhere_is_refused(route, words):
    assert words in refusal(intent(ports=[EDGE], routes=[{"prefix": "10.99.0.0/24"} | route]))


def test_a_peer_becomes_a_session_for_each_family_that_it_names():
    peer = {"import": ["::/0", "0.0.0.0/0"], "announce": "10.64.0.0/14", "secret": "md5", "asn": "AS65100"}
    fabric = plan(peered(peer))
    bgp = config(fabric, "ncp-1-1", md5="open sesame").bgp
    assert (bgp.asn, bgp.protected) == (65000, ("10.64.0.0/14",))
    assert [(each.address, each.imports, each.announces, each.secret) for each in bgp.peers] == [
        ("192.0.2.5", ("0.0.0.0/0",), ("10.64.0.0/14",), b"open sesame"),
        ("2001:db8::", ("::/0",), (), b"open sesame"),
    ]
    assert config(fabric, "ncp-1-2").bgp is None


@pytest.mark.parametrize(
    ("peers", "words"),
    [
        ([{"asn": 65000}], "peers[0].asn: 65000 is the fabric's own"),
        ([{"asn": 23456}], "reserved"),
        ([{"asn": 0}], "out of range"),
        ([{"address": "198.51.100.1"}], "peers[0].address: 198.51.100.1 is not a host"),
        ([{"address": "192.0.2.1", "import": "::/0"}], "carries no ipv6"),
        ([{"port": "ncp-1-1:eth1", "import": "::/0"}], "has no ipv6 address"),
        ([{"port": "ncp-1-1:fab1"}], "no host port"),
        ([{}, {}], "is also bgp.peers[0]"),
        ([{"imports": "10.0.0.0/8"}], "did you mean 'import'"),
    ],
)
def test_a_peer_that_cannot_work_is_refused(peers, words):
    assert words in refusal(peered(*peers))


def test_only_a_users_own_ncps_are_told_what_it_uses():
    fabric = plan(intent(tenants=[*TENANTS, {"name": "green", "ports": "ncp-1-2:eth5", "uses": "default"}]))
    assert config(fabric, "ncp-1-2").uses == {("red", "storage"), ("blue", "storage"), ("green", "")}
    assert not config(fabric, "ncp-1-1").uses


def test_a_tenant_of_hosts_has_all_their_nics():
    ports = [{"select": f"ncp-1-{n}:eth[1-2]", "host": f"gpu-[1-2]:nic{n}"} for n in (1, 2)]
    fabric = plan(intent(ports=ports, tenants=[{"name": "red", "hosts": ["gpu-2"]}]))
    members = [str(port.endpoint) for port in fabric.all_host_ports() if port.tenant]
    assert members == ["ncp-1-1:eth2", "ncp-1-2:eth2"]


@pytest.mark.parametrize(
    ("tenant", "words"),
    [
        ({"uses": "red"}, "cannot use itself"),
        ({"uses": "defualt"}, "'default'"),
        ({"hosts": "ncp-1-1"}, "not a server"),
    ],
)
def test_a_tenant_that_names_the_wrong_thing_is_refused(tenant, words):
    assert words in refusal(intent(tenants=[{"name": "red"} | tenant]))


def shared(*claims):
    """Each claim is a kind, a port and a prefix."""
    return intent(
        tenants=TENANTS,
        ports=[{"select": port, "ipv4": prefix} for kind, port, prefix in claims if kind == "subnet"],
        routes=[{"prefix": prefix, "via": port} for kind, port, prefix in claims if kind == "route"],
        bgp={
            "asn": 1,
            "peers": [
                {"port": port, "asn": 2, "import": each} for kind, port, each in claims if kind == "import"
            ],
        },
    )


@pytest.mark.parametrize(
    "claims",
    [
        [("subnet", RED, "10.9.0.0/31"), ("subnet", STORAGE, "10.9.0.1/31")],
        [("subnet", RED, "10.9.0.1/24"), ("subnet", BLUE, "10.9.0.8/31")],
        [("route", RED, "10.64.0.0/31")],
        [("route", RED, "10.9.0.0/16"), ("route", BLUE, "10.9.0.0/16")],
        [("route", RED, "0.0.0.0/0"), ("import", STORAGE, "0.0.0.0/0")],
        [("import", RED, "10.0.0.0/8"), ("route", BLUE, "10.9.0.0/16")],
        [("import", RED, "10.0.0.0/8"), ("route", STORAGE, "10.9.0.0/16")],
    ],
)
def test_an_overlap_that_makes_the_way_back_ambiguous_is_refused(claims):
    assert "the way back is ambiguous" in refusal(shared(*claims))


@pytest.mark.parametrize(
    "claims",
    [
        [("route", STORAGE, "0.0.0.0/0"), ("route", RED, "10.9.0.0/16")],
        [("import", STORAGE, "0.0.0.0/0"), ("route", RED, "10.9.0.0/16"), ("import", BLUE, "10.8.0.0/16")],
        [("subnet", RED, "10.9.0.0/31"), ("subnet", "ncp-1-1:eth9", "10.9.0.0/31")],
    ],
)
def test_a_covering_route_or_an_overlap_that_never_meets_is_planned(claims):
    assert plan(shared(*claims)).sharing.partners("storage") == {"red", "blue"}


def test_a_peer_is_kept_out_of_the_prefixes_of_tenants_that_its_own_meets():
    tenants = [*TENANTS[:2], {"name": "blue", "ports": BLUE, "uses": ["storage", "default"]}]
    routes = [{"prefix": "10.1.0.0/16", "via": STORAGE}, {"prefix": "10.2.0.0/16", "via": RED}]
    peers = {"import": "0.0.0.0/0"}, {"port": "ncp-1-1:eth2", "import": "10.3.0.0/16"}
    found = config(plan(peered(*peers, tenants=tenants, routes=routes)), "ncp-1-1").bgp.peers
    assert {each.port: each.protected for each in found} == {
        "eth2": (),
        "eth36": ("10.1.0.0/16", "10.3.0.0/16"),
    }
