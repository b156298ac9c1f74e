"""`lab up --ztp`, `lab replace`, `ztp` and `replace`, as an operator types them."""

import asyncio
import json
from pathlib import Path

import pytest

from ddcos.gnmi.client import GnmiClient
from tests.controller.running import TINY, with_ncps
from tests.lab.direct import direct_lab


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps(TINY))
    return tmp_path / "tiny.yaml"


async def names_by_login(inventory):
    """Each box's own name, read with the lab's one login and CA."""
    login = {
        "ca": Path(inventory["ca"]).read_bytes(),
        **{key: inventory[key] for key in ("username", "password")},
    }
    names = []
    for box in inventory["boxes"]:
        async with GnmiClient(box["host"], box["gnmi_port"], server_name=box["name"], **login) as client:
            names.append(await client.get("/ddcos-fabric:fabric/box"))
    return names


def test_blank_lab_provisions_itself_grows_shrinks_and_resumes(tmp_path, tiny):
    with direct_lab(tmp_path / "lab", tiny, "--ztp") as lab:
        assert lab.json("verify")["ok"]
        status = lab.json("ztp", "status")
        assert status["counts"] == {"ready": 3} and all(box["address"] for box in status["boxes"])
        assert asyncio.run(names_by_login(lab.inventory)) == ["ncp-1-1", "ncp-1-2", "ncf-1-1"]

        (tmp_path / "larger.yaml").write_text(json.dumps(with_ncps(3)))
        lab.ddcos("lab", "add", tmp_path / "larger.yaml")
        lab.ddcos("apply", tmp_path / "larger.yaml")
        lab.ddcos("lab", "wait")
        assert lab.json("verify")["ok"]
        lab.ddcos("apply", tiny)
        lab.ddcos("lab", "remove")
        assert lab.json("ztp", "status")["counts"] == {"ready": 3}

        lab.ddcos("lab", "replace", "ncp-1-2", "--serial", "0042")
        lab.ddcos("lab", "down")
        lab.ddcos("lab", "up", "--detach")
        assert (
            "ncp-1-2 is serial 0042: configured, 2/2"
            in lab.ddcos("replace", "ncp-1-2", "--serial", "0042").stdout
        )
        lab.ddcos("lab", "wait")
        assert lab.json("lab", "ping", "ncp-1-1:eth1", "ncp-1-2:eth1", "--count", 3)["received"] == 3


def test_box_is_replaced_in_a_lab_that_was_not_provisioned(tmp_path, tiny):
    with direct_lab(tmp_path / "lab", tiny) as lab:
        refused = lab.ddcos("lab", "replace", "ncf-1-1", "--serial", "LAB00000", check=False)
        assert refused.returncode == 1 and "ncp-1-1 has the serial" in refused.stderr
        refused = lab.ddcos("replace", "ncp-1-1", "--serial", "LAB00000", check=False)
        assert refused.returncode == 1 and "is already the box with serial LAB00000" in refused.stderr
        lab.ddcos("lab", "replace", "ncf-1-1", "--serial", "0042")
        assert "ddcos replace ncf-1-1 --serial 0042" in lab.ddcos("ztp", "status").stdout
        assert lab.json("replace", "ncf-1-1", "--serial", "0042", "--dry-run")["state"] == "held"
        assert lab.json("replace", "ncf-1-1", "--serial", "0042")["state"] == "ready"

        assert lab.json("replace", "ncp-1-1", "--serial", "0043")["state"] == "expected"
        assert "it is in service" in lab.ddcos("lab", "replace", "ncp-1-1", "--serial", "0043").stdout
        lab.ddcos("lab", "wait")
        assert lab.json("verify")["ok"]
        inventory = lab.inventory
        assert [box["serial"] for box in inventory["boxes"]] == ["0043", "LAB00002", "0042"]
        assert asyncio.run(names_by_login(inventory)) == ["ncp-1-1", "ncp-1-2", "ncf-1-1"]
