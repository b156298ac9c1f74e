"""A gNMI server over a bare datastore, and the ways in which tests call any gNMI server."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import grpc
import pytest

from ddcos.config import Datastore, DatastoreId, Edit, Op, Writer, from_json, load_schema
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.path import join_messages, parse_path
from ddcos.gnmi.server import GnmiServer, GnmiSettings
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from ddcos.security.audit import AuditLog
from ddcos.security.passwords import hash_password
from ddcos.security.pki import Authority
from ddcos.security.users import Authenticator, User, UserRole

PASSWORD = "correct horse"
ETH1 = "/interfaces/interface[name=eth1]"
ETHERNET = "iana-if-type:ethernetCsmacd"
SECOND_NS = 1_000_000_000


@cache
def schema():
    modules = ["ietf-interfaces", "ietf-ip", "iana-if-type", "sample"]
    return load_schema(modules, features={"ietf-interfaces": ["if-mib"]}, search=[Path(__file__).parent])


@cache
def authority():
    return Authority.create()


@cache
def users():
    hashed = hash_password(PASSWORD)
    return User("admin", UserRole.ADMIN, hashed), User("viewer", UserRole.READ_ONLY, hashed)


async def sample_store():
    store = await Datastore.open(schema(), None)
    ports = [
        {"name": "eth1", "type": ETHERNET, "description": "first", "ietf-ip:ipv4": {"mtu": 9000}},
        {"name": "eth2", "type": ETHERNET},
    ]
    tree = from_json(schema().root, {"ietf-interfaces:interfaces": {"interface": ports}})
    await store.edit(DatastoreId.RUNNING, [Edit(Op.REPLACE, (), tree)], Writer("test", "test", 0))
    return store


class Ports:
    """The state of eth1 and eth2, and a count of what was asked for."""

    def __init__(self):
        self.status = {"eth1": "up", "eth2": "lower-layer-down"}
        self.octets = 2**63 + 5
        self.asked = Counter()

    async def __call__(self, wanted):
        entries = {}
        for name, status in self.status.items():
            if entry := wanted.child("interface").entry((name,)):
                self.asked[name] += 1
                entries[name,] = {"name": name, "oper-status": status, "admin-status": "up"}
                if "statistics" in entry:
                    self.asked["statistics"] += 1
                    entries[name,]["statistics"] = {
                        "discontinuity-time": "2026-01-01T00:00:00+00:00",
                        "in-octets": self.octets,
                        "in-unicast-pkts": 7,
                        "in-multicast-pkts": 2,
                        "in-errors": 1,
                    }
        return {"interface": entries}


class Stub:
    """The service's four calls on a channel, under the names that gRPC's generator gives them."""

    def __init__(self, channel):
        def call(kind, name, response):
            return kind(
                f"/gnmi.gNMI/{name}", lambda request: request.SerializeToString(), response.FromString
            )

        self.Capabilities = call(channel.unary_unary, "Capabilities", pb.CapabilityResponse)
        self.Get = call(channel.unary_unary, "Get", pb.GetResponse)
        self.Set = call(channel.unary_unary, "Set", pb.SetResponse)
        self.Subscribe = call(channel.stream_stream, "Subscribe", pb.SubscribeResponse)


class Caller:
    """A plain stub, so that replies are read by protobuf itself and not by our own decoder."""

    def __init__(self, channel, username, password):
        self.channel = channel
        self.stub = Stub(channel)
        self.options = {"metadata": (("username", username), ("password", password)), "timeout": 120}

    async def capabilities(self):
        return await self.stub.Capabilities(pb.CapabilityRequest(), **self.options)

    async def get(self, *paths, **fields):
        return await self.stub.Get(pb.GetRequest(path=map(path, paths), **fields), **self.options)

    async def read(self, *paths, **fields):
        return values(*(await self.get(*paths, **fields)).notification)

    async def set(self, delete=(), replace=(), update=(), union_replace=(), **fields):
        request = pb.SetRequest(
            delete=map(path, delete),
            replace=_updates(replace),
            update=_updates(update),
            union_replace=_updates(union_replace),
            **fields,
        )
        return await self.stub.Set(request, **self.options)

    async def subscribe(self, *subscriptions, extension=(), **fields):
        call = self.stub.Subscribe(**self.options)
        wanted = [watch(each) if isinstance(each, str) else each for each in subscriptions]
        listed = pb.SubscriptionList(subscription=wanted, **fields)
        await call.write(pb.SubscribeRequest(subscribe=listed, extension=extension))
        return call

    async def synced(self, *subscriptions, **fields):
        call = await self.subscribe(*subscriptions, **fields)
        await until_sync(call)
        return call


def _updates(pairs):
    return [
        pb.Update(
            path=path(where),
            val=value if isinstance(value, pb.TypedValue) else {"json_ietf_val": json.dumps(value).encode()},
        )
        for where, value in pairs
    ]


def path(text):
    return parse_path(text).to_message() if isinstance(text, str) else text


def watch(text, mode="ON_CHANGE", **fields):
    return pb.Subscription(path=path(text), mode=mode, **fields)


def values(*notifications):
    found = {}
    for notification in notifications:
        for update in notification.update:
            kind = update.val.WhichOneof("value")
            value = getattr(update.val, kind)
            found[str(join_messages(notification.prefix, update.path))] = (
                json.loads(value) if kind.startswith("json") else value
            )
    return found


def deletes(notification):
    return [str(join_messages(notification.prefix, each)) for each in notification.delete]


async def until_sync(call):
    notifications = []
    while not (response := await call.read()).sync_response:
        notifications.append(response.update)
    return values(*notifications)


async def next_values(call):
    return values((await call.read()).update)


async def fails(code, awaitable):
    """The error's text, once its status is as expected."""
    with pytest.raises((grpc.aio.AioRpcError, GnmiError)) as caught:
        await awaitable
    error = caught.value
    status, text = (
        (error.code, str(error)) if isinstance(error, GnmiError) else (error.code(), error.details())
    )
    assert status.name == code, text
    return text


class Callers:
    """Opens connections to one server, and closes them all."""

    def __init__(self, port, ca):
        self.port, self.ca = port, ca
        self._open = []

    def caller(self, username="admin", password=PASSWORD, credential=None, options=()):
        keys = (credential.key, credential.certificate) if credential else ()
        channel = grpc.aio.secure_channel(
            f"127.0.0.1:{self.port}",
            grpc.ssl_channel_credentials(self.ca, *keys),
            [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options],
        )
        self._open.append(channel)
        return Caller(channel, username, password)

    def client(self, **changes):
        arguments = {"ca": self.ca, "username": "admin", "password": PASSWORD, "timeout_s": 120} | changes
        self._open.append(GnmiClient("127.0.0.1", self.port, **arguments))
        return self._open[-1]

    async def close(self):
        await asyncio.gather(*(each.close() for each in self._open))


@dataclass
class Rig:
    store: Datastore
    ports: Ports
    authenticator: Authenticator
    audit: AuditLog
    server: GnmiServer
    callers: Callers
    admin: Caller


@asynccontextmanager
async def running_rig(**settings):
    store, ports, authenticator, audit = await sample_store(), Ports(), Authenticator(users()), AuditLog()
    store.provide("/ietf-interfaces:interfaces", ports)
    own = authority().issue_server("box", ["127.0.0.1"])
    server = GnmiServer(store, authenticator, GnmiSettings(own.certificate, own.key, **settings), audit)
    callers = Callers(await server.start(), authority().certificate)
    try:
        yield Rig(store, ports, authenticator, audit, server, callers, callers.caller())
    finally:
        await callers.close()
        await server.stop()
        await store.close()
