"""The box around the chip: its sensors, its optics daemon, and a second chip."""

import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ddcos.sdk.backends import open_chips
from ddcos.sdk.counters import Optic, Sensors
from ddcos.sdk.tables import FabricLink, Table, Write
from ddcos_lab.hardware import Rack
from tests.agent.running import RunningBox
from tests.ddcos.sdk.rigs import FABRIC
from tests.ddcos.sdk.syncd.entries import EVERY_TABLE, fail, heal, programmed
from tests.ddcos.sdk.test_contract import NCF, NCP, PORT, program
from tests.lab.hardware.bench import plan
from tests.support import eventually

OPTICS = {"fab1": 7, "fab2": 3, "fab90": 0}
XCVRD = {"optics": {"eth1": 19}, "sonic-ports": {"eth1": "Ethernet144", "fab1": "Ethernet400"}}


@pytest.fixture
def vendor(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "vendor")
    lab = import_module("sonic_platform.platform").lab
    lab.cages = {index: cage for cage, index in OPTICS.items()}
    yield lab
    del sys.modules["sonic_platform"], sys.modules["sonic_platform.platform"]


@pytest.fixture
async def rack():
    rack = Rack.from_fabric(FABRIC)
    yield rack
    rack.close()


@pytest.fixture
async def chip(doubles, vendor):
    await doubles.start(NCF, board={"optics": OPTICS})
    return await doubles.open(NCF, poll_s=0.02)


async def started(folder, name, chips):
    box = RunningBox(folder, SimpleNamespace(sessions=lambda name: chips), name)
    await box.start()
    return box


async def alarms(box):
    await box.service._publisher.alarms.check()
    return {alarm.kind: alarm.text for alarm in box.service._publisher.alarms.raised()}


async def test_optics_read_as_the_labs_do_also_when_a_cable_is_cut(chip, vendor, rack):
    rack.cut(f"{NCF}:fab2")
    vendor.sensors = await rack.session(NCF).sensors()
    optics = (await chip.sensors()).optics
    assert {cage: (each.serial, each.rx_dbm, each.celsius) for cage, each in optics.items()} == {
        cage: (each.serial, each.rx_dbm, each.celsius)
        for cage, each in vendor.sensors.optics.items()
        if cage in OPTICS
    }
    assert optics["fab2"].rx_dbm < -30 < optics["fab1"].rx_dbm


async def test_an_optic_has_a_level_for_each_of_its_lanes_and_no_more(chip, vendor):
    eight, four = (-1.0, -2.0, -1.0, -1.0, -1.0, -1.0, -7.5, -1.0), (-1.0, -1.0, -3.0, -1.0)
    vendor.sensors = Sensors(
        optics={
            cage: Optic(cage, min(lanes), 1.0, 40.0, lanes, (1.0,) * len(lanes), -8.0)
            for cage, lanes in {"fab1": eight, "fab2": four}.items()
        }
    )
    assert (await chip.sensors()).optics == vendor.sensors.optics


async def test_failed_parts_and_the_heat_that_follows_are_alarms(chip, vendor, rack, tmp_path):
    faults = rack.chips[NCF].faults
    faults.fans, faults.power_supplies = {1, 2}, {0}
    vendor.sensors = await rack.session(NCF).sensors()
    box = await started(tmp_path, NCF, [chip])
    try:
        found = await alarms(box)
        page = (await box.fetch("/metrics", (box.reader, box.reader_password))).text
        async with box.gnmi() as client:
            hardware = str(await client.get("/ietf-hardware:hardware"))
    finally:
        await box.stop()
    assert found == {
        "fan-failed": "fan2, fan3 failed; 6 of 8 work",
        "psu-failed": "psu1 failed; 3 of 4 work",
        "overheating": "Switch chip has reached its limit of 95 °C; check the fans and the airflow",
    }
    assert 'ddcos_temperature_celsius{sensor="Inlet"} 25.5' in page and "Inlet-temperature" in hardware


async def test_a_package_that_fails_is_an_alarm_and_leaves_no_stale_reading(chip, vendor, rack, tmp_path):
    vendor.sensors = await rack.session(NCF).sensors()
    box = await started(tmp_path, NCF, [chip])
    try:
        assert await alarms(box) == {}
        vendor.error = OSError("the bus is stuck")
        assert "the bus is stuck" in (await eventually(lambda: alarms(box)))["chip-limited"]
        assert (await chip.sensors()).fans == ()
    finally:
        await box.stop()


async def fields(syncd, db, key):
    return (await syncd.redis.pipeline().select(db).hgetall(key).select(1).execute())[1]


async def test_xcvrd_hears_that_a_port_is_ready_only_while_it_transmits(doubles):
    syncd, chip = await programmed(doubles, EVERY_TABLE[:2], board=XCVRD)

    async def ready():
        return [
            (await fields(syncd, 6, f"PORT_TABLE|{name}"))["host_tx_ready"]
            for name in ("Ethernet144", "Ethernet400")
        ]

    fail(syncd, "set", "INGRESS_PRIORITY_GROUP")
    await chip.apply([EVERY_TABLE[2]])
    assert await ready() == ["false", "true"]
    heal(syncd)
    await program(chip, [EVERY_TABLE[2]])
    assert await ready() == ["true", "true"] and await fields(syncd, 0, "PORT_TABLE:PortConfigDone")
    config = {"index": "19", "lanes": "0,1,2,3", "speed": "200000", "subport": "0", "admin_status": "up"}
    assert await fields(syncd, 4, "PORT|Ethernet144") == config
    await program(
        chip,
        [
            Write(Table.PORTS, "eth1", replace(PORT, enabled=False)),
            Write(Table.FABRIC_LINKS, 0, FabricLink(enabled=False)),
        ],
    )
    assert await ready() == ["false", "false"]


async def test_an_agents_restart_writes_nothing_that_would_restart_a_module(doubles):
    syncd, _ = await programmed(doubles, board=XCVRD)
    await syncd.redis.config_set("notify-keyspace-events", "Kh")
    async with syncd.redis.pubsub() as heard:
        await heard.psubscribe("__keyspace@[046]__:*", "end")
        await heard.get_message(timeout=10)
        await doubles.open(NCP)
        await syncd.redis.publish("end", "")
        assert await eventually(lambda: heard.get_message(ignore_subscribe_messages=True)) == {
            "type": "pmessage",
            "pattern": "end",
            "channel": "end",
            "data": "",
        }


async def test_a_box_with_two_chips_has_two_syncds_and_outlives_one(doubles, tmp_path):
    fabric = plan("small-800g")
    first, second = await doubles.start_chips(NCF, "ncf-128x800g")
    box = await started(
        tmp_path, NCF, await open_chips([doubles.url(NCF, poll_s=0.5, chip=n) for n in (1, 2)])
    )
    try:
        await box.configure(fabric)
        assert [each.silicon.switch_id for each in (first, second)] == [
            str(fabric.topology.chips[f"{NCF}:chip{n}"].switch_id) for n in (1, 2)
        ]
        await box.merge(
            {
                "ietf-interfaces:interfaces": {
                    "interface": [{"name": "fab2.3", "type": "ddcos-fabric:fabric-port", "enabled": False}]
                }
            }
        )
        assert [
            [port for port in each.layout.links if each.silicon.setting(port, "ADMIN_STATE") == "false"]
            for each in (first, second)
        ] == [[], ["fab2.3"]]
        await second.kill()
        lost = await eventually(
            lambda: [alarm.resource for alarm in box.service.agent.alarms() if alarm.kind == "chip-lost"]
        )
        assert lost == [f"{NCF}:chip2"]
    finally:
        await box.stop()
