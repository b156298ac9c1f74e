import asyncio
import socket
from dataclasses import replace

import grpc
import pytest
from lxml import etree
from ncclient import manager
from ncclient.operations import RPCError

from ddcos.base.errors import DdcosError, Refused
from ddcos.config import DataError
from ddcos.gnmi.errors import GnmiError
from ddcos.sdk.chip import Cause, Failure
from ddcos.sdk.tables import Table
from ddcos_agent.service import Box
from ddcos_lab.hardware import Rack
from tests.agent.northbound.documents import interface, user
from tests.agent.running import example, running_box, running_fabric
from tests.support import eventually

ETH1 = "/interfaces/interface[name=eth1]"


def netconf(box):
    login = {"username": box.username, "password": box.password, "allow_agent": False, "look_for_keys": False}
    return manager.connect(host=box.host, port=box.netconf_port, hostkey_b64=box.host_key.split()[1], **login)


async def test_a_blank_box_lists_its_ports_and_writes_nothing(tmp_path):
    async with running_box(tmp_path, configured=False) as box, box.gnmi() as client:
        statuses = await client.get_all(["/interfaces/interface[name=*]/oper-status"])
        assert len(statuses) == 36 + 40
        await client.set(update=[(f"{ETH1}/description", "waiting")])
        assert box.chip.writes == 0


async def test_a_netconf_edit_is_seen_over_gnmi_and_survives_a_restart(tmp_path):
    def describe():
        with netconf(box) as session:
            session.edit_config(
                '<config><interfaces xmlns="urn:ietf:params:xml:ns:yang:ietf-interfaces"><interface>'
                "<name>eth1</name><description>Zürich</description></interface></interfaces></config>"
            )
            session.commit()

    async with running_box(tmp_path) as box:
        await asyncio.to_thread(describe)
        await box.restart()
        async with box.gnmi() as client:
            assert await client.get(f"{ETH1}/description") == "Zürich"


async def test_a_power_cycled_box_rejoins_from_its_folder_with_no_management(tmp_path):
    async with running_fabric(tmp_path) as lab:
        await lab.converged()
        box = lab.boxes["ncp-1-2"]
        await box.stop()
        lab.rack.power_off(box.name)
        lab.rack.power_on(box.name)
        box.service = Box(box.folder, lab.rack.session(box.name))
        await box.service.start(management=False)
        await lab.converged()
        assert (await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=5)).received == 5


class FussyChip:
    """A chip that cannot give a port an MTU of 4,000."""

    def __init__(self, session):
        self._session = session

    def __getattr__(self, name):
        return getattr(self._session, name)

    async def apply(self, writes):
        return [
            Failure(Cause.UNSUPPORTED, "no such MTU")
            if write.table is Table.PORTS and write.value.mtu == 4000
            else (await self._session.apply([write]))[0]
            for write in writes
        ]


async def test_a_commit_that_the_chip_refuses_is_undone_and_reported(tmp_path, monkeypatch):
    session = Rack.session
    monkeypatch.setattr(Rack, "session", lambda rack, name: FussyChip(session(rack, name)))
    async with running_box(tmp_path) as box:
        await eventually(lambda: not box.service.busy)
        running, tables = box.store.running, box.chip.tables.copy()
        both = [{"name": "eth1", "ipv4": {"mtu": 4000}}, {"name": "eth2", "ipv4": {"mtu": 2000}}]
        with pytest.raises(DataError, match=r"eth1: no such MTU; the change is undone"):
            await box.merge({"ietf-interfaces:interfaces": {"interface": both}})
        await eventually(lambda: not box.service.busy)
        assert box.store.running is running
        assert (box.chip.tables.ports, box.chip.tables.system_ports) == (tables.ports, tables.system_ports)
        await box.merge(interface("eth1", ipv4={"mtu": 5000}))
        assert box.chip.tables.ports["eth1"].mtu == 5000


async def test_management_stops_alone_and_returns_on_the_same_ports(tmp_path):
    async with running_box(tmp_path) as box:
        listen = box.service.listen
        await box.service.stop_management()
        for port in (listen.netconf_port, listen.gnmi_port, listen.metrics_port):
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection((box.host, port))
        await box.service.start_management()
        assert box.service.listen == listen
        async with box.gnmi() as client:
            assert await client.get("/fabric-state/box") == "ncp-1-1"


@pytest.mark.parametrize("protocol", ["netconf", "gnmi", "metrics"])
async def test_a_port_that_is_taken_is_named_and_nothing_is_left_listening(tmp_path, protocol):
    async with running_box(tmp_path, configured=False) as box:
        free = box.service.listen
        await box.service.stop_management()
        with socket.create_server((box.host, 0)) as taken:
            box.service.listen = replace(free, **{f"{protocol}_port": taken.getsockname()[1]})
            with pytest.raises(DdcosError, match=str(taken.getsockname()[1])):
                await box.service.start_management()
        box.service.listen = free
        await box.service.start_management()


async def test_another_platforms_folder_is_refused(tmp_path):
    async with running_box(tmp_path) as box:
        await box.stop()
        with pytest.raises(Refused, match="does not fit this ncf-96x200g"):
            await Box(box.folder, box.rack.session("ncf-1-1")).start()


async def test_a_new_user_logs_in_at_once_and_the_password_is_stored_hashed(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        await box.merge(user("carol", password="$0$open sesame"))
        box.reader, box.reader_password = "carol", "open sesame"
        async with box.gnmi(reader=True) as client:
            assert await client.get("/chip/platform") == "ncp-36x200g"
            with pytest.raises(GnmiError) as refused:
                await client.set(update=[(f"{ETH1}/description", "x")])
        assert refused.value.code is grpc.StatusCode.PERMISSION_DENIED
        assert not any(b"open sesame" in file.read_bytes() for file in box.folder.iterdir())


async def test_a_reader_sees_no_secret(tmp_path):
    async with running_box(tmp_path) as box, box.gnmi() as admin, box.gnmi(reader=True) as reader:
        whole = await admin.get("/", data_type="config")
        secrets = [key["secret"] for key in whole["ddcos-fabric:fabric"]["key"]]
        secrets += [each["password"] for each in whole["ietf-system:system"]["authentication"]["user"]]
        seen = str(await reader.get("/"))
        assert len(secrets) == 3 and "ncp-1-1" in seen
        assert not any(secret in seen for secret in secrets)


async def test_the_last_admin_cannot_be_removed_and_a_removed_user_stays_removed(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        with pytest.raises(DataError, match="lock everyone out"):
            await box.merge({}, remove=["/system"])
        await box.merge({}, remove=["/system/authentication/user[name='reader']"])
        await box.restart()
        assert (await box.fetch("/metrics", (box.reader, box.reader_password))).status_code == 401


async def test_the_restart_rpc_is_hitless_and_a_reboot_that_the_host_lacks_is_refused(tmp_path):
    def ask():
        session = netconf(box)
        with pytest.raises(RPCError, match="no such restart"):
            session.dispatch(etree.Element("{urn:ietf:params:xml:ns:yang:ietf-system}system-restart"))
        assert session.dispatch(etree.Element("{urn:ddcos:ddcos-system}restart-agent")).ok

    async with running_fabric(tmp_path, example("small"), ["ncp-1-1", "ncf-1-1"]) as lab:
        box = lab.boxes["ncp-1-1"]
        await lab.converged()
        first, store, writes = box.service, box.store, box.chip.writes
        await asyncio.to_thread(ask)
        await eventually(lambda: box.store is not store)
        await lab.converged()
        assert box.service is not first and box.chip.writes == writes


async def test_hardware_cannot_be_configured(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        with pytest.raises(DataError, match="reports its components itself"):
            await box.merge(
                {"ietf-hardware:hardware": {"component": [{"name": "x", "class": "iana-hardware:fan"}]}}
            )


async def test_a_subtree_filter_names_a_block_of_the_chips_tables(tmp_path):
    def read():
        with netconf(box) as session:
            named = "<table><name>system_ports</name><block><owner>0</owner><part>0</part></block></table>"
            block = session.get(("subtree", f'<tables xmlns="urn:ddcos:ddcos-chip">{named}</tables>'))
            return block.data_ele, session.get().data_ele

    async with running_box(tmp_path) as box:
        await eventually(lambda: not box.service.busy)
        block, everything = await asyncio.to_thread(read)
        assert len(block.findall(".//{*}system-port")) == len(box.chip.tables.system_ports[0, 0]) > 0
        assert everything.find(".//{*}digest") is not None and everything.find(".//{*}block") is None
