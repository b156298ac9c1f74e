"""The gRPC driver: gNMI Set with the commit extension, and master arbitration for the epoch."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec
from grpc import StatusCode

from ddcos.config import Change, DataError, Kind, Path, Schema, Tree, from_json, to_json
from ddcos.gnmi import path as wire
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.extension import CommitOptions
from ddcos_controller.southbound.connections import STALE_EPOCH, Southbound, closing_as_error
from ddcos_controller.southbound.driver import BoxRefused, Outranked, Timer, Unreachable

_T = TypeVar("_T")
_Edits = dict[str, list[Any]]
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
                raise Outranked(box) from None
            raise (Unreachable if error.code in _NO_ANSWER else BoxRefused)(box, str(error)) from None

    async def fence(self, box: str) -> None:
        await self._set(box, None, {})

    async def read(self, box: str, outline: Tree) -> Tree:
        async def get(client: GnmiClient) -> dict[str, Any]:
            return {member: await client.get(_top(member), data_type="config") for member in outline}

        found = await self._call(box, get)
        try:
            return dict(from_json(self._schema.root, {name: part for name, part in found.items() if part}))
        except DataError as error:
            raise BoxRefused(
                box, f"its configuration does not fit this controller's models: {error}"
            ) from None

    async def stage(self, box: str, changes: Sequence[Change]) -> None:
        edits: _Edits = {"delete": [], "replace": [], "update": []}
        for change in changes:
            path, node = self._path(change.path), self._schema.node(change.path)
            if change.new is None:
                edits["delete"].append(path)
                continue
            value = to_json(
                node, change.new, entry=node.kind is Kind.LIST and change.path[-1].key is not None
            )
            # A subtree is merged, so that what the intent does not manage inside it survives.
            verb = "replace" if node.kind is Kind.LEAF_LIST else "update"
            edits[verb].append((path, msgspec.Raw(msgspec.json.encode(value))))
        await self._set(box, CommitOptions(validate_only=True), edits)
        self._staged[box] = edits

    async def commit(self, box: str, timer: Timer | None) -> None:
        options = CommitOptions(confirm_timeout_s=timer.timeout_s, persist=timer.id) if timer else None
        await self._set(box, options, self._staged.pop(box))

    async def abandon(self, box: str) -> None:
        self._staged.pop(box, None)

    async def confirm(self, box: str, timer_id: str) -> None:
        await self._set(box, CommitOptions(confirm=timer_id), {})

    async def cancel(self, box: str, timer_id: str) -> None:
        await self._set(box, CommitOptions(cancel=timer_id), {})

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


def _top(member: str) -> wire.Path:
    return wire.Path([wire.Elem(member)], "rfc7951")
