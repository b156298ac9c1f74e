import sys

import pytest

from ddcos.base import cache
from ddcos.sdk.admission import Admission
from ddcos.sdk.tables import BlockKey, Neighbor, SystemPort, Table, Write
from tests.ddcos.sdk.rigs import FABRIC

ENTRIES = {
    Table.SYSTEM_PORTS: lambda n: SystemPort(1, "eth1", 200, 4000 + n, "", 4),
    Table.NEIGHBORS: lambda n: Neighbor("", f"10.0.0.{n}", "02:00:00:00:00:01", 1, 1),
}


@pytest.mark.parametrize("table", ENTRIES)
def test_a_replaced_block_is_let_go(table, monkeypatch):
    monkeypatch.setattr(cache, "_SPAN_S", -1)
    admission, first = Admission(FABRIC.boxes["ncp-1-1"].platform, learning=True), (ENTRIES[table](0),)
    unheld = sys.getrefcount(first)
    blocks = [None, first, *((ENTRIES[table](n),) for n in range(1, 100))]
    while len(blocks) > 1:
        assert admission.admit(Write(table, BlockKey(1), blocks[1]), blocks.pop(0)) is None
    assert admission.used[table.name.lower()] == 1
    assert sys.getrefcount(first) == unheld
