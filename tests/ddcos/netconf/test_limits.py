import asyncio
import threading

import asyncssh
import pytest

from tests.ddcos.netconf.wire import (
    IF,
    SYSTEM,
    edit_config,
    hello,
    interfaces,
    lock,
    outcome,
    port,
    rpc,
    subscribe,
    tenant,
)
from tests.support import eventually

GET = "<get><filter/></get>"


@pytest.mark.parametrize("version", ["1.0", "1.1"])
async def test_oversize_message_gets_too_big_and_the_session_goes_on(bare, connect, version):
    wire = await connect(await bare(message_bytes=10_000), version)
    reply = await wire.exchange(rpc(edit_config(tenant("x" * 3_000_000)), 77))
    assert (outcome(reply), reply.get("message-id")) == ("too-big", "77")
    assert b"10,000 bytes" in wire.raw
    assert await wire.ask(GET) == "data"


async def test_deep_large_and_costly_filters_are_refused(bare, connect):
    wire = await connect(await bare(filter_elements=100, filter_steps=500))
    assert await wire.edit("".join(tenant(f"t{number}") for number in range(100))) == "ok"
    entry = "<tenant><name/></tenant>"
    assert await wire.ask(f"<get><filter><tenants>{entry}</tenants></filter></get>") == "data"
    assert await wire.ask(f"<get><filter><tenants>{entry * 40}</tenants></filter></get>") == "resource-denied"
    assert await wire.ask(f"<get><filter>{interfaces(port('x') * 100)}</filter></get>") == "too-big"
    assert await wire.ask(f"<get><filter>{'<a>' * 5000}{'</a>' * 5000}</filter></get>") in (
        "too-big",
        "malformed-message",
    )
    costly = f'<filter type="xpath" xmlns:i="{IF}" select="//*[count(//*[count(//*[count(//*)>0])>0])>0]"/>'
    assert (
        await wire.ask(f"<get-config><source><running/></source>{costly}</get-config>") == "resource-denied"
    )


async def test_session_past_the_limit_is_told_why_and_others_go_on(bare, connect):
    box = await bare(sessions=2)
    first, second = await connect(box), await connect(box)
    with pytest.raises(asyncssh.ChannelOpenError, match="limit of 2"):
        await connect(box)
    assert await first.ask("<close-session/>") == "ok"
    assert [await wire.ask(GET) for wire in (second, await connect(box))] == ["data", "data"]


@pytest.mark.parametrize(
    ("limit", "text"), [("connections", b"limit of 1"), ("logins_per_address", b"1 logins")]
)
async def test_connection_past_the_limit_is_told_why(bare, limit, text):
    box = await bare(**{limit: 1})
    reader, first = await asyncio.open_connection(box.host, box.netconf_port)
    assert await reader.readline() == b"SSH-2.0-ddcos\r\n"
    reader, second = await asyncio.open_connection(box.host, box.netconf_port)
    assert text in await reader.read()
    first.close()
    second.close()


async def test_late_or_oversize_hello_ends_the_session(bare, connect):
    silent = await connect(await bare(hello_timeout_s=0.05), None)
    assert "no <hello>" in await silent.last_words()
    verbose = await connect(await bare(hello_bytes=1000), None)
    verbose.send(hello(*["1.1"] * 100))
    assert "1,000 bytes" in await verbose.last_words()


@pytest.mark.parametrize("stalled", ["channel", "socket"])
async def test_subscriber_that_stops_reading_is_dropped_and_others_go_on(bare, connect, stalled):
    box = await bare(unsent_notification_bytes=100_000)
    slow, other = (
        await connect(box, window=20_000 if stalled == "channel" else (1 << 32) - 1),
        await connect(box),
    )
    assert await slow.ask(lock()) == await slow.ask(subscribe()) == "ok"
    if stalled == "socket":
        slow.connection._transport.pause_reading()
    event = {"username": "x" * 30_000, "session-id": 1}
    for _ in range(2000):
        box.store.notify("ietf-netconf-notifications:netconf-session-start", event)
        await asyncio.sleep(0)
        if not box.store.locks:
            break
    await eventually(lambda: not box.store.locks)
    assert await other.ask(lock()) == "ok"


async def test_requests_wait_while_their_replies_are_not_read(bare, connect):
    box, computed = await bare(), []

    async def provider(_):
        computed.append(1)
        return {"platform": {"os-name": "x" * 50_000}}

    box.store.provide("/ietf-system:system-state", provider)
    slow, other = await connect(box, window=20_000), await connect(box)
    for number in range(40):
        slow.send(rpc(f'<get><filter><system-state xmlns="{SYSTEM}"/></filter></get>', number))
    await eventually(lambda: computed)
    for _ in range(50):
        await other.ask(GET)
    assert len(computed) < 10
    assert [(await slow.receive()).get("message-id") for _ in range(40)] == [str(n) for n in range(40)]
    assert max(slow.chunk_sizes) == 16384


async def test_stopped_server_drops_its_clients_and_starts_again_on_its_port(bare, connect):
    box = await bare()
    wire = await connect(box)
    assert await wire.ask(lock()) == "ok"
    await box.server.stop()
    assert not box.store.locks
    with pytest.raises(asyncssh.ConnectionLost):
        await wire.reader.read()
    with pytest.raises(ConnectionRefusedError):
        await connect(box)
    assert await box.server.start(box.host, box.netconf_port) == box.netconf_port
    assert await (await connect(box)).ask(lock()) == "ok"


async def test_too_many_prefixes_are_refused(bare, connect):
    wire = await connect(await bare())
    declared = [f'xmlns:p{number}="urn:{number}"' for number in range(1000)]
    assert [await wire.ask(GET, " ".join(declared[:count])) for count in (999, 1000)] == ["data", "too-big"]


async def test_other_sessions_are_served_while_a_filter_is_evaluated(bare, connect, monkeypatch):
    begun, release = threading.Event(), threading.Event()

    def slow_filter(*_):
        begun.set()
        assert release.wait(30)
        return {}

    monkeypatch.setattr("ddcos.netconf.filters.xpath_filter", slow_filter)
    box = await bare()
    slow, other = await connect(box), await connect(box)
    answer = asyncio.create_task(slow.ask('<get><filter type="xpath" select="//*"/></get>'))
    await eventually(begun.is_set)
    assert [await other.edit(tenant("blue")), await other.ask("<get/>")] == ["ok", "data"]
    release.set()
    assert await answer == "data"


async def test_subscription_whose_filter_is_too_costly_ends_and_can_be_renewed(bare, connect):
    wire = await connect(await bare())
    costly = "//*[count(//*[count(//*[count(//*[count(//*)>0])>0])>0])>0]"
    assert await wire.ask(subscribe(f'<filter type="xpath" select="{costly}"/>')) == "ok"
    assert await wire.edit(tenant("blue")) == "ok"
    assert (await wire.notification())[1].tag.endswith("}notificationComplete")
    assert await wire.ask(subscribe()) == "ok"


async def test_login_that_takes_too_long_is_closed(bare):
    box = await bare(login_timeout_s=0.05)
    reader, writer = await asyncio.open_connection(box.host, box.netconf_port)
    assert (await asyncio.wait_for(reader.read(), 20)).startswith(b"SSH-2.0-ddcos\r\n")
    writer.close()


async def test_too_many_wrong_passwords_close_the_connection(bare):
    box = await bare(password_attempts=2)
    passwords = ["wrong", "wrong again", box.password]

    class Forgetful(asyncssh.SSHClient):
        def password_auth_requested(self):
            return passwords.pop(0)

    options = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}
    with pytest.raises(asyncssh.DisconnectError, match="Too many wrong passwords"):
        await asyncssh.create_connection(
            Forgetful, box.host, box.netconf_port, username=box.username, **options
        )
