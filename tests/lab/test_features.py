"""An operator's day on examples/features.yaml: tenants, routes, ports and a pause storm, with real hosts."""

import re

import psutil
import pytest
import yaml

from ddcos.fabric.loader import load_fabric
from tests.lab.direct import direct_lab
from tests.lab.realhosts.programs import require_namespaces, shell_on
from tests.support import EXAMPLES, require, wait_until

FEATURES = EXAMPLES / "features.yaml"
port = load_fabric(FEATURES).host_port
PLAIN = "ncp-1-1:eth20"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Its tests change the intent, each on ports of its own."""
    require_namespaces()
    require("ping")
    with direct_lab(tmp_path_factory.mktemp("features") / "lab", FEATURES) as running:
        yield running


@pytest.fixture(scope="module")
def plain(lab):
    """A real host in no tenant."""
    with shell_on(lab, PLAIN) as shell:
        yield shell


@pytest.fixture(scope="module")
def api(lab):
    with lab.api() as client:
        yield client


@pytest.fixture
def apply(lab, api, tmp_path):
    def add_to_intent(key, *entries, check=True):
        intent = api.get("intent").json()
        intent[key] += entries
        (tmp_path / "intent.yaml").write_text(yaml.safe_dump(intent))
        return lab.ddcos("apply", tmp_path / "intent.yaml", check=check)

    return add_to_intent


def alarms(api, kind):
    return [alarm["resource"] for alarm in api.get("status").json()["alarms"] if alarm["kind"] == kind]


def test_red_reaches_red_and_never_blue(lab):
    assert lab.json("verify")["ok"]
    with shell_on(lab, "ncp-1-1:eth1") as red:
        assert red.reaches(port("ncp-1-2:eth8").ipv4.host, "-W 20")
        assert red.reaches(port("ncp-1-2:eth8").ipv6.host, "-W 20")
        others = [port(end) for end in ("ncp-1-1:eth9", "ncp-1-2:eth9", "ncp-1-3:eth2")]
        addresses = [
            address for each in others for address in (each.ipv4.host, each.ipv6.host, each.ipv4.ncp)
        ]
        pings = "".join(f"ping -c 1 -W 2 {address} & " for address in [*addresses, "10.99.0.1"])
        assert red.run(f"{pings}wait").count(" 0 received") == len(addresses) + 1


def test_lab_hosts_follow_an_apply_with_no_lab_command(api, apply):
    apply("ports", {"select": "ncp-1-3:eth30", "ipv4": "192.0.2.0/31"})
    wait_until(lambda: '"192.0.2.1"' in api.get("show/neighbors?box=ncp-1-3").text)


def test_the_route_and_the_broken_out_ports_work(plain):
    for address in ("10.99.0.7", port("ncp-1-4:eth33/1").ipv4.host, port("ncp-1-4:eth36/2").ipv6.host):
        assert plain.reaches(address, "-W 20"), address


def test_a_live_breakout_loses_no_ping_to_the_next_port(lab, plain, apply, tmp_path):
    with shell_on(lab, "ncp-1-3:eth10") as doomed:
        plain.run(f"ping -i 0.02 -w 200 {port('ncp-1-3:eth11').ipv4.host} >{tmp_path}/pings & pinger=$!")
        wait_until(lambda: "icmp_seq" in plain.attempt(f"cat {tmp_path}/pings")[1])
        apply("ports", {"select": "ncp-1-3:eth10", "breakout": "4x25g"})
        lab.ddcos("lab", "wait")
        assert doomed.process.wait(30) < 0, "a host ends with its port"
    answered = [
        int(n)
        for n in re.findall(
            r"icmp_seq=(\d+) ttl", plain.run(f"kill -INT $pinger; wait; cat {tmp_path}/pings")
        )
    ]
    assert len(answered) > 10
    assert answered == list(range(1, len(answered) + 1))
    result = lab.json("lab", "flow", "ncp-1-3:eth10/[1-4]", "ncp-1-4:eth1", "--packets", 50)
    assert [round(flow["gbps"]) for flow in result["flows"]] == [25] * 4


def test_an_address_moves_to_a_port_of_another_ncp_and_its_real_host_follows(lab, plain, apply):
    moved = port("ncp-1-3:eth12").ipv4
    with shell_on(lab, "ncp-1-4:eth12") as host:
        apply(
            "ports",
            {"select": "ncp-1-3:eth12", "ipv4": "none"},
            {"select": "ncp-1-4:eth12", "ipv4": moved.ncp_interface},
        )

        def echoes():
            return int(host.run("nstat -saz IcmpInEchos").split()[-2])

        wait_until(
            lambda: moved.host_interface in host.run("ip address") and plain.reaches(moved.host) and echoes()
        )


def test_a_route_spreads_flows_over_two_ncps_and_survives_losing_one(lab, plain, apply):
    ways = "ncp-1-3:eth13", "ncp-1-4:eth13"
    apply("routes", {"prefix": "10.98.0.0/24", "via": list(ways)})
    everywhere = "for n in $(seq 16); do ping -c 1 -W 2 10.98.0.$n & done; wait"
    with shell_on(lab, ways[0]) as first, shell_on(lab, ways[1]) as second:
        for host in (first, second):
            host.run("ip route add local 10.98.0.0/24 dev lo")

        def echoes():
            return [int(host.run("nstat -saz IcmpInEchos").split()[-2]) for host in (first, second)]

        def shares():
            """How many of the pings each way took, if all were answered."""
            before = echoes()
            answered = plain.run(everywhere).count(" 1 received")
            return (
                [now - then for now, then in zip(echoes(), before, strict=True)] if answered == 16 else [0, 0]
            )

        wait_until(lambda: all(shares()))
        for lose, restore in (
            (("cut", ways[0]), ("mend", ways[0])),
            (("power", "off", "ncp-1-3"), ("power", "on", "ncp-1-3")),
        ):
            lab.ddcos("lab", *lose)
            wait_until(lambda: shares() == [0, 16])
            lab.ddcos("lab", *restore)
            wait_until(lambda: all(shares()))
    lab.ddcos("lab", "wait")


def test_headroom_follows_a_changed_port_and_an_impossible_cable_is_refused(lab, api, apply):
    def headroom():
        rows = api.get("show/qos?box=ncp-1-4").json()["items"]
        return max(row["value"] for row in rows if row["setting"] == "headroom-bytes")

    before = headroom()
    apply("ports", {"select": "ncp-1-4:eth[2-3]", "cable-length-m": 730})
    refused = apply("ports", {"select": "ncp-1-4:eth[2-30]", "cable-length-m": 90_000}, check=False)
    assert refused.returncode == 1
    assert re.search(r"headroom.*\d,\d{3}", refused.stderr, re.DOTALL)
    # 700 m more, there and back, at 5 ns/m and 200 Gb/s, and a quarter to spare.
    assert headroom() - before == pytest.approx(1.25 * 2 * 700 * 5 * 25, rel=0.05)
    lab.ddcos("lab", "wait")
    result = lab.json("lab", "flow", "ncp-1-4:eth[2-3]", "ncp-1-3:eth1", "--packets", 700)
    assert result["received"] == 1400
    assert all(flow["pause_frames"] for flow in result["flows"])


def test_a_storm_is_one_alarm_spares_other_ports_and_is_released(lab, api):
    stormer = "ncp-1-3:eth20"
    lab.ddcos("lab", "storm", stormer)
    assert wait_until(lambda: alarms(api, "pfc-storm")) == [stormer]
    assert lab.json("lab", "flow", "ncp-1-4:eth20", stormer, "--packets", 600, check=False)["received"] == 0
    (bystander,) = lab.json("lab", "flow", "ncp-1-4:eth20", "ncp-1-3:eth21", "--packets", 200)["flows"]
    assert (bystander["received"], bystander["pause_frames"]) == (200, 0)
    assert bystander["gbps"] > 190
    lab.ddcos("lab", "storm", stormer, "--stop")
    wait_until(lambda: not alarms(api, "pfc-storm"))
    assert lab.json("lab", "flow", "ncp-1-4:eth20", stormer, "--packets", 20)["received"] == 20


def test_roce_with_host_configs_classes_is_lossless_and_with_another_dscp_raises_an_alarm(lab, api):
    classes = re.findall(r"NCCL_IB_TC=(\d+)", lab.ddcos("host-config", "ncp-1-4:eth22").stdout)
    assert len(classes) == 3
    for traffic_class in classes:
        lab.ddcos(
            "lab", "flow", "ncp-1-4:eth22", "ncp-1-3:eth22", "--packets", 5, "--dscp", int(traffic_class) >> 2
        )
    lab.ddcos("lab", "flow", "ncp-1-4:eth23", "ncp-1-3:eth22", "--packets", 5, "--dscp", 0)
    assert wait_until(lambda: alarms(api, "roce-in-lossy-class"), 60) == ["ncp-1-4:eth23"]


def test_after_every_change_the_fabric_still_verifies(lab):
    lab.ddcos("lab", "wait")
    assert lab.json("verify")["findings"] == []


def test_lab_down_returns_only_when_the_real_hosts_have_gone(lab, plain):
    """Last, since it ends the module's lab."""
    plain.run("(trap '' TERM; exec sleep 300) & true")
    _lab, _controller, *keepers = lab.inventory["pids"]
    lab.ddcos("lab", "down")
    assert keepers and not any(map(psutil.pid_exists, keepers))
