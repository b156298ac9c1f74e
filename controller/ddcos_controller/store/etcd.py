"""The store that replicas share: keys under one prefix of an etcd cluster, and leadership by a lease."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from typing import Any

import grpc

from ddcos_controller.errors import Unavailable
from ddcos_controller.store.base import FORMAT_KEY, Conflict, Delta, KvPair, Lease, Store, Writes, bounds
from ddcos_controller.store.etcd_cluster import Cluster
from ddcos_controller.store.etcd_loader import load_etcd3
from ddcos_controller.store.settings import StoreSettings

_WATCH_S = 2.0
"""A watch on a frozen member says nothing, so none is trusted for longer than this."""

log = logging.getLogger(__name__)


class _LeasedClaim:
    def __init__(self, cluster: Cluster, lease: int, ttl_s: int, granted_at: float) -> None:
        self.version = 0
        self._cluster = cluster
        self._lease = lease
        self._ttl_s = ttl_s
        self._renewing = asyncio.create_task(self._renew(granted_at))

    async def _renew(self, renewed_at: float) -> None:
        request = load_etcd3().etcdrpc.LeaseKeepAliveRequest(ID=self._lease)

        def start(client: Any, options: dict[str, Any]) -> Any:
            # One request and one reply on a streaming method is a unary call on the wire.
            method = client.channel.unary_unary(
                "/etcdserverpb.Lease/LeaseKeepAlive",
                type(request).SerializeToString,
                load_etcd3().etcdrpc.LeaseKeepAliveResponse.FromString,
            )
            return method.future(request, **options)

        with contextlib.suppress(Unavailable):
            while True:
                await asyncio.sleep(self._ttl_s / 5)
                asked_at = time.monotonic()
                if (await self._cluster.call(start, renewed_at + self._ttl_s - asked_at)).TTL <= 0:
                    return
                renewed_at = asked_at

    async def lost(self) -> None:
        await asyncio.wait([self._renewing])

    async def release(self) -> None:
        self._renewing.cancel()
        request = load_etcd3().etcdrpc.LeaseRevokeRequest(ID=self._lease)
        with contextlib.suppress(Unavailable):  # it runs out by itself
            await self._cluster.call(lambda c, options: c.leasestub.LeaseRevoke.future(request, **options), 0)


class EtcdStore(Store):
    def __init__(self, settings: StoreSettings) -> None:
        self.name = settings.url
        self._cluster = Cluster(settings)
        self.prefix = self._cluster.prefix
        self._lease_s = settings.lease_s
        self._rpc = load_etcd3().etcdrpc

    def _key(self, key: str) -> bytes:
        return (self._cluster.prefix + key).encode()

    def _span(self, prefix: str, start: str = "", before: str = "") -> dict[str, bytes]:
        first, end = bounds(prefix, start, before)
        return {"key": self._key(first), "range_end": self._key(end)}

    def _entries(self, reply: Any) -> dict[str, KvPair]:
        skip = len(self._cluster.prefix)
        return {pair.key.decode()[skip:]: KvPair(pair.value, pair.mod_revision) for pair in reply.kvs}

    async def _range(self, **fields: Any) -> Any:
        request = self._rpc.RangeRequest(**fields)
        return await self._cluster.call(
            lambda client, options: client.kvstub.Range.future(request, **options)
        )

    async def get(self, key: str) -> KvPair | None:
        return self._entries(await self._range(key=self._key(key))).get(key)

    async def scan(
        self, prefix: str, *, start: str = "", before: str = "", limit: int = 0, reverse: bool = False
    ) -> dict[str, KvPair]:
        order = "DESCEND" if reverse else "NONE"
        return self._entries(
            await self._range(**self._span(prefix, start, before), limit=limit, sort_order=order)
        )

    async def count(self, prefix: str) -> int:
        return int((await self._range(**self._span(prefix), count_only=True)).count)

    async def changed(self, prefix: str, after: int) -> Delta:
        span = self._span(prefix)
        listed = reply = await self._range(**span, keys_only=bool(after))
        versions = [pair.mod_revision for pair in listed.kvs]
        if after:
            if max(versions, default=0) <= after:
                return Delta({}, len(versions), listed.header.revision, sum(versions))
            # What changes between the two calls is in neither reply, and the sum then shows that.
            reply = await self._range(
                **span, min_mod_revision=after + 1, max_mod_revision=listed.header.revision
            )
        return Delta(self._entries(reply), len(versions), listed.header.revision, sum(versions))

    async def wait(self, prefix: str, after: int) -> None:
        request = self._rpc.WatchRequest(create_request={**self._span(prefix), "start_revision": after + 1})
        stream = self._rpc.WatchStub(self._cluster.client.channel).Watch(
            iter([request]), timeout=_WATCH_S, metadata=self._cluster.metadata
        )

        def first_news() -> None:
            # A watch that is compacted or broken counts as news: the caller reads afresh, and misses nothing.
            with contextlib.suppress(grpc.RpcError):
                for reply in stream:
                    if reply.events or reply.compact_revision:
                        return
                    if reply.canceled:
                        break
            time.sleep(0.05)

        try:
            await asyncio.to_thread(first_news)
        finally:
            stream.cancel()

    async def _transact(self, writes: Writes, expect: Mapping[str, int], lease: int = 0) -> int:
        request = self._rpc.TxnRequest(
            compare=[
                {"key": self._key(key), "target": "MOD", "mod_revision": version}
                for key, version in expect.items()
            ],
            success=[
                {"request_delete_range": {"key": self._key(key)}}
                if value is None
                else {"request_put": {"key": self._key(key), "value": value, "lease": lease}}
                for key, value in writes.items()
            ],
            failure=[{"request_range": {"key": self._key(key)}} for key in writes],
        )
        attempts = 0

        def start(client: Any, options: dict[str, Any]) -> Any:
            nonlocal attempts
            attempts += 1
            return client.kvstub.Txn.future(request, **options)

        reply = await self._cluster.call(start)
        if reply.succeeded:
            return int(reply.header.revision)
        if attempts > 1:
            # An attempt whose reply was lost may have landed, and then fails its own repeat.
            found = [next(iter(answer.response_range.kvs), None) for answer in reply.responses]
            if [pair and pair.value for pair in found] == list(writes.values()):
                return int(max((pair.mod_revision for pair in found if pair), default=reply.header.revision))
        raise Conflict

    async def claim(self, key: str, value: bytes) -> Lease:
        grant = self._rpc.LeaseGrantRequest(TTL=self._lease_s)
        while True:
            holder = await self._range(key=self._key(key))
            if holder.kvs:
                await self.wait(key, holder.header.revision)
                continue
            asked_at = time.monotonic()
            lease = await self._cluster.call(
                lambda c, options: c.leasestub.LeaseGrant.future(grant, **options)
            )
            claim = _LeasedClaim(self._cluster, lease.ID, lease.TTL, asked_at)
            try:
                claim.version = await self._transact({key: value}, {key: 0}, lease.ID)
                return claim
            except BaseException as error:
                await claim.release()
                if not isinstance(error, Conflict):
                    raise

    async def probe(self) -> None:
        """etcd checks its quota and the login before the condition, which fails."""
        with contextlib.suppress(Conflict):
            await self._transact({"probe": b""}, {FORMAT_KEY: -1})

    async def scrub(self) -> None:
        revision = (await self._range(key=self._key(FORMAT_KEY))).header.revision
        request = self._rpc.CompactionRequest(revision=revision)
        try:
            await self._cluster.call(lambda c, options: c.kvstub.Compact.future(request, **options), 0)
        except Unavailable as error:
            log.warning(
                "run 'etcdctl compact %d', so that etcd forgets the clear values: %s", revision, error
            )

    async def close(self) -> None:
        self._cluster.close()
