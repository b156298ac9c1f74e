"""The keeper of a real host, with the rights of an ordinary user."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from ddcos.packets import arp, ethernet
from ddcos.packets.ethernet import Frame
from ddcos_lab.realhosts import namespace
from tests.support import missing, require

MAC = "02:00:00:00:00:01"
SETTINGS = namespace.NetnsSettings(
    name="gpu-001",
    nics=[
        namespace.NicSettings(
            interface="eth0",
            mac=MAC,
            carrier=True,
            sysctls={},
            commands=["ip link set dev eth0 up", "ip address add 192.0.2.1/31 dev eth0"],
        )
    ],
)


def without_capabilities():
    # Mapping user id 0 into a new user namespace takes CAP_SETFCAP.
    return [require("setpriv"), "--bounding-set=-all,+setfcap", "--inh-caps=-all"]


@pytest.fixture
def unprivileged():
    require("ip")
    prefix = without_capabilities() if os.geteuid() == 0 else []
    if subprocess.run([*prefix, require("unshare"), "-Urn", "true"], capture_output=True).returncode:
        missing("this system has no unprivileged user namespaces")
    return prefix


@contextmanager
def keeper(prefix):
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen([*prefix, *namespace.command("keep")], stdin=theirs)
    with process, ours:
        ours.sendall(json.dumps(SETTINGS).encode() + b"\n")
        answer, descriptors, *_ = socket.recv_fds(ours, 4096, 1)
        yield process, answer, descriptors


def test_without_privileges_a_host_is_made_in_a_user_namespace(unprivileged):
    with keeper(unprivileged) as (process, answer, descriptors):
        assert answer == namespace.READY
        assert os.readlink(f"/proc/{process.pid}/ns/user") != os.readlink("/proc/self/ns/user")
        line = f"hostname; {require('ping')} -c 1 -W 0.1 192.0.2.0"
        enter = namespace.command("enter", str(process.pid), "sh", "-c", line)
        assert subprocess.run([*unprivileged, *enter], capture_output=True).stdout.startswith(b"gpu-001\n")
        with socket.socket(fileno=descriptors[0]) as frames:
            frames.settimeout(30)
            frames.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            while (frame := Frame.parse(frames.recv(9000))).ethertype != ethernet.ARP:
                assert frame.source == MAC
    assert (frame.source, arp.Arp.parse(frame.payload).target_address) == (MAC, "192.0.2.0")


def test_where_user_namespaces_are_refused_it_says_what_is_missing(unprivileged):
    # The limit is that of a user namespace made for this test, not the machine's.
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    with keeper([*unprivileged, "unshare", "-Ur", "sh", "-c", forbid, "sh", *without_capabilities()]) as (
        _,
        answer,
        fds,
    ):
        assert fds == []
        assert b"needs root or unprivileged user namespaces" in answer
        assert b"user.max_user_namespaces" in answer
