import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddcos.base.hostnames import Hostnames, Verbatim, folded
from ddcos.fabric.intent.selectors import expand_all

NAMES = Hostnames({"ncp-1-1": "leaf01", "ncp-1-2": "leaf02", "ncf-1-1": "Fabric1.ams1.example.net"})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ncp-1-1:fab7.3 to ncf-1-1:fab1/2.", "leaf01:fab7.3 to Fabric1.ams1.example.net:fab1/2."),
        ("ncp-1-10 and ncp-1-1.", "ncp-1-10 and leaf01."),
        ("ncp-1-[1-2]: silent", "leaf[01-02]: silent"),
        ("ncp-1-[1-4]:eth[1-8]", "leaf[01-02]:eth[1-8],ncp-1-[3-4]:eth[1-8]"),
        ("run 'ddcos undrain ncp-1-1'", "run 'ddcos undrain leaf01'"),
    ],
)
def test_text_shows_host_names(text, shown):
    assert NAMES.in_text(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "lab/boxes/ncp-1-1",
        "ncp-1-1.yaml",
        "old-ncp-1-1-FX42",
        "'ncp-1-1' is not a port",
        "ncp-[2-3]-[1-48]",
        "ncp-[1-999999]-[1-999999]",
        Verbatim("a note on ncp-1-1"),
    ],
)
def test_other_text_stays_as_it_is(text):
    assert NAMES.in_text(text) == text


def test_json_keeps_the_slot_and_adds_the_host_name():
    rows = [{"box": "ncp-1-1"}, {"box": "ncp-1-3"}, {"resource": "ncp-1-2:eth1"}, {"resource": "controller"}]
    named = NAMES.in_json({"items": rows})["items"]
    assert [row.pop("hostname") for row in named] == ["leaf01", "ncp-1-3", "leaf02", None]
    assert named == rows


def test_only_json_that_is_for_people_is_reworded():
    data = {"message": "for ncp-1-1", "affects": ["ncp-1-1"], "tenants": [{"name": "ncp-1-1"}]}
    assert NAMES.in_json(data | {"warnings": ["ncp-1-1 is away"]}) == data | {"warnings": ["leaf01 is away"]}


def test_a_short_name_that_two_boxes_share_names_neither():
    assert Hostnames({"ncp-1-1": "leaf.east", "ncp-1-2": "leaf.west"}).slot("leaf") == "leaf"


@given(st.sets(st.from_regex(r"[ab]-?[019]{0,3}x?(\.d[12])?", fullmatch=True), min_size=1))
def test_folded_names_expand_to_the_same_names(names):
    assert sorted(expand_all(folded(names))) == sorted(names)
