"""A lab that has lost a part of its folder, or whose certificates have ended, when it is resumed."""

import json
import shutil

import pytest

from ddcos.security.certificates import Certificate
from ddcos.security.pki import Authority
from tests.clocks import dated
from tests.controller.running import TINY
from tests.lab.direct import DirectLab, direct_lab


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    (folder / "tiny.json").write_text(json.dumps(TINY))
    with direct_lab(folder / "lab", folder / "tiny.json"):
        pass
    return folder / "lab"


@pytest.fixture
def lab(stopped, tmp_path):
    lab = DirectLab(shutil.copytree(stopped, tmp_path / "lab"))
    yield lab
    lab.ddcos("lab", "down")


@pytest.mark.parametrize("lost", ["lab.json", "pki", "controller", "boxes/ncp-1-2"])
def test_a_lab_that_lost_a_part_is_not_taken_for_a_new_one(lab, lost):
    (lab.folder / lost).rename(lab.folder.parent / "lost")
    refused = lab.ddcos("lab", "up", "--detach", check=False)
    assert refused.returncode == 2 and str(lab.folder / lost) in refused.stderr
    assert "restore it from a copy" in refused.stderr and not list((lab.folder / lost).glob("*"))


def test_a_lab_with_damaged_boxes_and_expired_certificates_is_whole_after_a_repair(lab):
    boxes, key = lab.folder / "boxes", Authority.open(lab.folder / "pki").credential.key
    for file in (lab.folder / "pki/ca.crt", *boxes.glob("*/*.crt")):
        file.write_bytes(dated(file.read_bytes(), key, -900, -1))
    (boxes / "ncp-1-1/running.db").write_bytes(b"")
    refused = lab.ddcos("lab", "up", "--detach", check=False)
    assert f"{boxes}/ncp-1-1/running.db is empty" in refused.stderr and "lab up --repair" in refused.stderr

    (boxes / "ncp-1-1/users.json").unlink()
    (boxes / "ncp-1-2/ssh_host_key").write_bytes(b"")
    lab.ddcos("lab", "up", "--detach", "--repair")
    assert lab.json("lab", "ping", "ncp-1-1:eth1", "ncp-1-2:eth1", "--count", "3")["received"] == 3
    assert lab.json("status")["boxes_up"] == 3
    assert Certificate.read((lab.folder / "pki/ca.crt").read_bytes()).lasting
