"""`ddcos rehearse` of one drain, on a fabric whose servers all run jobs. The part `jobs` has its lab."""

import time
from collections.abc import Iterator

from benchmarks import labs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab.scripting import ScriptedLab

_JOB_SERVERS = 48
_ISOLATED = 2
_NCF = "ncf-1-1"
_NOTE = "The whole command, from its start to its exit. The live fabric is a lab on the same machine."


def figures(lab: ScriptedLab, servers: int) -> Iterator[Figure]:
    """The servers are from gpu-001 on, and the last is storage. Their jobs are left running."""
    with lab.api() as api:
        cables = list(Fabric(parse_intent(api.get("intent").raise_for_status().json())).topology.cables())
    due = len(cables), sum(cable.upper.box != _NCF for cable in cables)
    firsts = range(1, servers, _JOB_SERVERS)
    for job, first in enumerate(firsts):
        hosts = f"gpu-[{first:03}-{min(first + _JOB_SERVERS, servers) - 1:03}]"
        isolate = ["--isolate"] * (job < _ISOLATED)
        lab.ddcos("allocation", "start", f"rehearsed-{job}", "--hosts", hosts, *isolate)
    lab.ddcos("lab", "wait")
    every = labs.processes(lab)
    began = time.monotonic(), labs.commands_cpu_s(), labs.cpu_s(every)
    found = lab.json("rehearse", "--drain", _NCF)
    ended = time.monotonic(), labs.commands_cpu_s(), labs.cpu_s(every)
    links = found["before"]["links_in_service"], found["after"]["links_in_service"]
    if links != due or sum(bool(job["slowdown"]) for job in found["jobs"]) != len(firsts):
        raise DdcosError(f"the twin was not drained, or a job was not simulated: {found}")
    wall_s, own_s, fabric_s = (end - start for start, end in zip(began, ended, strict=True))
    yield Figure("rehearse of one drain", wall_s, "s", at_most=30, note=_NOTE)
    yield Figure("rehearse of one drain: CPU of the command", own_s, "s")
    yield Figure("rehearse of one drain: CPU of the live controller, agents and chips", fabric_s, "s")
