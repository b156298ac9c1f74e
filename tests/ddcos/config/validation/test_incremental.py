"""Work after an edit gives the same answer as starting afresh, and does not grow with the configuration."""

import random
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddcos.config import (
    DataError,
    Datastore,
    DatastoreId,
    Edit,
    Op,
    Writer,
    apply_edits,
    changes_to_xml,
    diff,
    from_json,
    to_json,
    validate,
)
from ddcos.config.data.tree import differing_keys, patched
from ddcos.config.datastore.storage import Storage, rows_for
from ddcos.config.validation.incremental import Validator
from tests.ddcos.config.samples import DOCUMENT, SCHEMA, TREE, edited, mutated, path, with_routes

WHO = Writer("ada", "test")


def proposals(seed, steps):
    """Yields (old, new) trees; the walk moves on when it is sent True."""
    rng, document, tree = random.Random(seed), DOCUMENT, TREE
    for _ in range(steps):
        proposal = document
        for _ in range(rng.choice([1, 1, 2, 3])):
            proposal = mutated(rng, SCHEMA, proposal)
        try:
            new = apply_edits(SCHEMA, tree, [Edit(Op.REPLACE, (), from_json(SCHEMA.root, proposal))])
        except DataError:
            continue
        error = refusal(validate, SCHEMA, new)
        yield tree, new, error
        if error is None:
            document, tree = proposal, new


def refusal(check, *arguments):
    try:
        check(*arguments)
    except DataError as error:
        return error
    return None


def test_incremental_validation_equals_full_validation():
    verdicts = Counter()
    for seed in range(30):
        validator = Validator(SCHEMA, TREE)
        for old, new, error in proposals(seed, 200):
            changes = diff(SCHEMA, old, new)
            incremental = refusal(validator.check, new, changes)
            assert (incremental is None) == (error is None), (error, incremental, changes)
            verdicts[error and (error.app_tag or error.tag)] += 1
            if error is None:
                validator.advance(new, changes)
    assert len(verdicts) >= 9 and verdicts[None] > 1000


def test_changes_as_xml_and_as_rows_both_reproduce_the_new_tree(tmp_path):
    storage = Storage(SCHEMA, tmp_path / "running.db")
    storage.load()
    storage.save(rows_for(SCHEMA, TREE, diff(SCHEMA, {}, TREE)), 0)
    for old, new, error in proposals(0, 500):
        changes = diff(SCHEMA, old, new)
        expected = to_json(SCHEMA.root, new)
        assert to_json(SCHEMA.root, edited(changes_to_xml(SCHEMA, changes), tree=old)) == expected
        if error is None:
            storage.save(rows_for(SCHEMA, new, changes), 0)
            assert to_json(SCHEMA.root, storage.load()[0]) == expected


@given(st.lists(st.tuples(st.integers(60, 110), st.booleans()), max_size=60))
def test_a_patched_list_reads_like_a_copied_one(steps):
    entries = {(n,): {"n": n} for n in range(100)}
    versions = [(entries, dict(entries))]
    for number, keep in steps:
        entries, model = versions[-1][0], dict(versions[-1][1])
        model[(number,)] = entry = {"n": number} if keep else None
        versions.append((patched(entries, {(number,): entry}), {k: e for k, e in model.items() if e}))
    last, last_model = versions[-1]
    for entries, model in versions:
        assert (dict(entries.items()), len(entries)) == (model, len(model))
        expected = {key for key in {*model, *last_model} if model.get(key) is not last_model.get(key)}
        assert set(differing_keys(entries, last)) == set(differing_keys(last, entries)) == expected


ROUTE = "/routes/route[prefix='10.0.5.0/24'][table='1']"
SPARE = {"medium": "rich:copper"}


@pytest.mark.parametrize(
    "edits",
    [
        lambda n: [Edit(Op.MERGE, path(f"{ROUTE}/metric"), n + 2)],
        lambda n: [Edit(Op.MERGE, path(f"{ROUTE}/label"), n + 100_000)],
        lambda n: [Edit(Op.CREATE, path(f"/routes/route[prefix='11.0.0.0/8'][table='{n}']"), {"number": 1})],
        lambda n: [Edit(Op.DELETE, path(f"/routes/route[prefix='10.0.{n}.0/24'][table='1']"))],
        lambda n: [Edit(Op.DELETE, path(f"/ports/port[name='a']/lane[id='{n + 1}']"))],
    ],
    ids=["leaf", "unique leaf", "new entry", "deleted entry", "deleted target"],
)
async def test_the_lines_run_for_a_commit_do_not_grow_with_the_list(tmp_path, edits):
    async def lines_run(routes):
        store = await Datastore.open(SCHEMA, tmp_path / f"{routes}.db")
        await store.edit(DatastoreId.RUNNING, [Edit(Op.REPLACE, (), with_routes(routes))], WHO)
        await store.edit(DatastoreId.RUNNING, edits(0), WHO)  # builds whatever index is needed, once
        lines = 0

        def count(frame, event, argument):
            nonlocal lines
            lines += "ddcos" in frame.f_code.co_filename
            return count

        tracer = sys.gettrace()
        sys.settrace(count)
        try:
            await store.edit(DatastoreId.CANDIDATE, edits(1), WHO)
            assert (await store.commit(WHO)).changes
        finally:
            sys.settrace(tracer)
        return lines

    assert await lines_run(1000) <= 1.05 * await lines_run(100)
