"""The check between committing and confirming. Other parts of the controller supply what it looks at."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from ddcos_controller.intent.revisions import Revision

_RETRY_S = 0.2


@dataclass(frozen=True, slots=True)
class TrialCommit:
    """A change about to be committed on `boxes`."""

    old: Revision | None
    new: Revision
    boxes: Sequence[str]


Check = Callable[[], Awaitable[list[str]]]
"""Gives the problems that the change has caused, each naming a box and a reason."""

HealthCheck = Callable[[TrialCommit], Awaitable[Check]]
"""Called before the commits, to note what was already wrong."""


async def lasting_problems(checks: Sequence[Check], patience_s: float) -> list[str]:
    """Empty as soon as every check has passed; links and tables may take a moment to settle.

    The patience runs from the end of the first look, which is slow while many boxes are busy.
    """
    loop, deadline = asyncio.get_running_loop(), math.inf
    while True:
        found = await asyncio.gather(*(check() for check in checks))
        checks = [check for check, problems in zip(checks, found, strict=True) if problems]
        deadline = min(deadline, loop.time() + patience_s)
        if not checks or loop.time() >= deadline:
            return [problem for problems in found for problem in problems]
        await asyncio.sleep(_RETRY_S)
