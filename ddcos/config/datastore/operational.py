"""The side of a datastore that stores nothing: state computed when it is read, RPCs and events."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.path_reader import parse_path
from ddcos.config.data.selection import Selection
from ddcos.config.data.tree import Path, Tree
from ddcos.config.data.views import add_defaults, cut, hide_secrets, merge, state_only
from ddcos.config.data.write_only import conceal_members
from ddcos.config.datastore.events import Content, DatastoreId, Event, Notification, StateChanged, Writer
from ddcos.config.datastore.offload import compute, is_large
from ddcos.config.schema.nodes import LIST, Schema
from ddcos.config.validation.whole import validate_input

log = logging.getLogger(__name__)

Provider = Callable[[Selection], Awaitable[Any]]
RpcHandler = Callable[[Tree, Writer], Awaitable[Tree | None]]
_Item = TypeVar("_Item")


def _enrol(register: dict[object, _Item], item: _Item) -> Callable[[], None]:
    token = object()
    register[token] = item

    def withdraw() -> None:
        register.pop(token, None)

    return withdraw


class Operational:
    def __init__(self, schema: Schema, running: Tree) -> None:
        self.schema = schema
        self.running = running
        self.candidate = running
        self.rpcs: dict[str, RpcHandler] = {}
        self._providers: dict[object, tuple[Path, Provider]] = {}
        self._listeners: dict[object, Callable[[Event], object]] = {}
        self._sizes: dict[str, tuple[Any, bool]] = {}

    def tree(self, target: DatastoreId) -> Tree:
        return self.running if target == DatastoreId.RUNNING else self.candidate

    def holds_much(self, paths: Iterable[Path] | None, target: DatastoreId = DatastoreId.RUNNING) -> bool:
        """Whether the configuration that these paths lead into is large enough to be read in a thread."""
        tree = self.tree(target)
        named = {path[0].name if path else None for path in ([()] if paths is None else paths)}
        for member in tree.keys() if None in named else tree.keys() & named:
            if member not in self._sizes or self._sizes[member][0] is not tree[member]:
                self._sizes[member] = tree[member], is_large([tree[member]])
            if self._sizes[member][1]:
                return True
        return False

    def listen(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Has `listener`, which must not block, told of every event until the result is called."""
        return _enrol(self._listeners, listener)

    def _tell(self, event: Event) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception:
                log.exception("a listener failed on a %s", type(event).__name__)

    def _path(self, path: Path | str) -> Path:
        return parse_path(self.schema, path) if isinstance(path, str) else path

    def state_changed(self, path: Path | str) -> None:
        if self._listeners:
            self._tell(StateChanged(self._path(path)))

    def notify(self, name: str, data: Tree) -> None:
        if name not in self.schema.notifications:
            raise KeyError(f"the schema has no notification {name}")
        self._tell(Notification(name, data, datetime.now(UTC)))

    def provide(self, path: Path | str, provider: Provider) -> Callable[[], None]:
        """Has `provider` asked for what is at `path` whenever a read needs it, until the result is called."""
        path = self._path(path)
        lineage = self.schema.node(path).lineage
        if any(node.kind is LIST for node in lineage[:-1]) or (path and path[-1].key is not None):
            raise ValueError("state is provided for a whole list or above it, not from inside one")
        return _enrol(self._providers, (path, provider))

    async def _state(self, wanted: Selection) -> Tree:
        state: Tree = {}
        for path, provider in list(self._providers.values()):
            if path and path[0].name not in wanted:
                continue
            below = wanted
            for step in path:
                below = below.child(step.name)
            value = await provider(below) if below else None
            if value is None or value == {}:
                continue
            for step in reversed(path):
                value = {step.name: value}
            state = merge(self.schema.root, state, value)
        return state

    async def read(
        self,
        paths: Iterable[Path] | None = None,
        content: Content = Content.ALL,
        target: DatastoreId = DatastoreId.RUNNING,
        defaults: bool = False,
        secrets: bool = True,
    ) -> Tree:
        """Configuration and state from the top, cut down to `paths`."""
        paths = None if paths is None else list(paths)
        root, wanted = self.schema.root, Selection.of(paths)
        state = {} if content == Content.CONFIG else await self._state(wanted)
        config = self.tree(target)
        state_alone = content == Content.STATE or (
            paths is not None and not any(self.schema.node(path).config for path in paths)
        )

        def view() -> Tree:
            if defaults:  # a `when` may look outside what is wanted, so the cut comes after
                tree = add_defaults(self.schema, merge(root, config, state), paths, content != Content.CONFIG)
                tree = cut(root, tree, wanted)
            else:
                asked = {} if state_alone else cut(root, config, wanted)
                tree = merge(root, asked, cut(root, state, wanted))
            if content == Content.STATE:
                tree = state_only(root, tree)
            return conceal_members(root, tree) if secrets else hide_secrets(root, tree)

        return await compute(view, self.holds_much(paths, target))

    def register_rpc(self, name: str, handler: RpcHandler) -> None:
        if name not in self.schema.rpcs:
            raise KeyError(f"the schema has no RPC {name}")
        self.rpcs[name] = handler

    async def call(self, name: str, input: Tree, who: Writer) -> Tree:
        if name not in self.rpcs:
            raise DataError(
                "operation-not-supported", f"there is no operation {quoted(name)}", type="protocol"
            )
        return (
            await self.rpcs[name](validate_input(self.schema.rpcs[name].input, input, self.running), who)
            or {}
        )
