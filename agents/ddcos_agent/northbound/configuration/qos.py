"""`/ddcos-qos:qos` as the `QosSpec` from which `ddcos.fabric.qos.lossless` derives thresholds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ddcos.config import Path, Segment, Tree
from ddcos.documents.problems import Unbuildable
from ddcos.fabric.qos.classes import ClassSpec, QosSpec
from ddcos_agent.northbound.configuration.refusal import refusal

QOS = "ddcos-qos:qos"


def fields(tree: Tree) -> dict[str, Any]:
    """Leaves as the arguments of a class whose fields are named like them."""
    return {name.replace("-", "_"): value for name, value in tree.items()}


def qos_spec(qos: Tree) -> QosSpec:
    settings = fields(qos)
    classes = (ClassSpec(**fields(each)) for _, each in sorted(settings.pop("class").items()))
    return QosSpec(tuple(classes), **settings)


@contextmanager
def refusing_with_arithmetic(port: str | None = None) -> Iterator[None]:
    """Turns the planner's refusals into the datastore's, with the YANG path of the leaf at fault."""
    try:
        yield
    except Unbuildable as problem:
        path: Path = (Segment(QOS),)
        match problem.path:
            case ("classes", int(index), str(leaf)):
                path += (Segment("class", (index,)), Segment(leaf))
            case (str(leaf),) if leaf != "classes":
                path += (Segment(leaf),)
        raise refusal(path, f"on {port}, {problem.reason}" if port else problem.reason) from None
