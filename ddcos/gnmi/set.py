"""The Set RPC (gNMI §3.4): one request becomes one transaction of the datastore."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from grpc import StatusCode

from ddcos.base.wording import quoted
from ddcos.config import (
    Confirm,
    DataError,
    Datastore,
    DatastoreId,
    Edit,
    NodeKind,
    Op,
    Schema,
    Writer,
    from_json,
)
from ddcos.config.datastore.offload import LARGE_MESSAGE_BYTES, LARGE_NODES, compute
from ddcos.config.datastore.rules import NOTHING_PENDING
from ddcos.gnmi import openconfig
from ddcos.gnmi.errors import GnmiError, exhausted, invalid, unimplemented
from ddcos.gnmi.extension import ConfirmedCommit, SetExtensions, YangCall, read_set_extensions
from ddcos.gnmi.path import ANY, ANY_DEPTH, Path, join_messages
from ddcos.gnmi.pattern import PathPattern
from ddcos.gnmi.reader import patterns_of
from ddcos.gnmi.status import status_of
from ddcos.gnmi.stubs import gnmi_pb2
from ddcos.gnmi.union import united
from ddcos.gnmi.values import read_value
from ddcos.security.audit import AuditLog
from ddcos.security.changes import source_of

MAX_OPERATIONS = 50_000
MAX_EDITS = 500_000
"""Once wildcards are expanded."""
_OPERATIONS_PER_TURN = 64


async def set_(store: Datastore, request: Any, who: Writer, audit: AuditLog | None = None) -> Any:
    extensions = read_set_extensions(request.extension)
    who = replace(who, epoch=extensions.election_id)
    operations = _operations(request)
    step = extensions.step
    settles = extensions.options.mark or extensions.options.call or (step and step.action != "commit")
    if operations and settles:
        raise invalid(
            "a Set that confirms, cancels, marks, calls or sets the rollback duration must hold no edits"
        )
    response = gnmi_pb2.SetResponse(prefix=request.prefix if request.HasField("prefix") else None)
    await compute(
        lambda: [response.response.add(path=message, op=operation) for operation, message, _ in operations],
        len(operations) > LARGE_NODES,
    )
    # Under a mark, a controller sends the same edits twice: to be validated, and to be committed.
    digest = _digest(request) if extensions.options.since else None
    edits = store.tested(digest) or await _read_edits(store, request, operations)
    # While a commit awaits confirmation, a Set without an extension is refused even if it is empty.
    held_off = store.pending is not None and not request.extension
    try:
        if not settles and (operations or step or extensions.options.validate_only or held_off):
            await _edit(store, edits, who, extensions, digest)
        elif extensions.options.call:
            await _call(store, extensions.options.call, who, audit)
        else:
            await _settle(store, who, extensions)
    except DataError as error:
        if error.app_tag == NOTHING_PENDING:
            code = StatusCode.NOT_FOUND if extensions.options.step else StatusCode.FAILED_PRECONDITION
            message = "no commit awaits confirmation; it was confirmed, cancelled, or undone at its deadline"
            raise GnmiError(code, message, error.tag, error.app_tag) from None
        if request.union_replace and status_of(error).code is StatusCode.ABORTED:  # union_replace §5.2.2
            raise GnmiError(StatusCode.INTERNAL, str(error), error.tag) from None
        raise
    response.timestamp = time.time_ns()
    return response


def _digest(request: Any) -> bytes:
    """Of all but its extensions."""
    bare = gnmi_pb2.SetRequest()
    bare.CopyFrom(request)
    bare.ClearField("extension")
    return hashlib.sha256(bare.SerializeToString(deterministic=True)).digest()


async def _read_edits(
    store: Datastore, request: Any, operations: Sequence[tuple[str, Any, Any]]
) -> list[Edit]:
    edits: list[Edit] = []
    large = request.ByteSize() > LARGE_MESSAGE_BYTES or (bool(request.delete) and store.holds_much(None))
    for start in range(0, len(operations), _OPERATIONS_PER_TURN):
        turn = operations[start : start + _OPERATIONS_PER_TURN]
        await compute(partial(_add_edits, edits, store, request.prefix, turn), large)
        await asyncio.sleep(0)
    return await compute(partial(united, store.schema, edits), large) if request.union_replace else edits


def _operations(request: Any) -> list[tuple[str, Any, Any]]:
    """Each one's name, path and update, in the order in which they apply."""
    plain = len(request.delete) + len(request.replace) + len(request.update)
    if plain + len(request.union_replace) > MAX_OPERATIONS:
        raise exhausted(f"a Set may hold at most {MAX_OPERATIONS} operations; send subtrees as JSON")
    if plain and request.union_replace:
        raise invalid("a Set with union_replace must hold no delete, replace or update")
    return [
        *(("DELETE", path, None) for path in request.delete),
        *(("UNION_REPLACE", update.path, update) for update in request.union_replace),
        *(("REPLACE", update.path, update) for update in request.replace),
        *(("UPDATE", update.path, update) for update in request.update),
    ]


def _add_edits(
    edits: list[Edit], store: Datastore, prefix: Any, operations: Sequence[tuple[str, Any, Any]]
) -> None:
    for operation, message, update in operations:
        path = join_messages(prefix, message)
        if update is None:
            edits += _deletes(store, path)
        else:
            edits.append(_write(store.schema, path, update, operation != "UPDATE"))
        if len(edits) > MAX_EDITS:
            raise exhausted(f"the wildcards match over {MAX_EDITS} nodes; delete whole subtrees")


async def _edit(
    store: Datastore, edits: Sequence[Edit], who: Writer, extensions: SetExtensions, digest: bytes | None
) -> None:
    options, step = extensions.options, extensions.step
    # With `persist`, the same id again adds to the pending commit, as in RFC 6241 §8.4.1. The standard
    # extension's commit cannot be amended.
    amends = store.pending is not None and store.pending.persist == options.persist
    await store.edit(
        DatastoreId.RUNNING,
        edits,
        who,
        test_only=options.validate_only,
        confirm=Confirm(step.rollback_s, step.id) if step else None,
        persist_id=options.persist if amends else None,
        since=options.since,
        request=digest,
    )


async def _settle(store: Datastore, who: Writer, extensions: SetExtensions) -> None:
    """A Set with no edits: it may claim an epoch, and act on the pending commit or set a mark."""
    match extensions.step:
        case ConfirmedCommit(token, "confirm"):
            await store.confirm(who, token)
        case ConfirmedCommit(token, "cancel"):
            await store.cancel_commit(who, token)
        case ConfirmedCommit(token, "set_rollback_duration", rollback_s):
            await store.restart_timer(who, token, rollback_s)
        case None if extensions.options.mark:
            await store.mark(extensions.options.mark, who)
        case None if who.epoch is not None:
            await store.claim_epoch(who)


async def _call(store: Datastore, request: YangCall, who: Writer, audit: AuditLog | None) -> None:
    if request.rpc not in store.rpcs:
        raise unimplemented(f"there is no operation {quoted(request.rpc)}")
    if who.epoch is not None:
        await store.claim_epoch(who)
    result = "ok"
    try:
        await store.call(
            request.rpc, from_json(store.schema.rpcs[request.rpc].input, request.input, state=True), who
        )
    except DataError as error:
        result = error.tag
        raise
    finally:
        if audit:
            audit.record(
                who.user, who.protocol, request.rpc.partition(":")[2], request.rpc, result, source_of(who)
            )


def _writable(schema: Schema, path: Path) -> Sequence[PathPattern]:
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
    return Edit(Op.REPLACE if replacing or node.kind is NodeKind.LEAF_LIST else Op.MERGE, steps, value)
