"""Starting, stopping and resuming labs, and agents in processes of their own."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from pygnmi.client import gNMIclient

from ddcos.labfolder import is_running
from ddcos_lab.scripting import DDCOS
from tests.lab.direct import DirectLab, direct_lab, netconf
from tests.support import EXAMPLES, wait_until

DESCRIBE = """<config><interfaces xmlns="urn:ietf:params:xml:ns:yang:ietf-interfaces">
<interface><name>eth1</name><description>Zürich rack 4</description></interface></interfaces></config>"""


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def description_by_gnmi(inventory):
    box = inventory["boxes"][0]
    login = {"username": inventory["username"], "password": inventory["password"]}
    with gNMIclient((box["host"], box["gnmi_port"]), path_root=inventory["ca"], **login) as client:
        reply = client.get(path=["/interfaces/interface[name=eth1]/description"])
    return reply["notification"][0]["update"][0]["val"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A small lab that was given a description and then stopped. Tests resume copies of its folder."""
    with direct_lab(tmp_path_factory.mktemp("first") / "lab", EXAMPLES / "small.yaml") as lab:
        inventory = lab.inventory
        with netconf(inventory, inventory["boxes"][0]["name"]) as session:
            session.edit_config(DESCRIBE)
            session.commit()
        seen = description_by_gnmi(inventory)
    survivors = list(filter(alive, inventory["pids"]))
    return SimpleNamespace(folder=lab.folder, inventory=inventory, seen=seen, survivors=survivors)


@pytest.fixture(scope="module")
def second_fabric(first_run, tmp_path_factory):
    """Two stages of chips that learn, started in a folder that held the small lab."""
    folder = shutil.copytree(first_run.folder, tmp_path_factory.mktemp("second") / "lab")
    with direct_lab(folder, EXAMPLES / "two-stage.yaml", "--learning-chips") as lab:
        yield lab


@contextmanager
def in_the_foreground(folder):
    lab = DirectLab(folder)
    with subprocess.Popen(
        [DDCOS, "lab", "up"], env=lab.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as command:
        try:
            yield lab, command
        finally:
            command.kill()


def assert_ends_whole(lab, command, number):
    family = wait_until(lambda: len(found := psutil.Process(command.pid).children(True)) >= 2 and found, 90)
    command.send_signal(number)
    _, errors = command.communicate(timeout=60)
    wait_until(lambda: not any(alive(member.pid) for member in family))
    assert "Traceback" not in errors
    wait_until(lambda: not is_running(lab.folder))


def test_a_description_set_by_ncclient_is_seen_by_pygnmi(first_run):
    assert first_run.seen == "Zürich rack 4"


def test_down_leaves_no_process_behind(first_run):
    assert first_run.survivors == []


def test_a_resumed_lab_has_its_description_and_ctrl_c_leaves_no_process_behind(first_run, tmp_path):
    with in_the_foreground(shutil.copytree(first_run.folder, tmp_path / "lab")) as (lab, command):
        assert "ready" in command.stdout.readline()
        assert description_by_gnmi(lab.inventory) == "Zürich rack 4"
        assert lab.json("status")["revision"] == 1
        lab.ddcos("lab", "ping", "ncp-1-1:eth1", "ncp-1-4:eth36")
        assert_ends_whole(lab, command, signal.SIGINT)


def test_a_changed_file_is_applied_to_a_resumed_lab_which_says_how_to_undo_that(first_run, tmp_path):
    lab = DirectLab(shutil.copytree(first_run.folder, tmp_path / "lab"))
    (tmp_path / "changed.yaml").write_text((EXAMPLES / "small.yaml").read_text() + "timers: {grace-s: 60}\n")
    try:
        started = lab.ddcos("lab", "up", tmp_path / "changed.yaml", "--detach")
        assert "revision 2; 'ddcos rollback 1'" in started.stderr
        assert lab.json("intent")["timers"]["grace-s"] == 60
    finally:
        lab.ddcos("lab", "down")


def test_ctrl_c_while_starting_leaves_no_process_behind(tmp_path):
    with in_the_foreground(tmp_path / "lab") as (lab, command):
        assert_ends_whole(lab, command, signal.SIGINT)


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    refused = DirectLab(tmp_path).ddcos("lab", "up", "--detach", check=False)
    assert refused.returncode == 2
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_killing_the_foreground_command_leaves_no_process_behind(tmp_path):
    with in_the_foreground(tmp_path / "lab") as (lab, command):
        assert "ready" in command.stdout.readline()
        assert_ends_whole(lab, command, signal.SIGKILL)


def test_a_real_sigkill_of_an_agent_loses_no_frame_and_its_return_writes_nothing(tmp_path):
    boxes = ["ncp-1-2", "ncf-1-1"]
    options = [word for box in boxes for word in ("--own-process", box)]
    with direct_lab(tmp_path / "lab", EXAMPLES / "small.yaml", *options) as lab:

        def writes():
            return {name: box["writes"] for name, box in lab.json("lab", "tables", "--all").items()}

        before = writes()
        ping = [
            "lab",
            "ping",
            "ncp-1-1:eth1",
            "ncp-1-2:eth1",
            "--count",
            "1000",
            "--interval",
            "0.008",
            "--json",
        ]
        with subprocess.Popen([DDCOS, *ping], env=lab.environment, stdout=subprocess.PIPE) as pinging:
            wait_until(lambda: lab.json("show", "ports", "ncp-1-1")[0]["in_packets"] > 20)
            pids = [box["pid"] for box in lab.inventory["boxes"] if box["name"] in boxes]
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not any(map(psutil.pid_exists, pids)))
            lab.ddcos("lab", "start", "agent", *boxes)
            lab.ddcos("lab", "wait")
            result = json.load(pinging.stdout)
        assert (result["sent"], result["received"]) == (1000, 1000)
        assert writes() == before
        assert not set(pids) & set(lab.inventory["pids"])


def test_another_fabric_sets_the_old_lab_aside_and_loses_nothing(first_run, second_fabric):
    assert "spine-1-1" in {box["name"] for box in second_fabric.inventory["boxes"]}
    kept = second_fabric.folder / "previous" / "small-1"
    assert str(kept) in second_fabric.started.stderr
    assert json.loads((kept / "lab.json").read_text())["password"] == first_run.inventory["password"]


def test_with_chips_that_learn_verify_uses_the_derived_table(second_fabric):
    lab = second_fabric
    lab.ddcos("lab", "power", "off", "ncf-1-1")
    lab.ddcos("lab", "wait")
    lab.ddcos("lab", "ping", "ncp-1-1:eth1", "ncp-2-4:eth1", "--size", 4000)
    wait_until(lambda: lab.json("verify", check=False)["ok"])
    assert "derived" in lab.ddcos("show", "reachability", "ncp-1-1").stdout
