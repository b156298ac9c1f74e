"""A real etcd cluster on loopback, whose members a test can kill and freeze."""

import contextlib
import json
import shutil
import signal
import socket
import ssl
import subprocess
import urllib.request

from ddcos.security.pki import Authority
from ddcos_controller.store import StoreSettings
from tests.support import require, wait_until


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class Etcd:
    """Clients need TLS and a certificate."""

    def __init__(self, folder, size, options):
        self.folder, self.processes, self.options = folder, {}, options
        folder.mkdir(exist_ok=True)
        ports = free_ports(2 * size)
        self.ports, self._peers = ports[:size], [f"http://127.0.0.1:{port}" for port in ports[size:]]
        authority = Authority.create()
        self.ca, self.certificate, self.key = (
            folder / name for name in ("ca.crt", "client.crt", "client.key")
        )
        self.ca.write_bytes(authority.certificate)
        authority.issue_server("etcd", ["127.0.0.1"]).save(folder / "server.crt", folder / "server.key")
        authority.issue_client("controller").save(self.certificate, self.key)

    def url(self, prefix):
        return f"etcd://{','.join(f'127.0.0.1:{port}' for port in self.ports)}/{prefix}"

    def settings(self, prefix, **more):
        return StoreSettings(self.url(prefix), self.ca, self.certificate, self.key, **more)

    def arguments(self, prefix):
        return [
            "--store",
            self.url(prefix),
            "--etcd-ca",
            self.ca,
            "--etcd-cert",
            self.certificate,
            "--etcd-key",
            self.key,
        ]

    def start(self, member):
        url = f"https://127.0.0.1:{self.ports[member]}"
        options = {
            "name": f"m{member}",
            "data-dir": self.folder / f"m{member}",
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": self._peers[member],
            "initial-advertise-peer-urls": self._peers[member],
            "initial-cluster": ",".join(f"m{number}={peer}" for number, peer in enumerate(self._peers)),
            "cert-file": self.folder / "server.crt",
            "key-file": self.folder / "server.key",
            "trusted-ca-file": self.ca,
            "client-cert-auth": "true",
            "pre-vote": "true",
            "bcrypt-cost": 4,
            **self.options,
        }
        with (self.folder / f"m{member}.log").open("ab") as log:
            command = [require("etcd"), *(f"--{name}={value}" for name, value in options.items())]
            self.processes[member] = subprocess.Popen(command, stdout=log, stderr=log)

    def _page(self, member, path):
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.certificate, self.key)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        try:
            with opener.open(f"https://127.0.0.1:{self.ports[member]}/{path}", timeout=2) as reply:
                return reply.read().decode()
        except OSError:
            return "{}"

    def heal(self):
        for member in range(len(self.ports)):
            if member not in self.processes or self.processes[member].poll() is not None:
                self.start(member)
            self.processes[member].send_signal(signal.SIGCONT)
        wait_until(
            lambda: all(json.loads(self._page(m, "health")).get("health") == "true" for m in self.processes),
            60,
        )

    def leader(self):
        def leaders():
            return [m for m in self.processes if "\netcd_server_is_leader 1" in self._page(m, "metrics")]

        return wait_until(leaders)[0]

    def control(self, *words):
        files = {"cacert": self.ca, "cert": self.certificate, "key": self.key}
        options = [
            f"--endpoints=https://127.0.0.1:{self.ports[0]}",
            *(f"--{k}={v}" for k, v in files.items()),
        ]
        command = [require("etcdctl"), *options, *map(str, words)]
        return subprocess.run(command, check=True, capture_output=True, env={}, timeout=60).stdout

    def restore(self, snapshot):
        """Of a cluster of one."""
        self.kill(0)
        shutil.rmtree(self.folder / "m0")
        peers = f"--initial-cluster=m0={self._peers[0]}", f"--initial-advertise-peer-urls={self._peers[0]}"
        self.control("snapshot", "restore", snapshot, "--name=m0", f"--data-dir={self.folder / 'm0'}", *peers)
        self.heal()

    def kill(self, member):
        self.processes[member].kill()
        self.processes[member].wait()

    def freeze(self, member):
        self.processes[member].send_signal(signal.SIGSTOP)


@contextlib.contextmanager
def running_etcd(folder, size=3, options=None):
    cluster = Etcd(folder, size, options or {})
    try:
        cluster.heal()
        yield cluster
    finally:
        for member in cluster.processes:
            cluster.kill(member)
