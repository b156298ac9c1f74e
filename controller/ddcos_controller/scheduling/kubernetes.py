"""Labels Kubernetes' nodes with their place in the fabric, and taints those that fail `preflight`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
import yaml
from lightkube import ApiError, Client, ConfigError, KubeConfig
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType

from ddcos.base.errors import BadInput, Refused
from ddcos_controller.scheduling.nodes import Controller, NodeAction, Tell, by_node, finding_text, judge_nodes

TAINT = "fabric.ddcos/unfit"
_WHY = "fabric.ddcos/finding"
_OURS = "fabric.ddcos/labels"
"""An annotation with the keys that were set, so that they can be taken off again."""
_ATTEMPTS = 5
_PAGE = 500
_CONFLICT, _GONE = 409, 404


class LabelKeys(NamedTuple):
    leaf: str
    pod: str


class _Wish(NamedTuple):
    labels: Mapping[str, str]
    finding: Mapping[str, Any] | None
    in_doubt: bool
    """Then its taint stays as it is."""


@contextmanager
def cluster() -> Iterator[Client]:
    """KUBECONFIG comes before a pod's own service account, as it does for kubectl."""
    file = next(filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep)), None)
    try:
        client = Client(KubeConfig.from_file(file) if file else KubeConfig.from_env(), field_manager="ddcos")
    except (ConfigError, OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise BadInput(f"cannot use the kubeconfig {file or ''}: {error}; name one in KUBECONFIG") from None
    try:
        with client:
            yield client
    except ApiError as error:
        fix = "; it needs the role of deploy/kubernetes/rbac.yaml" * (error.status.code in (401, 403))
        raise Refused(f"Kubernetes refused: {error.status.message}{fix}") from None
    except httpx2.HTTPError as error:
        raise Refused(f"cannot reach Kubernetes at {client.config.cluster.server}: {error}") from None


def sync(controller: Controller, client: Client, keys: LabelKeys, dry_run: bool, tell: Tell) -> None:
    nodes = {node["metadata"]["name"]: node for node in _listed(client)}
    fitness = judge_nodes(controller, list(nodes), together=False)
    asked = {"hosts": [",".join(fitness.known)]}
    rows = controller.request("POST", "placement", json=asked).json() if fitness.known else []
    places = {row["host"]: row for row in rows}
    hosts, fit = by_node(fitness.known, places), set(fitness.fit)
    for name, node in nodes.items():
        place = places.get(hosts.get(name))
        labels = {keys.leaf: place["leaf"], keys.pod: place["pod"]} if place else {}
        finding = fitness.unfit.get(name)
        wish = _Wish(labels, finding, in_doubt=bool(place) and not finding and name not in fit)
        for action in _update(client, node, wish, dry_run):
            tell(action)


def _listed(client: Client, name: str | None = None) -> list[dict[str, Any]]:
    fields: Any = {"metadata.name": name} if name else None
    return [node.to_dict() for node in client.list(Node, chunk_size=_PAGE, fields=fields)]


def _update(client: Client, node: dict[str, Any], wish: _Wish, dry_run: bool) -> list[NodeAction]:
    name = node["metadata"]["name"]
    for _ in range(_ATTEMPTS):
        patch, actions = _patch(node, wish)
        try:
            if actions:
                client.patch(Node, name, patch, patch_type=PatchType.MERGE, dry_run=dry_run)
            return actions
        except ApiError as error:
            if error.status.code not in (_CONFLICT, _GONE):
                raise
        if not (again := _listed(client, name)):
            return []
        node = again[0]
    raise Refused(f"the node {name} changed {_ATTEMPTS} times while it was being updated; try again")


def _patch(node: Mapping[str, Any], wish: _Wish) -> tuple[dict[str, Any], list[NodeAction]]:
    about, actions = node["metadata"], []
    name, labels, notes = about["name"], about.get("labels", {}), about.get("annotations", {})
    wanted = {**dict.fromkeys(notes.get(_OURS, "").split()), **wish.labels}
    annotations = {_OURS: " ".join(wish.labels) or None}
    patch: dict[str, Any] = {"metadata": {"labels": wanted, "annotations": annotations}}
    if any(labels.get(key) != value for key, value in wanted.items()):
        told = ", ".join(f"{key}={value}" for key, value in wish.labels.items())
        actions.append(
            NodeAction("label" if told else "unlabel", name, told or "the fabric does not know it")
        )
    taints = node.get("spec", {}).get("taints", [])
    others = [taint for taint in taints if taint["key"] != TAINT]
    ours = [{"key": TAINT, "value": wish.finding["cause"], "effect": "NoSchedule"}] if wish.finding else []
    if not wish.in_doubt and [taint for taint in taints if taint["key"] == TAINT] != ours:
        why = annotations[_WHY] = finding_text(dict(wish.finding)) if wish.finding else None
        # The list is replaced whole, so it must still be the one that was read.
        patch["metadata"]["resourceVersion"], patch["spec"] = (
            about["resourceVersion"],
            {"taints": others + ours},
        )
        actions.append(NodeAction("taint" if why else "untaint", name, why or "it has no finding"))
    return patch, actions
