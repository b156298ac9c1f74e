"""FRR's side of the trial: zebra and bgpd on every box, judged by the kernels' tables.

It runs as the first process of new process, mount and network namespaces. When it ends, for whatever reason,
the kernel ends its daemons and drops its namespaces and files.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Set
from pathlib import Path

import psutil

from benchmarks.frr import trial
from benchmarks.frr.leaf_spine import LeafSpine
from benchmarks.frr.namespaces import Namespaces
from benchmarks.frr.trial import DEADLINE_S, QUIET_S, Cost, Costs, Faults
from benchmarks.labs import cpu_s
from benchmarks.needs import Skipped, program
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import load_fabric
from ddcos.fabric.plan.planner import Fabric
from ddcos.fabric.plan.topology import PlannedCable

_DAEMONS = Path("/usr/lib/frr")
_STATE = Path("/run/frr")
_POLL_S = 0.01
_ISOLATION = ("--pid", "--fork", "--kill-child", "--mount-proc", "--net")


def version() -> str:
    """FRR's version, if this machine can run the trial."""
    bgpd = program(str(_DAEMONS / "bgpd"), "frr")
    program("ip", "iproute2")
    if os.geteuid():
        raise Skipped("FRR's daemons and their network namespaces need root; run this part with sudo")
    probe = subprocess.run(
        [program("unshare", "util-linux"), *_ISOLATION, "true"], capture_output=True, text=True
    )
    if probe.returncode:
        raise Skipped(
            f"namespaces cannot be made ({probe.stderr.strip()}); run this part outside a container"
        )
    return subprocess.run([bgpd, "--version"], capture_output=True, text=True, check=True).stdout.split()[2]


def costs(intent: Path) -> Costs:
    return trial.run_side(__name__, intent, within=[program("unshare", "util-linux"), *_ISOLATION])


class _Network:
    def __init__(self, fabric: Fabric) -> None:
        self.plan = LeafSpine(fabric)
        self.namespaces = Namespaces(self.plan)
        self._daemons: dict[str, list[psutil.Popen]] = {box: [] for box in self.plan.boxes}
        for box in self.plan.boxes:
            (_STATE / box).mkdir(parents=True)
            shutil.chown(_STATE / box, "frr", "frr")
            (_STATE / box / "zebra.conf").write_text("frr defaults datacenter\nip forwarding\n")
            (_STATE / box / "bgpd.conf").write_text(self.plan.bgpd_configuration(box))

    @property
    def daemons(self) -> list[psutil.Popen]:
        return [daemon for daemons in self._daemons.values() for daemon in daemons]

    def _launch(self, box: str, name: str) -> None:
        options = ["--pathspace", box, "--config_file", f"{_STATE / box / name}.conf", "--vty_port", "0"]
        options += ["--log", "stdout", "--log-level", "informational"]
        if name == "zebra":
            options += ["--nl-bufsize", "90000000"]  # as Debian starts it
        with (_STATE / box / "log").open("a") as log:
            command = [*self.namespaces.inside(box), str(_DAEMONS / name), *options]
            self._daemons[box].append(psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def _check_sound(self) -> None:
        """A session that is lost for want of CPU would charge FRR with work that was not asked for."""
        for box, daemons in self._daemons.items():
            log = (_STATE / box / "log").read_text()
            if any(daemon.poll() is not None for daemon in daemons):
                raise DdcosError(f"a daemon of {box} has ended:\n{log[-2000:]}")
            if "Hold Timer Expired" in log:
                raise DdcosError(f"a BGP session of {box} timed out; run this on a quieter machine")

    def start(self) -> None:
        for box in self.plan.boxes:
            self._launch(box, "zebra")
        for box in self.plan.boxes:
            # A bgpd that finds no zebra would sleep before it tried again.
            while not (_STATE / box / "zserv.api").exists():
                self._check_sound()
                time.sleep(_POLL_S)
            self._launch(box, "bgpd")

    def step(self, action: Callable[[], None], working: Set[PlannedCable]) -> Cost:
        before_s = cpu_s(self.daemons)
        due, started = self.plan.routes(working), time.monotonic()
        action()
        changed = time.monotonic()
        while time.monotonic() < started + DEADLINE_S:
            if self.namespaces.changed(QUIET_S):
                changed = time.monotonic()
                time.sleep(_POLL_S)  # so that watching takes little from the daemons' cores
                continue
            self._check_sound()
            spent_s = cpu_s(self.daemons) - before_s
            if all(self.namespaces.routes(box) == due[box] for box in self._daemons):
                return Cost(changed - started, spent_s)
        wrong = [box for box in self._daemons if self.namespaces.routes(box) != due[box]]
        raise DdcosError(f"FRR has not settled in {DEADLINE_S} s; boxes with wrong kernel routes: {wrong}")


def _run(fabric: Fabric) -> Costs:
    if os.getpid() != 1:
        raise DdcosError("this module mounts over /run; start it with 'python -m benchmarks frr'")
    for folder in ("/run", "/var/tmp"):
        subprocess.run([program("mount", "mount"), "-t", "tmpfs", "frr", folder], check=True)
    network, faults = _Network(fabric), Faults(fabric)
    cut = faults.cut.lower

    return Costs(
        network.step(network.start, faults.at_start),
        trial.proportional_mib(network.daemons),
        network.step(lambda: network.namespaces.shut(cut.box, [cut.port]), faults.after_cut),
    )


if __name__ == "__main__":
    trial.be_side(lambda: _run(load_fabric(Path(sys.argv[1]))))
