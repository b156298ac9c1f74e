"""Serves one chip to one client at a time. A new client replaces the old."""

import asyncio
import inspect
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import json

from ddcos.base.errors import BadInput, DdcosError
from ddcos.sdk.chip import Cause, Chip, ChipUnavailable, Failure
from ddcos.sdk.remote import protocol
from ddcos.sdk.remote.address import RemoteAddress
from ddcos.sdk.remote.channel import HANDSHAKE_S, ChipChannel

OpenSession = Callable[[], Chip | Awaitable[Chip]]

_FAREWELL_S = 1

log = logging.getLogger(__name__)


async def serve(open_session: OpenSession, url: str) -> "ChipServer":
    """`open_session` is called for each client that is let in."""
    server = ChipServer(open_session, RemoteAddress.parse(url, serving=True))
    await server.listen()
    return server


class ChipServer:
    def __init__(self, open_session: OpenSession, address: RemoteAddress) -> None:
        self.port = address.port
        """The TCP port really bound; None for a unix socket."""
        self._open_session = open_session
        self._address = address
        self._listener: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._current: tuple[ChipChannel, asyncio.Task[Any]] | None = None
        self._handover = asyncio.Lock()

    async def listen(self) -> None:
        address = self._address
        try:
            if address.port is None:
                self._listener = await asyncio.start_unix_server(
                    self._accept, address.place, start_serving=False
                )
                os.chmod(address.place, 0o600)  # before it listens, so that nobody slips in
                await self._listener.start_serving()
            else:
                self._listener = await asyncio.start_server(
                    self._accept,
                    address.place,
                    address.port,
                    ssl=address.tls,
                    ssl_handshake_timeout=HANDSHAKE_S,
                )
                self.port = self._listener.sockets[0].getsockname()[1]
        except OSError as error:
            reason = f"cannot serve a chip at {address}: {error.strerror or error}"
            raise BadInput(f"{reason}; choose another path or port") from error

    async def close(self) -> None:
        if self._listener is None:
            return
        self._listener.close()
        self._listener = None
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._address.port is None:
            with suppress(FileNotFoundError):
                os.unlink(self._address.place)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel = ChipChannel(reader, writer)
        if self._listener is None:  # closed during this client's handshake
            channel.close()
            return
        task = asyncio.create_task(self._attend(channel))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: channel.close())

    async def _attend(self, channel: ChipChannel) -> None:
        try:
            await channel.greet(self._address)
        except OSError as error:
            log.warning("refused a client of the chip at %s: %s", self._address, str(error) or "it is silent")
            return
        try:
            await self._take_over(channel)
            opened = self._open_session()
            chip = await opened if inspect.isawaitable(opened) else opened
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(_relay_events(chip, channel))
                    group.create_task(_answer_calls(chip, channel))
                    group.create_task(_heartbeat(channel))
            finally:
                await chip.close()
        except* (OSError, DdcosError, msgspec.DecodeError) as errors:
            log.info("a session with the chip at %s ended: %s", self._address, errors.exceptions[0])

    async def _take_over(self, channel: ChipChannel) -> None:
        async with self._handover:
            if self._current:
                old_channel, old_task = self._current
                with suppress(OSError):
                    await asyncio.wait_for(
                        old_channel.send(json.encode(protocol.SessionReplaced())), _FAREWELL_S
                    )
                old_task.cancel()
                await asyncio.wait([old_task])
            task = asyncio.current_task()
            assert task is not None
            self._current = channel, task


async def _relay_events(chip: Chip, channel: ChipChannel) -> None:
    while True:
        await channel.send(json.encode(protocol.Events(list(await chip.events()))))


async def _heartbeat(channel: ChipChannel) -> None:
    while True:
        await asyncio.sleep(protocol.HEARTBEAT_S)
        await channel.send(json.encode(protocol.Events([])))


async def _answer_calls(chip: Chip, channel: ChipChannel) -> None:
    while True:
        call = protocol.CALLS.decode(await channel.receive())
        try:
            reply = json.encode(protocol.Answer(protocol.raw(await _carry_out(chip, call))))
        except ChipUnavailable as error:
            reply = json.encode(protocol.CallFailed(str(error)))
        await channel.send(reply)


async def _carry_out(chip: Chip, call: protocol.AnyCall) -> object:
    match call:
        case protocol.Describe():
            return await chip.describe()
        case protocol.ReadBack():
            return protocol.encode_tables(await chip.read_back())
        case protocol.ReadCounters():
            return await chip.counters()
        case protocol.ReadSensors():
            return await chip.sensors()
        case protocol.Apply():
            return await _apply(chip, call.writes)
        case protocol.Send():
            await chip.send(call.packets)
            return None


async def _apply(chip: Chip, encoded: list[protocol.EncodedWrite]) -> list[Failure | None]:
    writes, invalid = [], {}
    for position, write in enumerate(encoded):
        try:
            writes.append(protocol.decode_write(write))
        except msgspec.ValidationError as error:
            invalid[position] = Failure(Cause.INVALID, f"{write[0]}: {error}")
    results = iter(await chip.apply(writes))
    return [invalid.get(position) or next(results) for position in range(len(encoded))]
