"""The gRPC driver: gNMI Set with the commit-confirmed extension, and master arbitration for the epoch."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import msgspec
from grpc import StatusCode

from ddcos.config import (
    DataError,
    NodeChange,
    NodeKind,
    Path,
    Schema,
    Tree,
    to_json,
)
from ddcos.gnmi import path as wire
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.extension import CommitOptions, YangCall
from ddcos_controller.southbound.connections import STALE_EPOCH, Southbound, closing_as_error
from ddcos_controller.southbound.driver import BoxError, BoxRefused, StaleEpoch, Timer, Unreachable
from ddcos_controller.southbound.gnmi_reads import assemble, reach, reads_for

_T = TypeVar("_T")
_Edits = dict[str, Any]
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
        root = self._schema.root
        reads = reads_for(root, outline)
        values = await self._call(box, partial(_get, [self._path(each.path) for each in reads]))
        try:
            return assemble(self._schema, reads, values)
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
        merged: dict[str, Any] = {}
        for change in changes:
            node = self._schema.node(change.path)
            if change.new is None:
                edits["delete"].append(self._path(change.path))
            elif node.kind is NodeKind.LEAF_LIST:
                edits["replace"].append((self._path(change.path), to_json(node, change.new)))
            elif node.kind is NodeKind.LEAF:
                reach(self._schema, merged, change.path[:-1])[1][node.member] = change.new
            else:
                # A subtree is merged, so that what the intent does not manage inside it survives.
                reach(self._schema, merged, change.path)[1].update(change.new)
        if merged:  # as one document, which costs a box far less than a path for each
            document = to_json(self._schema.root, merged)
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

    async def call(self, box: str, rpc: str, arguments: Tree) -> None:
        document = to_json(self._schema.rpcs[rpc].input, arguments)
        await self._set(box, CommitOptions(call=YangCall(rpc, document)), {})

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


async def _get(paths: Sequence[wire.Path], client: GnmiClient) -> list[Any]:
    """The configuration at each path, or None. One missing path fails a whole Get (gNMI §3.3.4)."""
    if len(paths) > 1:
        try:
            return list((await client.get_all(paths, data_type="config")).values())
        except GnmiError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
    return [await client.get(path, data_type="config") for path in paths]
