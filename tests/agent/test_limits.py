"""A box that is pushed past a limit of docs/limits.md. A limit that is slow to reach is lowered."""

import asyncio
import contextlib

import pytest

from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.packets import arp
from ddcos.packets.lldp import Lldpdu
from ddcos.sdk.counters import VoqCounters
from ddcos.sdk.tables import BlockKey
from ddcos.security.certificates import Certificate
from ddcos_agent.certificates.own_authority import new_identity, renew_own
from ddcos_agent.core.directory.transfer import Download
from ddcos_agent.core.inband.wire import Piece
from ddcos_agent.core.records.chunks import NAME_BYTES, DecodeError
from ddcos_agent.core.records.record import Record
from ddcos_agent.folder import StateFolder
from ddcos_agent.northbound.http import MetricsServer
from ddcos_agent.northbound.state.voqs import worst_voqs
from tests.agent.core.scenarios import Converged, fabric, on_virtual_time
from tests.agent.running import running_box

END, MAC = "ncp-1-1:eth1", "02:00:00:00:00:99"


class Mute:
    def receive(self, frame):
        pass

    def carrier_changed(self, up):
        pass


@on_virtual_time
async def test_hosts_past_the_limit_are_ignored_and_counted(monkeypatch):
    monkeypatch.setattr("ddcos_agent.core.l3.neighbors.HOSTS_PER_PORT", 8)
    intent = fabric(ncps=2, links=1).intent.document() | {"ports": [{"select": END, "ipv4": "192.0.2.1/24"}]}
    plan = Fabric(parse_intent(intent))
    port = plan.host_port(END)
    async with Converged(plan) as world:
        wire = world.rack.attach(END, Mute())
        for number in range(10):  # beside the lab's own host
            wire.send(arp.request(MAC, f"192.0.2.{100 + number}", str(port.ipv4.ncp)))
        await asyncio.sleep(2)
        held = world.tables("ncp-1-2").neighbors[BlockKey(world.switch_id("ncp-1-1"))]
        assert sum(entry.address.startswith("192.0.2.") for entry in held) == 8
        assert world.agents["ncp-1-1"].counters().refusals == {"too-many-hosts": 3}


@on_virtual_time
async def test_lldp_neighbors_past_the_limit_are_ignored_and_counted():
    async with Converged(fabric(ncps=2, links=1)) as world:
        wire, agent = world.rack.attach(END, Mute()), world.agents["ncp-1-1"]
        for number in range(10):
            wire.send(Lldpdu("chassis", f"nic{number}", 45, "gpu-001").frame(MAC))
        await asyncio.sleep(1)
        assert [each.port_id for each in agent.lldp() if each.port == "eth1"] == [f"nic{n}" for n in range(8)]
        assert agent.counters().refusals == {"too-many-lldp-neighbors": 2}


def test_a_record_of_too_many_chunks_is_refused():
    Download(bytes(128 * NAME_BYTES), Record(()), None)
    with pytest.raises(DecodeError, match="oversized-record"):
        Download(bytes(129 * NAME_BYTES), Record(()), None)


def test_too_large_a_chunk_is_refused_at_its_first_piece():
    name = bytes(NAME_BYTES)
    assert Download(name, Record(()), None).add([Piece(name, 2**20, 0, b"x")])
    with pytest.raises(DecodeError, match="oversized-record"):
        Download(name, Record(()), None).add([Piece(name, 2**20 + 1, 0, b"x")])


def test_only_the_deepest_voqs_are_reported_one_by_one():
    voqs = [VoqCounters(port, 3, watermark_bytes=port) for port in range(1, 21)]
    assert [voq.system_port for voq in worst_voqs(voqs)] == list(range(20, 4, -1))


async def test_only_the_newest_audit_entries_are_served(tmp_path):
    async with running_box(tmp_path, configured=False) as box, box.gnmi() as client:
        for _ in range(210):
            last = box.service._audit.record("admin", "netconf", "commit").sequence
        served = await client.get_all(["/ddcos-system:audit/entry[sequence=*]/sequence"])
        assert sorted(map(int, served.values())) == list(range(last - 199, last + 1))


@pytest.fixture
async def connect():
    """Opens a connection to a metrics port."""
    server = MetricsServer(None, dict, None, None)
    port = await server.start("127.0.0.1", 0)
    with contextlib.ExitStack() as stack:

        async def opened():
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            stack.callback(writer.close)
            return reader, writer

        yield opened
    await server.stop()


async def test_a_connection_to_the_metrics_port_past_the_limit_is_closed_and_others_go_on(connect):
    *_, (reader, writer), (surplus, _) = [await connect() for _ in range(65)]
    assert await asyncio.wait_for(surplus.read(), 20) == b""
    writer.write(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"


async def test_a_request_to_the_metrics_port_that_does_not_end_is_dropped(connect, monkeypatch):
    monkeypatch.setattr("ddcos_agent.northbound.http.DEADLINE_S", 0.2)
    reader, writer = await connect()
    writer.write(b"GET /healthz HTTP/1.0\r\n")
    with contextlib.suppress(ConnectionResetError):
        assert await asyncio.wait_for(reader.read(), 20) == b""


def test_a_boxs_own_certificate_keeps_the_newest_names(tmp_path):
    folder, names = StateFolder(tmp_path), [f"name-{n}" for n in range(300)]
    new_identity(folder)[0].save(folder.tls_certificate, folder.tls_key)
    for some in (names[:200], names[200:]):
        renew_own(folder, some)
    assert list(Certificate.read(folder.tls_certificate.read_bytes()).hosts) == names[-256:]
