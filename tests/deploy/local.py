"""Runs what docker-compose.yml describes as local processes.

Only places change: mounts become folders, hosts become loopback, and ports become free ones.
"""

import contextlib
import functools
import os
import random
import re
import shlex
import socket
import subprocess

import httpx
import yaml

from tests.lab.direct import DirectLab
from tests.support import REPO, require, wait_until

COMPOSE = yaml.safe_load((REPO / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
_ADDRESS = re.compile(rf"\b(0\.0\.0\.0|127\.0\.0\.1|{'|'.join(SERVICES)}):(\d+)")
_PATIENCE_S = 200


class LocalCompose(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.state, self.processes, self._ports = folder, folder / "state", {}, {}
        for volume in COMPOSE["volumes"]:
            (self.state / volume).mkdir(parents=True)
        (folder / "prometheus").mkdir()
        for file in (REPO / "deploy/prometheus").iterdir():
            text = self.localise("prometheus", file.read_text())
            (folder / "prometheus" / file.name).write_text(re.sub(r"(_interval): \d+s", r"\1: 2s", text))

    def port(self, service, number):
        """Below the range that the kernel hands out, since it is bound long after it is chosen."""
        while (service, number) not in self._ports:
            port = random.SystemRandom().randrange(20_000, 32_000)
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                if port not in self._ports.values():
                    self._ports[service, number] = port
        return self._ports[service, number]

    def url(self, service, number):
        return f"http://127.0.0.1:{self.port(service, number)}"

    def localise(self, service, text):
        def address(match):
            return f"127.0.0.1:{self.port(match[1] if match[1] in SERVICES else service, int(match[2]))}"

        text = _ADDRESS.sub(address, text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(r"(?<=-port )\d+", lambda match: str(self.port(service, int(match[0]))), text)
        text = text.replace("/etc/ddcos/fabric.yaml", str(REPO / "examples/small.yaml"))
        return re.sub(r"/state(?![\w-])", str(self.state), text).replace(
            "/etc/prometheus", f"{self.folder}/prometheus"
        )

    def _invocation(self, service, command):
        program, *words = shlex.split(self.localise(service, command))
        own = {
            key: self.localise(service, text)
            for key, text in SERVICES[service].get("environment", {}).items()
        }
        return {"args": [require(program), *words], "env": {"PATH": os.environ["PATH"], **own}}

    def exec(self, service, command):
        return subprocess.run(
            **self._invocation(service, command), capture_output=True, text=True, timeout=_PATIENCE_S
        )

    def operator(self, service):
        """Runs `ddcos` commands with a service's environment, but in this process."""
        lab = DirectLab(self.state / "lab")
        lab.environment = self._invocation(service, "ddcos")["env"]
        return lab

    def log(self, service):
        return (self.folder / f"{service}.log").read_text()

    def restart(self, service):
        self.processes[service].terminate()
        assert self.processes[service].wait(_PATIENCE_S) == 0, self.log(service)
        self.start(service)
        self.await_health(service)

    def start(self, service):
        command = SERVICES[service]["command"]
        command = f"prometheus {command}" if service == "prometheus" else command
        with (self.folder / f"{service}.log").open("w") as log:
            process = subprocess.Popen(**self._invocation(service, command), stdout=log, stderr=log)
        self.processes[service] = process
        self.callback(process.wait)
        self.callback(process.kill)

    def up(self, service):
        """Starts a service after those that it depends on, as they become healthy or complete."""
        needs = SERVICES[service].get("depends_on", {})
        for other in needs:
            if other not in self.processes:
                self.up(other)
        for other, how in needs.items():
            if how["condition"] == "service_healthy":
                self.await_health(other)
            else:
                assert self.processes[other].wait(_PATIENCE_S) == 0, self.log(other)
        self.start(service)

    def await_health(self, service):
        process, check = self.processes[service], shlex.join(SERVICES[service]["healthcheck"]["test"][1:])
        # Trying a port costs far less than the check's own process.
        port = re.search(r"127\.0\.0\.1:(\d+)", self.localise(service, check))

        def healthy():
            assert process.poll() is None, self.log(service)
            ready = _listens(int(port[1])) if port else "Serving" in self.log(service)
            return ready and self.exec(service, check).returncode == 0

        if not getattr(process, "healthy", False):
            process.healthy = wait_until(healthy, _PATIENCE_S)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@functools.cache
def _client():
    """One for all, since making one loads every trusted certificate. It keeps no connection."""
    return httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


def ask_prometheus(url, path, **query):
    """The answer's data, or None while Prometheus is starting."""
    try:
        answer = _client().get(f"{url}/api/v1/{path}", params=query)
    except httpx.ConnectError:
        return None
    if answer.status_code == 503:
        return None
    assert answer.status_code == 200, f"{query}: {answer.text}"
    return answer.json()["data"]


def targets_up(url):
    """Each healthy target, by its box or else its job."""
    found = (ask_prometheus(url, "targets") or {}).get("activeTargets", [])
    return sorted(
        each["labels"].get("box", each["labels"]["job"]) for each in found if each["health"] == "up"
    )
