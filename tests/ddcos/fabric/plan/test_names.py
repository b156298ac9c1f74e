import pytest

from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import Endpoint
from tests.ddcos.fabric.intents import planned, refusal

SERVERS = [
    {"select": "ncp-1-1:eth[1-8]", "host": "gpu-[001-008]:nic0"},
    {"select": "ncp-1-2:eth[1-8]", "host": "gpu-[001-008]:nic1"},
    {"select": "ncp-1-3:eth[1-3]", "host": "Store-1.example.net:p0, db.east:p0, db.west:p0"},
    {"select": "ncp-1-3:eth4", "host": "old rack 4"},
    {"select": "ncp-1-3:eth5", "host": "spine-1-1:Ethernet 1"},
    {"select": "ncp-1-4:eth1", "breakout": "2x100g"},
]


@pytest.fixture(scope="module")
def names():
    return planned("small", {"ports": SERVERS}).names


def ends(ports):
    return " ".join(str(port.endpoint).removeprefix("ncp-1-") for port in ports)


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("gpu-[003-004],gpu-007", "1:eth3 2:eth3 1:eth4 2:eth4 1:eth7 2:eth7"),
        ("GPU-001:NIC1", "2:eth1"),
        ("gpu-[001-002]:nic[0-1] gpu-001", "1:eth1 2:eth1 1:eth2 2:eth2"),
        ("gpu-002.example.net:nic0", "1:eth2"),
        ("store-1,ncp-1-4:eth[1-2]", "3:eth1 4:eth1/1 4:eth1/2 4:eth2"),
        ("gpu-001.example.net,gpu-002.example.net", "1:eth1 2:eth1 1:eth2 2:eth2"),
        ("db.west", "3:eth3"),
        ("old rack 4", "3:eth4"),
        ("spine-1-1:Ethernet 1", "3:eth5"),
    ],
)
def test_a_selector_gives_its_host_ports_in_order(names, selector, expected):
    assert ends(names.ports([selector])) == expected


def test_an_ncp_stands_for_its_host_ports(names):
    assert len(names.ports(["ncp-1-4"])) == 37


@pytest.mark.parametrize(
    ("method", "argument", "cause"),
    [
        ("ports", ["gpu-0001"], "did you mean 'gpu-001'"),
        ("ports", ["10.64.0.1"], "not its address"),
        ("ports", ["fd00::1"], "not its address"),
        ("ports", ["gpu-001:nic7"], "that server has gpu-001:nic0, gpu-001:nic1"),
        ("ports", ["db"], "could be db.east, db.west"),
        ("ports", ["store-1.other.net"], "no port has a host called"),
        ("ports", ["ncp-1-9:eth1"], "there is no box"),
        ("ports", ["ncf-1-1"], "has no host ports"),
        ("ports", ["ncp-1-1:fab1"], "has no host port"),
        ("ports", [""], "is not an endpoint"),
        ("port", "gpu-001", "has 2 ports; name one, such as gpu-001:nic0"),
        ("end", "ncp-1-1:fab[1-2]", "has 2 ports"),
        ("boxes", ["gpu-001"], "not a box; it is on ncp-1-1, ncp-1-2"),
        ("boxes", ["leaf"], "there is no box"),
        ("box", "ncf-1-[1-2]", "is 2 boxes"),
    ],
)
def test_a_name_that_does_not_fit_is_told_why(names, method, argument, cause):
    with pytest.raises(Malformed, match=cause):
        getattr(names, method)(argument)


def test_a_selection_keeps_the_kinds_apart(names):
    chosen = names.select(["ncf-1-1,ncp-1-4:fab2", "gpu-001:nic1,ncp-1-3:eth9"])
    assert (chosen.boxes, chosen.fabric_ports) == (("ncf-1-1",), (Endpoint("ncp-1-4", "fab2"),))
    assert (ends(chosen.host_ports), ends(chosen.by_host)) == ("2:eth1 3:eth9", "2:eth1")
    assert chosen.boxes_touched == ("ncf-1-1", "ncp-1-2", "ncp-1-3", "ncp-1-4")


def test_a_port_leads_to_all_the_ports_of_its_server(names):
    assert ends(names.server_ports(names.port("ncp-1-2:eth5"))) == "1:eth5 2:eth5"
    assert ends(names.server_ports(names.port("ncp-1-2:eth30"))) == "2:eth30"


def test_pinning_replaces_servers_and_keeps_ranges(names):
    assert names.pinned(["NCP-1-4:eth[1-8],gpu-002"]) == ["ncp-1-4:eth[1-8]", "ncp-1-1:eth2", "ncp-1-2:eth2"]


def test_a_heard_name_never_replaces_the_intents(names):
    heard = {Endpoint("ncp-1-1", "eth1"): "login", Endpoint("ncp-1-1", "eth20"): "login.example.net"}
    assert ends(names.with_heard(heard.get).ports(["login"])) == "1:eth20"


def test_the_intents_own_keys_take_servers_and_lists():
    fabric = planned(
        "small",
        {
            "ports": [*SERVERS, {"select": "gpu-001,store-1", "speed": "100g", "mtu": 4200}],
            "tenants": [{"name": "red", "ports": "gpu-[001-002],ncp-1-3:eth9"}],
            "routes": [{"prefix": "0.0.0.0/0", "via": "gpu-002"}],
            "drained": "ncf-1-2,ncp-1-1:fab1",
        },
    )
    ports = list(fabric.all_host_ports())
    assert ends(port for port in ports if port.wire[:2] == (100, 4200)) == "1:eth1 2:eth1 3:eth1"
    assert ends(port for port in ports if port.tenant == "red") == "1:eth1 1:eth2 2:eth1 2:eth2 3:eth9"
    assert [route.port for box in ("ncp-1-1", "ncp-1-2") for route in fabric.routes(box)] == ["eth2", "eth2"]
    assert (fabric.drained_boxes, fabric.drained_links) == ({"ncf-1-2"}, {("ncp-1-1", "fab1")})


def test_an_entry_cannot_select_a_server_that_only_a_later_one_names():
    message = refusal("small", {"ports": [{"select": "gpu-001", "mtu": 4200}, *SERVERS]}, Malformed)
    assert "ports[0].select: no port has a host called 'gpu-001'" in message


def test_a_server_typed_without_its_zeros_is_offered_that_server():
    names = planned("small", {"ports": [{"select": "ncp-1-1:eth[1-12]", "host": "dgx[01-12]"}]}).names
    with pytest.raises(Malformed, match="did you mean 'dgx01'"):
        names.ports(["dgx1"])
