"""One real peer sends a table: to BIRD and our agent, and to FRR. Both are judged by what forwards."""

import operator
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
from benchmarks.routing.table import FABRIC_ASN, NCP_ADDRESS, NOTE, PEER_ADDRESS, PEER_ASN, SCATTERED, SHAPES
from ddcos.base.errors import DdcosError
from ddcos_lab.scripting import DDCOS

BORDER, PORT = "ncp-1-1", "ncp-1-1:eth36"
_OTHER = "ncp-1-2"
_DEADLINE_S = 600
_POLL_S = 0.25
_BESIDE_FRR = (
    "FRR {} is bgpd and zebra, untuned. Ours is BIRD, its keeper, and the border's agent in a process of its "
    "own, which also sends the routes to three other NCPs. Neither side's forwarding table counts: CPU is "
    "user time, which leaves out FRR's kernel, and our virtual chip is in another process. A real chip takes "
    "routes one by one, not in pages: see the syncd figures. Memory is the processes' whole RSS."
)
_SHARED = "A lab's agents share pages of routes, which boxes cannot. 'Another NCP' is what a box pays."


class Usage(NamedTuple):
    cpu_s: float
    user_s: float
    memory_mib: float

    @classmethod
    def of(cls, processes: Sequence[psutil.Process]) -> "Usage":
        user_s = sum(process.cpu_times().user for process in processes)
        return cls(labs.cpu_s(processes), user_s, labs.memory_mib(processes))


class Load(NamedTuple):
    wall_s: float
    added: Usage
    memory_mib: float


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
    groups: Sequence[Sequence[psutil.Process]],
    send: Callable[[], None],
    loaded: Callable[[], bool],
    settle: Callable[[], object],
) -> list[Load]:
    """For each group of processes."""
    settle()
    before, started = list(map(Usage.of, groups)), time.monotonic()
    send()
    while not loaded():
        if time.monotonic() > started + _DEADLINE_S:
            raise DdcosError(f"the routes were not all there after {_DEADLINE_S} s")
        time.sleep(_POLL_S)
    wall_s = time.monotonic() - started
    settle()
    return [
        Load(wall_s, Usage(*map(operator.sub, new, old)), new.memory_mib)
        for old, new in zip(before, map(Usage.of, groups), strict=True)
    ]


def ours(example: str, shape: str, count: int, apart: bool = False) -> list[Load]:
    """The whole lab's costs; or the border's and another NCP's. The time is until all chips have them."""
    program("bird", "bird2")
    with ExitStack() as stack:
        intent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "intent.yaml")
        intent.write_text(yaml.safe_dump(border_intent(example)))
        options = ("--own-process", BORDER, "--own-process", _OTHER) * apart
        lab, _ = stack.enter_context(labs.scratch_lab(intent, *options))
        within = DDCOS, "lab", "exec", PORT, "--"
        send = stack.enter_context(_sender(within, shape, count, env=lab.environment))
        agents = [labs.own_process(lab, BORDER)] if apart else labs.processes(lab)
        others = [[labs.own_process(lab, _OTHER)]] if apart else []
        ask = labs.asker(lab)
        ncps = [box["name"] for box in lab.inventory["boxes"] if box["name"].startswith("ncp")]

        def held(boxes: list[str]) -> dict[str, int]:
            return {name: chip["routes"] for name, chip in ask("tables", boxes=boxes).items()}

        before = held(ncps)

        def loaded() -> bool:
            """The last box first, since reading them all takes the lab's time."""
            some = (held(boxes) for boxes in (ncps[-1:], ncps))
            return all(routes == before[name] + count for each in some for name, routes in each.items())

        groups = [[*agents, *edges.bird_processes(lab)], *others]
        return _load(groups, send, loaded, lambda: ask("wait", timeout_s=_DEADLINE_S))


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
        return _load([daemons], send, lambda: in_kernel() == before + count, settle)[0]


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


def beside_frr(routes: int) -> Iterator[Figure]:
    note = f"{NOTE} {_BESIDE_FRR.format(frr_trial.version())}"
    for shape in SHAPES:
        (mine, other), theirs = ours("small.yaml", shape, routes, apart=True), frr(shape, routes)
        name, user_s, mib = f"{routes:,} {shape} routes", theirs.added.user_s, theirs.memory_mib
        yield Figure(
            f"{name}, border: user CPU", mine.added.user_s, "s", user_s / 2, None, "FRR", user_s, note
        )
        yield Figure(f"{name}, border: memory", mine.memory_mib, "MiB", mib, None, "FRR", mib)
        more_mib = mine.added.memory_mib, theirs.added.memory_mib
        yield Figure(f"{name}, border: more memory", more_mib[0], "MiB", peer="FRR", peer_value=more_mib[1])
        yield Figure(f"{name}, another NCP: user CPU", other.added.user_s, "s")
        yield Figure(f"{name}, another NCP: more memory", other.added.memory_mib, "MiB")


def on_the_pod(pod: str, routes: int) -> Iterator[Figure]:
    (load,), name = ours(pod, SCATTERED, routes), f"{routes:,} scattered routes, pod's lab"
    yield Figure(f"{name}: time", load.wall_s, "s", at_most=30, note=_SHARED)
    yield Figure(f"{name}: CPU", load.added.cpu_s, "s")
    yield Figure(f"{name}: more memory", load.added.memory_mib, "MiB", at_most=500)


def tenfold(routes: int) -> Iterator[Figure]:
    (tenth,), (whole,) = (ours("small.yaml", SCATTERED, count) for count in (routes, 10 * routes))
    name, scaled = f"{10 * routes:,} scattered routes, small.yaml", f"10 × {routes:,}:"
    for what, value, unit, part in (
        ("time", whole.wall_s, "s", tenth.wall_s),
        ("CPU", whole.added.cpu_s, "s", tenth.added.cpu_s),
        ("more memory", whole.added.memory_mib, "MiB", tenth.added.memory_mib),
    ):
        yield Figure(f"{name}: {what}", value, unit, 10 * part, None, scaled, 10 * part)
