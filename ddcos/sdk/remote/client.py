"""A `Chip` that is somewhere else. It reconnects by itself, between `ChipLost` and `ChipReturned`."""

import asyncio
from collections import deque
from collections.abc import Sequence

import msgspec
from msgspec import Raw, json

from ddcos.base.backoff import Backoff
from ddcos.sdk.chip import ChipUnavailable, Description, Failure
from ddcos.sdk.counters import Counters, Sensors
from ddcos.sdk.events import ChipLost, ChipReturned, Event, Packet
from ddcos.sdk.remote import protocol
from ddcos.sdk.remote.address import RemoteAddress
from ddcos.sdk.remote.channel import HANDSHAKE_S, ChipChannel
from ddcos.sdk.tables import Tables, Write

_FIRST_RETRY_S = 0.05
_SLOWEST_RETRY_S = 1.0
_MAX_UNREAD_EVENTS = 65536
"""Past this, packets are dropped. Changes of state are always kept."""


async def connect(url: str) -> "RemoteChip":
    address = RemoteAddress.parse(url, serving=False)
    try:
        return RemoteChip(address, *await _dial(address))
    except (OSError, msgspec.DecodeError) as error:
        reason = f"cannot reach the chip at {address}: {_why(error)}"
        trust = "and that each end has the other's certificate" if address.tls else "by this user"
        raise ChipUnavailable(f"{reason}; check that it is served there, {trust}") from error


async def _dial(address: RemoteAddress) -> tuple[ChipChannel, list[Event]]:
    """A connection counts once the server has opened a session and sent its first events."""
    async with asyncio.timeout(HANDSHAKE_S):
        if address.port is None:
            streams = await asyncio.open_unix_connection(address.place)
        else:
            streams = await asyncio.open_connection(address.place, address.port, ssl=address.tls)
    channel = ChipChannel(*streams)
    try:
        await channel.greet(address)
        async with asyncio.timeout(protocol.SILENCE_S):
            while isinstance(reply := protocol.REPLIES.decode(await channel.receive()), protocol.Events):
                if reply.events:
                    return channel, reply.events
        raise ConnectionError("another client took it at the same moment")
    except BaseException:
        channel.close()
        raise


def _why(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "it is silent"


class RemoteChip:
    def __init__(self, address: RemoteAddress, channel: ChipChannel, first_events: list[Event]) -> None:
        self._address = address
        self._channel: ChipChannel | None = channel
        self._problem = ""
        """Why there is no channel."""
        self._answers: deque[asyncio.Future[Raw | str]] = deque()
        self._unread = first_events
        self._arrived = asyncio.Event()
        self._ended = False
        self._task = asyncio.create_task(self._stay_connected(channel))

    async def describe(self) -> Description:
        far = json.decode(await self._call(protocol.Describe()), type=Description)
        return msgspec.structs.replace(far, backend=f"{far.backend}, remote")

    async def read_back(self) -> Tables:
        return protocol.decode_tables(await self._call(protocol.ReadBack()))

    async def apply(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        result = await self._call(protocol.Apply(protocol.encode_writes(writes)))
        return json.decode(result, type=list[Failure | None])

    async def counters(self) -> Counters:
        return json.decode(await self._call(protocol.ReadCounters()), type=Counters)

    async def sensors(self) -> Sensors:
        return json.decode(await self._call(protocol.ReadSensors()), type=Sensors)

    async def events(self) -> Sequence[Event]:
        while not self._ended:
            if self._unread:
                events, self._unread = self._unread, []
                return events
            self._arrived.clear()
            await self._arrived.wait()
        raise ChipUnavailable(self._problem)

    async def send(self, packets: Sequence[Packet]) -> None:
        await self._call(protocol.Send(list(packets)))

    async def close(self) -> None:
        self._end("the session is closed")
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _call(self, call: protocol.AnyCall) -> Raw:
        channel, message = self._channel, json.encode(call)
        if channel is None:
            raise ChipUnavailable(self._problem)
        answer: asyncio.Future[Raw | str] = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        try:
            await channel.send(message)
        except OSError:
            channel.close()  # The listener then fails every call, this one included.
        result = await answer
        if isinstance(result, str):
            raise ChipUnavailable(result)
        return result

    async def _stay_connected(self, channel: ChipChannel) -> None:
        while True:
            try:
                await self._listen(channel)
            except (OSError, msgspec.DecodeError) as error:
                self._disconnect(_why(error))
                self._report([ChipLost(self._problem)])
            else:
                self._end("a newer session has replaced this one")
                return
            channel, events = await self._redial()
            self._channel = channel
            self._report([ChipReturned(), *events])

    async def _redial(self) -> tuple[ChipChannel, list[Event]]:
        backoff = Backoff(_FIRST_RETRY_S, _SLOWEST_RETRY_S)
        while True:
            await asyncio.sleep(backoff.next_s())
            try:
                return await _dial(self._address)
            except (OSError, msgspec.DecodeError) as error:
                self._disconnect(_why(error))

    async def _listen(self, channel: ChipChannel) -> None:
        """Returns only when this session has been replaced."""
        while True:
            async with asyncio.timeout(protocol.SILENCE_S):
                reply = protocol.REPLIES.decode(await channel.receive())
            if isinstance(reply, protocol.SessionReplaced):
                return
            if isinstance(reply, protocol.Events):
                self._report(reply.events)
            elif not self._answers:
                raise ConnectionError("it answered a call that was not made")
            else:
                self._answer(reply.result if isinstance(reply, protocol.Answer) else reply.reason)

    def _answer(self, result: Raw | str) -> None:
        answer = self._answers.popleft()
        if not answer.cancelled():
            answer.set_result(result)

    def _report(self, events: list[Event]) -> None:
        if len(self._unread) >= _MAX_UNREAD_EVENTS:
            events = [event for event in events if not isinstance(event, Packet)]
        self._unread += events
        self._arrived.set()

    def _disconnect(self, why: str) -> None:
        self._problem = f"cannot reach the chip at {self._address}: {why}"
        if self._channel:
            self._channel.close()
            self._channel = None
        while self._answers:
            self._answer(self._problem)

    def _end(self, why: str) -> None:
        self._disconnect(why)
        self._ended = True
        self._arrived.set()
