"""What `ddcos agent --check` reports, whatever the back end."""

import enum
from typing import NamedTuple

from ddcos.sdk.chip import Capability

_WITHOUT = {
    Capability.PROGRAMMED_REACHABILITY: "the chips learn it; the controller derives it from link peers",
    Capability.LINK_MESSAGES: "the agent steers by isolation, so a --direct drain must be made at both ends",
    Capability.LIVE_BREAKOUT: "a change of speed or breakout is refused until the chip restarts with it",
    Capability.SENSORS: "fans, power supplies and optics are not reported",
    Capability.ON_CHIP_THRESHOLD: "the chip decides when a VOQ moves to HBM",
    Capability.LOSSY_ROCE_COUNTER: "RoCE traffic in a lossy class is not counted, and raises no alarm",
}


class Support(enum.StrEnum):
    OK = "ok"
    MISSING = "missing"
    """The agent cannot work until this is mended."""
    ABSENT = "absent"
    """The agent works without it."""
    UNKNOWN = "unknown"


class CheckLine(NamedTuple):
    subject: str
    verdict: Support
    detail: str


def capability_findings(capabilities: frozenset[Capability]) -> list[CheckLine]:
    return [
        CheckLine(each, Support.OK, "offered")
        if each in capabilities
        else CheckLine(each, Support.ABSENT, _WITHOUT[each])
        for each in Capability
    ]
