"""libyang, given only what the server says about its schema, judges the server's replies."""

import subprocess

import pytest
from lxml import etree

from tests.agent.running import running_fabric
from tests.ddcos.netconf.wire import (
    MONITORING,
    YANG,
    described,
    interfaces,
    lock,
    names,
    port,
    subscribe,
    texts,
)
from tests.support import require

LIBRARY = f'<yang-library xmlns="{YANG}ietf-yang-library"/><modules-state xmlns="{YANG}ietf-yang-library"/>'


def get_schema(identifier, more=""):
    return f'<get-schema xmlns="{MONITORING}"><identifier>{identifier}</identifier>{more}</get-schema>'


def contents(element):
    return b"".join(etree.tostring(child) for child in element)


@pytest.fixture
async def yanglint(a, tmp_path):
    folder = tmp_path / "fetched"
    folder.mkdir()
    listed = await a.get(f'<netconf-state xmlns="{MONITORING}"><schemas/></netconf-state>')
    for name, version in zip(texts(listed, "identifier"), texts(listed, "version"), strict=True):
        data = await a.data(get_schema(name, f"<version>{version}</version><format>yang</format>"))
        assert data.tag == f"{{{MONITORING}}}data"
        (folder / f"{name}@{version}.yang").write_text(data.text)
    (folder / "library.xml").write_bytes(contents(await a.get(LIBRARY)))

    def complaints(kind, document, *options):
        (folder / "reply.xml").write_bytes(document)
        command = [
            require("yanglint"),
            "-D",
            "-p",
            ".",
            "-Y",
            "library.xml",
            "-t",
            kind,
            *options,
            "reply.xml",
        ]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return result.stderr or "failed" if result.returncode else ""

    complaints.folder = folder
    return complaints


async def test_libyang_accepts_every_kind_of_data_reply(a, yanglint):
    assert await a.ask(lock()) == "ok"
    for mode in ("explicit", "trim", "report-all"):
        option = f"<with-defaults>{mode}</with-defaults>"
        assert yanglint("config", contents(await a.config(options=option))) == ""
        assert yanglint("data", contents(await a.get(options=option))) == ""
    assert yanglint("get", contents(await a.get(interfaces(port("eth1", "<statistics/>"))))) == ""
    assert "mtu" in yanglint("config", contents(await a.config()).replace(b">9000<", b">abc<"))


async def test_libyang_accepts_every_session_notification(box, a, yanglint, connect):
    assert await a.ask(subscribe("<startTime>2000-01-01T00:00:00Z</startTime>")) == "ok"
    b = await connect(box)
    assert await b.edit(described("new"), "candidate") == await b.ask("<commit><confirmed/></commit>") == "ok"
    assert await a.ask(f"<kill-session><session-id>{b.id}</session-id></kill-session>") == "ok"
    (yanglint.folder / "state.xml").write_bytes(contents(await a.get()))
    kinds = {(names(event)[1], *names(event[1])): event for event in a.notifications}
    assert {kind[0] for kind in kinds} >= {
        "netconf-config-change",
        "netconf-confirmed-commit",
        "netconf-session-start",
        "netconf-session-end",
        "replayComplete",
    }
    for event in kinds.values():
        assert yanglint("nc-notif", etree.tostring(event), "-O", "state.xml") == ""


async def test_get_schema_refuses_what_it_does_not_list(a):
    assert (await a.data(get_schema("ietf-ip"))).text.startswith("module ietf-ip")
    for request in (
        get_schema("nope"),
        get_schema("../ietf-ip"),
        get_schema("ietf-ip", "<version>1999-01-01</version>"),
        get_schema("ietf-ip", "<format>yin</format>"),
    ):
        assert await a.ask(request) == "invalid-value"


async def test_libyang_accepts_the_notifications_and_state_of_a_working_fabric(tmp_path, yanglint, connect):
    async with running_fabric(tmp_path / "fabric", names=["ncp-1-1", "ncp-1-2", "ncf-1-1"]) as lab:
        await lab.converged()
        ncp, ncf = await connect(lab.boxes["ncp-1-1"]), await connect(lab.boxes["ncf-1-1"])
        await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=3)
        assert await ncp.ask(subscribe()) == "ok"
        lab.rack.cut("ncp-1-1:fab1")
        lab.rack.cut("ncp-1-1:eth2")
        events = {}
        while not events.keys() >= {"link-changed", "port-changed", "alarm-changed"}:
            event = await ncp.notification()
            events[names(event)[1]] = event
        for wire in (ncf, ncp):
            state = contents(await wire.get())
            assert yanglint("data", state) == ""
        (yanglint.folder / "state.xml").write_bytes(state)
        for event in events.values():
            assert yanglint("nc-notif", etree.tostring(event), "-O", "state.xml") == ""

        octets = interfaces(port("eth1", "<statistics><in-octets/></statistics>"))
        before = int(*texts(await ncp.get(octets), "in-octets"))
        assert (
            await ncp.ask('<clear-counters xmlns="urn:ddcos:ddcos-chip"><port>eth1</port></clear-counters>')
            == "ok"
        )
        assert int(*texts(await ncp.get(octets), "in-octets")) < before
