"""The check between a rollout's commits and its confirmation: did the change break what worked?"""

from collections.abc import Iterator, Sequence

from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.reading import Answers, read_states
from ddcos.views.state import ALARMS, LINKS, UP, BoxState
from ddcos_controller.rollout.health import Check, TrialCommit
from ddcos_controller.telemetry.service import Telemetry

STREAM_PATIENCE_S = 2.0
BOX_FAILURES = frozenset({"table-full", "write-failed", "chip-lost", "agent-failed"})


async def begin_check(telemetry: Telemetry, trial: TrialCommit) -> Check:
    paths = LINKS + ALARMS if trial.old else ALARMS  # before the first revision no link works
    before = (await _states(telemetry, trial.boxes, None, paths)).found if trial.old else {}
    working = {
        name: [port for port, link in state.links.items() if link.state == UP]
        for name, state in before.items()
    }
    known = {key for state in before.values() for key in state.alarms}

    async def check() -> list[str]:
        kept = [name for name in trial.boxes if name in trial.new.plan.boxes]
        after = await _states(telemetry, kept, trial.new.number, paths)
        problems = [f"{name} no longer answers: {why}" for name, why in after.missing.items()]
        for name, state in after.found.items():
            failures = (a for key, a in state.alarms.items() if key[0] in BOX_FAILURES and key not in known)
            problems += [f"{name}: {alarm.text}" for alarm in failures]
            problems += _lost_links(trial.new.plan, name, state, working.get(name, ()))
        return problems

    return check


async def _states(
    telemetry: Telemetry, names: Sequence[str], revision: int | None, paths: Sequence[str]
) -> Answers[BoxState]:
    """From the streams, once they show the revision; the boxes whose streams do not are asked."""

    def streamed(name: str) -> bool:
        box = telemetry.collector.boxes.get(name)
        return box is not None and box.live and revision in (None, box.state.about.revision)

    waiting = [name for name in names if name in telemetry.view.live]

    def caught_up() -> bool:
        while waiting and streamed(waiting[-1]):
            waiting.pop()
        return not waiting

    await telemetry.changed.until(caught_up, STREAM_PATIENCE_S)
    found = {name: telemetry.collector.boxes[name].state for name in names if streamed(name)}
    asked = await read_states(telemetry.connect, [name for name in names if name not in found], *paths)
    return Answers(found | asked.found, asked.missing)


def _lost_links(plan: Fabric, name: str, state: BoxState, working: Sequence[str]) -> Iterator[str]:
    """A cable that loses its light, or gets errors, has a fault that no configuration causes or mends."""
    lost = []
    for port in working:
        link, end = state.links.get(port), Endpoint(name, port)
        if link is None or link.state in (UP, "down", "errors", "damped", "silent", "drained"):
            continue
        far = plan.topology.peer(end)
        if far and not any(_meant_to_be_out(plan, each) for each in (end, far)):
            lost.append(f"{end} was in service and is now {link.state}: {link.reason}")
    if lost:
        yield lost[0] + (f" (and {len(lost) - 1} more of its links)" if len(lost) > 1 else "")


def _meant_to_be_out(plan: Fabric, end: Endpoint) -> bool:
    return (
        end.box in plan.drained_boxes or end in plan.drained_links or plan.link_settings(end).enabled is False
    )
