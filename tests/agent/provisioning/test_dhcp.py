"""Real DHCP servers and dhclient, in two network namespaces that a veth pair joins and nothing leaves."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ddcos.sdk.remote.server import serve
from ddcos.security.pki import Authority
from ddcos_agent.provisioning.factory import install_factory
from ddcos_agent.provisioning.leases import urls_in_lease
from ddcos_controller.provisioning.snippets import Reservation, snippet
from ddcos_lab.hardware import Rack
from tests.controller.running import TINY, plan
from tests.support import REPO, eventually, missing, require

SERVER, LEASED = "192.0.2.1", "192.0.2.50"
# dhclient's own script would rewrite this machine's resolv.conf.
TAKE_ADDRESS = (
    '#!/bin/sh\n[ "$reason" != BOUND ] || exec {ip} address add "$new_ip_address/24" dev "$interface"\n'
)


class Namespace:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self._enter = []
        self.holder = self.start("unshare", "--net", "sh", "-c", "echo; exec cat", stdin=-1, stdout=-1)
        if not self.holder.stdout.readline():
            missing("network namespaces are not allowed here")
        self._enter = [require("nsenter"), f"--net=/proc/{self.holder.pid}/ns/net"]
        self.run("ip", "link", "set", "lo", "up")

    def _command(self, program, *arguments):
        return [*self._enter, require(program), *map(str, arguments)]

    def start(self, *words, **options):
        process = self._stack.enter_context(
            subprocess.Popen(self._command(*words), cwd=self.folder, **options)
        )
        self._stack.callback(process.kill)
        return process

    def run(self, *words, **options):
        done = subprocess.run(
            self._command(*words), cwd=self.folder, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def network(tmp_path):
    with contextlib.ExitStack() as stack:
        site, box = Namespace(tmp_path, stack), Namespace(tmp_path, stack)
        site.run("ip", "link", "add", "lan", "type", "veth", "peer", "name", "eth0", "netns", box.holder.pid)
        site.run("ip", "address", "add", f"{SERVER}/24", "dev", "lan")
        site.run("ip", "link", "set", "lan", "up")
        box.run("ip", "link", "set", "eth0", "up")
        yield site, box


def start_dhclient(box, serial=None):
    script = box.folder / "take-address"
    script.write_text(TAKE_ADDRESS.format(ip=require("ip")))
    script.chmod(0o755)
    (box.folder / "leases").touch()
    files = "-sf", script, "-lf", box.folder / "leases", "-pf", box.folder / "dhclient.pid"
    own = f'send dhcp-client-identifier "{serial}";\n' if serial else ""
    (box.folder / "dhclient.conf").write_text((REPO / "deploy/ztp/dhclient.conf").read_text() + own)
    box.start("dhclient", "-d", "-cf", box.folder / "dhclient.conf", *files, "eth0")


def start_dnsmasq(site, text):
    (site.folder / "ddcos.conf").write_text(text)
    options = "--no-daemon", "--port=0", "--no-ping", "--interface=lan", "--leasefile-ro"
    site.start("dnsmasq", *options, f"--dhcp-range={LEASED},{LEASED},1h", "--conf-file=ddcos.conf")


def start_kea(site, text):
    text, _, reserved = text.partition("// Add these")
    subnet = {"id": 1, "subnet": "192.0.2.0/24", "pools": [{"pool": f"{LEASED} - {LEASED}"}]}
    settings = {
        "interfaces-config": {
            "interfaces": ["lan"],
            "service-sockets-max-retries": 20,
            "service-sockets-retry-wait-time": 500,
        },
        "lease-database": {"type": "memfile", "persist": False},
        "subnet4": [subnet | {"reservations": json.loads(reserved.partition("\n")[2])}],
        "client-classes": ["SNIPPET"],
    }
    whole = json.dumps({"Dhcp4": settings}).replace('"SNIPPET"', f"\n{text}")
    (site.folder / "kea.conf").write_text(whole)
    folders = dict.fromkeys(("KEA_PIDFILE_DIR", "KEA_LOCKFILE_DIR"), str(site.folder))
    site.start("kea-dhcp4", "-c", "kea.conf", env=os.environ | folders)


@pytest.mark.parametrize(
    ("server", "start", "serial"), [("dnsmasq", start_dnsmasq, "FX:0042"), ("kea", start_kea, "0042")]
)
async def test_snippet_gives_a_box_every_replicas_url_and_its_own_address(
    network, tmp_path, server, start, serial
):
    site, box = network
    urls = [f"https://{SERVER}:8444", "https://second.example:8444"]
    reserved = [Reservation(serial, "192.0.2.11", "leaf01"), Reservation("7", "192.0.2.12", "3d")]
    start(site, snippet(server, urls, reserved))
    start_dhclient(box, serial)
    await eventually(lambda: "}" in (tmp_path / "leases").read_text(), 90)
    assert urls_in_lease(tmp_path / "leases") == urls
    assert "fixed-address 192.0.2.11;" in (tmp_path / "leases").read_text()
    assert f'bootfile-name "{urls[0]}' in (tmp_path / "leases").read_text()


async def test_blank_box_is_provisioned_through_dnsmasq_and_dhclient(network, tmp_path):
    site, box = network
    maker = Authority.create("maker")
    install_factory(tmp_path / "factory", maker.issue_client("0042"), maker.certificate)
    maker.issue_server("controller", [SERVER]).save(tmp_path / "ztp.crt", tmp_path / "ztp.key")
    (tmp_path / "intent.yaml").write_text(json.dumps(TINY))
    (tmp_path / "serials.csv").write_text("serial,name\n0042,ncp-1-1\n")
    rack = Rack.from_fabric(plan(TINY), serials={"ncp-1-1": "0042"})
    chip = f"unix://{tmp_path}/chip.sock"
    chip_server = await serve(lambda: rack.session("ncp-1-1"), chip)
    try:
        site.start("ddcos", "controller", "--state", "controller")
        blank = "--factory", "factory", "--dhcp-lease", "leases"
        box.start("ddcos", "agent", "--state", "box", "--sdk", chip, "--listen", "0.0.0.0", *blank)
        await eventually((tmp_path / "controller/url").exists, 120)
        login = {"DDCOS_URL": "controller/url", "DDCOS_TOKEN": "controller/admin.token"}
        environment = os.environ | {key: (tmp_path / file).read_text().strip() for key, file in login.items()}

        async def ddcos(line):
            return await asyncio.to_thread(site.run, "ddcos", *line.split(), env=environment)

        await ddcos("apply intent.yaml --allow-unreachable")
        await ddcos("ztp import serials.csv")
        await ddcos(
            "ztp serve --listen 0.0.0.0:8444 --tls-cert ztp.crt --tls-key ztp.key "
            "--device-ca factory/controller-ca.crt"
        )
        status = tmp_path / "box/ztp-status"
        await eventually(lambda: status.exists() and "Waiting for a DHCP lease" in status.read_text(), 120)
        start_dnsmasq(site, await ddcos("ztp dhcp dnsmasq"))
        start_dhclient(box)

        await eventually(lambda: rack.chips["ncp-1-1"].tables.ports, 120)
        await ddcos("ztp release ncp-1-1")  # its neighbours have no agents

        async def ready():
            row = json.loads(await ddcos("ztp status --json"))["boxes"][0]
            return row["state"] == "ready" and row

        row = await eventually(ready, 60)
        assert (row["name"], row["serial"], row["address"]) == ("ncp-1-1", "0042", LEASED)
    finally:
        await chip_server.close()
        rack.close()


def test_the_documented_command_uses_paths_that_debians_apparmor_profile_allows():
    profile = Path("/etc/apparmor.d/sbin.dhclient")
    if not profile.exists():
        missing("Debian's isc-dhcp-client is not installed")
    rules = re.findall(r"^  (/\S+) +(\w+),", profile.read_text(), re.MULTILINE)

    def allows(path, mode):
        patterns = (re.sub(r"\{.*?\}", "*", pattern) for pattern, modes in rules if mode in modes)
        return any(fnmatch(path, pattern) for pattern in patterns)

    for file in ("docs/guides/provision.md", "deploy/ztp/dhclient.conf"):
        settings, leases = re.search(r"dhclient -cf (\S+) -lf (\S+)", (REPO / file).read_text()).groups()
        assert allows(settings, "r") and allows(leases, "w"), file
