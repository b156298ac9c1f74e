"""Debian's programs on real hosts, through `lab exec` and `lab capture`."""

import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from ddcos.fabric.loader import load_fabric
from ddcos.labfolder import INVENTORY_FILE
from ddcos_lab.scripting import DDCOS
from tests.lab.direct import direct_lab
from tests.lab.realhosts.programs import (
    background,
    capturing,
    read_until,
    require_namespaces,
    shell_on,
    tshark,
)
from tests.support import missing, require, wait_until

INTENT = """
name: hosts
topology:
  ncp: {platform: ncp-36x200g, per-pod: 3}
  ncf: {platform: ncf-96x200g, per-pod: 2}
hosts: {ipv4-pool: 10.64.0.0/14, ipv6-pool: "fd00:64::/48", mtu: 9000, cable-length-m: 30}
qos: {profile: roce}
ports:
  - {select: "ncp-1-3:eth1", mtu: 1500}
  - {select: "ncp-1-3:eth2", host: "store-001:nic0"}
"""
NEAR, FAR, NARROW, SPARE = "ncp-1-1:eth1", "ncp-1-2:eth1", "ncp-1-3:eth1", "ncp-1-3:eth3"


@pytest.fixture(scope="module")
def intent(tmp_path_factory):
    path = tmp_path_factory.mktemp("intent") / "hosts.yaml"
    path.write_text(INTENT)
    return path


@pytest.fixture(scope="module")
def port(intent):
    return load_fabric(intent).host_port


@pytest.fixture(scope="module")
def lab(tmp_path_factory, intent):
    require_namespaces()
    require("ping")
    with direct_lab(tmp_path_factory.mktemp("hosts") / "lab", intent) as running:
        yield running


@pytest.fixture(scope="module")
def near(lab):
    with shell_on(lab, NEAR) as shell:
        yield shell


def listed_pids(lab):
    """What `lab inventory` prints, without starting a command for each look."""
    return json.loads((lab.folder / INVENTORY_FILE).read_text())["pids"]


def processes_in(namespace):
    found = []
    for pid in psutil.pids():
        try:
            if os.readlink(f"/proc/{pid}/ns/net") == namespace:
                found.append(pid)
        except OSError:
            continue
    return found


def test_a_host_has_the_ports_mtu_addresses_and_routes_and_no_other_way_out(near, port):
    links = near.json("ip -j address")
    assert [(link["ifname"], link["mtu"]) for link in links[1:]] == [("eth0", 9000)]
    addresses = {f"{a['local']}/{a['prefixlen']}" for a in links[1]["addr_info"] if a["scope"] == "global"}
    assert addresses == {port(NEAR).ipv4.host_interface, port(NEAR).ipv6.host_interface}
    for version, subnet in ((4, port(NEAR).ipv4), (6, port(NEAR).ipv6)):
        assert [route["gateway"] for route in near.json(f"ip -{version} -j route show default")] == [
            subnet.ncp
        ]
        assert near.reaches(subnet.ncp, "-W 20")


def test_input_output_and_exit_status_pass_through(lab):
    command = [DDCOS, "lab", "exec", SPARE, "--", "sh", "-c", "cat; yes | head -1 >&2; exit 7"]
    done = subprocess.run(command, env=lab.environment, input=b"\0\xffraw", capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"\0\xffraw", b"y\n")


def test_programs_share_a_host_and_when_the_last_is_killed_nothing_is_left(lab, near, port):
    with shell_on(lab, SPARE) as first, shell_on(lab, SPARE) as second:
        space = first.run("readlink /proc/self/ns/net").strip()
        assert second.run("readlink /proc/self/ns/net").strip() == space
        own, *others = listed_pids(lab)
        (keeper,) = set(others) & set(processes_in(space))
        assert keeper in {child.pid for child in psutil.Process(own).children()}
        first.run("(trap '' TERM; exec sleep 300) & true")
        first.process.send_signal(signal.SIGHUP)
        assert first.process.wait(30) == -signal.SIGHUP
        assert second.reaches(port(NEAR).ipv4.host, "-W 20")
        second.process.kill()
    wait_until(lambda: keeper not in listed_pids(lab))
    wait_until(lambda: not processes_in(space))
    assert near.reaches(port(SPARE).ipv6.host, "-W 20"), "the lab host is back"


def test_ping_and_iperf3_carry_on_without_an_ncf_an_agent_and_the_controller(lab, near, port, tmp_path):
    iperf3, targets = require("iperf3"), {4: port(FAR).ipv4.host, 6: port(FAR).ipv6.host}
    with shell_on(lab, FAR) as far:
        for version, address in targets.items():
            far.run(f"{iperf3} -s -D -p 520{version}")
            wait_until(lambda version=version: f":520{version}" in far.run("ss -ltn"))
            assert near.reaches(address, "-W 20")
            near.run(
                f'{iperf3} -c {address} -p 520{version} -b 5M -t 200 -i 0 >/dev/null & streams="$streams $!"'
            )
            near.run(f'ping -q -i 0.05 -w 200 {address} >{tmp_path}/ping{version} & pings="$pings $!"')

        def received():
            """Bytes on each data connection, as the server's kernel counts them."""
            return [
                max(
                    map(int, re.findall(r"bytes_received:(\d+)", far.run(f"ss -tin sport = :520{version}"))),
                    default=0,
                )
                for version in targets
            ]

        def flows_on():
            before = received()
            wait_until(
                lambda: all(now > then + 200_000 for now, then in zip(received(), before, strict=True))
            )

        flows_on()
        for fault in ("stop controller", "power off ncf-1-1", "stop agent ncp-1-2", "start agent ncp-1-2"):
            lab.ddcos("lab", *fault.split())
            flows_on()
        summary = near.run(f"kill -INT $pings && kill $streams && wait && cat {tmp_path}/ping?")
        lab.ddcos("lab", "power", "on", "ncf-1-1")
        lab.ddcos("lab", "start", "controller")
    counts = [
        (int(sent), int(came))
        for sent, came in re.findall(r"(\d+) packets transmitted, (\d+) received", summary)
    ]
    assert len(counts) == 2, summary
    # One ping may be inside the NCF as it dies, and one on its way when ping ends.
    assert all(sent > 20 and sent - came <= 2 for sent, came in counts), summary


@pytest.mark.parametrize("version", [4, 6])
def test_ping_is_told_of_an_expired_ttl_and_of_a_narrower_port(near, port, version):
    own, narrow = (getattr(port(end), f"ipv{version}") for end in (NEAR, NARROW))
    assert "ttl=63" in near.run(f"ping -c 1 -W 20 {narrow.host}"), "the fabric is one hop"
    expired = near.attempt(f"ping -n -c 1 -W 20 -t 1 {narrow.host}")[1]
    assert re.search(f"From {own.ncp} .*exceeded", expired), expired
    too_big = near.attempt(f"ping -n -c 1 -W 20 -M do -s 4000 {narrow.host}")[1]
    assert re.search("mtu ?= ?1500", too_big), too_big


def test_a_host_gains_nothing_by_another_hosts_address_or_an_inband_one(lab, near, port, intent):
    victim, plan = port(FAR).ipv4.host, load_fabric(intent).ids
    with shell_on(lab, SPARE) as thief:
        assert thief.reaches(port(NEAR).ipv4.host, "-W 20")
        thief.run(f"ip address add {victim}/32 dev eth0")
        for claim in ("in the packet", "by ARP too"):
            assert not thief.reaches(port(NEAR).ipv4.host, f"-I {victim}"), claim
            thief.run("echo 0 >/proc/sys/net/ipv4/conf/eth0/arp_announce; ip neighbour flush all")
        thief.run(f"ip address del {victim}/32 dev eth0")
        assert not thief.reaches(plan.inband_address(load_fabric(intent).boxes["ncp-1-1"].switch_id))
        assert near.reaches(victim, "-W 20")
    drops = lab.json("lab", "tables", "ncp-1-3")["ncp-1-3"]["drops"]
    assert drops.keys() >= {"source-address", "inband-protected"}


def test_a_real_host_loses_carrier_with_its_cable_and_is_found_again(lab, near, port):
    with shell_on(lab, SPARE) as host:
        lab.ddcos("lab", "cut", SPARE)
        wait_until(lambda: "NO-CARRIER" in host.run("ip link show eth0"))
        lab.ddcos("lab", "mend", SPARE)
        wait_until(lambda: near.reaches(port(SPARE).ipv4.host) and near.reaches(port(SPARE).ipv6.host))


def test_lldpd_and_the_ncp_see_each_other_and_lab_hosts_give_their_names(lab):
    lldpd, lldpcli = require("lldpd"), require("lldpcli")
    if os.geteuid():
        missing("lldpd changes its user, so this test needs root")

    def heard():
        return api.get("show/ports?box=ncp-1-3").text

    with lab.api() as api, tempfile.TemporaryDirectory() as folder, shell_on(lab, SPARE) as host:
        wait_until(lambda: "store-001" in heard())
        # Debian's lldpcli runs as a user of its own.
        os.chmod(folder, 0o755)
        control = f"{folder}/socket"
        Path(folder, "lldpd.conf").write_text("configure system hostname a-real-lldpd\n")
        host.run(f"{lldpd} -d -I eth0 -u {control} -O {folder}/lldpd.conf >/dev/null 2>&1 & true")
        wait_until(lambda: "a-real-lldpd" in heard())
        wait_until(
            lambda: (
                "chassis.name=ncp-1-3"
                in host.attempt(f"{lldpcli} -u {control} -f keyvalue show neighbors")[1]
            )
        )


def test_tshark_decodes_the_pauses_and_marks_of_an_incast_that_drops_nothing(lab, tmp_path):
    require("tshark")
    sender, receiver, both = "ncp-1-1:eth2", "ncp-1-3:eth9", tmp_path / "both.pcap"
    with (
        capturing(lab, sender, both, "--snap", 128),
        capturing(lab, receiver, tmp_path / "out.pcap", "--snap", 128),
    ):
        result = lab.json("lab", "flow", "ncp-1-[1-2]:eth[2-5]", receiver, "--packets", 600)
    assert result["sent"] == result["received"] == 8 * 600
    both.write_bytes(both.read_bytes() + (tmp_path / "out.pcap").read_bytes()[24:])

    fields = (
        "macc.opcode",
        "macc.cbfc.enbv",
        "macc.cbfc.pause_time.c3",
        "ip.dsfield.ecn",
        "ip.checksum.status",
    )
    frames = tshark(both, *fields, "frame.time_epoch", "frame.protocols")
    pauses = [frame for frame in frames if frame["macc.opcode"]]
    marked = [frame for frame in frames if frame["ip.dsfield.ecn"] == "3"]
    assert len(pauses) == result["flows"][0]["pause_frames"]
    assert {tuple(frame[field] for field in fields[:3]) for frame in pauses} == {
        ("0x0101", "0x0008", "65535"),
        ("0x0101", "0x0008", "0"),
    }
    assert len(marked) == result["marked"] > 0
    assert all(
        frame["ip.checksum.status"] == "1" and "infiniband" in frame["frame.protocols"] for frame in marked
    )


def test_a_capture_goes_to_standard_output_and_ends_at_its_count(lab, near, port, tmp_path):
    with background(lab, "lab", "capture", NEAR, "--count", 2, text=False) as capture:
        read_until((line.decode() for line in capture.stderr), "Capturing")
        near.run(f"ping -c 3 -i 0.05 -W 20 {port(FAR).ipv4.host}")
        data = capture.stdout.read()
        assert capture.wait(30) == 0
    (tmp_path / "two.pcap").write_bytes(data)
    assert len(tshark(tmp_path / "two.pcap", "eth.src")) == 2


def test_a_capture_ends_at_its_time(lab, tmp_path):
    result = lab.json("lab", "capture", "ncp-1-2:eth30", "--seconds", 0.1, "-o", tmp_path / "a.pcap")
    assert (result["file"], result["missed"]) == (str(tmp_path / "a.pcap"), 0)
    assert (tmp_path / "a.pcap").read_bytes().startswith(bytes.fromhex("4d3cb2a1"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("exec ncp-1-1:fab1 -- true", "host port"),
        ("exec ncp-1-1:eth1 -- no-such-program", "there is no program 'no-such-program'"),
        ("capture ncp-1-1:fab1", "carries cells"),
        ("capture ncp-1-1:eth1 -o /no/such/folder/a.pcap", "cannot write"),
    ],
)
def test_a_mistake_is_named(lab, line, words):
    done = lab.ddcos("lab", *line.split(), check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_killing_the_lab_ends_its_hosts_and_their_programs(lab, near):
    """Last, since it ends the module's lab."""
    space = near.run("readlink /proc/self/ns/net").strip()
    os.kill(listed_pids(lab)[0], signal.SIGKILL)
    assert near.process.wait(30) == -signal.SIGTERM
    wait_until(lambda: not processes_in(space))
