"""Servers set up as `host-config` says, and what `verify`, `trace` and `lab ping` claim."""

import os

import pytest

from ddcos.fabric.loader import load_fabric
from tests.lab.direct import direct_lab, netconf
from tests.lab.realhosts.programs import require_namespaces, shell_on
from tests.support import missing, require, wait_until

INTENT = """
name: servers
topology:
  ncp: {platform: ncp-36x200g, per-pod: 2}
  ncf: {platform: ncf-96x200g, per-pod: 1}
hosts: {ipv4-pool: 10.64.0.0/14, ipv6-pool: "fd00:64::/48"}
ports:
  - {select: "ncp-1-1:eth[1-4]", host: "gpu-[001-004]:nic0"}
  - {select: "ncp-1-2:eth[1-4]", host: "gpu-[001-004]:nic1"}
  - {select: "ncp-1-2:eth36", host: "edge-1:et1"}
tenants:
  - {name: red, ports: ["ncp-1-[1-2]:eth4"]}
routes:
  - {prefix: 0.0.0.0/0, via: "ncp-1-2:eth36"}
  - {prefix: 10.99.0.0/24, via: "ncp-1-2:eth1"}
"""
ROUTE_ON_BOX = """
<config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0">
  <routing xmlns="urn:ietf:params:xml:ns:yang:ietf-routing"><control-plane-protocols><control-plane-protocol>
    <type>static</type><name>mine</name>
    <static-routes><ipv4 xmlns="urn:ietf:params:xml:ns:yang:ietf-ipv4-unicast-routing"><route>
      <destination-prefix>198.18.0.0/24</destination-prefix>
      <next-hop><next-hop-address>{}</next-hop-address></next-hop>
    </route></ipv4></static-routes>
  </control-plane-protocol></control-plane-protocols></routing>
</config>
"""
RAILS = ("nic0", "nic1")
both_versions = pytest.mark.parametrize("version", [4, 6])


@pytest.fixture(scope="module")
def intent(tmp_path_factory):
    path = tmp_path_factory.mktemp("intent") / "servers.yaml"
    path.write_text(INTENT)
    return path


@pytest.fixture(scope="module")
def address(intent):
    plan = load_fabric(intent)
    return lambda nic, version=4: getattr(plan.host_port(nic), f"ipv{version}").host


@pytest.fixture(scope="module")
def lab(tmp_path_factory, intent):
    require_namespaces()
    require("ping")
    require("sysctl")
    with direct_lab(tmp_path_factory.mktemp("servers") / "lab", intent) as running:
        yield running


@pytest.fixture(scope="module")
def script(lab, tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "gpu-001.sh"
    path.write_text(lab.ddcos("host-config", "gpu-001").stdout)
    return path


@pytest.fixture(scope="module")
def server(lab, script):
    """Set up by the printed script alone."""
    with shell_on(lab, "gpu-001", "--bare") as shell:
        assert "inet" not in shell.run("ip address show nic0; ip address show nic1")
        # The NCPs still know the lab hosts' MACs, so the script has to introduce these.
        shell.run("ip link set nic0 address 02:00:00:00:01:00; ip link set nic1 address 02:00:00:00:01:01")
        shell.run(f"sh {script}")
        lab.ddcos("lab", "wait")
        yield shell


@pytest.fixture(scope="module")
def peer(lab):
    with shell_on(lab, "gpu-002") as shell:
        yield shell


@pytest.fixture(scope="module")
def networkd(lab, tmp_path_factory):
    """Set up by Debian's netplan and systemd-networkd, which have an /etc and a /run of their own."""
    daemon = "/lib/systemd/systemd-networkd"
    if os.geteuid() or not os.path.exists(daemon):
        missing("this test needs systemd-networkd, which changes its user and so needs root")
    require("netplan")
    folder = tmp_path_factory.mktemp("netplan")
    (folder / "60-ddcos.yaml").write_text(lab.ddcos("host-config", "gpu-003", "--format", "netplan").stdout)
    (folder / "start.sh").write_text(f"""
        mount -t tmpfs none /run
        mkdir -p /run/systemd/netif /run/etc/netplan /run/etc/systemd
        chown systemd-network: /run/systemd/netif
        cp /etc/passwd /etc/group /run/etc
        mount --bind /run/etc /etc
        # Then networkd does not wait for udev.
        mount -o remount,bind,ro /sys
        cp {folder}/60-ddcos.yaml /etc/netplan
        # No init runs here, so its part is done below.
        sed -n 's/^#: //p' /etc/netplan/60-ddcos.yaml | grep -vE '^(systemctl|netplan apply)' | sh
        /usr/lib/netplan/generate
        exec {daemon}
    """)
    with shell_on(lab, "gpu-003", "--bare") as shell:
        shell.run(f"unshare --mount --propagation private sh -e {folder}/start.sh >{folder}/log 2>&1 & true")
        wait_until(lambda: shell.attempt("ip -4 route; ip -6 route")[1].count("proto static") == 12)
        yield shell


def await_hosts(lab):
    wait_until(lambda: lab.json("verify", check=False)["host_ports"] == 72)
    lab.ddcos("lab", "wait")


def drops(lab):
    return {name: box["drops"] for name, box in lab.json("lab", "tables", "--all").items()}


def every_path_works(server, address, own="gpu-001"):
    """From each rail to each, by address and by device, with frames of the whole MTU."""
    lines = [
        f"ping -q -c 1 -W 20 -M do -s 8950 -I {source} {address(f'gpu-002:{far}', version)}"
        for version in (4, 6)
        for near in RAILS
        for source in (near, address(f"{own}:{near}", version))
        for far in RAILS
    ]
    server.run(" && ".join(lines))


def test_a_server_set_up_by_host_config_sends_on_both_rails_with_no_drop(lab, server, peer, address):
    before = drops(lab)
    every_path_works(server, address)
    assert drops(lab) == before


def test_a_server_set_up_by_netplan_sends_on_both_rails_with_no_drop(lab, networkd, peer, address):
    await_hosts(lab)
    before = drops(lab)
    every_path_works(networkd, address, "gpu-003")
    assert drops(lab) == before
    assert len(networkd.json("ip -j neigh show nud permanent")) == 4


def test_without_its_rules_the_same_server_is_dropped(lab, server, peer, address, script):
    server.run(f"ip rule del from {address('gpu-001:nic1')}")
    assert not server.reaches(address("gpu-002:nic0"), f"-W 0.2 -I {address('gpu-001:nic1')}")
    assert drops(lab)["ncp-1-1"]["source-address"] == 1
    server.run(f"sh {script}")


@both_versions
def test_a_program_that_names_no_source_stays_on_its_destinations_rail(server, address, version):
    for rail in RAILS:
        (route,) = server.json(f"ip -j route get {address(f'gpu-003:{rail}', version)}")
        assert (route["dev"], route["prefsrc"]) == (rail, address(f"gpu-001:{rail}", version))


def test_a_prefix_that_is_routed_to_one_nic_answers_on_that_nic(server, peer):
    server.run("ip address add 10.99.0.7/32 dev lo")
    assert peer.reaches("10.99.0.7", "-W 20 -I nic0")


def test_a_border_does_not_send_its_own_side_back_to_the_fabric(lab, address):
    with shell_on(lab, "edge-1") as border:
        border.run("ip link add uplink up type veth peer name far && ip link set far up")
        border.run("ip route add default dev uplink")
        targets = ("203.0.113.1", address("gpu-002:nic0"))
        ways = [border.json(f"ip -j route get {each} from {address('edge-1')}")[0]["dev"] for each in targets]
    assert ways == ["uplink", "eth0"]


def test_one_nic_of_a_running_server_is_that_server(lab, peer):
    space = lab.ddcos("lab", "exec", "gpu-002:nic1", "readlink", "/proc/self/ns/net").stdout
    assert space.strip() == peer.run("readlink /proc/self/ns/net").strip()


def test_the_script_changes_nothing_when_it_is_run_again(server, script):
    state = "for v in 4 6; do ip -$v rule; ip -$v route show table all; ip -$v neigh show nud permanent; done"
    before = server.run(state)
    server.run(f"sh {script}")
    assert sorted(server.run(state).splitlines()) == sorted(before.splitlines())


def test_the_management_networks_default_route_stays(server, script, address):
    server.run("ip link add mgmt up type veth peer name far && ip link set far up")
    server.run("ip address add 192.0.2.2/24 dev mgmt && ip route add default via 192.0.2.1 metric 1024")
    server.run(f"sh {script}")
    ways = [server.json(f"ip -j route get {each}")[0]["dev"] for each in ("203.0.113.1", address("edge-1"))]
    server.run("ip link del mgmt")
    assert ways == ["mgmt", "nic0"]


@both_versions
def test_a_dead_rails_address_never_leaves_by_the_other(lab, server, address, version):
    target = address("gpu-003:nic0", version)
    lab.ddcos("lab", "cut", "ncp-1-1:eth1")
    try:
        wait_until(lambda: server.json(f"ip -j route get {target}")[0]["dev"] == "nic1")
        assert server.reaches(target, "-W 20")
        assert server.attempt(f"ip route get {target} from {address('gpu-001:nic0', version)}")[0] != 0
    finally:
        lab.ddcos("lab", "mend", "ncp-1-1:eth1")
    wait_until(lambda: server.reaches(target, f"-I {address('gpu-001:nic0', version)}"))


def test_hosts_keep_their_gateways_while_the_agents_are_away(lab, server, peer, address):
    await_hosts(lab)
    lab.ddcos("lab", "stop", "agent", "ncp-1-1", "ncp-1-2")
    try:
        for host in (server, peer):
            # As if all that Linux had learned had aged out.
            host.run("ip -4 neigh flush all; ip -6 neigh flush all")
        every_path_works(server, address)
    finally:
        lab.ddcos("lab", "start", "agent", "ncp-1-1", "ncp-1-2")
        lab.ddcos("lab", "wait")


def test_verify_counts_the_ports_that_are_up_and_names_the_others(lab):
    lab.ddcos("lab", "cut", "ncp-1-1:eth4", "ncp-1-2:eth36")
    lab.ddcos("lab", "wait")
    try:
        text = lab.ddcos("verify").stdout
    finally:
        lab.ddcos("lab", "mend", "ncp-1-1:eth4", "ncp-1-2:eth36")
        lab.ddcos("lab", "wait")
    assert "each of 70 host ports reaches" in text
    assert "2 ports, ncp-1-1:eth4 ncp-1-2:eth36 (gpu-004:nic0, edge-1:et1)" in text
    assert "no next hop answers: 0.0.0.0/0" in text


@pytest.mark.parametrize("command", ["trace", "lab ping"])
@pytest.mark.parametrize("target", ["gpu-004:nic0", "10.64.0.7"])
def test_a_packet_that_the_default_route_takes_to_the_border_is_not_delivered(lab, command, target):
    done = lab.ddcos(*command.split(), "ncp-1-1:eth9", target, check=False)
    assert done.returncode == 1 and "Delivered" not in done.stdout
    assert "ncp-1-2:eth36" in done.stdout


@pytest.mark.parametrize("command", ["trace", "lab ping"])
def test_two_servers_are_tried_rail_by_rail(lab, address, command):
    pairs = lab.json(*command.split(), "gpu-002", "gpu-001")["pairs"]
    assert [(pair["source"], pair["address"]) for pair in pairs] == [
        ("ncp-1-1:eth2", address("gpu-001:nic0")),
        ("ncp-1-2:eth2", address("gpu-001:nic1")),
    ]


def test_a_border_does_not_answer_a_real_host_for_another_tenant(peer, address):
    assert peer.reaches("203.0.113.1", "-W 20")
    assert not peer.reaches(address("gpu-004:nic0"), "-W 0.3")


def test_trace_and_ping_agree_on_a_route_that_was_set_on_a_box(lab, address):
    with netconf(lab.inventory, "ncp-1-2") as box:
        box.edit_config(target="running", config=ROUTE_ON_BOX.format(address("ncp-1-2:eth9")))
    lab.ddcos("lab", "wait")
    traced, pinged = (lab.json(*each.split(), "ncp-1-1:eth9", "198.18.0.5") for each in ("trace", "lab ping"))
    assert (traced["verdict"], traced["ends_at"]) == ("handed-on", ["ncp-1-2:eth9"])
    assert (pinged["received"], pinged["pairs"][0]["ends_at"]) == (5, {"ncp-1-2:eth9": 5})


def test_a_server_needs_no_new_set_up_in_another_tenant(lab, networkd, peer, address):
    lab.ddcos("tenant", "set", "job", "ncp-1-[1-2]:eth[2-3]")
    lab.ddcos("lab", "wait")
    every_path_works(networkd, address, "gpu-003")
    lab.ddcos("tenant", "remove", "job")


def test_a_server_needs_no_new_set_up_when_its_ncp_is_replaced(lab, server, peer, address):
    lab.ddcos("lab", "replace", "ncp-1-1", "--serial", "FX0042")
    lab.ddcos("replace", "ncp-1-1", "--serial", "FX0042")
    await_hosts(lab)
    every_path_works(server, address)


def test_the_script_takes_an_earlier_address_away_and_leaves_the_owners(lab, server, script):
    server.run("ip address add 198.51.100.1/32 dev nic0")
    lab.ddcos("port", "set", "ncp-1-1:eth1", "ipv4=172.16.0.1/29")
    script.write_text(lab.ddcos("host-config", "gpu-001").stdout)
    server.run(f"sh {script}")
    (link,) = server.json("ip -4 -j address show nic0")
    assert {each["local"] for each in link["addr_info"]} == {"172.16.0.2", "198.51.100.1"}
    assert server.reaches("172.16.0.1", "-W 20")
