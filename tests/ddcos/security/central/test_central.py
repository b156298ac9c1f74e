"""Logins that a server decides: a real FreeRADIUS, and a double of a TACACS+ server."""

import asyncio
import socket

import pytest
from pyrad import packet

from ddcos.security import users
from ddcos.security.central.radius import RadiusServer
from ddcos.security.central.tacacs import TacacsServer
from ddcos.security.passwords import hash_password
from ddcos.security.users import Authenticator, User, UserRole
from tests.ddcos.security.central import tacacs_double as double
from tests.ddcos.security.central.freeradius import PASSWORD, SECRET, freeradius

LOCAL = [User(name, UserRole.ADMIN, hash_password("local")) for name in ("bob", "controller")]


@pytest.fixture(scope="module")
def radius_port(tmp_path_factory):
    with freeradius(tmp_path_factory.mktemp("radius")) as port:
        yield port


@pytest.fixture
async def tacacs_port():
    async with double.tacacs_double() as port:
        yield port


@pytest.fixture
def silent():
    """A UDP socket that nobody reads."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        yield listener


def at(kind, port, secret=SECRET, timeout_s=30):
    return kind("127.0.0.1", port, secret.encode(), timeout_s, 1)


def asking(*servers):
    auth = Authenticator(LOCAL)
    auth.set_servers(servers, ["controller"])
    auth.troubles, auth.causes = [], []
    auth.on_trouble, auth.on_failure = auth.troubles.append, lambda *failure: auth.causes.append(failure[3])
    return auth


async def role(auth, name, password=PASSWORD, **more):
    user = await auth.by_password(name, password, "192.0.2.1", **more)
    return user and user.role


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "alice": "admin",
        "bob": "read-only",
        "plain": "read-only",
        "cisco": "admin",
        "level15": "admin",
        "level7": "read-only",
        "dialup": None,
        "stranger": None,
        "alice\0x": None,
        "a" * 300: None,
    }.items(),
)
async def test_radius_gives_the_role(radius_port, name, expected):
    assert await role(asking(at(RadiusServer, radius_port)), name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "alice": "admin",
        "bob": "read-only",
        "plain": "read-only",
        "optional": "admin",
        "demanding": None,
        "noshell": None,
        "stranger": None,
    }.items(),
)
async def test_tacacs_gives_the_role(tacacs_port, name, expected):
    assert await role(asking(at(TacacsServer, tacacs_port)), name) == expected


async def test_refusal_is_final(radius_port, tacacs_port):
    radius, tacacs = at(RadiusServer, radius_port), at(TacacsServer, tacacs_port)
    assert await role(asking(radius), "bob", "local") is None
    assert await role(asking(tacacs), "bob", "local") is None
    assert await role(both := asking(radius, tacacs), "optional") is None
    assert both.causes == [f"refused by {radius}: wrong name or password"]


async def test_next_server_is_asked_when_one_is_silent(silent, radius_port):
    auth = asking(at(RadiusServer, silent.getsockname()[1], timeout_s=0.05), at(RadiusServer, radius_port))
    assert await role(auth, "alice") == "admin"
    assert "no answer" in auth.troubles[0]


async def test_local_password_works_when_no_server_answers(radius_port, tacacs_port):
    auth = asking(at(RadiusServer, radius_port, "wrong", 0.1), at(TacacsServer, tacacs_port, "wrong"))
    assert await role(auth, "bob", "local") == "admin"
    assert len(auth.troubles) == 2 and all("another secret" in each for each in auth.troubles)
    assert await role(auth, "alice") is None


@pytest.mark.parametrize(
    "fault",
    [
        {"always": double.status(double.ERROR)},
        {"always": double.status(double.PASS) + b"more than it says"},
        {"always": b"\1"},
        {"cut_bytes": 2},
    ],
)
async def test_broken_tacacs_reply_is_no_answer(fault):
    async with double.tacacs_double(**fault) as port:
        auth = asking(at(TacacsServer, port))
        assert await role(auth, "alice") is None
        assert await role(auth, "bob", "local") == "admin"


async def test_reply_that_is_not_the_servers_is_dropped(silent):
    auth, loop = asking(at(RadiusServer, silent.getsockname()[1])), asyncio.get_running_loop()
    login = asyncio.create_task(role(auth, "alice"))
    request, box = await loop.sock_recvfrom(silent, 4096)
    silent.sendto(b"junk", box)
    replies = [
        packet.AuthPacket(packet=request, secret=s.encode()).CreateReply() for s in ("x", SECRET, SECRET)
    ]
    replies[1][33] = [b"a Proxy-State that the box did not send"]
    replies[2].code = packet.AccessReject
    for reply in replies:
        silent.sendto(reply.ReplyPacket(), box)
    assert await login is None and "refused by" in auth.causes[0]


async def test_controllers_login_neither_asks_nor_waits_for_a_server(silent):
    auth = asking(at(RadiusServer, silent.getsockname()[1], timeout_s=1000))
    assert await role(auth, "controller", "local") == "admin"
    with pytest.raises(BlockingIOError):
        silent.recv(4096)
    waiting = asyncio.create_task(role(auth, "alice"))
    await asyncio.get_running_loop().sock_recv(silent, 4096)
    assert await role(auth, "controller", "local") == "admin" and not waiting.done()
    waiting.cancel()


async def test_connection_is_checked_again_after_a_while(monkeypatch):
    async with double.tacacs_double() as port:
        auth = asking(at(TacacsServer, port))
        assert await role(auth, "alice", connection="c") == "admin"
    assert await role(auth, "alice", connection="c") == "admin"
    monkeypatch.setattr(users, "VERDICT_KEPT_S", 0)
    assert await role(auth, "alice", connection="c") is None


async def test_removing_the_servers_ends_their_users_sessions(tacacs_port):
    auth, reasons = asking(at(TacacsServer, tacacs_port)), []
    auth.watch(await auth.by_password("alice", PASSWORD, ""), reasons.append)
    auth.set_users([])
    assert not reasons
    auth.set_servers([])
    assert len(reasons) == 1
