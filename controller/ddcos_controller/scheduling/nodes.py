"""What the commands for Slurm and Kubernetes share: judging a scheduler's nodes, once or for ever."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from ddcos.base.errors import BadInput, DdcosError
from ddcos.cli.terminal import warn

PREFLIGHT_TIMEOUT_S = 60


class Controller(Protocol):
    """The REST client."""

    def get(self, path: str, **query: object) -> Any: ...

    def request(self, method: str, path: str, *, json: object = ..., timeout_s: float = ...) -> Any: ...

    def run(self, method: str, path: str, **request: Any) -> Any: ...


class NodeAction(NamedTuple):
    action: str
    target: str
    """A node, or a job's id."""
    reason: str


Tell = Callable[[NodeAction], None]


class Fitness(NamedTuple):
    """Of the nodes that the fabric knows, by the scheduler's names. One that is in neither is in doubt."""

    known: list[str]
    fit: list[str]
    unfit: dict[str, dict[str, Any]]
    """Each with its first finding."""
    findings: list[dict[str, Any]]


def short_name(host: str) -> str:
    """Schedulers and intents give or omit the domain as they please."""
    first = host.lower().partition(".")[0]
    return host.lower() if first.isdigit() else first


def by_node(nodes: Iterable[str], hosts: Iterable[str]) -> dict[str, str]:
    """Each node that is one of these servers, with the server's name."""
    exact = {host.lower(): host for host in hosts}
    short = {short_name(host): host for host in exact.values()}
    found = {node: exact.get(node.lower()) or short.get(short_name(node)) for node in nodes}
    return {node: host for node, host in found.items() if host}


def judge_nodes(controller: Controller, nodes: Sequence[str], together: bool) -> Fitness:
    if not nodes:
        return Fitness([], [], {}, [])
    body = {"hosts": [",".join(nodes)], "together": together, "skip_unknown": True}
    result = controller.request("POST", "preflight", json=body, timeout_s=PREFLIGHT_TIMEOUT_S).json()
    skipped, findings = set(result["skipped"]), result["findings"]
    hosts = by_node((node for node in nodes if node not in skipped), result["hosts"])
    named = {finding["host"] for finding in findings}
    faults = {finding["host"]: finding for finding in reversed(findings) if finding["unfit"]}
    return Fitness(
        list(hosts),
        [node for node, host in hosts.items() if host not in named],
        {node: faults[host] for node, host in hosts.items() if host in faults},
        findings,
    )


def finding_text(finding: dict[str, Any]) -> str:
    return f"{finding['text']}; {finding['fix']}"


def repeat(step: Callable[[], None], every_s: float | None) -> None:
    """Once; or until interrupted, outlasting whatever may pass."""
    while every_s:
        try:
            step()
        except BadInput:
            raise
        except DdcosError as error:
            warn(f"error: {error}")
        time.sleep(every_s)
    step()
