"""`ddcos rehearse` against a running lab, with a read-only token."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
import yaml

from tests.lab.direct import direct_lab, netconf, run_here
from tests.support import wait_until

INTENT = yaml.safe_load("""
name: ams1
topology: {ncp: {platform: ncp-36x200g, per-pod: 3}, ncf: {platform: ncf-96x200g, per-pod: 4}}
hosts: {ipv4-pool: 10.64.0.0/14}
boxes: [{select: "ncp-1-[1-3]", hostname: "leaf[1-3]"}]
ports:
  - {select: "ncp-1-1:eth[1-32]", host: "gpu-[1-4]:nic[0-7]"}
  - {select: "ncp-1-2:eth[1-32]", host: "gpu-[5-8]:nic[0-7]"}
  - {select: "ncp-1-3:eth36", host: "edge:et1", ipv4: 192.0.2.1/31}
bgp: {asn: 65000, peers: [{port: "ncp-1-3:eth36", asn: 65100, import: [0.0.0.0/0]}]}
""")
IETF = "urn:ietf:params:xml:ns:yang:ietf-"
WATCHED = """
import json, sys
from ddcos.cli.main import main
events = "socket.connect socket.sendto socket.sendmsg socket.bind socket.getaddrinfo subprocess.Popen"
def note(event, arguments):
    if event in events.split():
        whom = arguments[:2] if "addr" in event else arguments[-1]
        print(json.dumps([event, whom], default=str), file=sys.stderr)
sys.addaudithook(note)
main()
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rehearse")
    (folder / "intent.yaml").write_text(yaml.safe_dump(INTENT))
    with direct_lab(folder / "lab", folder / "intent.yaml") as lab:
        for n in (1, 2, 3, 4):
            lab.ddcos(
                "allocation", "start", 4710 + n, "--hosts", f"gpu-[{n},{n + 4}]", *["--isolate"] * (n == 1)
            )
        lab.ddcos("lab", "announce", "edge", "--count", 300)
        token = lab.json("token", "create", "review", "--role", "reader")["token"]
        lab.reader = {
            **lab.environment,
            "DDCOS_URL": lab.inventory["controller"]["url"],
            "DDCOS_TOKEN": token,
        }
        lab.ddcos("lab", "wait")
        yield lab


def rehearse(lab, *arguments):
    done = run_here(["rehearse", *arguments, "--json"], lab.reader)
    found = json.loads(done.stdout)
    assert done.returncode == (0 if found["ok"] else 1), found
    return found


def written(folder, **changes):
    (file := folder / "new.yaml").write_text(yaml.safe_dump(INTENT | changes))
    return file


@contextmanager
def during(lab, fault, repair):
    lab.ddcos(*fault.split())
    try:
        lab.ddcos("lab", "wait")
        yield
    finally:
        lab.ddcos(*repair.split())
        lab.ddcos("lab", "wait")
        wait_until(lambda: not lab.ddcos("verify", check=False).returncode)


def test_a_drain_is_foreseen_and_the_fabric_is_not_touched(lab):
    def traces():
        return lab.json("lab", "tables", "--all"), lab.json("history"), lab.json("audit")

    before = traces()
    done = run_here(["rehearse", "--drain", "ncf-1-1", "ncf-1-2"], lab.reader)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "this drain slows job 4711's all-reduce by 70%" in done.stdout and "(simulated)" in done.stdout
    assert traces() == before


def test_the_twin_has_the_fabrics_drains_dead_boxes_and_cuts(lab):
    with (
        during(lab, "drain ncf-1-1", "undrain ncf-1-1"),
        during(lab, "lab cut gpu-2:nic0 ncf-1-3:fab1", "lab mend gpu-2:nic0 ncf-1-3:fab1"),
        during(lab, "lab power off ncf-1-2", "lab power on ncf-1-2"),
    ):
        found = rehearse(lab)
    assert found["ok"] and found["before"] == found["after"]
    assert (found["before"]["links_in_service"], found["before"]["host_ports"]) == (59, 107)
    assert [(job["id"], job["slowdown"]) for job in found["jobs"]] == [(f"471{n}", 1.0) for n in (1, 2, 3, 4)]


def test_the_twin_has_the_fabrics_bgp_routes(lab):
    done = run_here(["rehearse", "--fail", "edge", "--markdown"], lab.reader)
    assert done.returncode == 1 and done.stdout.startswith("### Rehearsal")
    assert "- no way is left in the default table for 300 routes" in done.stdout
    assert "192.0.2.0 on `leaf3:eth36`" in done.stdout


def test_a_file_keeps_what_small_edits_made_unless_it_prunes(lab, tmp_path):
    with during(lab, "drain ncf-1-1", "undrain ncf-1-1"):
        kept, pruned = (rehearse(lab, written(tmp_path), *flag)["after"] for flag in ([], ["--prune"]))
    assert (kept["links_in_service"], pruned["links_in_service"]) == (90, 120)


def test_what_needs_force_is_a_finding(lab, tmp_path):
    found = rehearse(lab, written(tmp_path, hosts={"ipv4-pool": "10.128.0.0/14"}))
    assert [each["kind"] for each in found["findings"]] == ["objection"]


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        yield dict(zip(("host", "port"), tcp.getsockname(), strict=True))


def test_it_needs_no_secret_and_contacts_only_the_controller(lab, tmp_path, server):
    system = {
        "syslog": [server | {"transport": "udp"}, server | {"transport": "tcp"}],
        "radius": [server | {"secret": "never-set"}],
        "tacacs": [server | {"secret": "never-set"}],
        "ntp": ["127.0.0.1"],
    }
    bgp = {"asn": 65000, "peers": [INTENT["bgp"]["peers"][0] | {"secret": "never-set"}]}
    command = [sys.executable, "-c", WATCHED, "rehearse", written(tmp_path, system=system, bgp=bgp), "--json"]
    done = subprocess.run(command, env=lab.reader, capture_output=True, text=True)
    found, url = json.loads(done.stdout), urlsplit(lab.reader["DDCOS_URL"])
    assert found["ok"] and "Secrets to set before apply: never-set." in found["notes"]
    assert {tuple(json.loads(line)[1]) for line in done.stderr.splitlines()} == {(url.hostname, url.port)}


def test_a_box_that_cannot_be_read_makes_it_unknown(lab):
    with during(lab, "lab stop management ncp-1-3", "lab start management ncp-1-3"):
        found = rehearse(lab, "--drain", "ncf-1-1")
    assert (found["verdict"], found["findings"]) == ("unknown", [])
    assert found["unknown"][0].startswith("leaf3 cannot be read")


def test_an_edit_on_a_box_makes_it_unknown(lab):
    def set_mtu(mtu):
        port = f'<interface><name>eth33</name><ipv4 xmlns="{IETF}ip"><mtu>{mtu}</mtu></ipv4></interface>'
        edit = f'<interfaces xmlns="{IETF}interfaces">{port}</interfaces>'
        with netconf(lab.inventory, "ncp-1-1") as box:
            box.edit_config(f'<config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0">{edit}</config>')
            box.commit()

    set_mtu(4200)
    try:
        found = rehearse(lab)
    finally:
        set_mtu(9000)
    drift, tables = found["unknown"]
    assert "leaf1 may not; see 'ddcos drift'" in drift and "mtu is 4200" in tables


@pytest.mark.parametrize("words", ["--drain gpu-1", "--prune", "--max-slowdown 0.05", "missing.yaml"])
def test_bad_input_exits_with_2(lab, words):
    done = run_here(["rehearse", *words.split()], lab.reader)
    assert done.returncode == 2 and done.stderr.startswith("error: ")
