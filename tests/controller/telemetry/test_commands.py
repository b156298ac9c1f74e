"""The commands and routes, on a real lab."""

import json
import re
import subprocess

import httpx
import pytest

from tests.lab.direct import direct_lab
from tests.support import EXAMPLES, require, wait_until

VIEWS = ("boxes", "ports", "links", "reachability", "voqs", "qos", "neighbors", "routes", "hardware")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with direct_lab(tmp_path_factory.mktemp("telemetry") / "lab", EXAMPLES / "features.yaml") as running:
        yield running


@pytest.fixture(scope="module")
def api(lab):
    with lab.api() as client:
        yield client


def test_new_lab_is_healthy_proved_and_clean(lab):
    status = lab.json("status")
    fixed = {
        "revision": 1,
        "boxes_up": 8,
        "boxes_total": 8,
        "links_up": 160,
        "links_total": 160,
        "alarms": [],
    }
    assert fixed.items() <= status.items()
    assert "in its tenant, and none outside it" in lab.ddcos("verify").stdout
    assert "The verdict is unknown" in lab.ddcos("diagnose", "--tenant", "red").stdout
    wait_until(
        lambda: "The fabric was clean" in lab.ddcos("diagnose", "--tenant", "red", "--since", "2s").stdout
    )


@pytest.mark.parametrize("view", VIEWS)
def test_view_has_rows_for_the_fabric_and_reads_alike_without_the_controller(lab, api, view):
    everything = api.get(f"show/{view}").json()
    assert (
        everything["missing"] == {}
        and len({row.get("box", row.get("name")) for row in everything["items"]}) >= 4
    )
    if view in ("boxes", "links", "qos"):
        assert (
            lab.json("show", view, "ncp-1-4", "--direct")
            == api.get(f"show/{view}?box=ncp-1-4").json()["items"]
        )


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["ports", "store-001"], ["ncp-1-3:eth1"]),
        (["ports", "store-001,ncp-1-4:eth[2-3]"], ["ncp-1-3:eth1", "ncp-1-4:eth2", "ncp-1-4:eth3"]),
        (["links", "ncp-1-[1-2]:fab3"], ["ncp-1-1:fab3", "ncp-1-2:fab3"]),
        (["links", "ncp-1-1:fab[2-3]", "--direct"], ["ncp-1-1:fab2", "ncp-1-1:fab3"]),
    ],
)
def test_view_keeps_to_the_ports_that_are_named(lab, words, wanted):
    assert [f"{row['box']}:{row['port']}" for row in lab.json("show", *words)] == wanted


def test_qos_gives_each_wire_its_own_arithmetic(api):
    rows = [
        row for row in api.get("show/qos?box=ncp-1-3").json()["items"] if row["setting"] == "headroom-bytes"
    ]
    slow, usual = ([row for row in rows if (row["ports"] == ["eth1"]) == alone] for alone in (True, False))
    assert len(slow) == len(usual) == 3 and slow[0]["value"] != usual[0]["value"]
    assert usual[0]["ports"] == [f"eth{n}" for n in range(2, 37)]
    assert "73" in slow[0]["wire"] and "in flight" in slow[0]["why"]


def test_host_config_matches_the_port(lab):
    config = lab.json("host-config", "store-001", "--interface", "ens3")
    assert config["endpoint"] == "ncp-1-3:eth1" and "--cable_len 73" in config["script"]
    assert "export NCCL_IB_TC=136" in config["script"]


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        (["show", "link"], "did you mean 'links'"),
        (["show", "links", "ncp-9-9"], "this fabric has ncp-1-1 to ncp-1-4"),
        (["show", "links", "--direct"], "name one"),
        (["diagnose", "--since", "yesterday"], "write 90s"),
        (["trace", "ncp-1-1:eth1", "nowhere"], "no port has a host called"),
    ],
)
def test_bad_input_names_the_fix(lab, words, fix):
    done = lab.ddcos(*words, check=False)
    assert (done.returncode, done.stdout) == (2, "") and fix in done.stderr


def test_trace_across_tenants_fails(lab):
    done = lab.ddcos("trace", "ncp-1-1:eth1", "ncp-1-2:eth9", check=False)
    assert done.returncode == 1 and "Stops at ncp-1-1 (route)" in done.stdout


def test_prometheus_gets_every_box_and_clean_metrics(lab, api):
    inventory = lab.inventory
    lab.ddcos("lab", "power", "off", "ncf-1-2")
    wait_until(lambda: [alarm["kind"] for alarm in api.get("status").json()["alarms"]] == ["box-down"])
    targets = {each["labels"]["box"]: each["targets"] for each in api.get("prometheus/targets").json()}
    assert targets == {box["name"]: [f"{box['host']}:{box['metrics_port']}"] for box in inventory["boxes"]}
    url = f"{inventory['controller']['url']}/metrics"
    assert httpx.get(url, trust_env=False).status_code == 401
    text = api.get(url).text
    assert 'ddcos_box_up{box="ncf-1-2",fabric_pod="1",hostname="ncf-1-2",plane="2",role="ncf"} 0.0' in text
    assert (
        'ddcos_alarm_active{hostname="ncf-1-2",kind="box-down",resource="ncf-1-2",where="ncf-1-2"} 1.0'
        in text
    )

    shown = lab.ddcos("show", "links", "--json")
    assert "ncf-1-2" in shown.stderr and len(json.loads(shown.stdout)) == 280
    assert "stale: ncf-1-2" in lab.ddcos("status").stdout
    assert [row["state"] for row in api.get("show/boxes?box=ncf-1-2").json()["items"]] == ["stale"]
    lab.ddcos("lab", "power", "on", "ncf-1-2")
    wait_until(lambda: api.get("status").json()["links_up"] == 160 and not api.get("status").json()["alarms"])
    assert "box-down" in lab.ddcos("show", "alarms", "ncf-1-2", "--since", "1h").stdout
    steps = re.findall(r"(?=\b(\w+) > (\w+))", lab.ddcos("show", "links").stdout)
    assert steps and all(before != after for before, after in steps)

    checked = subprocess.run(
        [require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr


def test_wrong_dscp_and_incast_from_the_lab_are_told_apart(lab):
    lab.ddcos("lab", "flow", "ncp-1-3:eth[10-15]", "ncp-1-4:eth2", "--packets", 5, "--dscp", 0)
    lab.ddcos("lab", "flow", "ncp-1-[1-2]:eth[1-3]", "ncp-1-2:eth8", "--packets", 200)
    text = lab.ddcos("diagnose", "ncp-1-3:eth[10-15]", "ncp-1-2:eth8").stdout
    assert text.count("wrong-dscp: ncp-1-3:eth") == 3 and "wrong-dscp: also ncp-1-3:eth" in text
    assert "incast: ncp-1-2:eth8" in text


def test_status_shows_a_pending_rollout(lab, api):
    intent = (EXAMPLES / "features.yaml").read_text().replace("row B", "row C")
    api.put("intent?confirm_s=60", content=intent).raise_for_status()
    assert "revision 2 is pending on 1 box" in lab.ddcos("status").stdout
    lab.ddcos("confirm")


def test_box_is_shown_with_the_controller_stopped(lab):
    lab.ddcos("lab", "stop", "controller")
    assert "ncp-1-3  eth1   up     100G" in lab.ddcos("show", "ports", "ncp-1-3", "--direct").stdout
    inventory = lab.inventory
    box = inventory["boxes"][0]
    flags = ["--direct", "--address", f"{box['host']}:{box['gnmi_port']}", "--ca", inventory["ca"]]
    lab.environment |= {
        "DDCOS_BOX_USERNAME": inventory["username"],
        "DDCOS_BOX_PASSWORD": inventory["password"],
    }
    assert {row["egress"][:7] for row in lab.json("show", "routes", *flags)} == {
        f"ncp-1-{n}" for n in range(1, 5)
    }
