"""A lab whose agents really change release, under traffic."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml
from lxml import etree
from ncclient.operations import RPCError

from ddcos_lab.control.client import call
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
    """Each ping crosses the fabric both ways, and one burst follows the last at once."""
    over, bursts = threading.Event(), []
    pings = {"count": 33, "size": 64, "dscp": 0, "version": None, "interval_s": 0.03}

    def stream():
        while not over.is_set():
            bursts.append(call("ping", source="ncp-1-1:eth1", destination="ncp-1-2:eth1", **pings))

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setenv("DDCOS_LAB", str(lab.folder))
        pinging = pool.submit(stream)
        try:
            yield
        finally:
            over.set()
    pinging.result()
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
    def refuses(rpc, more=""):
        text = f'<{rpc} xmlns="urn:ddcos:ddcos-software"><token>mine</token>{more}</{rpc}>'
        with pytest.raises(RPCError, match="only the controller"):
            session.dispatch(etree.fromstring(text))

    wait_until((lab.folder / "boxes/ncp-1-1/software/controller").exists)
    with netconf(lab.inventory, "ncp-1-1") as session:
        refuses("adopt")
        refuses("put-wheel", f"<digest>{'0' * 64}</digest><offset>0</offset><data>AAAA</data>")
        refuses("prepare-release", "<order>1</order>")
