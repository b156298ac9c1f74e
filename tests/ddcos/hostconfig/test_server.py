import shlex
import subprocess
from ipaddress import ip_address, ip_network

import pytest
import yaml

from ddcos.base.errors import BadInput
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.hostconfig import netplan, shell
from ddcos.hostconfig.server import interface_names, plan_nics, server_ports
from tests.support import require

RAILS = [
    {"select": "ncp-1-1:eth[1-4]", "host": "gpu-[001-004]:nic0"},
    {"select": "ncp-1-2:eth[1-4]", "host": "gpu-[001-004]:nic1"},
]


def fabric(*ports, **keys):
    topology = {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 2},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 1},
    }
    document = {"name": "servers", "topology": topology, "hosts": {"ipv4-pool": "10.64.0.0/14"}}
    return Fabric(parse_intent({**document, "ports": [*RAILS, *ports], **keys}))


def nics(plan, host="gpu-001", interface="eth0"):
    ports = server_ports(plan.names, host)
    return plan_nics(plan, ports, interface_names(ports, interface))


@pytest.mark.parametrize(
    ("host", "given", "names"),
    [
        ("gpu-001", "eth0", ["nic0", "nic1"]),
        ("gpu-001", "ens1, ens2", ["ens1", "ens2"]),
        ("gpu-001", "ens[1-2]np0", ["ens1np0", "ens2np0"]),
        ("gpu-001", "nic1=ens2", ["nic0", "ens2"]),
        ("gpu-001:nic1", "eth0", ["eth0"]),
        ("ncp-1-[1-2]:eth9", "eth0", ["eth0", "eth1"]),
    ],
)
def test_interfaces_are_named(host, given, names):
    assert [nic.interface for nic in nics(fabric(), host, given)] == names


@pytest.mark.parametrize(
    ("host", "given", "words"),
    [
        ("gpu-001", "ens1", "1 interface name for 2 NICs"),
        ("gpu-001", "a,a", "two NICs are called a"),
        ("gpu-001", "nic7=a", "the NICs are nic0, nic1"),
        ("gpu-001:nic0", "a;b", "not a NIC's name"),
        ("gpu-001:nic0", "lo", "not a NIC's name"),
        ("gpu-[001-002]", "eth0", "is 2 servers"),
        ("ncp-1-1", "eth0", "is a box"),
    ],
)
def test_a_mistake_is_named(host, given, words):
    with pytest.raises(BadInput, match=words):
        nics(fabric(), host, given)


def test_a_nic_alone_is_set_up_as_it_is_with_its_server():
    plan = fabric()
    assert nics(plan, "gpu-001:nic1", "nic1") == nics(plan)[1:]


def test_a_server_is_set_up_alike_in_any_tenant():
    tenants = [{"name": "job", "ports": ["ncp-1-[1-2]:eth[1-2]"]}]
    inside, outside = fabric(tenants=tenants), fabric()
    assert shell.script(inside.qos, nics(inside)) == shell.script(outside.qos, nics(outside))


def test_nics_in_two_tenants_each_carry_their_own():
    plan = fabric(tenants=[{"name": "red", "ports": ["ncp-1-2:eth1", "ncp-1-1:eth3"]}])
    routes = [
        (ip_network(prefix), metric, nic.port.tenant)
        for nic in nics(plan)
        for prefix, metric in nic.families[0].routes.items()
    ]
    for port in plan.all_host_ports():
        matching = (route for route in routes if ip_address(port.ipv4.host) in route[0])
        assert min(matching, key=lambda route: (-route[0].prefixlen, route[1]))[2] == port.tenant


def test_the_intents_text_never_becomes_a_command_or_a_key():
    plan = fabric({"select": "ncp-1-[1-2]:eth9", "host": "odd:$(date)\u2028network"})
    found = nics(plan, "odd")
    assert "date" not in "".join(shlex.split(shell.script(plan.qos, found), comments=True))
    document = yaml.safe_load(netplan.files(plan.qos, found)[netplan.NETPLAN_FILE])
    assert list(document["network"]["ethernets"]) == ["eth0", "eth1"]


@pytest.mark.parametrize(("profile", "tos"), [("roce", 106), ("pfc-only", 104), ("moe", 74)])
def test_rdma_cm_is_put_in_a_lossless_class_on_each_nics_own_device(profile, tos):
    plan = fabric(qos={"profile": profile})
    script = shell.script(plan.qos, nics(plan))
    for name in ("nic0", "nic1"):
        assert f'cma_roce_tos -d "$(ls /sys/class/net/{name}/device/infiniband)" -t {tos} ' in script


@pytest.mark.parametrize("profile", ["roce", "moe"])
def test_the_nic_pauses_exactly_the_dscps_that_the_ncp_does(profile):
    plan = fabric(qos={"profile": profile})
    priorities = {dscp: dscp // 8 for dscp in range(64)}
    for word in shell.script(plan.qos, nics(plan)).split():
        if word.startswith("set,"):
            dscp, priority = map(int, word.split(",")[1:])
            priorities[dscp] = priority
    lossless = [each for each in plan.qos.classes if each.lossless]
    paused = {dscp: each for dscp, each in priorities.items() if each in {c.index for c in lossless}}
    assert paused == {dscp: each.index for each in lossless for dscp in each.dscp}


def test_netplan_takes_wide_subnets_routed_prefixes_and_odd_names(tmp_path):
    plan = fabric(
        {"select": "ncp-1-1:eth1", "ipv4": "192.0.2.1/24", "ipv6": "2001:db8::1/64"},
        routes=[{"prefix": "10.99.0.0/24", "via": "ncp-1-2:eth1"}],
    )
    for path, text in netplan.files(plan.qos, nics(plan, interface="rail-0,ens1.7")).items():
        file = tmp_path / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o600)
    done = subprocess.run(
        [require("netplan"), "generate", "--root-dir", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    made = {each.name: each.read_text() for each in tmp_path.glob("run/systemd/network/*.network")}
    assert {f"{name}.d" for name in made} == {each.name for each in tmp_path.glob("etc/systemd/network/*")}
    assert "From=10.99.0.0/24" in made["10-netplan-ens1.7.network"]
    assert "Destination=192.0.2.0/24\nScope=link" in made["10-netplan-rail-0.network"]
