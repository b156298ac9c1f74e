"""Drains, rolling restarts and growth on one lab of `two-stage.yaml`, which each test leaves whole."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ddcos.fabric.loader import load_fabric
from ddcos_lab.control.client import call
from tests.controller.assurance.spraying import worst_ratio
from tests.controller.running import ok, problem
from tests.lab.direct import direct_lab
from tests.support import EXAMPLES, wait_until

TWO_STAGE = EXAMPLES / "two-stage.yaml"
FABRIC = load_fabric(TWO_STAGE)
NCFS = [name for name in FABRIC.boxes if not name.startswith("ncp")]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations") / "lab"
    with direct_lab(folder, TWO_STAGE) as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DDCOS_LAB", str(folder))
        yield running


@pytest.fixture(scope="module")
def api(lab):
    with lab.api() as client:
        yield client


def settled_tables():
    call("wait", timeout_s=120)
    return call("tables", boxes=[])


def ratio_in_the_chips():
    tables = settled_tables()
    return worst_ratio(FABRIC, lambda box, ncp: tables[box]["reachability"].get(ncp))


def drained(api):
    return ok(api.get("intent")).get("drained", [])


def table_writes():
    return {name: table["writes"] for name, table in call("tables", boxes=[]).items()}


@contextmanager
def no_frame_lost():
    """Two overlapping series of pings between the pods, of several cells each, so that there is no gap."""
    ended = threading.Event()

    def ping(source, destination, count):
        results = []
        while not ended.is_set():
            results.append(
                call("ping", source=source, destination=destination, count=count, size=1500, interval_s=0.04)
            )
        return results

    with ThreadPoolExecutor() as pool:
        series = [
            pool.submit(ping, "ncp-1-1:eth1", "ncp-2-4:eth3", 20),
            pool.submit(ping, "ncp-2-1:eth1", "ncp-1-3:eth3", 31),
        ]
        try:
            yield
        finally:
            ended.set()
    results = [result for each in series for result in each.result()]
    assert sum(each["received"] for each in results) == sum(each["sent"] for each in results) > 50


def test_the_dry_run_foresees_the_chips_tables_with_the_faults_there_are(lab, api):
    faults = ["ncp-2-1:fab[11-14]", "ncf-1-3:fab[49-70]"]
    call("cut", ends=faults, dry_run=False)
    before = ratio_in_the_chips()
    targets = ["ncf-1-1", "spine-4-2", "ncp-2-1:fab40"]
    writes, foreseen = table_writes(), lab.json("drain", *targets, "--dry-run")
    assert table_writes() == writes
    with no_frame_lost():
        done = lab.json("drain", *targets, "--force")
        assert foreseen["worst_pair_ratio"] == done["worst_pair_ratio"] == pytest.approx(ratio_in_the_chips())
        assert foreseen["worst_pair_ratio"] < min(before, 0.75)
        ok(api.put("intent", content=TWO_STAGE.read_bytes()))
        assert sorted(drained(api)) == sorted(targets)
        assert not lab.json("undrain", "ncf-1-1", "spine-4-2", "ncf-2-4:fab10")["warnings"]
    assert (drained(api), ratio_in_the_chips()) == ([], before)
    call("mend", ends=faults, dry_run=False)
    assert ratio_in_the_chips() == 1


def test_cutting_off_hosts_needs_force(lab, api):
    foreseen = ok(api.post("drain?dry_run=true", json={"targets": ["ncp-1-2"]}))
    assert [host["port"] for host in foreseen["hosts_cut_off"]] == [f"ncp-1-2:eth{n}" for n in range(1, 37)]
    refused = lab.ddcos("drain", "ncp-1-2", check=False)
    assert (refused.returncode, drained(api)) == (1, [])
    assert "36 host ports would be cut off" in refused.stderr
    for target, message in (
        ("ncp-1-1:eth1", "is a host port"),
        ("ncf-9-9", "no box"),
        ("ncf-1-1:fab48", "no cable"),
    ):
        assert message in problem(api.post("drain", json={"targets": [target]}), 400)


def test_two_drains_at_once_cannot_together_break_the_floor(api):
    with ThreadPoolExecutor() as pool:
        halves = ("ncf-1-[1-2]", "ncf-1-[3-4]")
        replies = list(pool.map(lambda half: api.post("drain", json={"targets": [half]}), halves))
    assert sorted(reply.status_code for reply in replies) == [200, 409]
    assert ratio_in_the_chips() == 0.5
    assert "cannot be drained" in problem(api.post("restart", json={"boxes": ["ncf-1-[1-4]"]}), 409)
    ok(api.post("undrain", json={"targets": ["ncf-1-[1-4]"]}))


def test_one_box_is_drained_with_no_controller_which_can_later_undo_it(lab, api):
    call("controller", on=False, dry_run=False)
    try:
        with no_frame_lost():
            assert lab.json("drain", "ncp-1-1:fab[1-2]", "--direct")["box_ratio"] == 0.95
        assert lab.ddcos("drain", "ncp-1-1:fab[3-21]", "--direct", check=False).returncode == 1
        assert settled_tables()["ncp-1-1"]["reachability"]["ncp-1-2"] == [f"fab{n}" for n in range(3, 41)]
        lab.ddcos("undrain", "ncp-1-1:fab1", "--direct")
    finally:
        call("controller", on=True, dry_run=False)
    at_once = ok(api.post("drain?dry_run=true", json={"targets": ["ncf-1-[2-4]"]}))
    assert 0 < at_once["worst_pair_ratio"] < 0.25
    assert ok(api.post("undrain", json={"targets": ["ncp-1-1:fab2"]}))["changed"] == ["ncp-1-1"]
    assert ratio_in_the_chips() == 1


def test_a_rolling_restart_loses_no_frame_even_when_the_controller_dies(lab, api):
    before, intent, writes = settled_tables(), ok(api.get("intent")), table_writes()
    boxes = [*NCFS, "ncp-1-1", "ncp-2-4"]
    with no_frame_lost():
        job = ok(api.post("restart", json={"boxes": boxes}, headers={"Prefer": "respond-async"}), 202)
        assert "another restart" in problem(api.post("restart", json={"boxes": ["ncp-1-2"]}), 409)

        def well_into_the_second_wave():
            progress = ok(api.get(f"jobs/{job['id']}?wait_s=0.2"))["progress"]
            return progress["done"] > 1 or progress["text"].startswith("wave 2: checking")

        wait_until(well_into_the_second_wave, 120)
        for on in (False, True):
            call("controller", on=on, dry_run=False)
        wait_until(lambda: ok(api.get(f"jobs/{job['id']}?wait_s=5"))["state"] in ("done", "failed"), 240)
    report = lab.json("restart", "--status")
    assert (
        sorted(name for wave in report["waves"] for name in wave)
        == sorted(report["releases"])
        == sorted(boxes)
    )
    after = settled_tables()
    assert all(after[name]["writes"] > writes[name] for name in NCFS)
    assert {name: table["reachability"] for name, table in after.items()} == {
        name: table["reachability"] for name, table in before.items()
    }
    assert ok(api.get("intent")) == intent


def test_a_restart_stops_at_the_first_failure_and_resumes(lab, api):
    body = {"boxes": ["spine-[1-2]-1"], "timeout_s": 10}
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(api.post, "restart", json=body)
        wait_until(lambda: api.get("restart").json().get("wave") == ["spine-1-1"])
        call("cut", ends=["spine-1-1:fab3"], dry_run=False)
        detail = problem(reply.result(), 409)
    assert "spine-1-1 no longer sees its neighbour on fab3" in detail
    assert "Not begun: spine-2-1" in detail
    assert drained(api) == ["spine-1-1"]
    call("mend", ends=["spine-1-1:fab3"], dry_run=False)
    assert lab.json("restart", "--resume")["waves"] == [["spine-1-1"], ["spine-2-1"]]
    assert drained(api) == []
    assert "no stopped restart" in problem(api.post("restart", json={"resume": True}), 409)


def test_a_pod_comes_and_goes_without_loss_or_renumbering(lab, api, tmp_path):
    larger = tmp_path / "three-pods.yaml"
    larger.write_text(TWO_STAGE.read_text().replace("pods: 2", "pods: 3"))

    def facts():
        cables = api.get("cables").text.splitlines()
        hosts = (
            json.dumps(each, sort_keys=True) for each in ok(api.get("show/neighbors?box=ncp-1-1"))["items"]
        )
        return {*cables, *hosts}

    def sizes():
        ncp = settled_tables()["ncp-1-1"]
        return ncp["system_ports"], ncp["neighbors"], len(ncp["reachability"].keys() - {"ncp-1-1"})

    before = facts()
    with no_frame_lost():
        lab.ddcos("lab", "add", larger)
        changed = lab.json("apply", larger)["changed"]
        assert all(name.startswith(("spine-", "ncp-3-", "ncf-3-")) for name in changed)
        assert sizes() == (432, 432, 11)
        assert call("ping", source="ncp-1-1:eth2", destination="ncp-3-4:eth1", count=5)["received"] == 5
        assert ok(api.get("verify"))["ok"]
        assert before < facts()

        ok(api.put("intent", content=TWO_STAGE.read_bytes()))
        assert sizes() == (288, 288, 7)
        lab.ddcos("lab", "remove")
    assert settled_tables().keys() == FABRIC.boxes.keys() == {box["name"] for box in ok(api.get("boxes"))}
    assert facts() == before
    wait_until(lambda: not ok(api.get("status"))["alarms"])
    assert lab.json("cables", "check")["ok"]
