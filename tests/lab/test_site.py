"""The example site, as its operators and their pipelines use it."""

import json
import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml

from ddcos.security.certificates import Certificate
from ddcos_lab.scripting import DDCOS
from tests.lab.direct import direct_lab
from tests.support import EXAMPLES, require, wait_until

SITE = EXAMPLES / "site.yaml"
SLOT = re.compile(r"\bnc[pf]-1-[0-9[]")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with direct_lab(tmp_path_factory.mktemp("site") / "lab", SITE) as running:
        yield running


def test_the_rails_carry_traffic_between_their_own_pools(lab):
    ping = lab.json("lab", "ping", "ams1-leaf01:eth3", "gpu-004:nic1")
    assert (ping["received"], ping["pairs"][0]["address"]) == (ping["sent"], "10.101.0.7")


@pytest.mark.parametrize(
    "line",
    [
        "show links ams1-leaf01",
        "show links ams1-leaf01:fab1 --direct",
        "show ports AMS1-LEAF0[1-2]:eth1",
        "show reachability ams1-fabric01",
        "show routes ams1-leaf03",
        "trace ams1-leaf01:eth3 ams1-leaf02:eth3",
        "drain ams1-fabric01:fab1 --dry-run",
        "drain ams1-leaf01:fab1 --dry-run --direct",
        "restart ams1-leaf01 --dry-run",
        "replace ams1-leaf01 --serial X1 --dry-run",
        "port set ams1-leaf01:eth20 mtu=1500 --dry-run",
        "lab cut ams1-leaf01:fab1 --dry-run",
        "lab power off ams1-fabric[01-02] --dry-run",
        "lab tables ams1-leaf01",
    ],
)
def test_a_command_takes_and_shows_host_names(lab, line):
    shown = lab.ddcos(*line.split()).stdout
    assert "ams1-" in shown and not SLOT.search(shown), shown


@pytest.mark.parametrize("line", ["show ports ams1-leaf02:eth1", "show hardware ams1-leaf02 --direct"])
def test_json_keeps_the_slot_and_adds_the_host_name(lab, line):
    assert {(row["box"], row["hostname"]) for row in lab.json(*line.split())} == {("ncp-1-2", "ams1-leaf02")}


def test_a_route_takes_a_host_name_in_its_path(lab):
    with lab.api() as api:
        box = api.get("boxes/ams1-leaf03").json()
    assert (box["name"], box["hostname"], box["rack"]) == ("ncp-1-3", "ams1-leaf03", "r103")


def test_metrics_have_the_host_name_beside_the_slot(lab):
    with lab.api() as api:
        page = api.get(api.base_url.copy_with(path="/metrics")).text
        labels = api.get("prometheus/targets").json()[0]["labels"]
    about_boxes = [line for line in page.splitlines() if SLOT.search(line)]
    assert about_boxes and all('hostname="ams1-' in line for line in about_boxes)
    assert (labels["box"], labels["hostname"]) == ("ncp-1-1", "ams1-leaf01")


def test_a_box_serves_a_certificate_for_its_host_name(lab):
    box = lab.inventory["boxes"][0]
    served = Certificate.read(ssl.get_server_certificate((box["host"], box["metrics_port"])))
    assert served.common_name == box["hostname"] == "ams1-leaf01" and "ams1-leaf01" in served.hosts


def test_a_box_keeps_its_time_servers_in_its_own_folder(lab):
    assert (lab.folder / "boxes/ncf-1-1/chrony.sources").read_text() == "server 127.0.0.1 iburst\n"


@pytest.mark.parametrize("form", ["dot", "netbox", "netbox-devices", "netbox-interfaces"])
def test_an_export_shows_host_names(lab, tmp_path, form):
    lab.ddcos("cables", "export", tmp_path / "out", "--format", form)
    assert "ams1-fabric02" in (text := (tmp_path / "out").read_text()) and not SLOT.search(text)


def test_the_exported_cables_read_back(lab, tmp_path):
    lab.ddcos("cables", "export", tmp_path / "cables.csv")
    first = (tmp_path / "cables.csv").read_text().splitlines()[1]
    assert first == "ams1-leaf01.fab1,ams1-leaf01,fab1,ams1-fabric01,fab1,fabric,200,,r101,,r201,"
    assert lab.json("cables", "check", tmp_path / "cables.csv")["fabric"]["right"] == 160


def test_a_work_order_names_the_racks(lab):
    ends = "ams1-leaf01:fab1", "ams1-leaf02:fab21"
    lab.ddcos("lab", "swap", *ends)
    try:
        (alarm,) = wait_until(
            lambda: [each for each in lab.json("show", "alarms") if "exchange" in each["text"]]
        )
        (finding,) = lab.json("cables", "check", check=False)["findings"]
    finally:
        lab.ddcos("lab", "swap", *ends)
        wait_until(lambda: lab.json("status")["links_up"] == 160)
    assert finding["fix"] == "exchange ams1-leaf01:fab1 (rack r101) and ams1-leaf02:fab21 (rack r102)"
    assert "(rack r102)" in alarm["text"] and not SLOT.search(alarm["text"])


@pytest.fixture
def changed(lab, tmp_path):
    """The site's file with a new host name. The lab has the example again afterwards."""
    (tmp_path / "fabric.yaml").write_text(SITE.read_text().replace("ams1-fabric[", "ams1-spine["))
    yield tmp_path / "fabric.yaml"
    lab.ddcos("apply", SITE)


def environment(lab, token):
    controller = lab.inventory["controller"]
    own = {"DDCOS_URL": controller["url"], "DDCOS_TOKEN": controller[token], "LC_ALL": "C.UTF-8"}
    return os.environ | own | {"PATH": f"{Path(DDCOS).parent}:{os.environ['PATH']}"}


def test_diff_exits_with_1_for_any_change(lab, tmp_path):
    unseen = SITE.read_text().replace("rack: r201", 'rack: r201, management-address: "10.0.0.[1-2]"')
    (tmp_path / "unseen.yaml").write_text(unseen)
    assert lab.ddcos("diff", SITE, "--exit-code").returncode == 0
    done = lab.ddcos("diff", tmp_path / "unseen.yaml", "--exit-code", check=False)
    assert (done.returncode, done.stdout) == (1, "No box would change, but the intent would, under boxes.\n")


def test_diff_warns_only_of_what_the_change_brings(lab, tmp_path):
    (tmp_path / "unwatched.yaml").write_text(SITE.read_text() + "qos: {pfc-detect-ms: 0}\n")
    assert "second pod" in lab.json("plan", SITE)["warnings"][0]
    (warning,) = lab.json("diff", tmp_path / "unwatched.yaml")["warnings"]
    assert "PFC watchdog is off" in warning


def test_a_drain_forecast_has_a_row_for_each_named_host_and_one_for_the_rest(lab):
    shown = lab.ddcos("drain", "ams1-leaf03", "--dry-run").stdout
    rows = [line.split() for line in shown.splitlines() if line.startswith("ams1-leaf03:")]
    assert [row[1] for row in rows[:-1]] == ["store-1:p0", "store-2:p0", "edge-1:et1"]
    assert rows[-1] == ["ams1-leaf03:eth[3-35]", "-"]


def test_two_files_compare_as_the_controller_would(lab, changed):
    assert lab.json("diff", SITE, changed) == lab.json("diff", changed) | {"revision": 0}


def test_the_lab_follows_a_new_host_name(lab, changed):
    lab.ddcos("apply", changed, "--message", "rename ncf-1-1")
    assert "power off ams1-spine01" in lab.ddcos("lab", "power", "off", "ams1-spine01", "--dry-run").stdout
    assert "rename ncf-1-1" in lab.ddcos("history").stdout


def test_the_playbook_checks_as_a_reader_and_applies_as_an_admin(lab, changed):
    def play(token, *options):
        words = [
            require("ansible-playbook"),
            EXAMPLES / "gitops/apply.yml",
            "-e",
            json.dumps({"note": "a & b"}),
        ]
        settings = environment(lab, token) | {"PWD": str(changed.parent), "ANSIBLE_HOME": str(changed.parent)}
        done = subprocess.run(
            [*words, *options], env=settings, cwd=changed.parent, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return int(re.search(r"changed=([0-9]+)", done.stdout)[1])

    before = lab.json("history")
    assert play("read_token", "--check") and lab.json("history") == before
    assert play("token") and lab.json("history")[-1]["message"] == "a & b"
    assert not play("token")


def test_the_pipelines_steps_review_and_apply_a_commit(lab, changed):
    jobs = yaml.safe_load((EXAMPLES / "gitops/pipeline.yml").read_text())["jobs"]

    def run(script, token="read_token"):
        shell = "bash", "-eo", "pipefail", "-c", f"GITHUB_STEP_SUMMARY=summary.md\n{script}"
        return subprocess.run(
            shell, env=environment(lab, token), cwd=changed.parent, capture_output=True, text=True
        )

    def job(name, token):
        return run("\n".join(step["run"] for step in jobs[name]["steps"] if "run" in step), token)

    changed.rename(changed.with_name("next.yaml"))
    shutil.copy(SITE, changed)
    commit = f"{require('git')} -c user.name=CI -c user.email=ci@example.net commit -qam"
    run(
        f"git init -q && git add fabric.yaml && {commit} First && mv next.yaml fabric.yaml && {commit} Rename"
    )
    review = job("review", "read_token")
    assert review.returncode == 0 and "ams1-spine01" in review.stdout, review.stderr
    assert "**OK: " in changed.with_name("summary.md").read_text()
    assert job("drift", "read_token").returncode == 1
    assert job("apply", "token").returncode == 0
    last = lab.json("history")[-1]
    assert (last["state"], last["message"].split()[1]) == ("current", "Rename")
