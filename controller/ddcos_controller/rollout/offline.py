"""Compares two intents with no controller."""

from typing import Any

from ddcos.base.errors import Refused
from ddcos.fabric.design.summary import new_warnings
from ddcos.fabric.plan.growth import incompatibility
from ddcos.fabric.plan.planner import Fabric
from ddcos.models import box_schema
from ddcos_controller.intent.revisions import Revision, changed_boxes, new_key
from ddcos_controller.intent.secrets import made_up_secrets
from ddcos_controller.rollout.outcome import Outcome, differing_sections
from ddcos_controller.rollout.preview import preview


def compare(old: Fabric, new: Fabric) -> dict[str, Any]:
    """What `diff NEW` would answer if the fabric ran OLD. No box is read, so there are no objections."""
    if reason := incompatibility(old, new):
        raise Refused(f"the old fabric cannot become the new one: {reason}")
    keys, secrets = (new_key(),), {**made_up_secrets(old.intent), **made_up_secrets(new.intent)}
    before, after = (Revision(0, plan, keys, secrets=secrets) for plan in (old, new))
    changed = changed_boxes(before, after)
    return Outcome(
        revision=0,
        state="dry-run",
        changed=changed,
        sections=differing_sections(old.intent, new.intent),
        warnings=new_warnings(old, new),
        **dict(preview(box_schema(), before, after, changed)),
    ).model_dump(mode="json")
