"""One real peer sends a table: to BIRD and our agent, and to FRR. Both are judged by what forwards."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.frr import peer as frr_trial
from benchmarks.needs import program
from benchmarks.routing import edges, table
from benchmarks.routing.table import FABRIC_ASN, NCP_ADDRESS, NOTE, PEER_ADDRESS, PEER_ASN, SHAPES
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import DDCOS

ROUTES = 100_000
BORDER, PORT = "ncp-1-1", "ncp-1-1:eth36"
_DEADLINE_S = 600
_POLL_S = 0.25
_BESIDE_FRR = (
    "FRR {} is bgpd and zebra, untuned, and zebra's CPU includes its kernel's work. Ours is BIRD, its "
    "keeper, and the border's agent in a process of its own, which also sends the routes to three other "
    "NCPs; the work of the virtual chip is left out. Memory is the whole RSS of these processes. Each figure "
    "is one run."
)


class Load(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_mib: float
    more_mib: float


def border_intent(example: str, ports: Sequence[str] = (PORT,)) -> dict[str, Any]:
    intent: dict[str, Any] = yaml.safe_load((labs.EXAMPLES / example).read_text())
    peer = {"asn": PEER_ASN, "import": ["0.0.0.0/0"], "announce": ["10.64.0.0/14"], "max-prefixes": 2_000_000}
    intent["ports"] = [{"select": port, "ipv4": f"192.0.2.{2 * n + 1}/31"} for n, port in enumerate(ports)]
    intent["bgp"] = {"asn": FABRIC_ASN, "peers": [{"port": port, **peer} for port in ports]}
    return intent


@contextmanager
def _sender(within: Sequence[str], shape: str, count: int, **options: Any) -> Iterator[Callable[[], None]]:
    command = [*within, sys.executable, "-m", table.__name__, shape, str(count)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **options
    ) as peer:
        assert peer.stdout

        def send() -> None:
            assert peer.stdin
            peer.stdin.write(b"\n")

        try:
            if not peer.stdout.readline():
                raise DdcosError("the peer's session did not come up")
            yield send
        finally:
            peer.terminate()


def _load(
    processes: Sequence[psutil.Process],
    send: Callable[[], None],
    loaded: Callable[[], bool],
    settle: Callable[[], object],
) -> Load:
    settle()
    before_s, before_mib, started = labs.cpu_s(processes), labs.memory_mib(processes), time.monotonic()
    send()
    while not loaded():
        if time.monotonic() > started + _DEADLINE_S:
            raise DdcosError(f"the routes were not all there after {_DEADLINE_S} s")
        time.sleep(_POLL_S)
    wall_s = time.monotonic() - started
    settle()
    memory_mib = labs.memory_mib(processes)
    return Load(wall_s, labs.cpu_s(processes) - before_s, memory_mib, memory_mib - before_mib)


def ours(example: str, shape: str, count: int, border_alone: bool) -> Load:
    """The costs are the border's, or the whole lab's. The time is until every NCP's chip has the routes."""
    program("bird", "bird2")
    with ExitStack() as stack:
        intent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "intent.yaml")
        intent.write_text(yaml.safe_dump(border_intent(example)))
        lab, _ = stack.enter_context(labs.scratch_lab(intent, *(("--own-process", BORDER) * border_alone)))
        within = DDCOS, "lab", "exec", PORT, "--"
        send = stack.enter_context(_sender(within, shape, count, env=lab.environment))
        agents = [labs.own_process(lab, BORDER)] if border_alone else labs.processes(lab)
        ask = edges.asker(lab)
        ncps = [box["name"] for box in lab.inventory["boxes"] if box["name"].startswith("ncp")]

        def held(boxes: list[str]) -> dict[str, int]:
            return {name: chip["routes"] for name, chip in ask("tables", boxes=boxes).items()}

        before = held(ncps)

        def loaded() -> bool:
            """The last box first, since reading them all takes the lab's time."""
            some = (held(boxes) for boxes in (ncps[-1:], ncps))
            return all(routes == before[name] + count for each in some for name, routes in each.items())

        processes = [*agents, *edges.bird_processes(lab)]
        return _load(processes, send, loaded, lambda: ask("wait", timeout_s=_DEADLINE_S))


def frr(shape: str, count: int) -> Load:
    with ExitStack() as stack:
        router, peer = (stack.enter_context(_namespace()) for _ in range(2))
        _enter(router, "ip", "link", "add", "eth0", "type", "veth", "peer", "eth0", "netns", str(peer))
        for pid, address in ((router, NCP_ADDRESS), (peer, PEER_ADDRESS)):
            _enter(pid, "sh", "-ec", f"ip address add {address}/31 dev eth0; ip link set eth0 up")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = [f"neighbor {PEER_ADDRESS} remote-as {PEER_ASN}", f"neighbor {PEER_ADDRESS} passive"]
        script = edges.frr_script(folder, FABRIC_ASN, NCP_ADDRESS, settings)
        shell = stack.enter_context(edges.ending(psutil.Popen([*_within(router), "sh", "-ec", script])))
        send = stack.enter_context(_sender(_within(peer), shape, count))

        def in_kernel() -> int:
            (prefixes,) = re.findall(
                r"Prefixes: +(\d+)", Path(f"/proc/{router}/net/fib_triestat").read_text()
            )[:1]
            return int(prefixes)

        daemons = shell.children()

        def settle() -> None:
            spent_s = -1.0
            while (now_s := labs.cpu_s(daemons)) > spent_s + 0.005:
                spent_s = now_s
                time.sleep(1)

        before = in_kernel()
        return _load(daemons, send, lambda: in_kernel() == before + count, settle)


@contextmanager
def _namespace() -> Iterator[int]:
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        yield holder.pid


def _within(pid: int) -> list[str]:
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


def _enter(pid: int, *command: str) -> None:
    subprocess.run([*_within(pid), *command], check=True)


def beside_frr() -> Iterator[Figure]:
    note = f"{NOTE} {_BESIDE_FRR.format(frr_trial.version())}"
    for shape in SHAPES:
        mine, theirs = ours("small.yaml", shape, ROUTES, border_alone=True), frr(shape, ROUTES)
        name = f"{ROUTES:,} {shape} routes, border NCP"
        yield Figure(f"{name}: CPU", mine.cpu_s, "CPU-s", theirs.cpu_s / 2, None, "FRR", theirs.cpu_s, note)
        yield Figure(
            f"{name}: memory", mine.memory_mib, "MiB", theirs.memory_mib, None, "FRR", theirs.memory_mib
        )
        yield Figure(f"{name}: more memory", mine.more_mib, "MiB", None, None, "FRR", theirs.more_mib)


def on_the_pod() -> Iterator[Figure]:
    for shape in SHAPES:
        load, name = (
            ours("pod.yaml", shape, ROUTES, border_alone=False),
            f"{ROUTES:,} {shape} routes, 96 chips",
        )
        yield Figure(f"{name}: time", load.wall_s, "s", at_most=30)
        yield Figure(f"{name}: CPU", load.cpu_s, "CPU-s")
        yield Figure(f"{name}: more memory", load.more_mib, "MiB", at_most=500)


def a_million() -> Iterator[Figure]:
    for shape in SHAPES:
        tenth, whole = (
            ours("small.yaml", shape, count, border_alone=False) for count in (ROUTES, 10 * ROUTES)
        )
        name, scaled = f"{10 * ROUTES:,} {shape} routes, small.yaml", f"10 × {ROUTES:,}:"
        for what, value, unit, part in (
            ("time", whole.wall_s, "s", tenth.wall_s),
            ("CPU", whole.cpu_s, "CPU-s", tenth.cpu_s),
            ("more memory", whole.more_mib, "MiB", tenth.more_mib),
        ):
            yield Figure(f"{name}: {what}", value, unit, 10 * part, None, scaled, 10 * part)
