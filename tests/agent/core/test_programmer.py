from ddcos.sdk.chip import Cause, Failure
from ddcos.sdk.tables import BlockKey, Table, Tables, Write
from ddcos_agent.core.context import Context
from ddcos_agent.core.programmer import Programmer

BLOCK = BlockKey(2)


def programmer(**tables):
    context = Context(lambda bits: 1, 0.0)
    return context, Programmer(context, Tables(**tables), "ncp-1-1", "switch-{}".format)


def test_only_differences_are_written_removals_first_and_dependants_removed_before_their_ports():
    _, chip = programmer(reachability={2: 1}, system_ports={BLOCK: ("p",)}, neighbors={BLOCK: ("r",)})
    chip.set(Table.NEIGHBORS, BlockKey(4), ("r",))
    chip.set(Table.SYSTEM_PORTS, BLOCK, None)
    chip.set(Table.SYSTEM_PORTS, BlockKey(4), ("p",))
    chip.set(Table.NEIGHBORS, BLOCK, None)
    chip.set(Table.REACHABILITY, 2, 1)
    chip.set(Table.REACHABILITY, 6, None)
    assert chip.take() == [
        Write(Table.NEIGHBORS, BLOCK, None),
        Write(Table.SYSTEM_PORTS, BLOCK, None),
        Write(Table.SYSTEM_PORTS, BlockKey(4), ("p",)),
        Write(Table.NEIGHBORS, BlockKey(4), ("r",)),
    ]


def test_going_back_after_a_failed_write_writes_again_since_part_may_have_landed():
    _, chip = programmer(neighbors={BLOCK: ("old",)})
    chip.set(Table.NEIGHBORS, BLOCK, ("new",))
    chip.written(chip.take(), [Failure(Cause.HARDWARE, "bus error")])
    chip.set(Table.NEIGHBORS, BLOCK, ("old",))
    assert chip.take() == [Write(Table.NEIGHBORS, BLOCK, ("old",))]


def test_write_that_keeps_failing_is_retried_for_ever_but_stops_counting_as_work():
    context, chip = programmer()
    chip.set(Table.REACHABILITY, 2, 1)
    waits = []
    for _ in range(12):
        chip.written(chip.take(), [Failure(Cause.TABLE_FULL, "no room")])
        assert chip.take() == []
        waits.append(round(chip.due_s - context.now_s, 3))
        context.advance(chip.due_s)
    assert waits == sorted(waits) and waits[0] < 0.1 and waits[-1] == 5
    assert not chip.busy and [kind.value for kind, _ in context.alarms] == ["table-full"]
    chip.written(chip.take(), [None])
    assert (chip.tables.reachability, context.alarms, chip.failing()) == ({2: 1}, {}, [])


def test_audit_repairs_wrong_missing_and_stray_entries_and_counts_them():
    context, chip = programmer(reachability={2: 1, 4: 1, 6: 1})
    chip.audit(Tables(reachability={2: 1, 4: 3, 8: 1}))
    assert {(write.key, write.value) for write in chip.take()} == {(4, 1), (6, 1), (8, None)}
    assert context.counters.audit_repairs == 3


def test_time_spent_stalled_is_not_counted():
    context, _ = programmer()
    context.deadline_s = 10
    context.advance(500)
    assert 10 <= context.now_s < 11 and context.wall_s == 500
