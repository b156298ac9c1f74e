"""Slurm's side: its topology files, its commands, and what its controller's hooks and `sync` do."""

import os
import pwd
import re
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.base.wording import quoted, some
from ddcos.fabric.intent.selectors import expand
from ddcos_controller.scheduling.nodes import (
    Controller,
    NodeAction,
    Tell,
    by_node,
    finding_text,
    judge_nodes,
    short_name,
)
from ddcos_controller.telemetry.host_list import host_list

OUR_REASON = "ddcos: "
_SCHEDULER = "slurm"
_COMMAND_TIMEOUT_S = 60
_REASON_CHARS = 240
_RUNNING = "RUNNING,SUSPENDED,CONFIGURING,STOPPED,RESIZING,SIGNALING"
_NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


class JobHeld(Refused):
    """The job must not run on these nodes now, whether or not it is to be isolated."""


def switches(places: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """As `topology.yaml` has them. Slurm knows a node by its short name."""
    leaves, pods = defaultdict(list), defaultdict(list)
    for place in places:
        if _NODE_NAME.fullmatch(place["host"]):
            leaves[place["leaf"]].append(place["host"][: len(short_name(place["host"]))])
            pods[place["pod"]].append(place["leaf"])
    if not leaves:
        raise Refused("no server has a name; give the intent's ports their 'host', such as gpu-001:nic0")
    return [
        *({"switch": leaf, "nodes": host_list(nodes)} for leaf, nodes in leaves.items()),
        *({"switch": pod, "children": host_list(children)} for pod, children in pods.items()),
        *([{"switch": "spines", "children": host_list(pods)}] if len(pods) > 1 else []),
    ]


def topology_conf(tree: Sequence[Mapping[str, str]]) -> str:
    keys = {"switch": "SwitchName", "nodes": "Nodes", "children": "Switches"}
    return "".join(" ".join(f"{keys[key]}={value}" for key, value in each.items()) + "\n" for each in tree)


def topology_yaml(tree: Sequence[Mapping[str, str]]) -> str:
    import yaml  # the hooks start faster without it

    document = [{"topology": "fabric", "cluster_default": True, "tree": {"switches": list(tree)}}]
    return yaml.safe_dump(document, sort_keys=False, width=2**31)


def _command(*words: str) -> str:
    # Variables such as SQUEUE_USERS would hide jobs, whose allocations would then be ended.
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SINFO_"))
    }
    try:
        done = subprocess.run(
            words,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_TIMEOUT_S,
        )
    except OSError as error:
        raise Refused(f"cannot run {words[0]}: {error.strerror}; put Slurm's commands on the PATH") from None
    except subprocess.TimeoutExpired:
        raise Refused(f"{words[0]} did not answer in {_COMMAND_TIMEOUT_S} s") from None
    if done.returncode:
        raise Refused(f"'{' '.join(words[:3])}' failed: {done.stderr.strip() or done.returncode}")
    return done.stdout


def queued_jobs(states: str) -> dict[str, str]:
    """Each job's id, with its nodes."""
    config = dict(
        re.findall(r"(?m)^(PrivateData|SlurmUser) *= (.*)$", _command("scontrol", "show", "config"))
    )
    slurm_user = config.get("SlurmUser", "").partition("(")[0]
    if (
        "jobs" in config.get("PrivateData", "")
        and os.geteuid()
        and pwd.getpwuid(os.geteuid())[0] != slurm_user
    ):
        raise Refused(f"PrivateData may hide jobs from this user; run this as root or {slurm_user}")
    lines = _command("squeue", "--all", "--noheader", f"--states={states}", "--format=%A|%N").splitlines()
    return {job: nodes for job, _, nodes in (line.strip().partition("|") for line in lines)}


def drained_nodes() -> dict[str, str]:
    """Each with its reason."""
    lines = _command(
        "sinfo", "--all", "--noheader", "--Node", "--states=DRAIN", "--format=%N|%E"
    ).splitlines()
    return {node: reason for node, _, reason in (line.strip().partition("|") for line in lines)}


class SlurmJob(NamedTuple):
    id: str
    nodes: list[str]


@dataclass(frozen=True)
class SlurmSite:
    prefix: str = ""
    """Of this cluster's allocations. Their ids are it and Slurm's number; any other is left alone,
    and so is one that no prolog started."""

    def job(self, variables: Mapping[str, str], with_nodes: bool = True) -> SlurmJob:
        number, nodes = variables.get("SLURM_JOB_ID", ""), variables.get("SLURM_JOB_NODELIST", "")
        if not re.fullmatch("[0-9]{1,12}", number) or (with_nodes and not nodes):
            raise BadInput(
                f"SLURM_JOB_ID is {quoted(number)} and SLURM_JOB_NODELIST {quoted(nodes)}; "
                "slurmctld sets them when it runs this as PrologSlurmctld or EpilogSlurmctld"
            )
        return SlurmJob(self.prefix + number, expand(nodes) if with_nodes else [])

    def number(self, row: Mapping[str, Any]) -> str | None:
        """Slurm's number for an allocation, if it is this cluster's."""
        match = re.fullmatch(re.escape(self.prefix) + "([0-9]+)", row["id"])
        return match[1] if match and row["scheduler"] == _SCHEDULER else None


def _end(controller: Controller, row: Mapping[str, Any], why: str, dry_run: bool, tell: Tell) -> None:
    controller.run("DELETE", f"allocations/{row['id']}", query={"run": row["run"], "dry_run": dry_run})
    tell(NodeAction("end", row["id"], why))


def prolog(
    controller: Controller,
    site: SlurmSite,
    job: SlurmJob,
    uses: Sequence[str] | None,
    dry_run: bool,
    tell: Tell,
) -> None:
    """`uses` is None for a job that is not to be isolated."""
    rows = controller.request("GET", "allocations", timeout_s=_COMMAND_TIMEOUT_S).json()
    _free_nodes(controller, site, job, rows, uses is not None, dry_run, tell)
    fitness = judge_nodes(controller, job.nodes, together=True)
    if faults := [each for each in fitness.findings if each["cause"] != "unknown"]:
        try:
            _drain(fitness.unfit, dry_run, tell)
        except DdcosError as error:
            raise JobHeld(f"job {job.id} must not run: {finding_text(faults[0])}. Also, {error}") from None
        raise JobHeld(f"job {job.id} must not run on these nodes: {finding_text(faults[0])}")
    if any(row["id"] == job.id and not site.number(row) for row in rows):
        raise Refused(
            f"an allocation that Slurm did not start has the id {job.id}; "
            f"if it is over, run 'ddcos allocation end {job.id}'"
        )
    # A node that the fabric does not know may be a misspelt one, so it stops a job that must be isolated.
    if nodes := fitness.known if uses is None else job.nodes:
        body = {"hosts": [",".join(nodes)], "isolate": uses is not None, "uses": uses or []}
        body["scheduler"] = _SCHEDULER
        controller.run("PUT", f"allocations/{job.id}", json=body, query={"dry_run": dry_run})
        tell(NodeAction("start", job.id, host_list(nodes) + ", isolated" * (uses is not None)))


def epilog(controller: Controller, site: SlurmSite, job: SlurmJob, dry_run: bool, tell: Tell) -> None:
    row = controller.get(f"allocations/{job.id}")
    if site.number(row) and not row["ended"]:
        _end(controller, row, "its epilog has come", dry_run, tell)


def _free_nodes(
    controller: Controller,
    site: SlurmSite,
    job: SlurmJob,
    rows: Sequence[Mapping[str, Any]],
    isolate: bool,
    dry_run: bool,
    tell: Tell,
) -> None:
    """Ends the allocations in this job's way whose epilogs were lost, or are still to come."""
    earlier = [row for row in rows if row["id"] == job.id and site.number(row)]
    for row in earlier:
        _end(controller, row, "an earlier run of it had not been ended", dry_run, tell)
    rivals = [
        row
        for row in rows
        if row not in earlier and (isolate or row["isolated"]) and by_node(job.nodes, row["hosts"])
    ]
    try:
        running = queued_jobs(_RUNNING) if any(map(site.number, rivals)) else {}
        for row in rivals:
            if (number := site.number(row)) is None or number in running:
                shared = some(list(by_node(job.nodes, row["hosts"])))
                raise Refused(f"job {row['id']} has {shared}, and an isolated job shares no server")
            _end(controller, row, f"Slurm has given its nodes to job {job.id}", dry_run, tell)
    except DdcosError as error:
        raise JobHeld(f"job {job.id} must wait: {error}") from None


def _drain(unfit: Mapping[str, dict[str, Any]], dry_run: bool, tell: Tell) -> None:
    """Another's reason is not replaced, or `sync` would later resume that node."""
    drained = drained_nodes() if unfit else {}
    for node, finding in unfit.items():
        if drained.get(node, OUR_REASON).startswith(OUR_REASON):
            reason = re.sub(r'[^ -~]|"', "?", OUR_REASON + finding_text(finding))[:_REASON_CHARS]
            if not dry_run:
                _command("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")
            tell(NodeAction("drain", node, finding_text(finding)))


def sync(controller: Controller, site: SlurmSite, dry_run: bool, tell: Tell) -> None:
    # In this order: a job that starts in between is in the queue, and not taken for one that is over.
    rows = controller.get("allocations")
    queue = queued_jobs(f"{_RUNNING},COMPLETING")
    for row in rows:
        if (number := site.number(row)) and number not in queue:
            _end(controller, row, "Slurm no longer runs it", dry_run, tell)
    ours = [node for node, reason in drained_nodes().items() if reason.startswith(OUR_REASON)]
    fit = judge_nodes(controller, ours, together=False).fit
    still = drained_nodes() if fit else {}  # someone may have drained one for a reason of their own meanwhile
    for node in (node for node in fit if still.get(node, "").startswith(OUR_REASON)):
        if not dry_run:
            _command("scontrol", "update", f"NodeName={node}", "State=RESUME")
        tell(NodeAction("resume", node, "it passes preflight"))
