"""The NETCONF driver: a locked candidate, validate, and a persistent confirmed commit (RFC 6241 §8.4)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from xml.sax.saxutils import escape

from lxml import etree

from ddcos.config import DataError, Node, NodeChange, NodeKind, Schema, Tree, changes_to_xml, from_xml, to_xml
from ddcos.netconf.names import BASE
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import (
    NAMED_ENTRIES,
    BoxError,
    BoxRefused,
    Driver,
    Timer,
    Unreachable,
    holds_secrets,
)

_CANDIDATE = "<target><candidate/></target>"


class NetconfDriver:
    """A box whose candidate holds another's edits cannot be locked. `detour` changes it, and they stay."""

    def __init__(
        self, southbound: Southbound, schema: Schema, epoch: Callable[[], int], detour: Driver
    ) -> None:
        self._southbound = southbound
        self._schema = schema
        self._epoch = epoch
        self._detour = detour
        self._detoured: set[str] = set()
        self._locks: dict[str, int] = {}
        """The boxes whose candidate is locked, each with the epoch then; a term's sessions end with it."""

    async def fence(self, box: str) -> None:
        # An empty filter selects nothing (RFC 6241 §6.4.2); the request only carries the epoch.
        await self._southbound.repeatable_rpc(box, _get_config(""), self._epoch())

    async def read(self, box: str, outline: Tree) -> Tree:
        request = _get_config(_subtree_filter(self._schema.root, [outline]))
        send = self._locked if self._has_lock(box) else self._southbound.repeatable_rpc
        data = (await send(box, request)).find(f"{{{BASE}}}data")
        try:
            return {} if data is None else from_xml(self._schema.root, data)
        except DataError as error:
            raise BoxRefused(
                box, f"its configuration does not fit this controller's models: {error}"
            ) from None

    def _has_lock(self, box: str) -> bool:
        return self._locks.get(box) == self._epoch()

    async def begin(self, box: str) -> None:
        await self.abandon(box)
        try:
            await self._southbound.repeatable_rpc(box, f"<lock>{_CANDIDATE}</lock>", self._epoch())
            self._locks[box] = self._epoch()
        except BoxRefused as error:
            if error.app_tag != "candidate-modified":
                raise
            await self._detour.begin(box)
            self._detoured.add(box)

    async def stage(self, box: str, changes: Sequence[NodeChange]) -> None:
        if not (self._has_lock(box) or box in self._detoured):
            await self.begin(box)
        if box in self._detoured:
            return await self._detour.stage(box, changes)
        config = changes_to_xml(self._schema, changes)
        await self._locked(box, f"<edit-config>{_CANDIDATE}<config>{config}</config></edit-config>")
        await self._locked(box, "<validate><source><candidate/></source></validate>")

    async def commit(self, box: str, timer: Timer | None) -> None:
        if box in self._detoured:
            self._detoured.remove(box)
            return await self._detour.commit(box, timer)
        terms = (
            f"<confirmed/><confirm-timeout>{timer.timeout_s}</confirm-timeout><persist>{timer.id}</persist>"
            if timer
            else ""
        )
        await self._locked(box, f"<commit>{terms}</commit>")
        await self.abandon(box)

    async def _locked(self, box: str, operation: str) -> etree._Element:
        """On a new session the lock and the staged changes would be gone, so none is opened."""
        try:
            if not self._southbound.has_session(box):
                raise Unreachable(box, "its NETCONF session ended in the middle of the change")
            return await self._southbound.rpc(box, operation, self._epoch())
        except BoxError:
            await self.abandon(box)
            raise

    async def abandon(self, box: str) -> None:
        self._detoured.discard(box)
        await self._detour.abandon(box)
        if self._locks.pop(box, None) is not None:
            try:
                # Unlocking discards what was not committed (RFC 6241 §8.3.5.2), as ending the session does.
                if self._southbound.has_session(box):
                    await self._southbound.rpc(box, f"<unlock>{_CANDIDATE}</unlock>")
            except BoxError:
                self._southbound.end_session(box)

    async def call(self, box: str, rpc: str, arguments: Tree) -> None:
        module, _, name = rpc.partition(":")
        body, namespace = (
            to_xml(self._schema.rpcs[rpc].input, arguments),
            self._schema.modules[module].namespace,
        )
        await self._southbound.repeatable_rpc(
            box, f'<{name} xmlns="{namespace}">{body}</{name}>', self._epoch()
        )

    async def confirm(self, box: str, timer_id: str) -> None:
        await self._settle(box, "commit", timer_id)

    async def cancel(self, box: str, timer_id: str) -> None:
        await self._settle(box, "cancel-commit", timer_id)

    async def _settle(self, box: str, operation: str, timer_id: str) -> None:
        request = f"<{operation}><persist-id>{timer_id}</persist-id></{operation}>"
        await self._southbound.repeatable_rpc(box, request, self._epoch())


def _get_config(subtree: str) -> str:
    return f'<get-config><source><running/></source><filter type="subtree">{subtree}</filter></get-config>'


def _subtree_filter(node: Node, trees: Sequence[Tree], named: Mapping[str, Any] | None = None) -> str:
    """Selects every member that any of the trees has. `named` gives the key values to match."""
    parts = []
    for member in dict.fromkeys(member for tree in trees for member in tree):
        child = node.children[member]
        values = [tree[member] for tree in trees if member in tree]
        if child.kind is NodeKind.CONTAINER:
            contents = [_subtree_filter(child, values)]
        elif child.kind is NodeKind.LIST:
            entries = [entry for value in values for entry in value.values()]
            prefixed = any(key.type.base == "identityref" for key in child.keys)
            if len(entries) > NAMED_ENTRIES or prefixed or holds_secrets(child):
                contents = [_subtree_filter(child, entries)]
            else:
                contents = [_subtree_filter(child, [entry], entry) for entry in entries]
        else:
            contents = [escape(child.type.text(named[member])) if named and child in node.keys else ""]
        parts += [f'<{child.name} xmlns="{child.namespace}">{text}</{child.name}>' for text in contents]
    return "".join(parts)
