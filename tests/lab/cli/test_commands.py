"""The lab as an operator uses it: every step is the `ddcos` command, against a real lab."""

import json
import stat
import subprocess

import psutil
import pytest
from lxml import etree

from ddcos_lab.scripting import DDCOS
from tests.lab.direct import direct_lab, netconf
from tests.support import EXAMPLES, wait_until

A, B = "ncp-1-1:eth1", "ncp-1-2:eth1"

PORTS = '<interfaces xmlns="urn:ietf:params:xml:ns:yang:ietf-interfaces"/>'
DRAIN = """<config><interfaces xmlns="urn:ietf:params:xml:ns:yang:ietf-interfaces"><interface>
<name>fab1</name><fabric-link xmlns="urn:ddcos:ddcos-fabric"><drained>{}</drained></fabric-link>
</interface></interfaces></config>"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Each test leaves it as it found it."""
    with direct_lab(tmp_path_factory.mktemp("my labs") / "small one", EXAMPLES / "small.yaml") as running:
        yield running


def reachability(lab):
    return {name: box["reachability"] for name, box in lab.json("lab", "tables", "--all").items()}


def lost(lab, source=A, destination=B):
    result = lab.json("lab", "ping", source, destination, "--count", 40, "--size", 4000, check=False)
    assert result["sent"] == 40
    return 40 - result["received"]


def test_a_ready_lab_is_healthy_and_verifies(lab):
    status = lab.json("status")
    assert (status["boxes_up"], status["boxes_total"]) == (6, 6)
    assert (status["links_up"], status["links_total"], status["alarms"]) == (160, 160, [])
    verdict = lab.json("verify")
    assert (verdict["ok"], verdict["findings"]) == (True, [])
    assert lab.json("lab", "tables", "ncp-1-3")["ncp-1-3"]["system_ports"] == 144


def test_diagnose_finds_nothing_in_even_traffic_and_names_an_incast_and_a_wrong_dscp(lab):
    """Early, since `diagnose` would find the faults of later tests."""

    def findings():
        return {(each["cause"], each["resource"]) for each in lab.json("diagnose", check=False)["findings"]}

    assert lab.json("lab", "traffic", "ring", "--dry-run")["running"] is False
    assert lab.json("lab", "traffic") == {"running": False}
    state = lab.json("lab", "traffic", "all-to-all")
    assert (state["flows"], state["congested"], state["simulated"]) == (144 * 143, [], True)
    wait_until(lambda: lab.json("show", "voqs", "ncp-1-2"), 60)
    assert findings() == set()

    assert "Congested: ncp-1-1:eth1." in lab.ddcos("lab", "traffic", "incast").stdout
    wait_until(lambda: findings() == {("incast", A)}, 60)
    lab.ddcos("lab", "traffic", "incast", "ncp-1-4:eth7", "--to", "ncp-1-2:eth7", "--dscp", 0)
    wait_until(lambda: ("wrong-dscp", "ncp-1-4:eth7") in findings(), 60)
    assert lab.json("lab", "traffic", "stop")["actions"] == ["stop the incast traffic"]


def test_everything_listens_on_loopback_and_no_file_is_open_to_others(lab):
    listeners = [
        connection.laddr.ip
        for pid in lab.inventory["pids"]
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(listeners) >= 6 * 3 + 1
    assert {address.removeprefix("::ffff:") for address in listeners} == {"127.0.0.1"}
    files = [path for path in lab.folder.rglob("*") if path.is_file()]
    assert [path for path in files if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_cut_cables_leave_the_spray_sets_and_return_when_mended(lab):
    before = reachability(lab)
    lab.ddcos("lab", "cut", "ncp-1-2:fab[1-8]")
    settled = lab.json("lab", "wait")
    assert (0 < settled["convergence_s"] < 60, settled["learning_chips"]) == (True, False)
    assert reachability(lab)["ncp-1-1"]["ncp-1-2"] == [f"fab{n}" for n in (*range(1, 13), *range(21, 41))]
    assert lost(lab) == 0
    wait_until(lambda: lab.json("status", check=False)["links_up"] == 152)
    assert lab.json("verify")["ok"]
    lab.ddcos("lab", "mend", "ncp-1-2:fab[1-8]")
    lab.ddcos("lab", "wait")
    assert reachability(lab) == before


def test_the_fabric_needs_neither_controller_nor_management_network(lab):
    before = reachability(lab)
    lab.ddcos("lab", "stop", "controller")
    lab.ddcos("lab", "stop", "management")
    assert lab.ddcos("status", check=False).returncode == 1

    lab.ddcos("lab", "cut", "ncp-1-1:fab1")
    lab.ddcos("lab", "wait")
    assert "fab1" not in reachability(lab)["ncp-1-1"]["ncp-1-2"]
    lab.ddcos("lab", "power", "off", "ncp-1-2")
    lab.ddcos("lab", "wait")
    assert lost(lab) == 40
    lab.ddcos("lab", "power", "on", "ncp-1-2")
    lab.ddcos("lab", "mend", "ncp-1-1:fab1")
    lab.ddcos("lab", "wait")
    assert (lost(lab), reachability(lab)) == (0, before)

    lab.ddcos("lab", "start", "management")
    lab.ddcos("lab", "start", "controller")
    wait_until(lambda: lab.json("status", check=False)["boxes_up"] == 6)


def test_a_box_shows_its_ports_and_drains_a_link_with_nothing_else_in_reach(lab):
    """The box's own listener stands for a login on it; the controller and every other listener are down."""
    before, others = reachability(lab), ("ncp-1-[2-4]", "ncf-1-[1-2]")
    lab.ddcos("lab", "stop", "controller")
    lab.ddcos("lab", "stop", "management", *others)
    with netconf(lab.inventory, "ncp-1-1") as session:
        ports = etree.fromstring(session.get(("subtree", PORTS)).data_xml.encode())
        assert [state.text for state in ports.iter("{*}oper-status")] == ["up"] * (36 + 40)
        session.edit_config(DRAIN.format("true"), target="running")
        lab.ddcos("lab", "wait")
        sprays = reachability(lab)
        assert "fab1" not in sprays["ncp-1-1"]["ncp-1-2"] + sprays["ncf-1-1"]["ncp-1-1"]
        assert (len(sprays["ncp-1-2"]["ncp-1-1"]), lost(lab)) == (39, 0)
        session.edit_config(DRAIN.format("false"), target="running")

    lab.ddcos("lab", "start", "controller")
    wait_until(lambda: lab.json("status", check=False)["boxes_up"] == 1)
    shown = lab.ddcos("show", "ports", "--json")
    assert {port["box"] for port in json.loads(shown.stdout)} == {"ncp-1-1"}
    assert "ncp-1-[2-4]" in shown.stderr

    lab.ddcos("lab", "start", "management")
    lab.ddcos("lab", "wait")
    assert reachability(lab) == before
    wait_until(lambda: lab.json("status", check=False)["boxes_up"] == 6, 60)


def test_wait_outlasts_the_isolation_of_a_link_with_errors_and_its_return(lab):
    lab.ddcos("lab", "errors", "ncp-1-3:fab7", "--ber", "1e-4")
    assert lab.json("lab", "wait")["convergence_s"] > 1
    assert "fab7" not in reachability(lab)["ncp-1-3"]["ncp-1-1"]
    lab.ddcos("lab", "mend", "ncp-1-3:fab7")
    lab.ddcos("lab", "wait")
    assert "fab7" in reachability(lab)["ncp-1-3"]["ncp-1-1"]


def test_a_command_given_to_the_lab_by_mistake_is_pointed_out(lab):
    assert "did you mean 'ddcos status'" in lab.ddcos("lab", "status", check=False).stderr


def test_ping_takes_the_names_that_the_intent_gives_hosts(lab):
    before = lab.json("status")["revision"]
    lab.ddcos("port", "set", B, "host=gpu-002:nic0")
    assert lab.json("lab", "ping", A, "GPU-002:nic0")["received"] == 5
    lab.ddcos("rollback", before)


def test_an_interrupted_ping_stops_sending(lab):
    def received():
        ports = lab.json("show", "ports", "ncp-1-4")
        return next(port["in_packets"] for port in ports if port["port"] == "eth9")

    def silent():
        count = received()
        lab.ddcos("lab", "ping", A, B, "--count", 2, "--interval", 1.5)  # outlasts cached counters
        return received() == count

    idle = received()
    command = [DDCOS, "lab", "ping", "ncp-1-4:eth9", B, "--count", "5000", "--interval", "0.05"]
    with subprocess.Popen(command, env=lab.environment) as pinging:
        try:
            wait_until(lambda: received() > idle + 3)
        finally:
            pinging.terminate()
    wait_until(silent)


@pytest.mark.parametrize(("box", "table"), [("ncf-1-1", "reachability"), ("ncp-1-1", "routes")])
def test_a_wrong_entry_loses_frames_and_verify_names_it(lab, box, table):
    lab.ddcos("lab", "stop", "agent", box)
    lab.ddcos("lab", "start", "agent", box)  # so that its next self-audit is far off
    lab.ddcos("lab", "wait")
    lab.ddcos("lab", "corrupt", box, table, "ncp-1-2")
    assert lost(lab) > 0
    refused = lab.ddcos("verify", check=False)
    assert refused.returncode == 1
    assert any(box in line and "ncp-1-2" in line for line in refused.stdout.splitlines())

    lab.ddcos("lab", "stop", "agent", box)
    lab.ddcos("lab", "start", "agent", box)
    lab.ddcos("lab", "wait")
    assert lost(lab) == 0


def test_swapped_cables_carry_no_data_and_the_alarm_names_both_ends(lab):
    lab.ddcos("lab", "swap", "ncp-1-1:fab3", "ncp-1-1:fab24")
    lab.ddcos("lab", "wait")
    assert not {"fab3", "fab24"} & set(reachability(lab)["ncp-1-1"]["ncp-1-2"])
    wait_until(
        lambda: any(
            "ncp-1-1:fab3" in str(alarm) and "ncf-1-2:fab4" in str(alarm)
            for alarm in lab.json("status", check=False)["alarms"]
        )
    )
    lab.ddcos("lab", "swap", "ncp-1-1:fab3", "ncp-1-1:fab24")
    lab.ddcos("lab", "wait")
    assert len(reachability(lab)["ncp-1-1"]["ncp-1-2"]) == 40


@pytest.mark.parametrize(
    ("line", "mistake", "number", "suggestion"),
    [
        ("  mtu: 9000", "  mut: 9000", 9, "mtu"),
        ("  mtu: 9000", "  mtu: jumbo", 9, "number"),
        ("qos:", "qos: [", 11, "missing quote, comma or bracket"),
    ],
)
def test_a_bad_intent_is_refused_with_its_line_and_changes_nothing(
    lab, tmp_path, line, mistake, number, suggestion
):
    file = tmp_path / "bad.yaml"
    file.write_text((EXAMPLES / "small.yaml").read_text().replace(line, mistake))
    revision = lab.json("status", check=False)["revision"]
    refused = lab.ddcos("apply", file, check=False)
    assert refused.returncode == 2
    assert f"bad.yaml:{number}: " in refused.stderr
    assert suggestion in refused.stderr
    assert "Traceback" not in refused.stderr
    assert lab.json("status", check=False)["revision"] == revision


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("cut ncp-1-1:fab1 ncp-1-9:fab1", "ncp-1-9"),
        ("cut ncp-1-1:fab41", "fab41"),
        ("cut ncf-1-1:fab90", "no cable"),
        ("ping ncp-1-1:fab1 ncp-1-2:eth1", "fab1"),
        ("power off ncf-1-1 ncf-1-3", "ncf-1-3"),
        ("stop agent", "name the boxes"),
        ("tables", "--all"),
        ("traffic ring ncp-1-1:eth1", "two hosts or more"),
        ("traffic ring ncf-1-1", "has no host ports"),
        ("traffic ring --load nan", "--load must be"),
        ("flow ncp-1-2 ncp-1-1:eth1 --packets 999999", "more than 1,000,000"),
    ],
)
def test_a_mistaken_command_names_the_mistake_and_does_nothing(lab, command, named):
    before = reachability(lab)
    refused = lab.ddcos("lab", *command.split(), check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert named in refused.stderr
    assert reachability(lab) == before


def test_a_dry_run_changes_nothing(lab):
    before = reachability(lab)
    assert "Would cut" in lab.ddcos("lab", "cut", "ncp-1-1:fab1", "--dry-run").stdout
    assert "Would power off" in lab.ddcos("lab", "power", "off", "ncf-1-1", "--dry-run").stdout
    assert lab.json("lab", "down", "--dry-run") == {"dry_run": True, "actions": ["stop the lab"]}
    assert reachability(lab) == before


def test_a_second_lab_cannot_take_the_folder(lab):
    refused = lab.ddcos("lab", "up", "--detach", check=False)
    assert refused.returncode == 1
    assert "already running" in refused.stderr
    assert lost(lab) == 0


def test_too_many_packets_in_one_flow_are_refused(lab):
    refused = lab.ddcos("lab", "flow", "ncp-1-1:eth[1-2]", B, "--packets", 500_001, check=False)
    assert refused.returncode == 2 and "more than 1,000,000" in refused.stderr
