"""The gRPC driver: gNMI Set with the commit-confirmed extension, and master arbitration for the epoch."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec
from grpc import StatusCode

from ddcos.config import (
    DataError,
    Edit,
    Node,
    NodeChange,
    NodeKind,
    Op,
    Path,
    Schema,
    Tree,
    apply_edits,
    from_json,
    to_json,
)
from ddcos.gnmi import path as wire
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.extension import CommitOptions
from ddcos_controller.southbound.connections import STALE_EPOCH, Southbound, closing_as_error
from ddcos_controller.southbound.driver import BoxError, BoxRefused, StaleEpoch, Timer, Unreachable

_T = TypeVar("_T")
_Edits = dict[str, Any]
_Members = dict[Node, "_Members"]
_NO_ANSWER = (
    StatusCode.UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.UNAUTHENTICATED,
    StatusCode.CANCELLED,
)


class GnmiDriver:
    def __init__(self, southbound: Southbound, schema: Schema, epoch: Callable[[], int]) -> None:
        self._southbound = southbound
        self._schema = schema
        self._epoch = epoch
        self._staged: dict[str, _Edits] = {}
        self._marks: dict[str, str | None] = {}

    async def _call(self, box: str, call: Callable[[GnmiClient], Awaitable[_T]]) -> _T:
        try:
            try:
                with closing_as_error():
                    return await call(self._southbound.gnmi(box))
            except GnmiError as error:
                if error.code is not StatusCode.UNAVAILABLE:
                    raise
            # The shared channel may be backing off from a box that has since returned. Repeating is
            # safe: a second commit under a pending timer changes nothing more, or is refused.
            async with self._southbound.new_gnmi(box) as client:
                return await call(client)
        except GnmiError as error:
            if error.app_tag == STALE_EPOCH:
                raise StaleEpoch(box, str(error)) from None
            raise (Unreachable if error.code in _NO_ANSWER else BoxRefused)(box, str(error)) from None

    async def fence(self, box: str) -> None:
        await self._set(box, None, {})

    async def read(self, box: str, outline: Tree) -> Tree:
        async def get(client: GnmiClient) -> dict[str, Any]:
            return {member: await client.get(_top(member), data_type="config") for member in outline}

        found = {name: part for name, part in (await self._call(box, get)).items() if part}
        root = self._schema.root
        try:
            return dict(from_json(root, _pruned(root, found, _members(root, [outline]))))
        except DataError as error:
            raise BoxRefused(
                box, f"its configuration does not fit this controller's models: {error}"
            ) from None

    async def begin(self, box: str) -> None:
        mark, epoch = secrets.token_hex(8), self._epoch()

        async def send(client: GnmiClient) -> str | None:
            try:
                await client.set(commit=CommitOptions(mark=mark), election_id=epoch)
            except GnmiError as error:
                if error.code is not StatusCode.INVALID_ARGUMENT:
                    raise
                return None  # a box of gNMI 0.8 keeps no marks
            return mark

        self._marks[box] = await self._call(box, send)

    async def stage(self, box: str, changes: Sequence[NodeChange]) -> None:
        if box not in self._marks:
            await self.begin(box)
        edits: _Edits = {"delete": [], "replace": [], "update": []}
        merges = []
        for change in changes:
            node = self._schema.node(change.path)
            if change.new is None:
                edits["delete"].append(self._path(change.path))
            elif node.kind is NodeKind.LEAF_LIST:
                edits["replace"].append((self._path(change.path), to_json(node, change.new)))
            else:
                # A subtree is merged, so that what the intent does not manage inside it survives.
                merges.append(Edit(Op.MERGE, change.path, change.new))
        if merges:  # as one document, which costs a box far less than a path for each
            document = to_json(self._schema.root, apply_edits(self._schema, {}, merges))
            edits["update"].append((self._path(()), msgspec.Raw(msgspec.json.encode(document))))
        try:
            await self._set(box, CommitOptions(validate_only=True, since=self._marks[box]), edits)
        except BoxError:
            await self.abandon(box)
            raise
        self._staged[box] = edits

    async def commit(self, box: str, timer: Timer | None) -> None:
        since, edits = self._marks.pop(box), self._staged.pop(box)
        if timer is None:
            await self._set(box, CommitOptions(since=since), edits)
        else:
            own = CommitOptions(confirm_timeout_s=timer.timeout_s, persist=timer.id, since=since)
            await self._step(box, own, edits)

    async def abandon(self, box: str) -> None:
        self._staged.pop(box, None)
        self._marks.pop(box, None)

    async def confirm(self, box: str, timer_id: str) -> None:
        await self._step(box, CommitOptions(confirm=timer_id), {})

    async def cancel(self, box: str, timer_id: str) -> None:
        await self._step(box, CommitOptions(cancel=timer_id), {})

    async def _step(self, box: str, own: CommitOptions, edits: _Edits) -> None:
        """A step of a confirmed commit, in the standard extension; where that cannot serve, in our own."""
        epoch = self._epoch()
        since = CommitOptions(since=own.since) if own.since else None

        async def send(client: GnmiClient) -> None:
            try:
                await client.set(**edits, commit=since, confirmed=own.step, election_id=epoch)
            except GnmiError as error:
                # A box of gNMI 0.8 lacks the extension. And if the pending commit is this very one, whose
                # reply was lost, only our own extension may repeat it.
                if error.code is not StatusCode.UNIMPLEMENTED and error.app_tag != "confirm-pending":
                    raise
                await client.set(**edits, commit=own, election_id=epoch)

        await self._call(box, send)

    async def _set(self, box: str, options: CommitOptions | None, edits: _Edits) -> None:
        epoch = self._epoch()
        await self._call(box, lambda client: client.set(**edits, commit=options, election_id=epoch))

    def _path(self, path: Path) -> wire.Path:
        node, elems = self._schema.root, []
        for step in path:
            node = node.children[step.name]
            keys = [
                (key.name, key.type.text(value))
                for key, value in zip(node.keys, step.key or (), strict=False)
            ]
            elems.append(wire.Elem(step.name, tuple(sorted(keys))))
        return wire.Path(elems, "rfc7951")


def _members(node: Node, trees: Sequence[Tree]) -> _Members:
    """Every member that any of the trees has, and likewise below each."""
    members: _Members = {}
    for member in {member for tree in trees for member in tree}:
        child, values = node.children[member], [tree[member] for tree in trees if member in tree]
        if child.kind is NodeKind.LIST:
            values = [entry for value in values for entry in value.values()]
        members[child] = _members(child, values) if child.children else {}
    return members


def _pruned(node: Node, value: Any, members: _Members) -> Any:
    """A node's JSON with only those members, so that the rest need not be parsed."""
    if members and isinstance(value, list):
        return [_pruned(node, entry, members) for entry in value]
    if not members or not isinstance(value, dict):
        return value
    return {
        name: _pruned(child, inner, members[child])
        for name, inner in value.items()
        if (child := node.spellings.get(name)) in members and child
    }


def _top(member: str) -> wire.Path:
    return wire.Path([wire.Elem(member)], "rfc7951")
