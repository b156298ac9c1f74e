"""`slurm` and `k8s`."""

import enum
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Annotated

from typer import Option, Typer

from ddcos.base.errors import BadInput, DdcosError
from ddcos.base.hostnames import Verbatim
from ddcos.base.wording import quoted
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, say, warn
from ddcos_controller.cli.client import NoAnswer, NotThere, connect
from ddcos_controller.scheduling import slurm as hooks
from ddcos_controller.scheduling.nodes import NodeAction, Tell, repeat

_RETRY_S = 2
_LABEL = re.compile(
    r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII
)

slurm = Typer(help="Give Slurm the topology, and gate and isolate its jobs.\n\nExample: ddcos slurm topology")
k8s = Typer(help="Label and taint Kubernetes' nodes.\n\nExample: ddcos k8s sync")

_Prefix = Annotated[
    str,
    Option(
        metavar="TEXT", envvar="DDCOS_SLURM_PREFIX", help="Before job ids, where clusters share a fabric."
    ),
]
_Every = Annotated[
    float | None, Option(metavar="SECONDS", min=0.1, max=86_400, help="Repeat at this interval, for ever.")
]


class TopologyFormat(enum.StrEnum):
    CONF = "conf"
    YAML = "yaml"


def _site(prefix: str) -> hooks.SlurmSite:
    if not re.fullmatch(r"([A-Za-z][A-Za-z0-9._-]{0,30}[A-Za-z._-]|[A-Za-z])?", prefix):
        raise BadInput(f"{quoted(prefix)} cannot stand before job ids; use a short word, such as 'east-'")
    return hooks.SlurmSite(prefix)


def _names(lists: list[str] | None) -> list[str]:
    return [name for each in lists or () for name in each.replace(",", " ").split()]


def _report(work: Callable[[Tell], None], dry_run: bool, as_json: bool, quiet: bool = False) -> None:
    """Says each thing as it is done."""
    actions: list[NodeAction] = []

    def tell(done: NodeAction) -> None:
        actions.append(done)
        if not as_json:
            text = f"{'would ' * dry_run}{done.action} {done.target}: {done.reason}"
            say(Verbatim(text) if done.action == "label" else text)

    work(tell)
    if as_json and (actions or not quiet):
        print_json({"dry_run": dry_run, "actions": [each._asdict() for each in actions]})
    elif not (actions or quiet):
        say("Nothing to do.")
    sys.stdout.flush()


@slurm.command("topology")
def topology(
    kind: Annotated[
        TopologyFormat, Option("--format", help="topology.conf, or topology.yaml for Slurm 25.05 and later.")
    ] = TopologyFormat.CONF,
    hosts: Annotated[
        list[str] | None, Option(metavar="LIST", help="Slurm's nodes; by default every named server.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Replace this file, once all is known.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the fabric as Slurm's tree: one leaf for each set of NCPs that share servers.

    Example: ddcos slurm topology --hosts 'gpu-[001-008]' --output /etc/slurm/topology.conf
    """
    tree = hooks.switches(connect().send("POST", "placement", {"hosts": hosts}))
    text = hooks.topology_conf(tree) if kind is TopologyFormat.CONF else hooks.topology_yaml(tree)
    if output:
        try:
            output.write_text(text)
        except OSError as error:
            raise BadInput(f"cannot write {output}: {error.strerror}") from None
    if as_json:
        print_json(tree)
    else:
        say(f"Wrote {output}; 'scontrol reconfigure' reads it." if output else Verbatim(text.rstrip()))


@slurm.command("prolog")
def prolog(
    isolate: Annotated[
        bool, Option("--isolate", envvar="DDCOS_SLURM_ISOLATE", help="Isolate every job.")
    ] = False,
    isolate_partition: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", envvar="DDCOS_SLURM_ISOLATE_PARTITIONS", help="Isolate this partition's jobs."
        ),
    ] = None,
    uses: Annotated[
        list[str] | None,
        Option(metavar="TENANT", envvar="DDCOS_SLURM_USES", help="What isolated jobs reach."),
    ] = None,
    wait: Annotated[
        float,
        Option(
            metavar="SECONDS",
            min=0,
            envvar="DDCOS_SLURM_WAIT",
            help="How long a job that needs isolation waits for the controller, before Slurm requeues it.",
        ),
    ] = 0,
    prefix: _Prefix = "",
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """As PrologSlurmctld: run preflight, drain unfit nodes, and start the job's allocation.

    If it fails, Slurm requeues the job. One that needs no isolation runs even if ddcos cannot be reached.

    Example: ddcos slurm prolog --isolate-partition secure --uses storage
    """
    site, partitions = _site(prefix), set(_names(isolate_partition))
    job, own = site.job(os.environ), _names([os.environ.get("SLURM_JOB_PARTITION", "")])
    isolated = isolate or bool(partitions and (not own or partitions.intersection(own)))
    deadline_s = monotonic() + wait

    def work(tell: Tell) -> None:
        while True:
            try:
                return hooks.prolog(connect(), site, job, _names(uses) if isolated else None, dry_run, tell)
            except DdcosError as error:
                if not (isolated or isinstance(error, hooks.JobHeld)):
                    return warn(f"warning: job {job.id} runs unchecked and unrecorded: {error}")
                if not isinstance(error, NoAnswer) or monotonic() >= deadline_s:
                    raise
            sleep(_RETRY_S)

    _report(work, dry_run, as_json, quiet=not as_json)


@slurm.command("epilog")
def epilog(prefix: _Prefix = "", dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """As EpilogSlurmctld: end the job's allocation, if it has one.

    Example: ddcos slurm epilog
    """
    site = _site(prefix)
    job = site.job(os.environ, with_nodes=False)

    def work(tell: Tell) -> None:
        with suppress(NotThere):
            hooks.epilog(connect(), site, job, dry_run, tell)

    _report(work, dry_run, as_json)


@slurm.command("sync")
def sync_slurm(
    every: _Every = None, prefix: _Prefix = "", dry_run: DryRunFlag = False, as_json: JsonFlag = False
) -> None:
    """End the allocations whose epilogs were lost, and resume the nodes that ddcos drained once they pass.

    Example: ddcos slurm sync --every 30
    """
    site = _site(prefix)
    repeat(
        lambda: _report(
            lambda tell: hooks.sync(connect(), site, dry_run, tell), dry_run, as_json, bool(every)
        ),
        every,
    )


@k8s.command("sync")
def sync_kubernetes(
    leaf_label: Annotated[
        str, Option(metavar="KEY", help="For the NCPs that share the node.")
    ] = "fabric.topograph.run/tier-0",
    pod_label: Annotated[
        str, Option(metavar="KEY", help="For the fabric's pod.")
    ] = "fabric.topograph.run/tier-1",
    every: _Every = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Label nodes with their place in the fabric, and taint those that fail preflight. Uses KUBECONFIG.

    Example: ddcos k8s sync --every 30
    """
    from ddcos_controller.scheduling import kubernetes

    for key in (leaf_label, pod_label):
        if not _LABEL.fullmatch(key) or leaf_label == pod_label:
            raise BadInput(f"{quoted(key)} cannot be the key of a label; give two such as example.com/leaf")
    keys = kubernetes.LabelKeys(leaf_label, pod_label)

    def work(tell: Tell) -> None:
        with kubernetes.cluster() as client:
            kubernetes.sync(connect(), client, keys, dry_run, tell)

    repeat(lambda: _report(work, dry_run, as_json, bool(every)), every)
