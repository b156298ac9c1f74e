"""A box's events reach Debian's rsyslog, whatever befalls it meanwhile."""

import socket

import pytest

from ddcos.base.errors import BadInput
from ddcos.events import EventKind
from ddcos.security.pki import Authority
from ddcos.views.reading import bare
from ddcos_agent.recorder import log, syslog
from tests.agent.recorder.rsyslog import Rsyslog
from tests.agent.running import running_box
from tests.controller.running import intent, plan
from tests.support import eventually

AUTHORITY = Authority.create()
TRUST = {"ca": AUTHORITY.certificate.decode()}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(syslog, "LONGEST_RETRY_S", 0.1)
    monkeypatch.setattr(log, "BATCH_S", 0.01)
    return Rsyslog(tmp_path / "rsyslog", AUTHORITY.issue_server("logs", ["127.0.0.1"]))


def sending(folder, *servers):
    named = [{"select": "ncp-1-1", "hostname": "leaf01.example.net"}]
    return running_box(folder, fabric=plan(intent(boxes=named, system={"syslog": list(servers)})))


def all_three(server):
    return server.server("udp"), server.server("tcp"), server.server("tls") | TRUST


async def states(box):
    async with box.gnmi() as client:
        return bare(await client.get("/ddcos-log:syslog-state"))["server"]


async def until_each(box, condition):
    async def holds():
        return all(map(condition, await states(box)))

    await eventually(holds)


async def test_an_event_arrives_whole_over_each_transport(tmp_path, server):
    with server.running():
        async with sending(tmp_path, *all_three(server)) as box:
            box.service.recorder.record(EventKind.BGP_DOWN, "ncp-1-1:eth36", "café\n<13>1 forged")
            await eventually(lambda: len(server.messages(kind="bgp-down")) == 3)
    text = "\ufeffbgp-down leaf01.example.net:eth36: café <13>1 forged"
    assert sorted(server.messages(kind="bgp-down")) == [
        ("1", "leaf01.example.net", "ddcos", "local7", "warning", "bgp-down", transport, text)
        for transport in ("tcp", "tls", "udp")
    ]


async def test_a_server_gets_what_it_missed_even_across_the_agents_restart(tmp_path, server):
    async def arrived(count):
        await eventually(lambda: len(server.messages(kind="upgrade")) >= 3 * count)

    async with sending(tmp_path, *all_three(server)) as box:
        with server.running():
            box.service.recorder.record(EventKind.UPGRADE, "", "0")
            await arrived(1)
            await until_each(box, lambda state: state["unsent"] == "0")
        for number in range(1, 100):
            box.service.recorder.record(EventKind.UPGRADE, "", str(number))
        await until_each(box, lambda state: "failure" in state)
        await box.restart()
        with server.running():
            await arrived(100)
    for transport in server.ports:
        numbers = [
            int(each.text.split()[-1]) for each in server.messages(kind="upgrade", transport=transport)
        ]
        assert sorted(numbers) == list(range(100))


async def test_a_server_with_an_unknown_certificate_gets_nothing(tmp_path, server):
    with server.running():
        async with sending(tmp_path, server.server("tls")) as box:
            await until_each(box, lambda state: "not trusted" in state.get("failure", ""))
    assert not server.messages()


async def test_a_server_that_stops_reading_holds_up_no_other(tmp_path, server):
    with socket.create_server(("127.0.0.1", 0)) as deaf, server.running():
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        stuck = {"host": "127.0.0.1", "port": deaf.getsockname()[1], "transport": "tcp"}
        async with sending(tmp_path, stuck, server.server("tcp")) as box:
            for _ in range(200):
                box.service.recorder.record(EventKind.UPGRADE, "", "x" * 1000)
            await eventually(lambda: len(server.messages(kind="upgrade")) == 200)
            unsent = {each["port"]: int(each["unsent"]) for each in await states(box)}
            assert unsent[stuck["port"]] > 100


@pytest.mark.parametrize(
    ("servers", "words"),
    [
        ([{"host": "logs"}, {"host": "LOGS", "port": 514}], "twice"),
        ([{"host": "logs"} | TRUST], "is for TLS"),
        ([{"host": "logs", "transport": "tls", "ca": "/etc/ca.pem"}], "PEM text"),
    ],
)
def test_a_wrong_list_of_servers_is_refused(servers, words):
    with pytest.raises(BadInput, match=words):
        plan(intent(system={"syslog": servers}))
