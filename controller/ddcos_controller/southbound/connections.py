"""The one NETCONF session and the one gNMI channel kept for each box, made when first needed."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import grpc
from lxml import etree

from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.netconf.failures import RpcRefused, SessionFailed, SessionTimedOut
from ddcos_controller.inventory import Inventory, InventoryEntry
from ddcos_controller.southbound.driver import BoxRefused, StaleEpoch, Unreachable

if TYPE_CHECKING:
    from ddcos.netconf.client import NetconfClient

CALL_TIMEOUT_S = 30.0
STALE_EPOCH = "stale-epoch"
_IDLE_SESSION_S = 2.0


@contextmanager
def closing_as_error() -> Iterator[None]:
    """A replaced box's channel is closed, and gRPC then cancels its callers; they get an error instead."""
    try:
        yield
    except (asyncio.CancelledError, grpc.aio.UsageError):
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from None
        raise GnmiError(grpc.StatusCode.CANCELLED, "its inventory entry changed during the call") from None


def gnmi_client(box: InventoryEntry, timeout_s: float = CALL_TIMEOUT_S) -> GnmiClient:
    return GnmiClient(
        box.host,
        box.gnmi_port,
        ca=box.ca.encode(),
        username=box.username,
        password=box.password,
        certificate=box.client_cert.encode() if box.client_cert else None,
        key=box.client_key.encode() if box.client_key else None,
        timeout_s=timeout_s,
    )


class Southbound:
    def __init__(
        self, inventory: Inventory, timeout_s: float = CALL_TIMEOUT_S, keeps_sessions: bool = True
    ) -> None:
        """A NETCONF session costs two threads, so only a driver that holds locks on it should keep it."""
        self._inventory = inventory
        self._idle_s = None if keeps_sessions else _IDLE_SESSION_S
        self._timeout_s = timeout_s
        self._sessions: dict[str, tuple[InventoryEntry, NetconfClient]] = {}
        self._channels: dict[str, tuple[InventoryEntry, GnmiClient]] = {}
        self._connecting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._closing: set[asyncio.Task[None]] = set()

    def _box(self, name: str) -> InventoryEntry:
        if name not in self._inventory.boxes:
            raise Unreachable(name, "it is not in the inventory")
        return self._inventory.boxes[name]

    def gnmi(self, name: str) -> GnmiClient:
        """Shared, so never close it. It is closed when the box's inventory entry changes."""
        box = self._box(name)
        if name in self._channels and self._channels[name][0] != box:
            self._drop_channel(name)
        if name not in self._channels:
            self._channels[name] = box, self.new_gnmi(name)
        return self._channels[name][1]

    def new_gnmi(self, name: str) -> GnmiClient:
        """A channel of the caller's own, which waits out no earlier failure's back-off."""
        return gnmi_client(self._box(name), self._timeout_s)

    async def rpc(self, name: str, operation: str, epoch: int | None = None) -> etree._Element:
        """Sends one NETCONF operation, at most once, and returns the rpc-reply."""
        try:
            return await (await self._session(name)).call(operation, epoch)
        except SessionFailed as error:
            raise Unreachable(name, str(error)) from error
        except RpcRefused as error:
            refusal = StaleEpoch if error.app_tag == STALE_EPOCH else BoxRefused
            raise refusal(name, str(error), error.app_tag) from None

    async def repeatable_rpc(self, name: str, operation: str, epoch: int | None = None) -> etree._Element:
        """Like `rpc`, but tries a new session if the old one turns out to have died while idle."""
        was_open = self.has_session(name)
        try:
            return await self.rpc(name, operation, epoch)
        except Unreachable as error:
            if not was_open or isinstance(error.__cause__, SessionTimedOut):
                raise
        return await self.rpc(name, operation, epoch)

    def has_session(self, name: str) -> bool:
        box, session = self._sessions.get(name, (None, None))
        return bool(box and session and session.is_open and self._same_login(name, box))

    def _same_login(self, name: str, box: InventoryEntry) -> bool:
        return name in self._inventory.boxes and self._inventory.boxes[name].login == box.login

    async def _session(self, name: str) -> "NetconfClient":
        from ddcos.netconf.client import NetconfClient  # ncclient and paramiko, which gNMI does without

        async with self._connecting[name]:
            if not self.has_session(name):
                self.end_session(name)
                box = self._box(name)
                self._sessions[name] = (
                    box,
                    await NetconfClient.connect(
                        box.host,
                        box.netconf_port,
                        username=box.username,
                        password=box.password,
                        host_key=box.host_key,
                        timeout_s=self._timeout_s,
                        connect_timeout_s=self._timeout_s / 2,
                        idle_s=self._idle_s,
                    ),
                )
            return self._sessions[name][1]

    def end_session(self, name: str) -> None:
        if name in self._sessions:
            self._sessions.pop(name)[1].close()

    def _drop_channel(self, name: str) -> None:
        """When only certificates have changed, calls that are under way may finish."""
        box, client = self._channels.pop(name)
        renewed = self._same_login(name, box) and self._inventory.boxes[name] != box
        closing = asyncio.create_task(client.close(self._timeout_s if renewed else None))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)

    def forget_changed(self) -> None:
        """Ends the connections of boxes that were replaced or removed."""
        boxes = self._inventory.boxes
        for name in [name for name, (box, _) in self._sessions.items() if not self._same_login(name, box)]:
            self.end_session(name)
        for name in [name for name, (box, _) in self._channels.items() if boxes.get(name) != box]:
            self._drop_channel(name)

    def end_sessions(self) -> None:
        for name in list(self._sessions):
            self.end_session(name)

    async def close(self) -> None:
        self.end_sessions()
        for name in list(self._channels):
            self._drop_channel(name)
        await asyncio.gather(*self._closing)
