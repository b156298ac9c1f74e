"""Cable lists of a whole site, in the form in which NetBox 4.7 exports them, and what NetBox is given."""

import csv

import pytest

from ddcos.base.errors import BadInput
from ddcos.fabric.cabling.cables import planned_cables
from ddcos.fabric.cabling.export import export_cables
from ddcos.fabric.cabling.formats import Format
from ddcos.fabric.cabling.netbox import read_known
from ddcos.fabric.cabling.reading import read_cables
from ddcos.sheets import write_csv
from tests.ddcos.fabric.intents import planned

FABRIC = planned(
    "small",
    {
        "ports": [
            {"select": "ncp-1-1:eth[1-2]", "host": "gpu-[001-002]:nic0"},
            {"select": "ncp-1-2:eth1", "breakout": "2x100g"},
        ]
    },
)
HEADER = ["ID", "Termination A", "Termination B", "Status", "Device A", "Device B", "Site A", "Site B"]
FIRST = "ncp-1-1:fab1=ncf-1-1:fab1"
OTHER = "ncp-1-4>fab1 -- ncf-1-1>fab61"


def export(*cables, site="hall"):
    """Each cable is `DEVICE>PORT -- DEVICE>PORT`, and may end in `@SITE`."""
    rows = []
    for number, cable in enumerate(cables):
        ends, _, own_site = cable.partition("@")
        (a, a_port), (b, b_port) = (end.split(">") for end in ends.split(" -- "))
        rows.append([number, a_port, b_port, "Connected", a, b, own_site or site, own_site or site])
    return write_csv(HEADER, rows)


def read(*cables, **options):
    return read_cables(export(*cables), "list", FABRIC, **options)


def taken(cables):
    hosts = (f"{port}={host}" + "?" * (port in cables.inferred) for port, host in cables.hosts.items())
    return " ".join([*(f"{lower}={upper}" for lower, upper in cables.fabric), *hosts])


def panels(near, far, front="Front 1", rear="Rear 1"):
    return [f"{near} -- R1-U4 (T9)>{front}", f"R1-U4 (T9)>{rear} -- R2-U4>{rear}", f"R2-U4>{front} -- {far}"]


@pytest.mark.parametrize(
    ("cables", "expected"),
    [
        (["ncp-1-1 (A1003)>fab1 (row 1, left) -- ncf-1-1 (A7)>fab1"], FIRST),
        (["gpu-009 (INV-0417)>nic0 -- ncp-1-1 (A1003)>eth9"], "ncp-1-1:eth9=gpu-009:nic0"),
        (panels("ncp-1-1>fab1", "ncf-1-1>fab1"), FIRST),
        (panels("ncp-1-1>fab1", "ncf-1-1>fab1", "7", "7"), FIRST),
        (panels("ncp-1-1>fab1", "ncf-1-1>fab1", "F07", "R7"), FIRST),
        (panels("ncp-1-1>fab1", "ncf-1-1>fab1", "LC 7", "MPO-1"), FIRST),
        (["ncp-1-1>fab1 -- >DF-1: Termination A", ">DF-1: Termination Z -- ncf-1-1>fab1"], FIRST),
        (panels("ncp-1-1>eth1", "gpu-001 (I1)>nic0"), "ncp-1-1:eth1=gpu-001:nic0"),
        (panels("ncp-1-1>eth9", "db-1>eno1", "7", "Trunk"), "ncp-1-1:eth9=db-1:eno1?"),
        (["ncp-1-1>eth1 -- gpu-001>Slot 3 Port 1"], "ncp-1-1:eth1=gpu-001:nic0"),
        (["ncp-1-2>eth1 -- a (1),b (2)>p0,p0"], "ncp-1-2:eth1/1=a:p0? ncp-1-2:eth1/2=b:p0?"),
        (
            ["ncp-1-1,ncp-1-1>eth1,eth2 -- gpu-001,gpu-002>nic0,nic0"],
            "ncp-1-1:eth1=gpu-001:nic0 ncp-1-1:eth2=gpu-002:nic0",
        ),
        (
            ["ncp-1-1>eth9 -- Acme R6 (1)>p0", "ncp-1-1>eth8 -- Acme R6 (2)>p0"],
            "ncp-1-1:eth9=Acme R6:p0? ncp-1-1:eth8=Acme R6:p0?",
        ),
    ],
)
def test_a_cable_is_followed_to_its_ends(cables, expected):
    result = read(*cables)
    assert (taken(result), result.notes) == (expected, [])


@pytest.mark.parametrize(
    ("cables", "expected", "note"),
    [
        (["ncp-1-1>fab1 -- X>a", "X>b -- ncf-1-1>fab1"], FIRST, "does not show the far end"),
        (panels("ncp-1-1>fab1", "ncf-1-1>fab2")[:2], FIRST, "does not show the far end"),
        (
            ["ncp-1-1>eth1 -- X>a", "X>b -- gpu-001>nic0"],
            "ncp-1-1:eth1=gpu-001:nic0",
            "does not show the far end",
        ),
        (panels("ncp-1-1>eth1", "gpu-002>nic0"), "ncp-1-1:eth1=gpu-001:nic0", "differs from the intent at"),
        (
            ["ncp-1-1>eth1 -- gpu-002>nic0"],
            "ncp-1-1:eth1=gpu-002:nic0",
            "differs from the intent on the host",
        ),
    ],
)
def test_the_intent_stands_in_only_for_what_the_list_does_not_say_outright(cables, expected, note):
    result = read(*cables)
    assert taken(result) == expected
    assert note in result.notes[0]


@pytest.mark.parametrize(
    "cable",
    [
        ">Feed A -- pdu-1>Input",
        "ncp-1-1 (A1)>Inlet A -- pdu-1>1",
        "ncp-1-1>OOB -- spine-1-1>Ethernet1",
        "spine-1-1>Ethernet2 -- leaf-1>eth1",
        "srx-1>fab0 -- srx-2>fab1",
        "core-1,core-1>et1,et2 -- Acme, Inc. X (3)>a,b",
    ],
)
def test_other_cables_are_counted(cable):
    result = read(OTHER, cable)
    assert (len(result.fabric), result.hosts, result.ignored, result.notes) == (1, {}, 1, [])


@pytest.mark.parametrize(
    ("cable", "name"),
    [
        ("ncp-1-1>eth36 -- >IP-77: Termination A", "ncp-1-1:eth36"),
        ("ncp-1-1>eth9 -- patch-3>14", "ncp-1-1:eth9"),
        ("ncp-1-1>eth9 -- >", "ncp-1-1:eth9"),
        ("ncp-1-1>eth9/2 -- db>p0", "ncp-1-1:eth9/2"),
        ("ncp-2-1>fab1 -- ncf-2-1>fab1", "ncp-2-1"),
    ],
)
def test_a_cable_that_cannot_be_checked_is_named(cable, name):
    result = read(OTHER, cable)
    assert (len(result.fabric), result.hosts) == (1, {})
    assert name in result.notes[0]


TWO_FABRICS = ("ncp-1-1 (E1)>fab1 -- ncf-1-1>fab1@East Hall", "ncp-1-1 (W1)>fab2 -- ncf-1-1>fab9@West")


def test_the_site_picks_one_of_two_fabrics():
    assert taken(read(*TWO_FABRICS, site="east-hall")) == FIRST


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (export(*TWO_FABRICS), "in East Hall, West; say which is this one with --site"),
        (export(*(cable.partition("@")[0] for cable in TWO_FABRICS), site=""), "are two devices"),
        (export("ncp-1-1>eth8 -- gpu-001>nic0", "ncp-1-1>eth9 -- gpu-001>nic0"), "already goes to"),
    ],
    ids=["sites", "tags", "one NIC"],
)
def test_an_ambiguous_list_is_refused_with_the_cause(data, cause):
    with pytest.raises(BadInput, match=cause):
        read_cables(data, "list", FABRIC)


def test_netboxs_own_traces_are_read():
    data = b"Device,Interface,Connection\nncp-1-1 (A1),fab1,ncf-1-1 (A2) > fab1\n"
    data += b"ncp-1-1,fab2,\ndb,p0,ncp-1-1 > eth9"
    assert taken(read_cables(data, "list", FABRIC)) == f"{FIRST} ncp-1-1:eth9=db:p0"


def table(chosen, site="Hall", known=None):
    return list(csv.DictReader(export_cables(FABRIC, chosen, site, known).data.decode().splitlines()))


def test_every_row_for_netbox_finds_one_device_beside_a_second_fabric():
    devices = table(Format.NETBOX_DEVICES) + table(Format.NETBOX_DEVICES, "Other")
    interfaces = set()
    for row in table(Format.NETBOX_INTERFACES):
        (device,) = (each for each in devices if each["description"] == row["device.description"])
        interfaces.add((device["site"], device["name"], row["name"]))
    cables = table(Format.NETBOX)
    ends = {
        tuple(row[f"side_{side}_{key}"] for key in ("site", "device", "name"))
        for row in cables
        for side in "ab"
    }
    assert len(ends) == 320 and ends <= interfaces


def test_every_host_cable_for_netbox_starts_at_an_interface_that_it_is_given():
    given = {(row["device.description"], row["name"]) for row in table(Format.NETBOX_INTERFACES)}
    cables = table(Format.NETBOX_HOSTS)
    assert {(f"{row['side_a_device']} in Hall", row["side_a_name"]) for row in cables} <= given
    ends = [(row["side_b_device"], row["side_b_name"]) for row in cables]
    assert ends == [("gpu-001", "nic0"), ("gpu-002", "nic0")]
    assert {row[f"side_{side}_type"] for row in cables + table(Format.NETBOX) for side in "ab"} == {
        "dcim.interface"
    }


def test_the_cables_for_netbox_read_back_as_the_plan():
    fabric, hosts = (
        read_cables(export_cables(FABRIC, chosen).data, "list", FABRIC)
        for chosen in (Format.NETBOX, Format.NETBOX_HOSTS)
    )
    assert (fabric.fabric, hosts.hosts) == (planned_cables(FABRIC).fabric, planned_cables(FABRIC).hosts)


KNOWN = b"Name,Device,Cable\nfab1,ncp-1-1 (A1),#7\neth1,ncp-1-1 (A1),\nNIC0,GPU-001.example.net (I4),\n"


def test_netbox_gets_only_the_cables_that_it_lacks_and_can_take():
    known = read_known(KNOWN, "known")
    rows = table(Format.NETBOX, known=known)
    hosts = [(row["side_b_device"], row["side_b_name"]) for row in rows if row["length"]]
    assert (len(rows), hosts) == (160, [("GPU-001.example.net", "NIC0")])
    assert "gpu-002:nic0" in export_cables(FABRIC, Format.NETBOX, None, known).warnings[0]


def test_netbox_gets_no_box_that_it_has():
    names = {row["name"] for row in table(Format.NETBOX_DEVICES, known=read_known(KNOWN, "known"))}
    assert names == FABRIC.boxes.keys() - {"ncp-1-1"}


def test_a_list_of_interfaces_must_say_which_have_cables():
    with pytest.raises(BadInput, match="the column Cable"):
        read_known(b"Name,Device,Label\nfab1,ncp-1-1,", "known")
