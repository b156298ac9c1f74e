"""A lab whose agents really change release, under traffic."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml
from lxml import etree
from ncclient.operations import RPCError

from ddcos_lab.scripting import DDCOS
from tests.controller.running import intent
from tests.lab.direct import direct_lab, netconf
from tests.support import wait_until
from tests.wheels import release, wheel

APART = ["ncf-1-1", "ncp-1-1"]
RUINS_ITS_DATA_AND_DIES = """
async def _start(self, management=True):
    self.folder.datastore.write_text("a format of its own")
    raise SystemExit(1)
Box.start = _start
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, document = tmp_path_factory.mktemp("upgrade"), intent()
    document["topology"]["ncf"]["per-pod"] = 2
    (folder / "intent.yaml").write_text(yaml.safe_dump(document))
    with direct_lab(
        folder / "lab", folder / "intent.yaml", *(f"--own-process={box}" for box in APART)
    ) as lab:
        yield lab


@contextmanager
def no_frame_lost(lab):
    """Two streams of pings, whose bursts have different lengths so that one covers the other's gaps."""
    over = threading.Event()

    def stream(source, destination, count):
        command = [
            DDCOS,
            "lab",
            "ping",
            source,
            destination,
            "--count",
            count,
            "--interval",
            "0.03",
            "--json",
        ]
        bursts = []
        while not over.is_set():
            bursts.append(
                json.loads(subprocess.run(command, env=lab.environment, capture_output=True).stdout)
            )
        return bursts

    with ThreadPoolExecutor() as pool:
        ends = ["ncp-1-1:eth1", "ncp-1-2:eth1"]
        streams = [pool.submit(stream, *ends, "130"), pool.submit(stream, *reversed(ends), "100")]
        try:
            yield
        finally:
            over.set()
    bursts = [burst for each in streams for burst in each.result()]
    assert len(bursts) > 2 and [b["received"] for b in bursts] == [b["sent"] for b in bursts]


def refused(lab, *arguments):
    done = lab.ddcos("upgrade", *arguments, check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def releases(lab):
    return {row["box"]: row for row in lab.json("upgrade", "--status")["boxes"] if row["box"] in APART}


def test_lab_takes_a_second_release_and_backs_out_of_a_broken_third_with_no_frame_lost(lab, tmp_path):
    wheel(tmp_path, "extra", "1", {"extra.py": b""})
    second = release(tmp_path, "98.0", {"ddcos_agent/service.py": "import extra\n"}, ["extra"])
    third = release(tmp_path, "99.0", {"ddcos_agent/service.py": RUINS_ITS_DATA_AND_DIES})
    first = releases(lab)["ncf-1-1"]["release"]
    with no_frame_lost(lab):
        done = lab.json("upgrade", str(second), *APART, "--wheels", str(tmp_path))
        assert (done["waves"], done["releases"]) == ([[box] for box in APART], dict.fromkeys(APART, "98.0"))

        said = refused(lab, third, *APART)
        assert "ncf-1-1 went back to 98.0" in said and "drained" not in said
        now = releases(lab)
        assert now["ncf-1-1"]["failed_release"].startswith("99.0") and not now["ncp-1-1"]["failed_release"]
        assert {row["release"] for row in now.values()} == {done["release"]}

        assert lab.json("upgrade", "--rollback", "ncp-1-1")["releases"] == {"ncp-1-1": first}
    lab.ddcos("verify")
    lab.ddcos("drift")


def test_box_inside_the_labs_process_is_named_before_anything_changes(lab, tmp_path):
    said = refused(lab, release(tmp_path, "97.0"))
    assert "nothing was changed" in said and "ncp-1-2 ncf-1-2" in said and "--own-process" in said


def test_admin_of_a_box_cannot_install_on_it(lab):
    def call(rpc, more=""):
        text = f'<{rpc} xmlns="urn:ddcos:ddcos-software"><token>mine</token>{more}</{rpc}>'
        with pytest.raises(RPCError, match="only the controller"):
            session.dispatch(etree.fromstring(text))

    wait_until((lab.folder / "boxes/ncp-1-1/software/controller").exists)
    with netconf(lab.inventory, "ncp-1-1") as session:
        call("adopt")
        call("put-wheel", f"<digest>{'0' * 64}</digest><offset>0</offset><data>AAAA</data>")
        call("prepare-release", "<order>1</order>")
