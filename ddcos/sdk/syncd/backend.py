"""`Chip` over syncd: attaching, creating the switch, and staying useful while syncd is away."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from ddcos.sdk.admission import Admission
from ddcos.sdk.chip import Capability, Cause, ChipUnavailable, Description, Failure
from ddcos.sdk.counters import Counters, Sensors
from ddcos.sdk.events import ChipLost, ChipReturned, Event, Packet
from ddcos.sdk.syncd import box_sensors, notes, sai, transport
from ddcos.sdk.syncd.address import SyncdAddress
from ddcos.sdk.syncd.board import Board, load_board
from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.database import Database, Superseded
from ddcos.sdk.syncd.features import Feature, missed
from ddcos.sdk.syncd.inventory import RECYCLE
from ddcos.sdk.syncd.monitor import Monitor
from ddcos.sdk.syncd.netdevs import Opener, open_netdev
from ddcos.sdk.syncd.packets import Packets
from ddcos.sdk.syncd.program import Program
from ddcos.sdk.syncd.statuses import failure
from ddcos.sdk.syncd.translate import switch
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.syncd.xcvrd import Xcvrd
from ddcos.sdk.tables import Identity, Table, Tables, Write

log = logging.getLogger(__name__)

MAX_WAITING_EVENTS = 4096
NETDEV_FIX = "the agent needs CAP_NET_RAW and CAP_NET_ADMIN, in the network namespace of syncd"
_NO_SWITCH = "the switch has not been created; it needs its identity first"
_ROUTING = (Table.NEIGHBORS, Table.NEXT_HOPS, Table.NEXT_HOP_GROUPS, Table.FIB)
_CLOSED = "the session with the chip is closed"


async def connect(url: str, opener: Opener = open_netdev, patient: bool = False) -> "SyncdChip":
    address = SyncdAddress.parse(url)
    chip = SyncdChip(address, load_board(address.board, address.chip), opener)
    try:
        await chip.start(patient)
    except BaseException:
        await chip.close()
        raise
    return chip


class SyncdChip:
    def __init__(self, address: SyncdAddress, board: Board, opener: Opener) -> None:
        self._poll_s = address.poll_s
        self._board = board
        self._database = Database(address.socket)
        self.client = SaiClient(self._database, board.own.switch_index, address.timeout_s)
        self._notes = notes.Notes(self._database)
        self._blank = Admission(board.platform, learning=True)
        self._drops: Counter[str] = Counter()
        self._monitor = Monitor(self.client, board, self._emit)
        self._packets = Packets(opener, self._emit, self._drops)
        self._xcvrd = Xcvrd(self._database, board)
        self._sensors = box_sensors.BoxSensors(board.file.optics, 3 * address.poll_s)
        self._capabilities = frozenset([Capability.SENSORS] if box_sensors.installed() else [])
        self._program: Program | None = None
        """None until the switch is created, which takes an identity."""
        self._uncreated = Failure(Cause.HARDWARE, _NO_SWITCH)
        self._lost: str | None = None
        self._ended: str | None = None
        self._start_failed = False
        self._lock = asyncio.Lock()
        self._events: list[Event] = []
        self._news = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._listener: asyncio.Task[None] | None = None

    @property
    def _view(self) -> View | None:
        return self._program.view if self._program else None

    async def start(self, patient: bool) -> None:
        try:
            with self._database.reaching():
                await self._attach(None)
        except ChipUnavailable as error:
            if not patient or isinstance(error, Superseded):
                raise
            self._lose(str(error))
        self._watcher = asyncio.create_task(self._watch())
        self._watcher.add_done_callback(self._watcher_ended)

    async def _attach(self, announcement: Event | None) -> None:
        client = self.client
        if self._listener is None or self._listener.done():
            subscription = self._database.asic.pubsub()
            await subscription.subscribe(transport.NOTIFICATIONS)
            self._listener = asyncio.create_task(self._listen(subscription))
        if await client.has_switch() and not await self._notes.has(notes.BOOT):
            raise ChipUnavailable(
                f"another program created this switch; stop orchagent, then {notes.START_AFRESH}"
            )
        await self._database.claim()
        # Only what is read after the claim is safe from a database that is emptied meanwhile.
        created, boot = await client.has_switch(), await self._notes.boot()
        if await self._notes.has(notes.ASYNC_MODE):
            raise transport.AsyncMode
        if not created and await self._notes.has(notes.BOOTING):
            raise ChipUnavailable(f"syncd is still creating the switch; wait, or {notes.START_AFRESH}")
        await client.transport.find_place(created)
        client.validator.alive.clear()
        self._program = (
            await Program.attach(client, self._notes, self._board, boot) if created and boot else None
        )
        self._monitor.forget()
        await self._monitor.poll(self._view, announcement)
        self._xcvrd.forget()
        await self._follow()
        self._lost = None

    async def _follow(self) -> None:
        """Netdevs and lasers follow the ports, unless the session ended during the call."""
        if self._ended:
            return
        self._packets.follow(self._view)
        await self._xcvrd.tell(self._program.transmitting() if self._program else set())

    async def _listen(self, subscription: Any) -> None:
        try:
            with suppress(ChipUnavailable), self._database.reaching():
                while True:
                    if message := await subscription.get_message(ignore_subscribe_messages=True, timeout=10):
                        self._notified(message["data"])
        finally:
            await subscription.aclose()

    def _notified(self, message: str) -> None:
        if switch_id := self._monitor.notified(self._view, message):
            reason = "syncd has stopped serving and asks to be restarted; read its log, and restart it"
            self.client.transport.disabled = reason
            self._start_failed = switch_id == sai.NULL and self._program is not None
            self._lose(reason)

    async def _watch(self) -> None:
        while not self._ended:
            await asyncio.sleep(self._poll_s)
            with suppress(ChipUnavailable):
                async with self._using(lost_too=True):
                    await (self._recover() if self._lost else self._look())

    def _watcher_ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("the syncd back end failed", exc_info=error)
            self._end(f"the syncd back end failed ({error!r}); restart the agent")

    async def _look(self) -> None:
        if self._listener is None or self._listener.done():
            raise ChipUnavailable("the connection to syncd's Redis broke")
        await self._database.run([])
        await self.client.transport.require_syncd()
        if self._program:
            await self._program.start_polling()
        await self._monitor.poll(self._view)
        await self._follow()

    async def _recover(self) -> None:
        self.client.transport.disabled = None
        if self._start_failed:
            # syncd could not replay its stored state, and never will: it cannot with over 1,024 system
            # ports. The chip is not forwarding, so nothing is lost by starting from nothing.
            self._start_failed, self._program = False, None
            await self._database.run([("FLUSHDB",), ("PUBLISH", transport.RESTARTS, '["COLD","COLD"]')])
            return
        await self._attach(ChipReturned())

    @asynccontextmanager
    async def _using(self, lost_too: bool = False) -> AsyncIterator[None]:
        self._require_chip(lost_too)
        async with self._lock:
            self._require_chip(lost_too)
            try:
                with self._database.reaching():
                    try:
                        yield
                    except transport.AsyncMode:
                        await self._notes.flag(notes.ASYNC_MODE)
                        raise
            except ChipUnavailable as error:
                (self._end if isinstance(error, Superseded) else self._lose)(str(error))
                raise
            except BaseException:
                self._lose("a call to syncd was interrupted")
                raise

    def _require_chip(self, lost_too: bool = False) -> None:
        if reason := self._ended or (None if lost_too else self._lost):
            raise ChipUnavailable(reason)

    def _lose(self, reason: str) -> None:
        if self._lost is None:
            self._emit(ChipLost(reason))
        if reason != self._lost and not self._ended:
            # The alarm keeps the first reason, and what stands in the way may have changed since.
            log.warning("cannot reach the chip: %s", reason)
        self._lost = reason
        self._packets.follow(None)

    def _end(self, reason: str) -> None:
        self._ended = self._ended or reason
        self._lose(reason)
        self._news.set()

    def _emit(self, event: Event) -> None:
        if len(self._events) >= MAX_WAITING_EVENTS and isinstance(event, Packet):
            self._drops["punt-policer"] += 1
        else:
            self._events.append(event)
            self._news.set()

    async def describe(self) -> Description:
        board, limits = self._board, self._blank.limits
        ports = board.platform.host_ports, board.platform.chip_links
        names = board.platform.name, board.serial, f"syncd (SAI {board.file.sai_version})"
        return Description(*names, *ports, limits, self._capabilities, self._missing(), board.chip)

    def _missing(self) -> tuple[str, ...]:
        missing = (
            [feature.lacked for feature in missed(self._view.lacking, self._view.qos)] if self._view else []
        )
        if trouble := self._sensors.trouble:
            missing.append(f"{trouble}, so fans, supplies and optics are not watched")
        if spares := self._monitor.lit_spares:
            more = f" and {len(spares) - 1} more" if spares[1:] else ""
            missing.append(f"{self._board.path} lacks the cabled {spares[0]}{more}, which stay isolated")
        return tuple(missing)

    async def check(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        program = self._program
        return [program.refusal(write) if program else self._blank.check(write, None) for write in writes]

    async def read_back(self) -> Tables:
        async with self._using():
            await self._database.run([])
            self._xcvrd.forget()
            return await self._program.read_back() if self._program else Tables()

    async def apply(self, writes: Sequence[Write]) -> Sequence[Failure | None]:
        async with self._using():
            results: list[Failure | None] = []
            self._uncreated = Failure(Cause.HARDWARE, _NO_SWITCH)
            while self._program is None and len(results) < len(writes):
                result = await self._write_blank(writes[len(results)])
                if self._program is None:
                    results.append(result)
            if self._program:
                results += await self._program.apply(writes[len(results) :])
                if any(write.table not in _ROUTING for write in writes):
                    await self._follow()
            return [
                result or self._netdev_failure(write) for write, result in zip(writes, results, strict=True)
            ]

    def _netdev_failure(self, write: Write) -> Failure | None:
        view, (table, key, _) = self._view, write
        own_inband = view and table is Table.INBAND_PORTS and key == view.boot.switch_id
        reason = self._packets.netdevs.errors.get(
            RECYCLE if own_inband else key if table is Table.PORTS else ""
        )
        return Failure(Cause.HARDWARE, f"{reason}; {NETDEV_FIX}") if reason else None

    async def _write_blank(self, write: Write) -> Failure | None:
        if write.value is None:
            return self._blank.check(write, None)
        if write.table is Table.IDENTITY and (
            refusal := self._blank.check(write, None) or await self._create_switch(write.value)
        ):
            self._uncreated = refusal
        return None if self._program else self._uncreated

    async def _create_switch(self, identity: Identity) -> Failure | None:
        board, limits = self._board, self._blank.limits
        try:
            ports = switch.boot_list(board, identity) if board.is_ncp else []
            attributes = switch.new_switch(board, identity, ports)
            self.client.validator.create(sai.SaiType.SWITCH, self.client.switch, attributes)
        except ValueError as error:
            return Failure(Cause.INVALID, str(error))
        if (voqs := sum(port.num_voq for port in ports)) > limits.voqs:
            reason = f"the reserved system ports need {voqs} VOQs, and the chip has {limits.voqs}"
            return Failure(
                Cause.TABLE_FULL, f"{reason}; in {board.path}, lower reserved-ncps or add system ports later"
            )
        await self.client.transport.require_sync_mode()
        await self._notes.begin_boot(identity)
        status = await self.client.create_switch(attributes)
        if status != sai.SUCCESS:
            # No library can be asked about an attribute before it has a switch.
            del attributes["SWITCH_ISOLATE"]
            status = await self.client.create_switch(attributes)
        await self._notes.end_boot()
        if status != sai.SUCCESS:
            refusal = failure("create the switch", status, list(attributes))
            advice = (
                f"syncd's log says why. Hold hardware-info, switch-index and the core ports of {board.path} "
                "against the vendor's configuration, and restart the agent after a change"
            )
            return Failure(refusal.cause, f"{refusal.detail}; {advice}")
        if "SWITCH_ISOLATE" not in attributes:
            await self._notes.refuse([Feature.CHIP_ISOLATION])
        self._program = await Program.attach(self.client, self._notes, board, identity)
        return None

    async def counters(self) -> Counters:
        async with self._using():
            counters = await self._program.counters() if self._program else Counters()
        counters.drops.update(self._drops)
        return counters

    async def sensors(self) -> Sensors:
        """They are behind the board's own drivers, so they outlast syncd."""
        return await self._sensors.read() if self._capabilities and not self._ended else Sensors()

    async def events(self) -> Sequence[Event]:
        while not self._events:
            self._require_chip(lost_too=True)
            self._news.clear()
            await self._news.wait()
        events, self._events = self._events, []
        return events

    async def send(self, packets: Sequence[Packet]) -> None:
        self._require_chip()
        for packet in packets:
            self._packets.send(packet)

    async def close(self) -> None:
        self._end(_CLOSED)
        self._sensors.close()
        self._events.clear()
        tasks = [task for task in (self._watcher, self._listener) if task]
        # redis-py can swallow a cancellation that comes in the middle of a command.
        while tasks := [task for task in tasks if task.cancel()]:
            await asyncio.wait(tasks, timeout=0.1)
        await self._database.close()
