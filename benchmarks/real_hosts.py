"""Debian's ping and iperf3 between real Linux hosts on two NCPs, through cells and credits."""

import json
import re
import statistics
import subprocess
from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.labs import EXAMPLES, scratch_lab
from benchmarks.needs import Skipped, program
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import load_fabric
from ddcos_lab.scripting import DDCOS, ScriptedLab

SMALL: dict[str, object] = {}
CLIENT, SERVER = "ncp-1-1:eth1", "ncp-1-2:eth1"
PINGS = 500
TCP_S = 5


def _tcp_mbps(lab: ScriptedLab, address: str, *options: str) -> float:
    serve = [DDCOS, "lab", "exec", SERVER, "--", "iperf3", "--server", "--one-off", "--forceflush"]
    with subprocess.Popen(
        serve, env=lab.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            if not any("listening" in line for line in server.stdout or ()):
                raise DdcosError("the iperf3 server did not start")
            done = lab.ddcos(
                "lab", "exec", CLIENT, "--", "iperf3", "-c", address, "-t", TCP_S, "--json", *options
            )
        finally:
            server.terminate()
    return float(json.loads(done.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e6


def measure() -> Iterator[Figure]:
    program("ping", "iputils-ping")
    program("iperf3", "iperf3")
    subnet = load_fabric(EXAMPLES / "small.yaml").host_port(SERVER).ipv4
    assert subnet, "the small fabric has an IPv4 pool"
    with scratch_lab("small.yaml") as (lab, _):
        if (probe := lab.ddcos("lab", "exec", CLIENT, "--", "true", check=False)).returncode:
            raise Skipped(f"the lab cannot attach a real host: {probe.stderr.strip()}")
        # The server's port needs a real host too, or a lab host would answer.
        hold = [DDCOS, "lab", "exec", SERVER, "--", "sh", "-c", "echo; exec cat"]
        with subprocess.Popen(
            hold, env=lab.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as held:
            assert held.stdout
            held.stdout.readline()
            pinged = lab.ddcos("lab", "exec", CLIENT, "--", "ping", "-c", PINGS, "-i", "0.01", subnet.host)
            times_ms = [float(time) for time in re.findall(r"time=([\d.]+)", pinged.stdout)]
            yield Figure("real hosts: median ping", statistics.median(times_ms), "ms", at_most=2)
            yield Figure("real hosts: pings lost", PINGS - len(times_ms), "pings", at_most=0)
            yield Figure("real hosts: TCP, MTU 9,000", _tcp_mbps(lab, subnet.host), "Mb/s", at_least=100)
            small_mbps = _tcp_mbps(lab, subnet.host, "--set-mss", "1460")
            yield Figure("real hosts: TCP, 1,500-byte packets", small_mbps, "Mb/s")
