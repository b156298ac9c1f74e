"""Where boxes differ from the intent in something that it manages, and what else was set on them."""

import base64
import contextlib
from collections.abc import Callable, Collection, Iterable, Sequence

from pydantic import BaseModel, Field

from ddcos.cli.terminal import Report
from ddcos.security.users import User
from ddcos.views.reading import Connect, read_states
from ddcos.views.state import ALARMS
from ddcos_controller.intent.revisions import Keys, Revision
from ddcos_controller.inventory import Inventory
from ddcos_controller.rollout.boxes import BoxOps, on_each
from ddcos_controller.rollout.managed import FABRIC, left_alone
from ddcos_controller.rollout.wording import path_text, value_text
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import BoxError

_ABANDONED = "candidate-abandoned"


class DriftFinding(BaseModel):
    box: str
    path: str
    actual: str | None
    intended: str | None


class DriftReport(BaseModel):
    ok: bool = Field(description="Every box was read, and none has a finding.")
    revision: int
    checked: int
    findings: list[DriftFinding]
    unmanaged: list[DriftFinding] = Field(
        description="Shut ports, drains, routes and users that were set on a box. `overwrite` leaves them."
    )
    unreachable: dict[str, str]
    highest_stamp: int = Field(description="The newest revision that any box says it was changed by.")


class DriftDetector:
    def __init__(
        self,
        boxes: BoxOps,
        inventory: Inventory,
        southbound: Southbound,
        connect: Connect,
        given_users: Callable[[], Iterable[User]],
    ) -> None:
        self._boxes = boxes
        self._inventory = inventory
        self._southbound = southbound
        self._connect = connect
        self._given_users = given_users
        """Those that provisioning gives to boxes."""

    async def find(
        self, revision: Revision, names: Sequence[str], report: Report | None = None
    ) -> DriftReport:
        schema, given = self._boxes.schema, {user.name: user for user in self._given_users()}

        async def read(box: str) -> tuple[int, list[DriftFinding], list[DriftFinding]]:
            stamp, drifts, intended, actual = await self._boxes.drift(box, revision)
            login = [entry.username] if (entry := self._inventory.boxes.get(box)) else []
            unmanaged = [
                DriftFinding(box=box, path=path_text(path), actual=words, intended=None)
                for path, words in left_alone(intended, actual, given, login)
            ]
            if not stamp and any(len(drift.path) == 1 for drift in drifts):
                return (
                    stamp,
                    [DriftFinding(box=box, path="box", actual="blank", intended="configured")],
                    unmanaged,
                )
            findings = [
                DriftFinding(
                    box=box,
                    path=path_text(drift.path),
                    actual=value_text(schema, drift.path, drift.actual),
                    intended=value_text(schema, drift.path, drift.intended),
                )
                for drift in drifts
            ]
            return stamp, findings, unmanaged

        found, errors = await on_each(names, read, report, "reading boxes")
        for box in await self._with_abandoned_candidates(found):
            words = "uncommitted edits of a session that has ended"
            found[box][1].append(DriftFinding(box=box, path="candidate", actual=words, intended=None))
        read_ones = [found[name] for name in names if name in found]
        findings = [finding for _, own, _ in read_ones for finding in own]
        return DriftReport(
            ok=not (findings or errors),
            revision=revision.number,
            checked=len(found),
            findings=findings,
            unmanaged=[finding for _, _, own in read_ones for finding in own],
            unreachable={box: errors[box].reason for box in names if box in errors},
            highest_stamp=max((stamp for stamp, _, _ in read_ones), default=0),
        )

    async def _with_abandoned_candidates(self, names: Iterable[str]) -> list[str]:
        states = (await read_states(self._connect, names, *ALARMS)).found
        return [box for box, state in states.items() if any(kind == _ABANDONED for kind, _ in state.alarms)]

    async def discard_abandoned_candidates(self, names: Iterable[str]) -> None:
        for box in await self._with_abandoned_candidates(names):
            with contextlib.suppress(BoxError):  # the alarm stays
                await self._southbound.repeatable_rpc(box, "<discard-changes/>")

    async def newer_keys(self, revision: Revision, names: Collection[str]) -> Keys | None:
        """The fabric keys of those boxes that are ahead of the history, if they agree on others than its."""

        async def read(box: str) -> Keys | None:
            fabric = (await self._boxes.driver.read(box, {FABRIC: {}})).get(FABRIC, {})
            if "signing-key" not in fabric or await self._boxes.is_ours(box, await self._boxes.stamp(box)):
                return None
            keys = ((key["id"], base64.b64decode(key["secret"])) for key in fabric["key"].values())
            return tuple(sorted(keys, key=lambda key: key[0] != fabric["signing-key"]))

        found = set((await on_each(list(names), read))[0].values()) - {None}
        return found.pop() if len(found) == 1 and found != {revision.keys} else None
