"""Host names, racks and addresses that come with a serial list, and what follows from them."""

import asyncio
import ssl

import pytest

from ddcos.security.certificates import Certificate
from ddcos_controller.provisioning.certificates import service
from tests.controller.provisioning.rig import running_depot
from tests.controller.running import TINY, intent, leaf, ok, problem, running_controller
from tests.support import eventually

LIST = """Serial,Slot,Host name,Rack,Rack unit,Management address
A1,ncp-1-1,leaf01,Row A 1,40,10.0.0.11
A2,ncp-1-2,leaf02,Row A 1,U38,10.0.0.12/24
B1,ncf-1-1,,r2,,
"""
NAMED = intent(
    boxes=[{"select": "ncp-1-[1-2]", "hostname": "leaf0[1-2]", "management-address": "10.0.0.[11-12]"}]
)


@pytest.fixture
async def site(tmp_path):
    async with running_controller(tmp_path) as running:
        await running.apply(TINY, allow_unreachable=True)
        yield running


async def send(site, table, **query):
    return await site.api.post("ztp/import", content=table, params={"source": "list.csv", **query})


def plates(site):
    found = site.replica.revisions.current.plan.topology.nameplates
    return {box: tuple(found[box]) for box in found}


async def test_a_lists_columns_go_into_the_intent_once(site):
    assert ok(await send(site, LIST, dry_run=True))["described"] == ["ncp-1-1", "ncp-1-2", "ncf-1-1"]
    assert plates(site) == {}
    ok(await send(site, LIST))
    assert plates(site) == {
        "ncp-1-1": ("leaf01", "Row A 1", 40, "10.0.0.11"),
        "ncp-1-2": ("leaf02", "Row A 1", 38, "10.0.0.12"),
        "ncf-1-1": (None, "r2", None, None),
    }
    assert ok(await send(site, LIST))["described"] == [] and len(await site.states()) == 2


async def test_a_file_keeps_what_was_imported_unless_it_says_otherwise(site):
    ok(await send(site, LIST))
    outcome = await site.apply(
        intent(boxes=[{"select": "ncp-1-1", "hostname": "edge"}]), allow_unreachable=True
    )
    assert outcome["taken"] == ["hostname of ncp-1-1"]
    assert [plates(site)[box][:2] for box in ("ncp-1-1", "ncp-1-2")] == [
        ("edge", "Row A 1"),
        ("leaf02", "Row A 1"),
    ]
    await site.apply(TINY, allow_unreachable=True, prune=True)
    assert plates(site) == {}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("leaf02", "leaf 02", "list.csv:3: hostname: 'leaf 02' is not a host name"),
        ("leaf02", "LEAF01", "list.csv: ncp-1-1 and ncp-1-2 both have LEAF01"),
        ("U38", "top", "list.csv:3: rack-unit: 'top' is not a rack unit"),
        ("B1", "A1", "list.csv:4: the serial A1 is also at list.csv:2"),
    ],
)
async def test_one_bad_cell_imports_nothing(site, old, new, words):
    assert words in problem(await send(site, LIST.replace(old, new)), 400)
    assert plates(site) == {} and not site.replica.registry.listed


async def test_netboxs_devices_are_found_by_their_host_names(site):
    await site.apply(NAMED, allow_unreachable=True)
    table = """Name,Status,Rack,Position,Serial number
Leaf01 (T7),Active,r1,4.0,A1
leaf02,Active,r1,6.5,A2
pdu,Active,r1,1,C
"""
    imported = ok(await send(site, table))
    assert imported["serials"] == {"ncp-1-1": "A1", "ncp-1-2": "A2"}
    assert [plates(site)[box][:3] for box in imported["serials"]] == [
        ("leaf01", "r1", 4),
        ("leaf02", "r1", None),
    ]
    assert any("'6.5' is not a rack unit" in warning for warning in imported["warnings"])


async def test_a_list_that_comes_before_the_intent_says_what_it_left_out(tmp_path):
    async with running_controller(tmp_path) as site:
        imported = ok(await send(site, LIST))
    assert len(imported["serials"]) == 3 and "import again once the intent has it" in imported["warnings"][0]


async def test_a_box_with_an_address_but_no_serial_is_warned_of(site):
    await site.apply(NAMED, allow_unreachable=True)
    ok(await send(site, "serial,hostname\nA1,leaf01\n"))
    made = await site.get("ztp/dhcp", server="dnsmasq", url="https://10.0.0.1:8444")
    assert made["text"].count("dhcp-host") == 1 and made["warnings"][0].startswith(
        "no reservation for leaf02"
    )


async def served(site, box):
    address = "127.0.0.1", site.replica.inventory.boxes[box].gnmi_port
    return Certificate.read(await asyncio.to_thread(ssl.get_server_certificate, address))


async def test_a_replacement_inherits_the_name_and_the_reservation(tmp_path):
    async with running_depot(tmp_path, NAMED) as depot:
        site = depot.site
        await depot.provision()
        unit = (await depot.swap_in("ncp-1-2", "NEW7")).boot()
        ok(await depot.replace("leaf02", "NEW7"))
        await depot.row("NEW7", "ready")
        assert leaf(unit.box, "/ietf-system:system/hostname") == "leaf02"
        assert (await served(site, "ncp-1-2")).common_name == "leaf02"
        text = (await site.get("ztp/dhcp", server="kea"))["text"]
        assert """{"client-id": "'NEW7'", "ip-address": "10.0.0.12", "hostname": "leaf02"}""" in text


async def test_a_certificate_follows_a_new_host_name(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "TICK_S", 0.05)
    async with running_depot(tmp_path, NAMED) as depot:
        site = depot.site
        await depot.provision()
        await site.apply(intent(boxes=[{"select": "ncp-1-1", "hostname": "edge.example.net"}]))

        async def hosts():
            found = [
                set((await served(site, box)).hosts) - {"127.0.0.1", "localhost"}
                for box in ("ncp-1-1", "ncp-1-2")
            ]
            return found == [{"edge.example.net", "ncp-1-1"}, {"ncp-1-2"}]

        await eventually(hosts)
        await depot.in_service()
