"""The compiled schema: what the rest of the layer knows of YANG modules. Shared, and fixed once loaded."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ddcos.base.wording import quoted
from ddcos.config.data.errors import DataError
from ddcos.config.data.tree import Entries, Key, Path, Tree, natural_order

if TYPE_CHECKING:
    from ddcos.config.schema.types import Type
    from ddcos.config.xpath.syntax import XPath


class NodeKind(enum.Enum):
    CONTAINER = "container"
    LIST = "list"
    LEAF = "leaf"
    LEAF_LIST = "leaf-list"
    ANYDATA = "anydata"


# Looking a member up on an Enum is slow, and every walk of a tree asks for these.
CONTAINER, LIST, LEAF, LEAF_LIST, ANYDATA = NodeKind


@dataclass(frozen=True, slots=True)
class Module:
    """A module or submodule, as the YANG library and get-schema describe it."""

    name: str
    revision: str
    namespace: str
    prefix: str
    implemented: bool
    yang_version: str
    organization: str
    features: tuple[str, ...]
    deviations: tuple[str, ...]
    submodules: tuple[Module, ...]
    source: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Must:
    xpath: XPath
    message: str | None
    app_tag: str | None


@dataclass(frozen=True, slots=True)
class When:
    """`on_parent`: it came from a uses, augment, choice or case, whose context is the parent data node."""

    xpath: XPath
    on_parent: bool


@dataclass(eq=False, slots=True)
class Choice:
    """`within` is the cases around it; `cases` has every data node under each case, nested ones too."""

    name: str
    mandatory: bool
    default: str | None
    whens: tuple[When, ...]
    within: tuple[tuple[Choice, str], ...]
    cases: dict[str, list[Node]] = field(default_factory=dict)
    case_of: dict[str, str] = field(default_factory=dict)
    """The same, by member."""

    def chosen(self, members: Tree) -> list[str]:
        """The cases that have data in `members`."""
        found = {*map(self.case_of.get, members)}
        return [case for case in self.cases if case in found]


class Node:
    """A data node. Choices and cases are flattened into `cases` and the parent's `choices`."""

    schema: Schema
    type: Type
    input: Node
    output: Node

    def __init__(self, kind: NodeKind, name: str, module: str, namespace: str, parent: Node | None) -> None:
        self.kind = kind
        self.name = name
        self.module = module
        self.namespace = namespace
        self.parent = parent
        self.qualified = f"{module}:{name}"
        self.member: str = name if parent is not None and parent.module == module else self.qualified
        self.lineage: tuple[Node, ...] = () if parent is None else (*parent.lineage, self)
        self.depth = len(self.lineage)
        self.position = 0
        self.children: dict[str, Node] = {}
        self.xml_children: dict[str, Node] = {}
        self.spellings: dict[str, Node] = {}
        self.keys: tuple[Node, ...] = ()
        self.is_key = False
        self.config = True
        self.presence = False
        self.user_ordered = False
        self.default: Any = None
        self.units: str | None = None
        self.mandatory = False
        self.min_elements = 0
        self.max_elements: int | None = None
        self.musts: tuple[Must, ...] = ()
        self.whens: tuple[When, ...] = ()
        self.uniques: tuple[tuple[Node, ...], ...] = ()
        self.choices: list[Choice] = []
        self.cases: tuple[tuple[Choice, str], ...] = ()
        self.rivals: tuple[str, ...] = ()  # the members of the other cases of its choices
        self.deny_read = False
        self.deny_write = False
        # Summaries of the subtree, by which walks skip what cannot concern them.
        self.implicit = False  # exists without being set: a default, or a container without presence
        self.has_defaults = False
        self.has_secrets = False
        self.has_state = False
        self.has_rules = False
        self.ruled: tuple[Node, ...] = ()

    def child(self, name: str) -> Node | None:
        """The child called `module:name`, or just `name` where that is unambiguous."""
        return self.spellings.get(name)

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for child in self.children.values():
            yield from child.walk()

    def ordered_keys(self, entries: Entries) -> Iterable[Key]:
        """The order in which this list's entries are always shown."""
        return entries if self.user_ordered or len(entries) < 2 else sorted(entries, key=natural_order)

    def __repr__(self) -> str:
        return "/" + "/".join(node.member for node in self.lineage)


class Schema:
    """A set of modules compiled together."""

    def __init__(self, modules: dict[str, Module], content_id: str) -> None:
        self.modules = modules
        self.content_id = content_id
        self.by_namespace = {module.namespace: module for module in modules.values()}
        self.root = Node(CONTAINER, "", "", "", None)
        self.root.schema = self
        self.rpcs: dict[str, Node] = {}
        self.notifications: dict[str, Node] = {}
        self.identities: dict[str, frozenset[str]] = {}  # each with all that it derives from
        self.xml_prefixes: dict[str, str] = {}
        for module in modules.values():
            prefix = module.prefix
            while prefix in self.xml_prefixes.values() or prefix in ("nc", "wd", "yang", "xml"):
                prefix += "_"
            self.xml_prefixes[module.name] = prefix

    def below(self, node: Node, member: str) -> Node | None:
        """The child that a path's step names; at the top, also an RPC's input or a notification."""
        child = node.children.get(member)
        if child is None and node is self.root:
            return self.rpcs[member].input if member in self.rpcs else self.notifications.get(member)
        return child

    def node(self, path: Path) -> Node:
        node = self.root
        for depth, (name, _) in enumerate(path):
            child = self.below(node, name)
            if child is None:
                message = f"the schema has no {quoted(name)} here"
                raise DataError("unknown-element", message, path=path[:depth], info={"bad-element": name})
            node = child
        return node
