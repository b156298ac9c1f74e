import pytest

from ddcos.config import DataError, Edit, Op, apply_edits, diff, edits_from_xml, format_path, get, validate
from tests.ddcos.config.samples import SCHEMA, TREE, config, edited, path

PORT_A = "/rich:ports/port[name='a']"


def port(inner, attributes=""):
    return f"<ports><port {attributes}>{inner}</port></ports>"


def rule(name, attributes):
    return f"<policy><rule {attributes}><name>{name}</name></rule></policy>"


def test_merge_keeps_the_rest_and_shares_it():
    new = edited(port("<name>a</name><number>9</number>"))
    assert [(format_path(SCHEMA, c.path), c.old, c.new) for c in diff(SCHEMA, TREE, new)] == [
        (f"{PORT_A}/number", 1, 9)
    ]
    assert new["rich:routes"] is TREE["rich:routes"]
    assert get(new, path(f"{PORT_A}/lane")) is get(TREE, path(f"{PORT_A}/lane"))


def test_replace_drops_what_it_does_not_name_and_leaves_siblings():
    new = edited(port("<name>a</name><number>9</number>", 'nc:operation="replace"'))
    assert get(new, path(PORT_A)) == {"name": "a", "number": 9}
    assert get(new, path("/ports/port[name='c']")) is get(TREE, path("/ports/port[name='c']"))
    assert edited("<motto>hi</motto>", "replace") == {"rich:motto": "hi"}


@pytest.mark.parametrize(
    "inner",
    [
        port("<name>q</name>", 'nc:operation="remove"'),
        port('<name>a</name><number nc:operation="replace">01</number>'),
        '<types><tags nc:operation="remove">q</tags></types>',
        "",
    ],
)
def test_an_edit_that_changes_nothing_returns_the_same_tree(inner):
    assert edited(inner) is TREE


@pytest.mark.parametrize(
    ("inner", "tag", "where"),
    [
        (port("<name>a</name>", 'nc:operation="create"'), "data-exists", PORT_A),
        (port("<name>q</name>", 'nc:operation="delete"'), "data-missing", "/rich:ports/port[name='q']"),
        (port("<name>a</name>", 'nc:operation="frob"'), "bad-attribute", PORT_A),
        (port("<name>a</name>", 'nc:operaton="delete"'), "unknown-attribute", PORT_A),
        (port('<name nc:operation="delete">a</name>'), "bad-attribute", f"{PORT_A}/name"),
        (port("<name>a</name><number>256</number>"), "invalid-value", f"{PORT_A}/number"),
        (port("<number>1</number>"), "missing-element", "/rich:ports/port"),
        (port("<name>a</name><numbr>1</numbr>"), "unknown-element", PORT_A),
        (port('<name>a</name><x xmlns="urn:wrong"/>'), "unknown-namespace", PORT_A),
        (
            port("<name>a</name><counters><frames>1</frames></counters>"),
            "invalid-value",
            f"{PORT_A}/counters",
        ),
        (port('<name>a</name><enabled nc:operation="delete"/>'), "data-missing", f"{PORT_A}/enabled"),
        (
            port('<name>a</name><enabled wd:default="true">false</enabled>'),
            "invalid-value",
            f"{PORT_A}/enabled",
        ),
        (
            port('<name>a</name><number nc:operation="create">1</number>', 'nc:operation="replace"'),
            "data-exists",
            f"{PORT_A}/number",
        ),
        ("<policy><speed>1</speed><fast/></policy>", "bad-element", "/rich:policy"),
        ('<policy><speed nc:operation="merge">1</speed><fast/></policy>', "bad-element", "/rich:policy"),
        (
            rule("n", 'yang:insert="after" yang:key="[r:name=\'q\']"'),
            "bad-attribute",
            "/rich:policy/rule[name='n']",
        ),
        (rule("n", 'yang:insert="after"'), "missing-attribute", "/rich:policy/rule[name='n']"),
    ],
)
def test_a_bad_edit_names_its_tag_and_place(inner, tag, where):
    with pytest.raises(DataError) as caught:
        edited(inner)
    assert (caught.value.tag, caught.value.where) == (tag, where)


def test_default_operation_none_only_finds_the_way():
    inner = '<name>{}</name><number>7</number><lane nc:operation="delete"><id>2</id></lane>'
    assert [c.path for c in diff(SCHEMA, TREE, edited(port(inner.format("a")), "none"))] == [
        path(f"{PORT_A}/lane[id='2']")
    ]
    with pytest.raises(DataError, match="does not exist"):
        edited(port("<name>q</name>"), "none")


@pytest.mark.parametrize(
    ("name", "attributes", "order"),
    [
        ("n", "", "zyn"),
        ("n", 'yang:insert="first"', "nzy"),
        ("z", 'yang:insert="last"', "yz"),
        ("n", 'yang:insert="after" yang:key="[r:name=\'z\']"', "zny"),
        ("y", 'yang:insert="before" yang:key="[name=\'z\']"', "yz"),
    ],
)
def test_the_user_orders_entries(name, attributes, order):
    assert "".join(key for (key,) in edited(rule(name, attributes))["rich:policy"]["rule"]) == order


def test_the_user_orders_values():
    inner = (
        '<types><steps>5</steps><steps>3</steps><steps yang:insert="before" yang:value="3">9</steps></types>'
    )
    assert edited(inner)["rich:types"]["steps"] == (5, 9, 3)


def test_values_that_the_system_orders_are_sorted_however_they_arrive():
    added = "".join(f'<tags nc:operation="create">{tag}</tags>' for tag in ("c10", "c9", "d"))
    new = edited(f'<types>{added}<tags nc:operation="delete">a</tags></types>')
    assert new["rich:types"]["tags"] == ("c9", "c10", "d")


def test_choosing_a_case_deletes_the_others():
    route = "/routes/route[prefix='10.0.0.0/8'][table='1']"
    new = edited("<routes><route><prefix>10.9.9.9/8</prefix><table>1</table><drop/></route></routes>")
    assert set(get(new, path(route))) == {"prefix", "table", "label", "drop"}


def test_a_value_tagged_as_default_is_unset():
    off = edited(port("<name>a</name><enabled>false</enabled>"))
    assert edited(port('<name>a</name><enabled wd:default="true">true</enabled>'), tree=off) == TREE


def test_a_key_cannot_be_changed_by_path():
    for edit in Edit(Op.MERGE, path(f"{PORT_A}/name"), "c"), Edit(Op.MERGE, path(PORT_A), {"name": "c"}):
        with pytest.raises(DataError, match="cannot be changed"):
            apply_edits(SCHEMA, TREE, [edit])


def test_continuing_on_error_makes_the_good_edits():
    errors = []
    inner = "<types><i8>999</i8><text>new</text></types>" + port(
        "<name>a</name><number>7</number>", 'nc:operation="create"'
    )
    new = apply_edits(SCHEMA, TREE, edits_from_xml(SCHEMA, config(inner), errors=errors), errors)
    assert [error.tag for error in errors] == ["invalid-value", "data-exists"]
    assert [change.new for change in diff(SCHEMA, TREE, new)] == ["new"]


@pytest.mark.parametrize(
    ("inner", "tag", "app_tag", "where"),
    [
        (
            port("<name>c</name><number>1</number>"),
            "operation-failed",
            "data-not-unique",
            "/rich:ports/port[name='c']",
        ),
        (port("<name>d</name>"), "data-missing", None, "/rich:ports/port[name='d']/medium"),
        (port("<name>a</name><low>95</low>"), "operation-failed", "must-violation", f"{PORT_A}/low"),
        (
            "<types><tags>c</tags><tags>d</tags></types>",
            "operation-failed",
            "too-many-elements",
            "/rich:types/tags",
        ),
        ("<policy><step>1</step></policy>", "data-missing", "missing-choice", "/rich:policy"),
        (
            port('<name>a</name><lane nc:operation="delete"><id>1</id></lane>'),
            "data-missing",
            "instance-required",
            "/rich:routes/route[prefix='10.0.0.0/8'][table='1']/lane",
        ),
    ],
)
def test_a_broken_constraint_gives_the_error_of_rfc_7950(inner, tag, app_tag, where):
    with pytest.raises(DataError) as caught:
        validate(SCHEMA, edited(inner))
    assert (caught.value.tag, caught.value.app_tag, caught.value.where) == (tag, app_tag, where)
