"""How many of six pods' 648 boxes the controller compiles for a small change. No lab runs."""

from collections.abc import Iterator
from unittest import mock

from benchmarks import labs
from benchmarks.figures import Figure
from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import load_fabric, replan
from ddcos_controller.intent import revisions
from ddcos_controller.intent.compile import configuration
from ddcos_controller.intent.revisions import Revision, changed_boxes, new_key


def figures() -> Iterator[Figure]:
    old = Revision(1, load_fabric(labs.EXAMPLES / "six-pods.yaml"), (new_key(),))
    for box in old.plan.boxes:  # as its own rollout did
        old.compiled(box)
    with mock.patch.object(revisions, "configuration", wraps=configuration) as compiler:
        new = Revision(2, replan(old.document | {"drained": ["ncp-2-7:fab3"]}, old.plan), old.keys)
        if (changed := changed_boxes(old, new)) != ["ncp-2-7", "ncf-2-3"]:
            raise DdcosError(f"draining one link changed {changed}, not the boxes at its ends")
        for box in new.plan.boxes:  # as the next look for drift does
            new.compiled(box)
    yield Figure("six pods: compiled to drain one link", compiler.call_count, "boxes", at_most=2)
