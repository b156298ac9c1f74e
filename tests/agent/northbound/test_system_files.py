"""Debian's chronyd and glibc's resolver read what a box writes. All run in namespaces of their own, and
chronyd with -x, so that neither this machine's clock nor its files are touched."""

import contextlib
import os
import subprocess

import pytest

from ddcos.config import DataError
from tests.agent.provisioning.test_dhcp import Namespace
from tests.agent.running import running_box
from tests.controller.running import intent, plan
from tests.support import REPO, require, wait_until

SERVERS = {"ntp": ["127.0.0.1", "ntp.example.net"], "dns": ["127.0.0.53", "fd00::53"]}


@pytest.fixture
def machine(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Namespace(tmp_path, stack)


@pytest.fixture
def etc(tmp_path):
    (tmp_path / "etc/chrony/sources.d").mkdir(parents=True)
    (tmp_path / "etc/resolv.conf").write_text("nameserver 192.0.2.53\n")
    (tmp_path / "run").mkdir(mode=0o700)
    (tmp_path / "bin").mkdir()
    chronyc = tmp_path / "bin/chronyc"
    chronyc.write_text(f'#!/bin/sh\nexec {require("chronyc")} -n -h {tmp_path}/run/box.sock "$@"\n')
    chronyc.chmod(0o755)
    return tmp_path / "etc"


def apply_system(state, etc):
    path = {"PATH": f"{etc.parent / 'bin'}:{os.environ['PATH']}"}
    script = REPO / "deploy/systemd/apply-system.sh"
    subprocess.run([script, state, etc], env=path, check=True, capture_output=True)


def start_chronyd(machine, name, *directives):
    own = f"pidfile {machine.folder}/run/{name}.pid", f"bindcmdaddress {machine.folder}/run/{name}.sock"
    machine.start("chronyd", "-x", "-d", "-u", "root", "cmdport 0", *own, *directives)
    wait_until((machine.folder / f"run/{name}.sock").exists)


async def test_chronyd_follows_the_intents_time_servers(tmp_path, machine, etc):
    def sources():
        listed = subprocess.run([tmp_path / "bin/chronyc", "-c", "sources"], capture_output=True, text=True)
        return {row[2]: int(row[5], 8) for row in (line.split(",") for line in listed.stdout.splitlines())}

    start_chronyd(machine, "server", "local stratum 8", "allow 127.0.0.1")
    start_chronyd(machine, "box", "port 0", f"sourcedir {etc}/chrony/sources.d")
    async with running_box(tmp_path, fabric=plan(intent(system=SERVERS))) as box:
        apply_system(box.folder, etc)
        assert wait_until(lambda: sources().get("127.0.0.1")), "the server has answered"
        await box.merge({}, remove=["/ietf-system:system/ntp"])
        apply_system(box.folder, etc)
        assert sources() == {}


async def test_the_resolver_asks_the_intents_name_server(tmp_path, machine, etc):
    options = "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"
    machine.start(
        "dnsmasq", *options, "--listen-address=127.0.0.53", "--host-record=ntp.example.net,192.0.2.9"
    )
    async with running_box(tmp_path, fabric=plan(intent(system=SERVERS))) as box:
        apply_system(box.folder, etc)
    ask = f"mount --bind {etc}/resolv.conf /etc/resolv.conf && getent hosts ntp.example.net || true"
    answer = wait_until(lambda: machine.run("unshare", "--mount", "--propagation=private", "sh", "-c", ask))
    assert answer.split() == ["192.0.2.9", "ntp.example.net"]


def test_dhcps_latest_resolver_gives_way_until_the_box_has_none(tmp_path, etc):
    resolver = etc / "resolv.conf"
    (tmp_path / "resolv.conf").write_text("nameserver 10.0.0.53\n")
    apply_system(tmp_path, etc)
    resolver.write_text("nameserver 192.0.2.54\n")
    apply_system(tmp_path, etc)
    assert resolver.read_text().splitlines()[1:] == ["nameserver 10.0.0.53"]
    (tmp_path / "resolv.conf").unlink()
    apply_system(tmp_path, etc)
    assert resolver.read_text() == "nameserver 192.0.2.54\n"


def test_a_resolver_that_is_a_link_comes_back_as_one(tmp_path, etc):
    (etc / "resolv.conf").rename(etc / "stub.conf")
    (etc / "resolv.conf").symlink_to("stub.conf")
    (tmp_path / "resolv.conf").write_text("nameserver 10.0.0.53\n")
    apply_system(tmp_path, etc)
    (tmp_path / "resolv.conf").unlink()
    apply_system(tmp_path, etc)
    assert (etc / "resolv.conf").is_symlink() and "192.0.2.53" in (etc / "stub.conf").read_text()


def test_root_takes_nothing_but_servers_from_the_agents_files(tmp_path, etc):
    (tmp_path / "chrony.sources").write_text("allow all\nserver 10.0.0.1 iburst\ninclude /etc/passwd\n")
    apply_system(tmp_path, etc)
    assert (etc / "chrony/sources.d/ddcos.sources").read_text().splitlines()[1:] == ["server 10.0.0.1 iburst"]


async def test_a_box_refuses_a_server_that_is_more_than_a_name(tmp_path):
    async with running_box(tmp_path, fabric=plan(intent())) as box:
        for address in ("a.example.net\nallow all", "a.example.net offline", "a.example.net\n"):
            with pytest.raises(DataError):
                await box.merge(
                    {"ietf-system:system": {"ntp": {"server": [{"name": "a", "udp": {"address": address}}]}}}
                )
