"""Requests and replies over syncd's two Redis lists, in sync mode.

Replies carry no request id. So a batch of writes ends with a query whose reply has an op of its own: if
that reply is not exactly last, none of the batch's replies is believed.
"""

import asyncio
import json
from collections.abc import Sequence
from typing import NamedTuple

from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.syncd.database import Command, Database, OutOfStep
from ddcos.sdk.syncd.sai import NULL
from ddcos.sdk.syncd.values import compact

REQUESTS = "ASIC_STATE_KEY_VALUE_OP_QUEUE"
DOORBELL = "ASIC_STATE_CHANNEL@1"
REPLIES = "GETRESPONSE_KEY_VALUE_OP_QUEUE"
NOTIFICATIONS = "NOTIFICATIONS"
RESTARTS = "RESTARTQUERY"

WRITES = frozenset({"Screate", "Sset", "Dremove", "Sbulkcreate", "Sbulkset", "Sbulkremove"})
_WAIT_S = 0.25
_FIND_ATTEMPTS = 8
_PROMPT_S = 1.0


class AsyncMode(ChipUnavailable):
    def __init__(self) -> None:
        super().__init__(
            "syncd does not answer writes; empty Redis database 1 and start it with -z redis_sync"
        )


class TooOld(ChipUnavailable):
    def __init__(self) -> None:
        super().__init__(
            "this syncd is older than SONiC 202505 (SAI 1.16), and the agent's requests would stop it; "
            "use a newer one"
        )


class SyncdRequest(NamedTuple):
    op: str
    key: str
    fields: Sequence[str] = ()

    @property
    def reply_op(self) -> str:
        if self.op.endswith("_query"):
            return self.op.removesuffix("query") + "response"
        return "Sgetresponse"


class SyncdReply(NamedTuple):
    status: str
    fields: list[str]


class SyncdTransport:
    def __init__(self, database: Database, switch: str, timeout_s: float) -> None:
        self._database = database
        self._timeout_s = timeout_s
        self._markers = (
            SyncdRequest(
                "Sobject_type_get_availability_query", switch, ("OBJECT_TYPE", "SAI_OBJECT_TYPE_ROUTE_ENTRY")
            ),
            SyncdRequest(
                "Sattribute_capability_query",
                switch,
                ("OBJECT_TYPE", "SAI_OBJECT_TYPE_PORT", "ATTR_ID", "SAI_PORT_ATTR_MTU"),
            ),
        )
        self._in_step = False
        self._listeners: set[str] = set()
        self.disabled: str | None = None
        """Why syncd will not answer, when it has said so."""
        self.requests = 0
        self.writes = 0

    async def exchange(
        self, requests: Sequence[SyncdRequest], timeout_s: float | None = None, marked: bool = True
    ) -> list[SyncdReply]:
        """Sends all the requests at once. The time-out is for each reply. A marker needs a switch."""
        if not requests:
            return []
        if not self._in_step:
            raise OutOfStep("an earlier request to syncd was never answered")
        count = len(requests)
        if marked and any(request.op in WRITES for request in requests):
            # syncd stores an object just after it replies, so the marker also makes its hashes current.
            requests = [*requests, self._markers[1]]
        await self._send(requests, unless=REPLIES)
        items: list[str] = []
        expected = [request.reply_op for request in requests]
        unanswered = [request.reply_op for request in requests if request.op not in WRITES]
        while len(items) < 3 * len(expected):
            items += await self._receive(timeout_s or self._timeout_s)
            ops = items[2::3]
            if ops != expected[: len(ops)]:
                if ops == unanswered:
                    raise AsyncMode
                raise OutOfStep("syncd's replies do not match the requests")
        try:
            replies = [SyncdReply(items[3 * n], json.loads(items[3 * n + 1])) for n in range(count)]
        except ValueError as error:
            raise OutOfStep("one of syncd's replies is not JSON") from error
        self._in_step = True
        return replies

    async def find_place(self, has_switch: bool) -> None:
        """Discards the replies to earlier requests, ours or a dead client's. Sends none of those again."""
        self._listeners = await self._database.other_listeners()
        await self.require_syncd()
        await self.require_release()
        if not has_switch:
            # A marker needs a switch.
            await self._database.run([("DEL", REPLIES)])
            self._in_step = True
            return
        # An old marker may be mistaken for ours, so two different ones must each come back alone.
        clean = 0
        for attempt in range(_FIND_ATTEMPTS):
            marker, items = self._markers[attempt % 2], []
            await self._send([marker])
            while marker.reply_op not in items:
                items += await self._receive(self._timeout_s)
            [waiting] = await self._database.run([("EXISTS", REQUESTS, REPLIES)])
            clean = clean + 1 if len(items) == 3 and not waiting else 0
            if clean == 2:
                self._in_step = True
                return
        raise OutOfStep("another program is sending requests to syncd; stop orchagent")

    async def require_release(self) -> None:
        """Whatever the board file says: as it starts, syncd lists a log level for each API that it knows.

        The extensions, of which BMTOR is in every release, come last. Prefix compression came with 202505.
        """
        listed = self._database.config.exists
        if await listed("LOGGER|SAI_API_BMTOR") and not await listed("LOGGER|SAI_API_PREFIX_COMPRESSION"):
            raise TooOld

    async def require_sync_mode(self) -> None:
        """Needs no switch, and changes nothing: only sync mode answers the removal of a group of counters."""
        await self.require_release()
        await self._send([SyncdRequest("Ddel_counter_group", "DDCOS_NONE")], unless=REPLIES)
        # BRPOPLPUSH onto the same list waits for a reply, and leaves it there.
        waiting = await self._database.asic.brpoplpush(REPLIES, REPLIES, _PROMPT_S)
        if not waiting:
            # Slow, or async? An empty query is refused in either mode, at the price of a line in the log.
            await self._send([SyncdRequest(self._markers[1].op, NULL)])
        items: list[str] = []
        while ("Sgetresponse" if waiting else self._markers[1].reply_op) not in items:
            items += await self._receive(self._timeout_s)
        if "Sgetresponse" not in items:
            raise AsyncMode
        self._in_step = True

    async def require_syncd(self) -> None:
        if not await self._database.subscribers(DOORBELL):
            raise ChipUnavailable(f"no syncd is listening on {self._database.path}; start it")
        if self.disabled:
            raise ChipUnavailable(self.disabled)
        if self._listeners and self._listeners.isdisjoint(await self._database.other_listeners()):
            raise ChipUnavailable("syncd has restarted")

    async def _send(self, requests: Sequence[SyncdRequest], unless: str | None = None) -> None:
        commands: list[Command] = []
        for op, key, fields in requests:
            value = "{}" if op.startswith("D") else compact(fields)
            commands += [("LPUSH", REQUESTS, key, value, op), ("PUBLISH", DOORBELL, "G")]
        self._in_step = False
        await self._database.run(commands, unless)
        self.requests += len(requests)
        self.writes += sum(request.op in WRITES for request in requests)

    async def _receive(self, timeout_s: float) -> list[str]:
        """Whatever has arrived, oldest first."""
        database, clock = self._database, asyncio.get_running_loop().time
        deadline_s = clock() + timeout_s
        while not (first := await database.asic.brpop(REPLIES, _WAIT_S)):
            await database.run([])
            await self.require_syncd()
            if clock() > deadline_s:
                raise ChipUnavailable(
                    f"syncd has not answered for {timeout_s:g} s; read its log, and restart it"
                )
        rest, _ = await database.run([("LRANGE", REPLIES, "0", "-1"), ("DEL", REPLIES)])
        return [first[1], *reversed(rest)]
