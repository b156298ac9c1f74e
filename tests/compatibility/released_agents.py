"""Runs under release 0.1.0's source: its agent for each box of an intent, on a chip across a socket.

An agent stops when its socket closes.
"""

import asyncio
import sys
from pathlib import Path
from random import Random

from msgspec import json

from ddcos.fabric.loader import parse_fabric
from ddcos.sdk.chip import Description
from ddcos.sdk.events import Event
from ddcos.sdk.tables import Tables
from ddcos_agent.loop import Agent
from ddcos_lab.chaos.world import box_configs


class SocketChip:
    def __init__(self, writer, description):
        self._writer = writer
        self._description = description
        self._tables = Tables()
        self.unread = asyncio.Queue()

    async def describe(self):
        return self._description

    async def read_back(self):
        return self._tables.copy()

    async def apply(self, writes):
        for table, key, value in writes:
            self._tables[table][key] = value
            if value is None:
                del self._tables[table][key]
        self._writer.write(json.encode(["apply", writes]) + b"\n")
        return [None] * len(writes)

    async def events(self):
        return await self.unread.get()

    async def send(self, packets):
        self._writer.write(json.encode(["send", packets]) + b"\n")


async def run(folder, name, config):
    reader, writer = await asyncio.open_unix_connection(folder / name, limit=1 << 24)
    chip = SocketChip(writer, json.decode(await reader.readline(), type=Description))
    agent = Agent(chip, Random())
    starting = asyncio.create_task(agent.start(config))
    while line := await reader.readline():
        chip.unread.put_nowait(json.decode(line, type=list[Event]))
    await starting
    assert "agent-failed" not in [alarm.kind for alarm in agent.alarms()]
    assert not {"malformed-record", "oversized-record"} & agent.tally().refusals.keys()
    agent.stop()


async def main(folder):
    configs = box_configs(parse_fabric((folder / "intent.json").read_text()))
    await asyncio.gather(*(run(folder, name, config) for name, config in configs.items()))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
