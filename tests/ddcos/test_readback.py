import sys

import pytest

from ddcos import readback
from ddcos.base.errors import DdcosError
from ddcos.sdk.tables import BlockKey, Neighbor, Table


def neighbors(address="10.0.0.1"):
    return {
        BlockKey(2, 7): (Neighbor("red", address, "02:00:00:00:00:01", 150, 2),),
        BlockKey(0): (Neighbor("", "10.0.0.1", "02:00:00:00:00:02", 1, 1),),
    }


def test_a_table_and_a_block_survive_packing():
    assert readback.unpack_table(Table.NEIGHBORS, readback.pack_table(neighbors())) == neighbors()
    block = neighbors()[2, 7]
    assert readback.unpack_block(Table.NEIGHBORS, readback.pack_block(block)) == block


def test_the_links_of_a_96_port_box_survive_packing():
    spray = {4: (1 << 96) - 1, 0: 1 << 95}
    assert readback.unpack_table(Table.REACHABILITY, readback.pack_table(spray)) == spray


def test_a_digest_follows_content_and_not_order():
    digest = readback.table_digest(Table.NEIGHBORS, neighbors())
    assert readback.table_digest(Table.NEIGHBORS, dict(reversed(neighbors().items()))) == digest
    assert readback.table_digest(Table.NEIGHBORS, neighbors(address="10.0.0.3")) != digest


def test_a_block_that_was_replaced_is_not_kept_for_its_digest():
    old = neighbors()
    holders = sys.getrefcount(old[2, 7])
    readback.table_digest(Table.NEIGHBORS, old)
    readback.table_digest(Table.NEIGHBORS, neighbors(address="10.0.0.3"))
    holders_after = sys.getrefcount(old[2, 7])
    assert holders_after == holders


def test_text_that_is_not_a_table_is_refused():
    with pytest.raises(DdcosError, match="neighbors table that cannot be read"):
        readback.unpack_table(Table.NEIGHBORS, '[["x"]]')
