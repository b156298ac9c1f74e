"""Files and documents that are past a limit of docs/limits.md. A limit that is slow to reach is lowered."""

import pytest

from ddcos.base.errors import BadInput
from ddcos.config import DataError, xpath_filter
from ddcos.config.codec.parsing import parse_xml
from ddcos.config.data.path_reader import parse_path
from ddcos.documents.reader import ParsedDocument
from ddcos.fabric.loader import load_fabric, parse_fabric
from ddcos.fabric.plan.destinations import find_pairs
from ddcos.security.audit import AuditLog
from tests.ddcos.config.samples import SCHEMA, TREE
from tests.ddcos.sheets.test_tables import read, workbook
from tests.support import EXAMPLES


def test_an_intent_with_too_many_values(monkeypatch):
    monkeypatch.setattr("ddcos.documents.reader.MAX_VALUES", 100)
    assert len(ParsedDocument("- a\n" * 99, "intent").value) == 99
    with pytest.raises(BadInput, match="intent:100: more than 100 values"):
        ParsedDocument("- a\n" * 100, "intent")


def test_selectors_that_stand_for_too_many_names_together(monkeypatch):
    monkeypatch.setattr("ddcos.fabric.plan.port_layout.MAX_SELECTED", 100)
    intent = (EXAMPLES / "small.yaml").read_text() + "ports:\n"
    entry = "  - {select: 'ncp-1-[1-2]:eth[1-36]', mtu: 1500}\n"
    parse_fabric(intent + entry)
    with pytest.raises(BadInput, match="more than 100 names in all"):
        parse_fabric(intent + entry * 2)


@pytest.mark.parametrize(
    "save", [workbook, lambda rows: "\n".join(map(",".join, rows)).encode()], ids=["xlsx", "csv"]
)
def test_a_table_with_too_many_rows(monkeypatch, save):
    monkeypatch.setattr("ddcos.sheets.workbook.MAX_ROWS", 10)
    rows = [["serial", "name"], *([f"s{n}", f"n{n}"] for n in range(11))]
    assert len(read(save(rows[:-1]))) == 10
    with pytest.raises(BadInput, match="more than 10 rows"):
        read(save(rows))


def test_columns_past_the_limit_are_not_read():
    def with_name_in(column):
        gap = ["x"] * (column - 2)
        return workbook([["serial", *gap, "name"], ["s1", *gap, "n1"]])

    assert read(with_name_in(256)) == [{"serial": "s1", "name": "n1"}]
    with pytest.raises(BadInput, match="name"):
        read(with_name_in(257))


@pytest.mark.parametrize(
    ("attempt", "tag", "cause"),
    [
        (lambda: parse_xml(b"<a>" + b"<b/>" * 1_999_999 + b"</a>"), "too-big", "2,000,000 tags"),
        (lambda: parse_path(SCHEMA, "/" + "a" * 8192), "too-big", "8192 characters"),
        (lambda: xpath_filter(SCHEMA, TREE, "/" + "a" * 8192, {}), "too-big", "8192 characters"),
        (
            lambda: xpath_filter(SCHEMA, TREE, f"/*[re-match('a', '{'a' * 1025}')]", {}),
            "resource-denied",
            "1024 characters",
        ),
    ],
    ids=["tags", "path", "xpath", "pattern"],
)
def test_a_document_or_expression_that_is_too_large(attempt, tag, cause):
    with pytest.raises(DataError, match=cause) as refusal:
        attempt()
    assert refusal.value.tag == tag


def test_too_many_pairs_of_ports_to_trace():
    plan = load_fabric(EXAMPLES / "small.yaml")
    assert len(find_pairs(plan, plan.names, "ncp-1-1:eth[1-8]", "ncp-1-2:eth[1-8]", ipv6=False)) == 64
    with pytest.raises(BadInput, match="65 pairs of ports; name at most 64"):
        find_pairs(plan, plan.names, "ncp-1-1:eth[1-5]", "ncp-1-2:eth[1-13]", ipv6=False)


def test_only_the_newest_audit_entries_wait_for_a_full_disk(tmp_path):
    (tmp_path / "box").touch()
    log = AuditLog(tmp_path / "box" / "audit.log")
    for _ in range(300):
        log.record("admin", "netconf", "commit")
    assert [entry.sequence for entry in log.entries()] == list(range(45, 301))
