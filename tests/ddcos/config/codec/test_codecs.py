import contextlib
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from ddcos.config import (
    DataError,
    Defaults,
    Segment,
    add_defaults,
    format_path,
    from_json,
    from_xml,
    hide_secrets,
    parse_json,
    parse_path,
    parse_xml,
    select,
    to_json,
    to_xml,
    xml_path,
)
from tests.ddcos.config.samples import SCHEMA, TREE, config, edited, path

XML_TEXT = st.text(st.characters(min_codepoint=32, max_codepoint=0xD7FF) | st.sampled_from("'\"<&]\r\n\t"))


def typed(name, text):
    return from_xml(SCHEMA.root, config(f"<types><{name}>{text}</{name}></types>"))["rich:types"][name]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("i8", " +007\n", 7),
        ("ratio", "-0.00", Decimal("0.0")),
        ("address", "2001:DB8:0:0:1:0:0:1%Eth0", "2001:db8::1:0:0:1%Eth0"),
        ("prefix", "10.1.2.3/12", "10.0.0.0/12"),
        ("prefix", "2001:db8::1/32", "2001:db8::/32"),
        ("mac", "00:AA:bb:CC:dd:EE", "00:aa:bb:cc:dd:ee"),
        ("options", "b  a", "a b"),
        ("medium", "r:fibre", "rich:fibre"),
        ("either", "true", True),
        ("pointer", '/r:ports/r:port[r:name="a"]', "/rich:ports/port[name='a']"),
    ],
)
def test_values_take_their_canonical_form(name, text, value):
    assert repr(typed(name, text)) == repr(value)


@pytest.mark.parametrize(
    ("name", "text"), [("i8", "1_0"), ("i8", "٣"), ("u64", "9" * 5000), ("colour", "re")]
)
def test_near_misses_are_refused(name, text):
    with pytest.raises(DataError) as caught:
        typed(name, text)
    assert caught.value.tag == "invalid-value" and len(str(caught.value)) < 300


def test_a_secret_is_neither_shown_nor_repeated_in_an_error():
    assert hide_secrets(SCHEMA.root, edited("<types><secret>hunter2</secret></types>")) == TREE
    with pytest.raises(DataError) as caught:
        typed("secret", "xyz")
    assert "xyz" not in str(caught.value)


def test_gnmi_json_is_plainer_than_rfc_7951():
    node = SCHEMA.node(path("/types"))
    tree = from_json(node, {"u64": 5, "i8": "6", "medium": "twinax", "ratio": 1.5}, lenient=True)
    assert to_json(node, tree, ietf=False) == {"i8": 6, "u64": 5, "ratio": 1.5, "medium": "rich-extra:twinax"}
    assert to_json(node, tree)["rich:u64"] == "5"
    with pytest.raises(DataError):
        from_json(node, {"u64": 5})


def test_output_order_does_not_depend_on_input_order():
    names = ["eth10", "eth2", "eth1"]
    trees = [
        from_json(SCHEMA.root, {"ports": {"port": [{"name": n} for n in o]}}) for o in (names, names[::-1])
    ]
    first, second = (to_xml(SCHEMA.root, tree) for tree in trees)
    assert first == second and first.index("eth2") < first.index("eth10")


def test_with_defaults_modes():
    stored = edited("<ports><port><name>a</name><enabled>true</enabled></port></ports>")
    paths = [path("/ports/port/enabled")]

    def shown(mode, tree):
        root = etree.fromstring(f"<c>{to_xml(SCHEMA.root, select(SCHEMA, tree, paths), mode, stored)}</c>")
        return [(leaf.getprevious().text, bool(leaf.attrib)) for leaf in root.iter("{*}enabled")]

    assert shown(Defaults.EXPLICIT, stored) == [("a", False)]
    assert shown(Defaults.TRIM, stored) == []
    assert shown(Defaults.REPORT_ALL, add_defaults(SCHEMA, stored)) == [("a", False), ("c", False)]
    assert shown(Defaults.REPORT_ALL_TAGGED, add_defaults(SCHEMA, stored)) == [("a", False), ("c", True)]


@pytest.mark.parametrize(
    ("data", "tag"),
    [
        (b'<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>', "malformed-message"),
        (b'<?xml version="1.0"?>\n<!-- c --><!DOCTYPE a><a/>', "malformed-message"),
        ('<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE a><a/>'.encode("utf-16"), "malformed-message"),
        (b"<a>&x;</a>", "malformed-message"),
        (b"<a>", "malformed-message"),
        (b"", "malformed-message"),
        (b"<a>" * 65 + b"</a>" * 65, "too-big"),
        (b"<a>" * 5000, "too-big"),
        (b"<a>" + b" " * 50_000 + b"</a>", "too-big"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_hostile_xml_is_refused(data, tag):
    with pytest.raises(DataError) as caught:
        parse_xml(data, max_bytes=50_000)
    assert caught.value.tag == tag


def test_xml_as_editors_save_it_is_read():
    root = parse_xml(
        b'\xef\xbb\xbf\r\n<?xml version="1.0"?>\r\n<a>x<!-- <!DOCTYPE -->y<![CDATA[<!DOCTYPE]]></a>'
    )
    assert root.text == "xy<!DOCTYPE"


@pytest.mark.parametrize(
    "text", ['{"a": 1, "a": 2}', "NaN", "[" * 70 + "]" * 70, "[" * 10**5, "1" * 5000, "{"]
)
def test_hostile_json_is_refused(text):
    with pytest.raises(DataError):
        parse_json(text)


@given(XML_TEXT)
def test_any_text_survives_xml(text):
    tree = {"rich:motto": text}
    assert from_xml(SCHEMA.root, parse_xml(f"<c>{to_xml(SCHEMA.root, tree)}</c>".encode())) == tree


@given(st.data())
def test_damaged_xml_is_read_or_refused_cleanly(data):
    text = bytearray(f"<c>{to_xml(SCHEMA.root, TREE)}</c>".encode())
    start = data.draw(st.integers(0, len(text)))
    text[start : start + data.draw(st.integers(0, 12))] = data.draw(st.binary(max_size=4))
    try:
        tree = from_xml(SCHEMA.root, parse_xml(bytes(text)))
    except DataError as error:
        assert error.message
    else:
        assert from_json(SCHEMA.root, to_json(SCHEMA.root, tree)) == tree


@given(XML_TEXT)
def test_a_path_with_any_key_survives_both_spellings(key):
    original = (Segment("rich:policy"), Segment("rule", (key,)), Segment("ports", ("a",)))
    assert parse_path(SCHEMA, format_path(SCHEMA, original)) == original
    assert parse_path(SCHEMA, *xml_path(SCHEMA, original)) == original


@given(
    st.lists(
        st.sampled_from(["/ports", "/port", "/rich:types", "/tags", "[name='a']", "[.='a']", "[1]", "[", "/"])
    )
)
def test_a_path_is_refused_cleanly_or_means_the_same_when_respelt(pieces):
    parsed = ()
    with contextlib.suppress(DataError):
        parsed = parse_path(SCHEMA, "".join(pieces))
    assert parse_path(SCHEMA, format_path(SCHEMA, parsed)) == parsed
