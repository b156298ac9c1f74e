"""libxml2, evaluating over the same data as XML, is the oracle for plain XPath 1.0."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from ddcos.config import DataError, select, to_xml, xpath_filter, xpath_matches, xpath_paths
from ddcos.config.xpath.evaluate import XPathDocument
from ddcos.config.xpath.syntax import parse_xpath
from tests.ddcos.config.samples import SCHEMA, TREE, path, with_routes

PREFIXES = {"r": "urn:test:rich"}
PORTS = {
    "rich:ports": {
        "port": {
            (name,): {"name": name, "number": n, "lane": {(i,): {"id": i} for i in range(n)}}
            for n, name in enumerate("acd", 1)
        }
    }
}
XML = etree.fromstring(to_xml(SCHEMA.root, PORTS))

MOVES = st.sampled_from(
    [
        *(
            "r:port",
            "r:lane",
            "r:id",
            "r:name",
            "r:number",
            "*",
            "r:*",
            "text()",
            "self::r:port",
            "parent::r:port",
        ),
        *("descendant::r:id", "descendant-or-self::node()", "ancestor::r:port", "ancestor-or-self::r:lane"),
        *("following-sibling::*", "preceding-sibling::*", "following::r:id", "preceding::r:lane", "@x"),
    ]
)
PREDICATES = st.sampled_from(
    ["", "", "", "[1]", "[last()]", "[position() > 1]", "[r:name = 'c']", "[r:id = '1']", "[. = 1]"]
)
PATHS = st.builds(
    lambda start, moves: start + "".join(f"/{move}{predicate}" for move, predicate in moves),
    st.sampled_from(["/r:ports", "/r:ports/r:port", "//r:lane", "(//r:id | //r:name)[2]"]),
    st.lists(st.tuples(MOVES, PREDICATES), max_size=3),
)
SIGNS = st.sampled_from(["=", "!=", "<", ">=", "+", "-", "*", "mod", "and", "or"])
EXPRESSIONS = st.recursive(
    PATHS | st.sampled_from(["1", "2.5", "'a'", "''", "' 1 '", "true()", "(1 div 0)", "(0 div 0)"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, SIGNS, inner),
        st.builds(
            "{}({})".format,
            st.sampled_from(["", "-", "not", "number", "round", "floor", "normalize-space"]),
            inner,
        ),
        st.builds("{}({})".format, st.sampled_from(["count", "sum", "local-name", "string-length"]), PATHS),
        st.builds(
            "{}({}, {})".format,
            st.sampled_from(["concat", "contains", "substring", "substring-before", "substring-after"]),
            inner,
            inner,
        ),
        st.builds("{}({}, {}, {})".format, st.sampled_from(["substring", "translate"]), inner, inner, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=500)
@given(EXPRESSIONS)
def test_libxml2_gives_the_same_value(text):
    document = XPathDocument(SCHEMA.root, PORTS, implicit=False)
    ours = document.evaluate(parse_xpath(text, PREFIXES), document.root)
    theirs = XML.xpath(text, namespaces=PREFIXES)
    if isinstance(ours, list):
        assert [c.node.name for c in ours if not c.is_text] == [
            etree.QName(e).localname for e in theirs if not isinstance(e, str)
        ]
        assert [str(c.value) for c in ours if c.has_value] == list(
            filter(None, (e if isinstance(e, str) else e.text for e in theirs))
        )
    else:
        assert ours == theirs or (math.isnan(ours) and math.isnan(theirs))


@given(PATHS | st.builds("{} | {}".format, PATHS, PATHS))
def test_reading_only_the_hinted_paths_filters_the_same(text):
    hinted = select(SCHEMA, PORTS, xpath_paths(SCHEMA, text, PREFIXES))
    assert xpath_filter(SCHEMA, hinted, text, PREFIXES) == xpath_filter(SCHEMA, PORTS, text, PREFIXES)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"/()[]@*|-,.'1 ", "..", "::", "ports", "x:", "or", "count", "deref", "self"]))
)
def test_any_text_is_evaluated_or_refused_cleanly(pieces):
    try:
        assert set(xpath_filter(SCHEMA, TREE, "".join(pieces), {})) <= set(TREE)
    except DataError as error:
        assert error.tag in ("invalid-value", "too-big")


@pytest.mark.parametrize(
    "text",
    [
        "/ports/port[name='c']/number",
        "/rich:ports/r:port[derived-from(medium, 'r:fibre')]/number",
        "//port[medium = 'r:single-mode']/number",
        "deref(/routes/route/number)",
        "//port[re-match(name, '[b-d]')]/number",
    ],
)
def test_a_filter_keeps_the_selected_nodes_and_the_keys_above(text):
    assert xpath_filter(SCHEMA, TREE, text, PREFIXES) == {
        "rich:ports": {"port": {("c",): {"name": "c", "number": 2}}}
    }


def test_a_key_in_a_filter_narrows_what_is_read_and_is_not_searched_for():
    text = "/routes/route[prefix='10.0.7.0/24'][table='1']"
    assert xpath_paths(SCHEMA, text, {}) == [path(text)]
    assert len(xpath_filter(SCHEMA, with_routes(200), text, {}, max_steps=30)["rich:routes"]["route"]) == 1


def test_a_costly_or_deep_filter_is_refused():
    with pytest.raises(DataError) as caught:
        xpath_filter(SCHEMA, with_routes(50), "//*[//*[//*]]", {})
    assert (caught.value.tag, caught.value.app_tag) == ("resource-denied", "xpath-cost")
    with pytest.raises(DataError, match="nest at most"):
        xpath_filter(SCHEMA, TREE, "(" * 500 + "/" + ")" * 500, {})


def test_a_notification_is_the_top_of_its_own_document():
    assert xpath_matches(SCHEMA, "/r:flap[r:port='a']", PREFIXES, "rich:flap", {"port": "a"})
    assert not xpath_matches(SCHEMA, "/r:flap[r:port='c']", PREFIXES, "rich:flap", {"port": "a"})
