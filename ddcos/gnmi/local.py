"""A client of a datastore in this process. It asks as gNMI does, with no socket, and from any thread."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Iterable
from typing import Any, TypeVar

from ddcos.config import DataError, Datastore, Writer
from ddcos.gnmi.batch import Batch, decode_batch
from ddcos.gnmi.client import GnmiClient, Subscription
from ddcos.gnmi.get import get
from ddcos.gnmi.set import set_
from ddcos.gnmi.status import status_of
from ddcos.gnmi.stubs import gnmi_pb2
from ddcos.gnmi.subscribe import Subscriber, SubscribeStream

_T = TypeVar("_T")
_LEAVES_PER_MESSAGE = 1000


class LocalClient(GnmiClient):
    """It is never given a secret. Whoever makes it decides whether `who` may write."""

    def __init__(self, store: Datastore, loop: asyncio.AbstractEventLoop, who: Writer) -> None:
        """`loop` is the datastore's."""
        self.address = "this box"
        self._store = store
        self._loop = loop
        self._who = who
        self._metadata = (("", ""), ("", ""))
        self._timeout_s = 0

    async def close(self, grace_s: float | None = None) -> None:
        pass

    async def _there(self, work: Coroutine[Any, Any, _T]) -> _T:
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
        except DataError as error:
            raise status_of(error) from None

    async def _get(self, request: Any, **_: object) -> Any:
        return gnmi_pb2.GetResponse.FromString(await self._there(get(self._store, request, secrets=False)))

    async def _set(self, request: Any, **_: object) -> Any:
        return await self._there(set_(self._store, request, self._who))

    async def subscribe(
        self, subscriptions: Iterable[Subscription], *, once: bool = False, updates_only: bool = False
    ) -> AsyncGenerator[Batch, None]:
        assert once, "there is no stream without a connection"
        wanted = [subscription.to_message() for subscription in subscriptions]
        request = gnmi_pb2.SubscribeRequest(
            subscribe=gnmi_pb2.SubscriptionList(subscription=wanted, mode="ONCE", encoding="PROTO")
        )
        messages: asyncio.Queue[bytes] = asyncio.Queue()
        stream = SubscribeStream(lambda: asyncio.sleep(0), messages.put, lambda: None)
        await self._there(Subscriber(self._store, request, stream, False, _LEAVES_PER_MESSAGE).run())
        while not messages.empty():
            yield decode_batch(messages.get_nowait())
