"""An operator's routes on examples/border.yaml, from the command line. Its chips learn reachability."""

import sys
import time

import pytest

from tests.lab.direct import direct_lab, netconf
from tests.lab.realhosts.programs import require_namespaces, shell_on
from tests.support import EXAMPLES, require, wait_until

EDGE_1, EDGE_2 = "ncp-1-3:eth36", "ncp-1-4:eth36"
PLAIN = "ncp-1-1:eth20"
OUTSIDE = "198.51.100.7"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Both edges give a default route, and the first a better way to 198.51.100.0/24."""
    folder = tmp_path_factory.mktemp("border") / "lab"
    with direct_lab(folder, EXAMPLES / "border.yaml", "--learning-chips") as running:
        running.ddcos("lab", "announce", EDGE_1, "0.0.0.0/0", "198.51.100.0/24", "203.0.113.0/24")
        running.ddcos("lab", "announce", EDGE_2, "0.0.0.0/0")
        running.ddcos("lab", "announce", EDGE_2, "198.51.100.0/24", "--prepend", 1)
        running.ddcos("lab", "wait")
        yield running


def routes(lab, prefix, *options, tenant=None):
    rows = lab.json("show", "routes", "ncp-1-1", "--prefix", prefix, *options)
    return [row for row in rows if row["tenant"] == tenant]


def exits(lab, address):
    return [row["egress"] for row in routes(lab, address)]


def alarms(lab, kind):
    return [alarm["resource"] for alarm in lab.json("show", "alarms") if alarm["kind"] == kind]


def answered(lab, source, destination):
    done = lab.ddcos("lab", "ping", source, destination, "-c", 1, check=False)
    assert done.returncode < 2, done.stderr
    return done.returncode == 0


def ends_at(lab, address):
    """Where a ping that is answered leaves the fabric."""
    return list(lab.json("lab", "ping", PLAIN, address, "-c", 1)["pairs"][0]["ends_at"])


def test_the_sessions_are_shown_with_their_counts(lab):
    assert [
        (row["box"], row["port"], row["peer"], row["asn"], row["state"], row["received"], row["accepted"])
        for row in lab.json("show", "bgp")
    ] == [
        ("ncp-1-3", "eth36", "192.0.2.0", 65100, "established", 3, 3),
        ("ncp-1-4", "eth36", "192.0.2.2", 65100, "established", 2, 2),
    ]


def test_a_route_says_why_it_won_and_all_adds_the_loser(lab):
    found = [(r["egress"], r["protocol"], r["active"], r["reason"]) for r in routes(lab, OUTSIDE, "--all")]
    assert found == [
        (EDGE_1, "bgp", True, "shorter AS path"),
        (EDGE_2, "bgp", False, "lost: shorter AS path"),
    ]
    assert exits(lab, OUTSIDE) == [EDGE_1]
    assert "(bgp: shorter AS path)" in lab.ddcos("trace", PLAIN, OUTSIDE).stdout


def test_the_whole_fabric_lists_each_route_on_its_own_ncp(lab):
    rows = [row for row in lab.json("show", "routes") if row["protocol"] == "bgp"]
    assert sorted((row["box"], row["prefix"], row["egress"]) for row in rows) == [
        ("ncp-1-3", "0.0.0.0/0", EDGE_1),
        ("ncp-1-3", "10.64.0.0/14", "drop"),
        ("ncp-1-3", "198.51.100.0/24", EDGE_1),
        ("ncp-1-3", "203.0.113.0/24", EDGE_1),
        ("ncp-1-4", "0.0.0.0/0", EDGE_2),
    ]


def test_the_rib_is_read_over_netconf_by_prefix(lab):
    route = "<table><name>default</name><route><prefix>198.51.100.0/24</prefix></route></table>"
    with netconf(lab.inventory, "ncp-1-2") as session:
        reply = session.get(("subtree", f'<rib xmlns="urn:ddcos:ddcos-rib">{route}</rib>')).data_xml
    assert reply.count("<path>") == 2 and "<reason>shorter AS path</reason>" in reply


@pytest.mark.parametrize(("prefix", "words"), [("10.1.2.3/24", "10.1.2.0/24"), ("edge", "no prefix")])
def test_a_bad_prefix_is_refused(lab, prefix, words):
    done = lab.ddcos("show", "routes", "--prefix", prefix, check=False)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize(
    ("source", "destination", "reaches"),
    [
        ("gpu-1", "store-1", True),
        ("store-2", "gpu-3", True),
        ("gpu-1", OUTSIDE, True),
        ("gpu-1", "gpu-3", False),
        ("gpu-3", OUTSIDE, False),
    ],
)
def test_trace_and_ping_agree_on_who_is_reached(lab, source, destination, reaches):
    assert answered(lab, source, destination) == reaches
    assert (lab.ddcos("trace", source, destination, check=False).returncode == 0) == reaches


def test_verify_names_learned_routes_that_a_chip_has_lost(lab):
    assert lab.json("verify")["verdict"] == "ok"
    lab.ddcos("lab", "corrupt", "ncp-1-1", "routes", "ncp-1-3")
    try:
        done = lab.ddcos("verify", check=False)
        assert done.returncode == 1
        assert f"ncp-1-1: fib 0.0.0.0/0: is missing; it should lead to 192.0.2.0 on {EDGE_1}" in done.stdout
        assert routes(lab, "203.0.113.0/24", "--all")[0]["reason"] == "chosen, but the chip does not hold it"
    finally:
        lab.ddcos("lab", "stop", "agent", "ncp-1-1")
        lab.ddcos("lab", "start", "agent", "ncp-1-1")
        lab.ddcos("lab", "wait")


def test_a_drain_foresees_the_sessions_and_routes_that_it_loses(lab):
    seen = lab.json("drain", "ncp-1-3", "--dry-run")
    assert [each["port"] for each in seen["sessions_lost"]] == [EDGE_1]
    assert (seen["routes_moved"], seen["routes_unreachable"]) == (2, 0)
    assert seen["lost_routes"] == [{"tenant": None, "prefix": "203.0.113.0/24", "falls_back_to": "0.0.0.0/0"}]
    assert "3 routes would have no way left" in lab.ddcos("drain", "ncp-1-[3-4]", check=False).stderr


def test_a_drain_counts_its_routes_in_good_english(lab):
    said = lab.ddcos("drain", "ncp-1-3", "--dry-run").stdout
    assert "Routes: 2 keep another next hop, 1 falls back to a shorter route, and 0 have no way left." in said


@pytest.mark.parametrize("how", [(), ("--direct",)], ids=["controller", "direct"])
def test_a_border_carries_traffic_as_soon_as_its_undrain_returns(lab, how):
    lab.ddcos("drain", "ncp-1-3", "--force", *how)
    assert ends_at(lab, OUTSIDE) == [EDGE_2]
    assert lab.json("undrain", "ncp-1-3", *how)["warnings"] == []
    assert ends_at(lab, OUTSIDE) == [EDGE_1]


def test_a_drop_route_drops_and_is_no_fault(lab):
    source = "ncp-1-1:eth21"
    lab.ddcos("route", "set", "10.50.0.0/16", "--drop")
    wait_until(lambda: exits(lab, "10.50.0.1") == ["drop"])
    assert not answered(lab, source, "10.50.0.1")
    assert "on purpose" in lab.ddcos("trace", source, "10.50.0.1", check=False).stdout
    found = lab.json("diagnose", source)
    assert "discard-route" in [each["reason"] for each in found["drops"]]
    assert [each for each in found["findings"] if each["resource"] == source] == []


def test_a_shorter_route_takes_over_from_one_whose_port_is_cut(lab):
    wide, narrow = "ncp-1-2:eth10", "ncp-1-3:eth10"
    lab.ddcos("route", "set", "10.99.0.0/16", wide)
    lab.ddcos("route", "set", "10.99.1.0/24", narrow)
    wait_until(lambda: exits(lab, "10.99.1.7") == [narrow])
    lab.ddcos("lab", "cut", narrow)
    lab.ddcos("lab", "wait")
    assert ends_at(lab, "10.99.1.7") == [wide]
    assert (
        "10.99.1.0/24 is not used, since its next hop is down"
        in lab.ddcos("trace", PLAIN, "10.99.1.7").stdout
    )
    verdict = lab.json("verify")
    assert (verdict["findings"], verdict["dead_routes"]) == ([], ["10.99.1.0/24"])
    lab.ddcos("lab", "mend", narrow)


def test_an_ncp_takes_the_odd_address_of_a_31_and_a_next_hop_the_first_of_a_29(lab):
    odd, wide = "ncp-1-2:eth11", "ncp-1-2:eth12"
    lab.ddcos("port", "set", odd, "ipv4=172.16.0.1/31")
    lab.ddcos("port", "set", wide, "ipv4=172.16.1.6/29")
    lab.ddcos("route", "set", "10.98.0.0/16", wide, "--next-hop", "172.16.1.1")
    wait_until(lambda: [row["via"] for row in routes(lab, "10.98.0.7")] == ["172.16.1.1"])
    for address, end in (("172.16.0.0", odd), ("10.98.0.7", wide)):
        assert ends_at(lab, address) == [end]


def test_a_next_hop_that_hangs_leaves_with_an_alarm_and_a_diagnosis(lab):
    require_namespaces()
    sound, hung = "ncp-1-2:eth13", "ncp-1-3:eth13"
    lab.ddcos("route", "set", "10.97.0.0/16", sound, hung)
    with shell_on(lab, hung) as host:
        wait_until(lambda: exits(lab, "10.97.0.1") == [sound, hung])
        host.run("ip address flush scope global")
        wait_until(lambda: alarms(lab, "next-hop-down") == [hung])
        assert exits(lab, "10.97.0.1") == [sound]
        assert "next-hop-down" in [each["cause"] for each in lab.json("diagnose", hung)["findings"]]
    lab.ddcos("route", "remove", "10.97.0.0/16")


def test_a_real_host_is_told_of_a_closed_port_and_of_an_unknown_network(lab):
    require_namespaces()
    (port,) = lab.json("show", "ports", "gpu-4")
    gateway = port["addresses"][0].partition("/")[0]
    probe = f"s = socket.socket(type=2); s.settimeout(20); s.connect(('{gateway}', 33434)); s.send(b'x')"
    with shell_on(lab, "gpu-4") as host:
        said = host.attempt(f'{sys.executable} -c "import socket; {probe}; s.recv(1)"')[1]
        assert "ConnectionRefusedError" in said
        assert "Destination Net Unreachable" in host.attempt(f"{require('ping')} -c 1 -W 20 {OUTSIDE}")[1]


def test_verify_agrees_that_a_users_route_comes_before_the_drop_of_what_is_announced(lab):
    lab.ddcos("route", "set", "10.64.0.0/14", "gpu-2")
    wait_until(lambda: exits(lab, "10.64.0.0/14") == ["ncp-1-1:eth2"])
    assert lab.json("verify")["findings"] == []
    lab.ddcos("route", "remove", "10.64.0.0/14", "--tenant", "research")


def test_a_closed_session_is_an_alarm_and_a_diagnosis(lab):
    lab.ddcos("lab", "announce", EDGE_2, "--stop")
    wait_until(lambda: alarms(lab, "bgp-down") == [EDGE_2])
    assert "bgp-down" in [each["cause"] for each in lab.json("diagnose", EDGE_2)["findings"]]
    lab.ddcos("lab", "announce", EDGE_2, "0.0.0.0/0")
    wait_until(lambda: not alarms(lab, "bgp-down") and exits(lab, "0.0.0.0/0") == [EDGE_1, EDGE_2])


def test_a_cut_border_port_is_one_alarm(lab):
    def shown():
        return [
            (each["kind"], "BGP" in each["text"])
            for each in lab.json("show", "alarms")
            if each["resource"] == EDGE_2
        ]

    lab.ddcos("lab", "cut", EDGE_2)
    wait_until(lambda: shown() == [("host-port-down", True)])
    lab.ddcos("lab", "mend", EDGE_2)
    wait_until(lambda: not shown() and exits(lab, "0.0.0.0/0") == [EDGE_1, EDGE_2])


def test_an_ncp_that_is_powered_off_leaves_the_route_that_it_shared(lab):
    """It is the last test, and leaves the box off."""
    lab.ddcos("lab", "power", "off", "ncp-1-3")
    lab.ddcos("lab", "wait")
    wait_until(lambda: exits(lab, OUTSIDE) == [EDGE_2])
    assert answered(lab, PLAIN, OUTSIDE)
    assert [line for line in lab.ddcos("verify", check=False).stdout.splitlines() if ": fib " in line] == []


def test_convergence_is_timed_from_an_announcement_and_not_from_an_earlier_fault(lab):
    before = time.monotonic()
    lab.ddcos("lab", "announce", EDGE_2, "198.18.0.0/24")
    assert 0 < lab.json("lab", "wait")["convergence_s"] < time.monotonic() - before
