"""`box` is a running agent. `bare` makes servers over a datastore with no agent, to set their limits."""

import asyncio
import contextlib
import functools
from types import SimpleNamespace

import pytest

from ddcos.config import Datastore
from ddcos.models import box_schema
from ddcos.netconf.limits import NetconfLimits
from ddcos.netconf.server import NetconfServer
from ddcos.security.audit import AuditLog
from ddcos.security.changes import audit_changes
from ddcos.security.passwords import hash_password
from ddcos.security.pki import new_host_key
from ddcos.security.users import Authenticator, User, UserRole
from tests.agent.running import running_box
from tests.ddcos.netconf.wire import Wire

hashed = functools.cache(hash_password)


@pytest.fixture
async def bare():
    async with contextlib.AsyncExitStack() as stack:

        async def serve(schema=None, read_only_rpcs=(), **limits):
            store = await Datastore.open(schema or box_schema(), None)
            stack.push_async_callback(store.close)
            audit, password = AuditLog(), "bare secret"
            audit_changes(store, audit)
            users = Authenticator(
                [
                    User("admin", UserRole.ADMIN, hashed(password)),
                    User("viewer", UserRole.READ_ONLY, hashed(password)),
                ]
            )
            server = NetconfServer(
                store,
                users,
                host_key=new_host_key(),
                audit=audit,
                limits=NetconfLimits(**limits),
                read_only_rpcs=read_only_rpcs,
            )
            stack.push_async_callback(server.stop)
            login = {"host": "127.0.0.1", "username": "admin", "password": password}
            return SimpleNamespace(
                netconf_port=await server.start("127.0.0.1"), server=server, store=store, audit=audit, **login
            )

        yield serve


@pytest.fixture
async def connect():
    wires = []

    async def open_wire(*args, **options):
        wires.append(await Wire.open(*args, **options))
        return wires[-1]

    yield open_wire
    for wire in wires:
        wire.connection.abort()
    await asyncio.gather(*(wire.connection.wait_closed() for wire in wires))


@pytest.fixture
async def box(tmp_path):
    async with running_box(tmp_path) as box:
        await box.merge(
            {"ietf-interfaces:interfaces": {"interface": [{"name": "eth1", "description": "first"}]}}
        )
        yield box


@pytest.fixture
async def a(box, connect):
    return await connect(box)


@pytest.fixture
async def b(box, connect):
    return await connect(box)
