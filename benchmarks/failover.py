"""How long a fabric cannot be changed after it loses the leading controller, on three real etcd members.

Two replicas adopt a lab's boxes from its backup. The time runs from the fault until a change, asked of the
other replica at that moment, is confirmed on its box.
"""

import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks import labs, needs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import DDCOS

SMALL: dict[str, object] = {}
_MEMBERS = 3
_PATIENCE_S = 60
_TOKEN = "a token for this benchmark alone"


def _start(stack: ExitStack, command: Sequence[object]) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet))
    stack.callback(process.kill)
    return process


def _start_etcd(stack: ExitStack, etcd: str, folder: Path) -> str:
    """Returns the store's URL."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2 * _MEMBERS)]
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    clients, peers = addresses[:_MEMBERS], addresses[_MEMBERS:]
    cluster = ",".join(f"m{member}=http://{peer}" for member, peer in enumerate(peers))
    for member, (client, peer) in enumerate(zip(clients, peers, strict=True)):
        options = {
            "name": f"m{member}",
            "data-dir": folder / f"m{member}",
            "listen-client-urls": f"http://{client}",
            "advertise-client-urls": f"http://{client}",
            "listen-peer-urls": f"http://{peer}",
            "initial-advertise-peer-urls": f"http://{peer}",
            "initial-cluster": cluster,
        }
        _start(stack, [etcd, *(f"--{name}={value}" for name, value in options.items())])

    def healthy(client: str) -> bool:
        try:
            return httpx.get(f"http://{client}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    labs.await_that("etcd's start", lambda: all(map(healthy, clients)))
    return f"etcd://{','.join(clients)}"


class _Replica:
    def __init__(self, stack: ExitStack, folder: Path, store: str) -> None:
        folder.mkdir()
        (folder / "admin.token").write_text(_TOKEN)
        (folder / "encryption.key").write_text("a-key-that-only-this-benchmark-uses-for-its-store")
        command = [DDCOS, "controller", "--state", folder, "--listen", "127.0.0.1:0", "--store", store]
        self.process = _start(stack, command)
        labs.await_that("a controller's start", (folder / "url").exists)
        self.url = (folder / "url").read_text().strip()
        headers = {"Authorization": f"Bearer {_TOKEN}"}
        self.api = stack.enter_context(
            httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=_PATIENCE_S, trust_env=False)
        )

    def leads(self) -> bool:
        return str(self.api.get("rollout").json()["leader"]).endswith(f"/{self.process.pid}")


def _outage_s(leader: _Replica, other: _Replica, fault: signal.Signals, mtu: int) -> float:
    labs.await_that("the election", leader.leads)
    started = time.monotonic()
    leader.process.send_signal(fault)
    response = other.api.patch("ports/ncp-1-1:eth1", json={"mtu": mtu})
    outage_s = time.monotonic() - started
    leader.process.kill()
    if response.is_error or response.json()["changed"] != ["ncp-1-1"] or response.json()["lagging"]:
        raise DdcosError(f"the change did not land on its box: {response.text[:500]}")
    return outage_s


def measure() -> Iterator[Figure]:
    etcd = needs.program("etcd", "etcd-server")
    with labs.scratch_lab("small.yaml") as (lab, _), ExitStack() as stack:
        folder = lab.folder.parent
        lab.ddcos("backup", folder / "backup")
        lab.ddcos("lab", "stop", "controller")
        store = _start_etcd(stack, etcd, folder)
        leader = _Replica(stack, folder / "first", store)
        lab.environment |= {"DDCOS_URL": leader.url, "DDCOS_TOKEN": _TOKEN}
        lab.ddcos("restore", folder / "backup")
        for name, fault, mtu in (("killed", signal.SIGKILL, 4200), ("frozen", signal.SIGSTOP, 4300)):
            other = _Replica(stack, folder / name, store)
            outage_s = _outage_s(leader, other, fault, mtu)
            yield Figure(f"failover: {name} leader to a change", outage_s, "s", at_most=10)
            leader = other
        lab.environment["DDCOS_URL"] = leader.url
        lab.ddcos("verify")
