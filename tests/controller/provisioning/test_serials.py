"""Serial lists."""

import pytest

from ddcos.sheets import write_xlsx
from tests.controller.running import TINY, ok, problem, running_controller, running_site

WANTED = {"ncp-1-1": "00017", "ncf-1-1": "FX-9"}


@pytest.fixture
async def site(tmp_path):
    async with running_controller(tmp_path) as running:
        await running.apply(TINY, allow_unreachable=True)
        yield running


async def send(site, table, **query):
    return await site.api.post("ztp/import", content=table, params={"source": "serials.csv", **query})


async def listed(site):
    return {row["name"]: row["serial"] for row in (await site.get("ztp/status"))["boxes"] if row["serial"]}


async def test_list_reads_the_same_however_it_was_saved(site):
    for table in (
        b"serial,name\n00017,ncp-1-1\nFX-9,ncf-1-1\n",
        "Delivery 12\r\n\r\nRack;Hostname;Serial Number\r\nA;NCP-1-1; 00017\r\n\r\nB;ncf-1-1;FX-9\r\n".encode(
            "utf-16"
        ),
        "\ufeffNAME\tSERIAL\nncp-1-1\t00017\nncf-1-1\tFX-9\nncp-1-1\t00017".encode(),
        write_xlsx(["S/N", "Box"], [["00017", "ncp-1-1"], ["FX-9", "ncf-1-1"]], "Serials"),
    ):
        assert ok(await send(site, table, dry_run=True))["serials"] == WANTED
    assert await listed(site) == {}
    assert ok(await send(site, table))["changed"] == list(WANTED)
    assert ok(await send(site, table))["changed"] == []
    assert await listed(site) == WANTED


async def test_bad_rows_are_named_and_nothing_is_imported(site):
    rows = [
        "serial,name",
        "A1,ncp-1-1",
        "a1,ncp-1-2",
        "A2,ncp-1-1",
        "A3,ncp-1-9",
        ",ncf-1-1",
        "=A4(),ncf-1-1",
        "A5,ncp1-l",
    ]
    lines = problem(await send(site, "\n".join(rows)), 400).splitlines()
    reasons = [
        "also at serials.csv:2",
        "also at serials.csv:2",
        "--ahead",
        "empty",
        "not a serial",
        "not a box name",
    ]
    assert len(lines) == len(reasons)
    for number, (line, reason) in enumerate(zip(lines, reasons, strict=True), 3):
        assert line.startswith(f"serials.csv:{number}: ") and reason in line
    assert "the name is empty" in problem(await send(site, "serial,name\nA1,"), 400)
    assert "no serials" in problem(await send(site, "serial,name\n"), 400)
    assert "4,096" in problem(await send(site, "serial,name\n" + "A,ncp-1-1\n" * 4097), 400)
    assert await listed(site) == {}


async def test_later_list_corrects_and_extends_an_earlier_one(site):
    ok(await send(site, "serial,name\nA1,ncp-1-1\nA2,ncp-1-2\nTYPO,ncf-1-1"))
    ok(await send(site, "serial,name\nA2,ncp-1-1\nA1,ncp-1-2\nB1,ncf-1-1\nC1,ncp-1-3", ahead=True))
    assert await listed(site) == {"ncp-1-1": "A2", "ncp-1-2": "A1", "ncp-1-3": "C1", "ncf-1-1": "B1"}
    ok(await site.api.post("ztp/forget", json={"serial": "c1"}))
    assert "ncp-1-3" not in await listed(site)
    problem(await site.api.post("ztp/forget", json={"serial": "C1"}), 404)


async def test_list_cannot_take_a_name_or_a_serial_from_a_box_in_the_inventory(tmp_path):
    async with running_site(tmp_path, applied=False) as site:
        serial = site.boxes["ncp-1-2"].chip.serial
        detail = problem(await send(site, f"serial,name\nNEW,ncp-1-1\n{serial},ncp-1-3"), 400)
        assert "ddcos replace ncp-1-1 --serial NEW" in detail and "already claimed by ncp-1-2" in detail


def inventory(*rows, others=4300):
    servers = (f"srv-{n},Active,hall,{'1.2E+11' if n % 9 == 0 else ''}" for n in range(others))
    return "\n".join(["Name,Status,Site,Serial number", *rows, *servers])


async def test_a_sites_inventory_gives_our_boxes_and_counts_the_rest(site):
    rows = [
        "ncp-1-1 (A7),Active,hall,00017",
        "ncf-1-1,Active,hall,FX-9",
        "ncp-1-2,Planned,hall,",
        ",Active,hall,X",
    ]
    result = ok(await send(site, inventory(*rows, "spine-1-1,Active,hall,JPE1")))
    assert await listed(site) == WANTED
    bare, unplanned, others = result["warnings"]
    assert "ncp-1-2, with no serial" in bare
    assert "spine-1-1, which the intent lacks" in unplanned
    assert "4,301 other devices" in others


async def test_an_inventory_with_two_fabrics_gives_the_site_of_this_ones_name(site):
    table = inventory("ncp-1-1,Active,far,F1", f"ncp-1-1,Active,{TINY['name'].upper()},N1", others=0)
    assert ok(await send(site, table))["serials"] == {"ncp-1-1": "N1"}


async def test_an_inventory_that_does_not_say_which_fabric_is_ours_is_refused(site):
    table = inventory("ncp-1-1,Active,east,E1", "ncp-1-1,Active,west,W1")
    assert "in east, west; say which is this one with --site" in problem(await send(site, table), 400)


async def test_a_spoilt_serial_of_our_own_box_is_refused_in_an_inventory(site):
    assert "serials.csv:2: a spreadsheet" in problem(
        await send(site, inventory("ncp-1-1,Active,hall,1.2E+11")), 400
    )
