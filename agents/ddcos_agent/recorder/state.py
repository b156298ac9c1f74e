"""`/ddcos-log:log`: the newest events for any client, and the whole log by the page."""

import msgspec

from ddcos.config import Selection, Tree
from ddcos.events import EVENTS_PER_PAGE, Event
from ddcos_agent.northbound.state.trees import keyed, present, timestamp
from ddcos_agent.recorder.log import Recorder

LISTED_EVENTS = 50
_MAX_PAGES = 8
_encode_lines = msgspec.json.Encoder().encode_lines


async def log_state(recorder: Recorder, wanted: Selection) -> Tree:
    numbers, log, pages = wanted.child("page").keys() or (), recorder.log, {}
    recorder.release() if numbers else recorder.flush()
    for (number,) in sorted(numbers)[:_MAX_PAGES]:
        first = number * EVENTS_PER_PAGE
        if events := log.entries(first - 1, until=first + EVENTS_PER_PAGE - 1):
            pages[number,] = {"number": number, "packed": _encode_lines(events).decode()}
    listed = log.entries(limit=LISTED_EVENTS) if "event" in wanted else []
    return present(
        {"last-sequence": log.last_sequence, "event": keyed(map(_leaves, listed), "sequence"), "page": pages}
    )


def _leaves(event: Event) -> Tree:
    leaves = {name: getattr(event, name) for name in ("sequence", "kind", "resource", "text")}
    return {**leaves, "time": timestamp(event.time_s), "severity": event.severity.value}
