"""Growth with subscribers to one NCP, each on its own connection. The costs are those of that agent alone.

The controller is stopped, so that there is no other subscriber, and the agent is restarted for each size.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ncclient import manager

from benchmarks import labs
from benchmarks.figures import Figure
from benchmarks.growth.scaling import Cost, Sizes, growth
from ddcos.base.errors import DdcosError
from ddcos.gnmi.client import Batch, GnmiClient, Mode, Subscription
from ddcos_lab.scripting import ScriptedLab

SIZES = Sizes(0, 6, 60)
"""A box allows a user 64 subscriptions, and 64 NETCONF sessions."""
BOX = "ncp-1-1"
SAMPLES = 4
SAMPLE_INTERVAL_S = 1
CHANGES = 20
_CHANGE_GAP_S = 0.06  # a box sends the changes of 50 ms together
_DEADLINE_S = 300
_INTERFACES = "/interfaces/interface"

Stream = AsyncGenerator[Batch, None]


class _Agent:
    """A newly started agent, and clients of it."""

    def __init__(self, lab: ScriptedLab) -> None:
        lab.ddcos("lab", "stop", "agent", BOX)
        lab.ddcos("lab", "start", "agent", BOX)
        lab.ddcos("lab", "wait")
        inventory = lab.inventory
        self.process = [labs.own_process(lab, BOX)]
        self._ca = Path(inventory["ca"]).read_bytes()
        self._login = {key: inventory[key] for key in ("username", "password")}
        (self._box,) = (box for box in inventory["boxes"] if box["name"] == BOX)

    def gnmi(self) -> GnmiClient:
        return GnmiClient(self._box["host"], self._box["gnmi_port"], ca=self._ca, **self._login)

    def netconf(self) -> Any:
        return manager.connect(
            host=self._box["host"],
            port=self._box["netconf_port"],
            hostkey_b64=self._box["host_key"].split()[1],
            allow_agent=False,
            look_for_keys=False,
            **self._login,
        )

    @contextlib.asynccontextmanager
    async def streams(self, count: int, subscription: Subscription) -> AsyncIterator[list[Stream]]:
        """Each has been read up to its sync."""
        async with contextlib.AsyncExitStack() as stack:
            streams = []
            for _ in range(count):
                client = await stack.enter_async_context(self.gnmi())
                streams.append(
                    await stack.enter_async_context(contextlib.aclosing(client.subscribe([subscription])))
                )
                while not (await anext(streams[-1])).sync:
                    pass
            yield streams

    async def change_cpu_ms(self, label: str, heard: Callable[[str], Awaitable[object]]) -> float:
        """The mean cost of a new description on one port, until every subscriber has heard of it."""
        leaf = f"{_INTERFACES}[name=eth1]/description"
        async with self.gnmi() as writer:
            await writer.get(leaf)  # logs in
            before_s = labs.cpu_s(self.process)
            for number in range(CHANGES):
                await writer.set(update=[(leaf, f"{label} {number}")])
                await heard(f"{label} {number}")
                await asyncio.sleep(_CHANGE_GAP_S)
            return 1000 * (labs.cpu_s(self.process) - before_s) / CHANGES


async def _until_value(stream: Stream, wanted: str) -> None:
    while all(value != wanted for _, value in (await anext(stream)).updates):
        pass


async def _sampled(agent: _Agent, count: int) -> list[Cost]:
    """Every port's counters. Samples are counted as they arrive, since a busy box would skip some."""
    subscription = Subscription(f"{_INTERFACES}/statistics", Mode.SAMPLE, SAMPLE_INTERVAL_S)
    samples = 0

    async def read(stream: Stream) -> None:
        nonlocal samples
        async for batch in stream:
            samples += sum(
                path.key_values == ("eth1",) and path.names[-1] == "in-octets" for path, _ in batch.updates
            )

    async with agent.streams(count, subscription) as streams, asyncio.TaskGroup() as group:
        readers = [group.create_task(read(stream)) for stream in streams]
        await asyncio.sleep(SAMPLE_INTERVAL_S)
        before_s, samples = labs.cpu_s(agent.process), 0
        await asyncio.sleep(SAMPLES * SAMPLE_INTERVAL_S)
        while samples < count:
            await asyncio.sleep(SAMPLE_INTERVAL_S)
        round_ms = 1000 * (labs.cpu_s(agent.process) - before_s) / (samples / count if count else SAMPLES)
        kib = 1024 * labs.memory_mib(agent.process)
        for reader in readers:
            reader.cancel()
    return [
        Cost("a gNMI sample of all counters", round_ms, "CPU-ms"),
        Cost("gNMI sampling memory", kib, "KiB"),
    ]


async def _on_change(agent: _Agent, count: int) -> Cost:
    async with agent.streams(count, Subscription(_INTERFACES, Mode.ON_CHANGE)) as streams:
        change_ms = await agent.change_cpu_ms(
            f"gNMI {count}", lambda text: asyncio.gather(*(_until_value(stream, text) for stream in streams))
        )
    return Cost("a change sent over gNMI", change_ms, "CPU-ms")


def _take_changes(sessions: Sequence[Any]) -> None:
    for session in sessions:
        while (event := session.take_notification(timeout=_DEADLINE_S)) is not None:
            if "netconf-config-change" in event.notification_xml:
                break
        else:
            raise DdcosError(f"a NETCONF subscriber of {BOX} heard of no change in {_DEADLINE_S} s")


async def _notified(agent: _Agent, count: int) -> Cost:
    with contextlib.ExitStack() as stack:
        sessions = await asyncio.gather(*(asyncio.to_thread(agent.netconf) for _ in range(count)))
        for session in sessions:
            stack.callback(session._session.close)
        await asyncio.gather(*(asyncio.to_thread(session.create_subscription) for session in sessions))
        change_ms = await agent.change_cpu_ms(
            f"NETCONF {count}", lambda _: asyncio.to_thread(_take_changes, sessions)
        )
    return Cost("a NETCONF notification", change_ms, "CPU-ms")


def _costs(lab: ScriptedLab, count: int) -> list[Cost]:
    async def run(agent: _Agent) -> list[Cost]:
        async with asyncio.timeout(_DEADLINE_S):
            async with agent.gnmi() as first:  # what only the first client costs is no subscriber's
                await first.get_all([_INTERFACES])
            return [
                *await _sampled(agent, count),
                await _on_change(agent, count),
                await _notified(agent, count),
            ]

    return asyncio.run(run(_Agent(lab)))


def figures() -> Iterator[Figure]:
    with labs.scratch_lab("small.yaml", "--own-process", BOX) as (lab, _):
        lab.ddcos("lab", "stop", "controller")
        yield from growth("subscriber", "subscribers", SIZES, partial(_costs, lab))
