"""The Set RPC (gNMI §3.4): one request becomes one transaction of the datastore."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from grpc import StatusCode
from pygnmi.spec.v080 import gnmi_pb2

from ddcos.config import Confirm, Datastore, Edit, Kind, Op, Schema, Target, Writer
from ddcos.config.offload import LARGE_MESSAGE_BYTES, compute
from ddcos.gnmi import openconfig
from ddcos.gnmi.errors import GnmiError, exhausted, invalid
from ddcos.gnmi.extension import CommitOptions, read_extensions
from ddcos.gnmi.path import ANY, ANY_DEPTH, Path, join_messages
from ddcos.gnmi.pattern import Pattern
from ddcos.gnmi.reader import patterns_of
from ddcos.gnmi.values import read_value

MAX_OPERATIONS = 50_000
MAX_EDITS = 500_000
"""Once wildcards are expanded."""
_OPERATIONS_PER_TURN = 64


async def set_(store: Datastore, request: Any, who: Writer) -> Any:
    options, election_id = read_extensions(request.extension)
    who = replace(who, epoch=election_id)
    if len(request.delete) + len(request.replace) + len(request.update) > MAX_OPERATIONS:
        raise exhausted(f"a Set may hold at most {MAX_OPERATIONS} operations; send subtrees as JSON")
    operations = [
        *(("DELETE", path, None) for path in request.delete),
        *(("REPLACE", update.path, update) for update in request.replace),
        *(("UPDATE", update.path, update) for update in request.update),
    ]
    if operations and (options.confirm or options.cancel or options.mark):
        raise invalid("a Set that confirms, cancels or marks must hold no edits")
    response = gnmi_pb2.SetResponse(prefix=request.prefix if request.HasField("prefix") else None)
    edits: list[Edit] = []
    large = request.ByteSize() > LARGE_MESSAGE_BYTES or (bool(request.delete) and store.holds_much(None))
    for start in range(0, len(operations), _OPERATIONS_PER_TURN):
        turn = operations[start : start + _OPERATIONS_PER_TURN]
        await compute(partial(_add_edits, edits, store, request.prefix, turn), large)
        for operation, message, _ in turn:
            response.response.add(path=message, op=operation)
        await asyncio.sleep(0)
    if operations or options.persist or options.validate_only:
        await _edit(store, edits, who, options)
    else:
        await _settle(store, who, options)
    response.timestamp = time.time_ns()
    return response


def _add_edits(
    edits: list[Edit], store: Datastore, prefix: Any, operations: Sequence[tuple[str, Any, Any]]
) -> None:
    for operation, message, update in operations:
        path = join_messages(prefix, message)
        if update is None:
            edits += _deletes(store, path)
        else:
            edits.append(_write(store.schema, path, update, operation == "REPLACE"))
        if len(edits) > MAX_EDITS:
            raise exhausted(f"the wildcards match over {MAX_EDITS} nodes; delete whole subtrees")


async def _edit(store: Datastore, edits: list[Edit], who: Writer, options: CommitOptions) -> None:
    confirm = Confirm(options.confirm_timeout_s, options.persist) if options.confirm_timeout_s else None
    # The same id again adds to the pending commit and restarts its timer, as in RFC 6241 §8.4.1.
    follows = store.pending is not None and store.pending.persist == options.persist
    await store.edit(
        Target.RUNNING,
        edits,
        who,
        test_only=options.validate_only,
        confirm=confirm,
        persist_id=options.persist if follows else None,
        since=options.since,
    )


async def _settle(store: Datastore, who: Writer, options: CommitOptions) -> None:
    """A Set with no edits: it may claim an epoch, and confirm or cancel the pending commit, or set a mark."""
    if who.epoch is not None:
        await store.claim_epoch(who)
    if (options.confirm or options.cancel) and store.pending is None:
        message = "no commit awaits confirmation; it was confirmed, cancelled, or undone at its deadline"
        raise GnmiError(StatusCode.NOT_FOUND, message)
    if options.confirm:
        await store.confirm(who, options.confirm)
    elif options.cancel:
        await store.cancel_commit(who, options.cancel)
    elif options.mark:
        await store.mark(options.mark, who)


def _writable(schema: Schema, path: Path) -> Sequence[Pattern]:
    patterns = patterns_of(schema, path)
    if not patterns:
        raise GnmiError(StatusCode.NOT_FOUND, f"{path} is not in the models; Capabilities lists them")
    if patterns[0].root is openconfig.ROOT:
        raise invalid(f"{path} is in the read-only OpenConfig view; write to {openconfig.NATIVE_TOP}")
    writable = [pattern for pattern in patterns if pattern.shape.config]
    if not writable:
        raise invalid(f"{path} is state, which cannot be written")
    return writable


def _has_wildcard_name(path: Path) -> bool:
    return ANY in path.names or ANY_DEPTH in path.names


def _deletes(store: Datastore, path: Path) -> list[Edit]:
    edits = []
    for pattern in _writable(store.schema, path):
        hops = pattern.hops
        if not hops:
            return [Edit(Op.REPLACE, (), {})]
        if len(hops) > 1 and pattern.shape in hops[-2].shape.keys:
            if _has_wildcard_name(path):
                continue
            raise invalid(f"{path} is a key; delete its list entry instead")
        found = pattern.instances(store.running) if pattern.has_wildcard else [pattern.steps]
        edits += [Edit(Op.REMOVE, steps) for steps in found]
    return edits


def _write(schema: Schema, path: Path, update: Any, replacing: bool) -> Edit:
    if _has_wildcard_name(path):
        raise invalid(f"{path}: only a delete may use wildcards")
    pattern, *others = _writable(schema, path)
    if others:
        raise invalid(f"{path} is in several modules; name one, as in module:name")
    whole_list = bool(path.elems) and not path.elems[-1].keys
    for hop in pattern.hops[:-1] if whole_list else pattern.hops:
        if None in hop.key:
            keys = ", ".join(leaf.name for leaf in hop.shape.keys)
            raise invalid(f"{path}: {hop.shape.name} needs a value for each of its keys: {keys}")
    steps = pattern.steps
    node = schema.node(steps)
    value = read_value(node, steps, update, path)
    # In gNMI a leaf-list is one value, so an update of it leaves no old item.
    return Edit(Op.REPLACE if replacing or node.kind is Kind.LEAF_LIST else Op.MERGE, steps, value)
