"""Two real border routers, FRR and GoBGP, each on its own NCP, and a Linux host that pings through both.

Both routers have both of `TARGETS`, and each is preferred for one. The tests use this too.
"""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.needs import program
from ddcos_lab.scripting import DDCOS, ScriptedLab

FRR, GOBGP, HOST = "ncp-1-1:eth36", "ncp-1-2:eth36", "ncp-1-3:eth1"
TARGETS = "198.51.100.1", "198.51.100.2"
POOL = "10.64.0.0/14"
PING_S = 0.01
INTENT = {
    "name": "border",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 3, "links-per-ncf": 2},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 2},
    },
    "hosts": {"ipv4-pool": POOL},
    "ports": [{"select": FRR, "ipv4": "192.0.2.1/31"}, {"select": GOBGP, "ipv4": "192.0.2.3/31"}],
    "bgp": {
        "asn": 65000,
        "peers": [
            {"port": port, "asn": 65100, "import": ["198.51.100.0/24"], "announce": [POOL]}
            for port in (FRR, GOBGP)
        ],
    },
}
_GOBGP_CONFIGURATION = """\
[global.config]
as = 65100
router-id = "192.0.2.2"
[[neighbors]]
[neighbors.config]
neighbor-address = "192.0.2.3"
peer-as = 65000
"""


def bird_processes(lab: ScriptedLab) -> list[psutil.Process]:
    """With their keepers."""
    folders = ((each, each.info["cwd"] or "") for each in psutil.process_iter(["cwd"]))
    return [each for each, folder in folders if Path(folder).is_relative_to(lab.folder.resolve() / "boxes")]


@contextmanager
def ending(process: psutil.Popen) -> Iterator[psutil.Popen]:
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in (*process.children(recursive=True), process):
                each.kill()
        process.wait()


def frr_script(folder: Path, asn: int, address: str, settings: Sequence[str], zebra: bool = True) -> str:
    """Shell lines that run FRR with all its files in the folder. Zebra needs root."""
    lines = ["frr defaults datacenter", f"router bgp {asn}", f"bgp router-id {address}", "timers bgp 30 90"]
    (folder / "bgpd.conf").write_text("\n".join([*lines, "no bgp network import-check", *settings, ""]))
    (folder / "zebra.conf").write_text("")
    folder.chmod(0o777)

    def daemon(name: str, *options: str) -> str:
        stem = folder / name
        files = "-f", f"{stem}.conf", "-i", f"{stem}.pid", "--log", f"file:{stem}.log"
        sockets = "-z", f"{folder}/zserv.api", "--vty_socket", str(folder), "--vty_port", "0"
        command = program(f"/usr/lib/frr/{name}", "frr"), *files, *sockets, *options
        return f"{shlex.join(command)} 2>/dev/null &"

    if not zebra:
        return f"{daemon('bgpd', '--skip_runas', '--no_zebra')} wait"
    await_zebra = f"until [ -e {shlex.quote(str(folder))}/zserv.api ]; do sleep 0.05; done"
    return f"{daemon('zebra', '--nl-bufsize', '90000000')} {await_zebra}; {daemon('bgpd')} wait"


class Borders:
    def __init__(self, lab: ScriptedLab, folder: Path, stack: ExitStack) -> None:
        """As root, FRR's way back is the route that it learns. Otherwise it is static, as GoBGP's is."""
        self._lab, self._folder, self._stack = lab, folder, stack
        self._seen = dict.fromkeys(TARGETS, 0)
        zebra = not os.geteuid()
        settings = ["neighbor 192.0.2.1 remote-as 65000", "address-family ipv4 unicast"]
        settings += [f"network {TARGETS[0]}/32", f"network {TARGETS[1]}/32 route-map backup", "exit", "exit"]
        frr = frr_script(
            folder, 65100, "192.0.2.0", [*settings, "route-map backup permit 1", "set metric 9"], zebra
        )
        (folder / "gobgpd.toml").write_text(_GOBGP_CONFIGURATION)
        add = f"{program('gobgp', 'gobgpd')} global rib add"
        gobgp = (
            f"{program('gobgpd', 'gobgpd')} -f gobgpd.toml --pprof-disable >gobgpd.log & "
            "until ss -Hltn 'sport = :179' | grep -q .; do sleep 0.1; done; "
            f"{add} {TARGETS[1]}/32 origin igp; {add} {TARGETS[0]}/32 origin igp med 9; wait"
        )
        self.routers = [self._router(FRR, 0, not zebra, frr), self._router(GOBGP, 2, True, gobgp)]

    def _run(self, end: str, script: str, *options: str) -> psutil.Popen:
        command = [DDCOS, "lab", "exec", *options, end, "--", "sh", "-ec", f"PATH=$PATH:/usr/sbin; {script}"]
        return self._stack.enter_context(
            ending(psutil.Popen(command, env=self._lab.environment, cwd=self._folder))
        )

    def _router(self, end: str, number: int, static: bool, script: str) -> psutil.Popen:
        lines = [f"ip address add 192.0.2.{number}/31 dev eth0", "ip link set eth0 up"]
        lines += [f"ip address add {each}/32 dev lo" for each in TARGETS]
        lines += [f"ip route add {POOL} via 192.0.2.{number + 1}"] * static
        return self._run(end, "; ".join([*lines, script]), "--bare")

    def hears_the_pool(self) -> tuple[bool, bool]:
        """By each daemon's own word."""
        frr = ["vtysh", "--vty_socket", str(self._folder), "-d", "bgpd", "-c", "show ip bgp"]
        user = ["--user", "--preserve-credentials"] * bool(os.geteuid())
        gobgp = ["nsenter", f"--target={self.routers[1].pid}", "--net", *user, "gobgp", "global", "rib"]
        said = [subprocess.run(each, capture_output=True, text=True).stdout for each in (frr, gobgp)]
        return POOL in said[0], POOL in said[1]

    def echoes(self) -> list[int]:
        """The echo requests that each router's kernel has taken."""
        tables = (Path(f"/proc/{each.pid}/net/snmp").read_text() for each in self.routers)
        rows = ([line.split() for line in each.splitlines() if line.startswith("Icmp:")] for each in tables)
        return [int(values[names.index("InEchos")]) for names, values in rows]

    def start_pinging(self) -> None:
        labs.await_that("both routers to hear the fabric's pool", lambda: all(self.hears_the_pool()))
        pings = "".join(
            f"{program('ping', 'iputils-ping')} -n -i {PING_S} {each} >{each} & " for each in TARGETS
        )
        gateway = "$(ip -4 route show table all | sed -n 's/.* via \\([^ ]*\\).*/\\1/p;T;q')"
        self._run(HOST, f"ip route replace default via {gateway}; {pings} wait")
        labs.await_that("ping to start", lambda: all((self._folder / each).exists() for each in TARGETS))
        labs.await_that("pings to pass through both routers", lambda: min(self.echoes()))
        self.lost()

    def await_first(self) -> None:
        """Until FRR gets pings again, so that the loss of its NCP is a loss."""
        before = self.echoes()[0]
        labs.await_that("pings to pass through FRR again", lambda: self.echoes()[0] > before + 10)

    def _answered(self, target: str) -> list[int]:
        return [int(each) for each in re.findall(r"icmp_seq=(\d+) ttl", (self._folder / target).read_text())]

    def lost(self, during_s: float = 0.3) -> int:
        """The most that one ping has lost since the last call, once both have been answered for so long."""
        due = {each: len(self._answered(each)) + during_s / PING_S for each in TARGETS}
        labs.await_that(
            "pings to be answered", lambda: all(len(self._answered(each)) > due[each] for each in TARGETS)
        )
        losses = []
        for target, seen in self._seen.items():
            answered = set(self._answered(target))
            self._seen[target] = max(answered)
            losses.append(len(set(range(seen + 1, max(answered))) - answered))
        return max(losses)


@contextmanager
def real_borders(lab: ScriptedLab) -> Iterator[Borders]:
    """The lab must be of `INTENT`. The pings are running, and the controller is stopped."""
    with ExitStack() as stack:
        lab.ddcos("lab", "stop", "controller")
        borders = Borders(lab, Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        borders.start_pinging()
        yield borders


def failover() -> Iterator[Figure]:
    program("bird", "bird2")
    boxes = [end.partition(":")[0] for end in (FRR, GOBGP)]
    with tempfile.TemporaryDirectory() as folder:
        intent = Path(folder, "border.yaml")
        intent.write_text(yaml.safe_dump(INTENT))
        for chips, options in (
            ("programmed", ("--own-process", "ncp-1-[1-2]")),
            ("learning", ("--learning-chips",)),
        ):
            with labs.scratch_lab(intent, *options) as (lab, _), real_borders(lab) as borders:
                name, step_ms = f"ping through FRR and GoBGP, {chips} chips", 1000 * PING_S
                for verb in ("stop", "start"):
                    lab.ddcos("lab", verb, "agent", *boxes)
                yield Figure(
                    f"{name}: lost as the agents restart", step_ms * borders.lost(5), "ms", at_most=0
                )
                for verb in ("drain", "undrain"):
                    lab.ddcos(verb, boxes[0], "--direct", *["--force"] * (verb == "drain"))
                    yield Figure(f"{name}: lost in the {verb}", step_ms * borders.lost(2), "ms", at_most=0)
                borders.await_first()
                lab.ddcos("lab", "power", "off", boxes[0])
                yield Figure(f"{name}: lost at power-off", step_ms * borders.lost(2), "ms", at_most=1000)
