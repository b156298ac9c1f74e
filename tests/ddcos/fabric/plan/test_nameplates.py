import pytest

from ddcos.documents.problems import Malformed
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.nameplates import Nameplate
from tests.ddcos.fabric.intents import planned, refusal

LEAVES = {"select": "ncp-1-[1-4]", "hostname": "ams1-leaf[01-04]", "rack": "r[101-104]"}


def plates(*entries):
    return planned("small", {"boxes": list(entries)}).topology.nameplates


def test_ranges_give_each_box_its_own_values():
    entry = LEAVES | {"rack-unit": "40", "management-address": "10.0.0.[11-14]/24"}
    assert plates(entry)["ncp-1-3"] == Nameplate("ams1-leaf03", "r103", 40, "10.0.0.13")


@pytest.mark.parametrize("units", ["[40-43]", "40-43", ["40-43"], [40, 41, 42, 43], "U40, U41, U42, U43"])
def test_rack_units_are_read_as_people_write_them(units):
    found = plates({"select": "ncp-1-[1-4]", "rack": "Row A 1", "rack-unit": units})
    assert found["ncp-1-4"].location == "rack Row A 1, U43"


def test_a_later_entry_wins():
    found = plates(LEAVES, {"select": "AMS1-leaf02", "hostname": "none", "rack": "r9"})
    assert (found.hostnames.of("ncp-1-2"), found["ncp-1-2"].rack) == ("ncp-1-2", "r9")


@pytest.mark.parametrize("name", ["leaf2.ams1.example.net", "LEAF2.ams1.example.net.", "leaf2", "ncp-1-2"])
def test_a_box_is_found_with_or_without_its_domain(name):
    fabric = planned("small", {"boxes": [LEAVES | {"hostname": "Leaf[1-4].ams1.example.net"}]})
    assert str(fabric.endpoint(f"{name}:eth3")) == "ncp-1-2:eth3"


def test_the_intent_may_use_host_names_itself():
    ports = [{"select": "ams1-leaf02:eth1", "mtu": 1500}]
    fabric = planned("small", {"boxes": [LEAVES], "ports": ports, "drained": ["ams1-leaf04"]})
    assert (fabric.host_port("ncp-1-2:eth1").mtu, fabric.drained_boxes) == (1500, {"ncp-1-4"})


def test_small_edits_store_slots_which_outlast_a_new_name():
    names = planned("small", {"boxes": [LEAVES]}).names
    assert names.pinned(["ams1-leaf[01-02]:eth[1-4]"]) == ["ncp-1-[1-2]:eth[1-4]"]


def test_a_stored_intent_reads_back_equal():
    system = {"ntp": "ntp.example.net", "dns": ["10.0.0.53"], "syslog": [{"host": "fd00:0::1"}]}
    intent = planned("small", {"boxes": [LEAVES | {"rack-unit": [1, 2, 3, 4]}], "system": system}).intent
    assert parse_intent(intent.document()) == intent


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"hostname": "leaf"}, "ncp-1-1 and ncp-1-2 both have leaf"),
        ({"hostname": "leaf[1-3]"}, "3 values for 2 boxes"),
        ({"hostname": "leaf_[1-2]"}, "is not a host name"),
        ({"hostname": "10.0.0.[1-2]"}, "is not a host name"),
        ({"hostname": "ncp-1-[2-3]"}, "the name of another slot"),
        ({"hostname": "a, A"}, "both have A"),
        ({"rack": "r1", "rack-unit": 4}, "both have rack r1, U4"),
        ({"rack-unit": 0}, "is not a rack unit"),
        ({"rack": "a\tb"}, "is not a rack's name"),
        ({"management-address": "10.0.0.1"}, "both have 10.0.0.1"),
        ({"management-address": "10.0.0.[255-256]"}, "is not an IP address"),
    ],
)
def test_a_bad_entry_is_refused(entry, words):
    assert words in refusal("small", {"boxes": [{"select": "ncp-1-[1-2]", **entry}]}, Malformed)


@pytest.mark.parametrize(
    ("system", "words"),
    [
        ({"ntp": ["10.0.0.300"]}, "is not a server"),
        ({"ntp": ["a.example.net\nallow all"]}, "is not a server"),
        ({"ntp": ["10.0.0.1", "10.0.0.1"]}, "listed twice"),
        ({"dns": ["dns.example.net"]}, "is not an IP address"),
        ({"dns": [f"10.0.0.{n}" for n in range(1, 5)]}, "at most 3"),
    ],
)
def test_a_bad_server_is_refused(system, words):
    assert words in refusal("small", {"system": system}, Malformed)


def test_a_box_cannot_have_a_servers_name():
    changes = {"boxes": [LEAVES], "ports": [{"select": "ncp-1-1:eth1", "host": "ams1-leaf03:nic0"}]}
    assert "cannot also be ncp-1-3" in refusal("small", changes, Malformed)


@pytest.mark.parametrize(
    ("name", "words"),
    [("ams1-leef01:eth1", "did you mean 'ams1-leaf01'"), ("ams1-leaf04:eth1", "is an empty slot")],
)
def test_a_name_that_is_no_box_is_explained(name, words):
    fabric = planned("small", {"boxes": [LEAVES, {"select": "ncp-1-4", "absent": True}]})
    with pytest.raises(Malformed, match=words):
        fabric.endpoint(name)
