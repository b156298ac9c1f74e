"""Starting, stopping and resuming labs, and agents in processes of their own."""

import json
import os
import signal
import subprocess

import psutil
import pytest
from ncclient import manager
from pygnmi.client import gNMIclient

from ddcos.labfolder import is_running
from ddcos_lab.scripting import DDCOS, ScriptedLab, running_lab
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


def test_a_description_set_by_ncclient_is_seen_by_pygnmi_and_survives_down_and_up(tmp_path):
    with running_lab(tmp_path / "lab", EXAMPLES / "small.yaml") as lab:
        inventory = lab.inventory
        box = inventory["boxes"][0]
        with manager.connect(
            host=box["host"],
            port=box["netconf_port"],
            username=inventory["username"],
            password=inventory["password"],
            hostkey_verify=False,
            look_for_keys=False,
            allow_agent=False,
        ) as session:
            session.edit_config(DESCRIBE)
            session.commit()
        assert description_by_gnmi(inventory) == "Zürich rack 4"

        lab.ddcos("lab", "down")
        assert not any(map(alive, inventory["pids"]))
        lab.ddcos("lab", "up", "--detach")
        assert description_by_gnmi(lab.inventory) == "Zürich rack 4"
        assert lab.json("status")["revision"] == 1
        lab.ddcos("lab", "ping", "ncp-1-1:eth1", "ncp-1-4:eth36")


def test_another_fabric_sets_the_old_lab_aside_and_loses_nothing(tmp_path):
    with running_lab(tmp_path / "lab", EXAMPLES / "small.yaml") as lab:
        password = lab.inventory["password"]
        lab.ddcos("lab", "down")
        started = lab.ddcos("lab", "up", EXAMPLES / "features.yaml", "--detach")
        assert len(lab.inventory["boxes"]) == 8
    kept = lab.folder / "previous" / "small-1"
    assert str(kept) in started.stderr
    assert json.loads((kept / "lab.json").read_text())["password"] == password


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    refused = ScriptedLab(tmp_path).ddcos("lab", "up", "--detach", check=False)
    assert refused.returncode == 2
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(
    ("when", "number"), [("starting", signal.SIGINT), ("ready", signal.SIGINT), ("ready", signal.SIGKILL)]
)
def test_ending_the_foreground_command_leaves_no_process_behind(tmp_path, when, number):
    lab = ScriptedLab(tmp_path / "lab")
    command = subprocess.Popen(
        [DDCOS, "lab", "up"], env=lab.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        if when == "ready":
            assert "ready" in command.stdout.readline()
        family = wait_until(
            lambda: len(found := psutil.Process(command.pid).children(True)) >= 2 and found, 90
        )
        command.send_signal(number)
        _, errors = command.communicate(timeout=60)
        wait_until(lambda: not any(alive(member.pid) for member in family))
        assert "Traceback" not in errors
        wait_until(lambda: not is_running(lab.folder))
    finally:
        command.kill()


def test_a_real_sigkill_of_an_agent_loses_no_frame_and_its_return_writes_nothing(tmp_path):
    boxes = ["ncp-1-2", "ncf-1-1"]
    options = [word for box in boxes for word in ("--own-process", box)]
    with running_lab(tmp_path / "lab", EXAMPLES / "small.yaml", *options) as lab:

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


def test_with_chips_that_learn_verify_uses_the_derived_table(tmp_path):
    with running_lab(tmp_path / "lab", EXAMPLES / "two-stage.yaml", "--learning-chips") as lab:
        lab.ddcos("lab", "power", "off", "ncf-1-1")
        lab.ddcos("lab", "wait")
        lab.ddcos("lab", "ping", "ncp-1-1:eth1", "ncp-2-4:eth1", "--size", 4000)
        wait_until(lambda: lab.json("verify", check=False)["ok"])
        assert "derived" in lab.ddcos("show", "reachability", "ncp-1-1").stdout
