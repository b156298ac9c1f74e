"""Turns pyang's expanded statements into schema Nodes, and refuses what the layer cannot enforce."""

from collections import Counter

from ddcos.config.schema.compile_types import TypeCompiler, error_texts
from ddcos.config.schema.nodes import (
    ANYDATA,
    CONTAINER,
    LEAF,
    LEAF_LIST,
    Choice,
    Must,
    Node,
    NodeKind,
    Schema,
    When,
)
from ddcos.config.schema.sources import Statement, YangSources, argument, unusable

_Cases = tuple[tuple[Choice, str], ...]
_NACM = "ietf-netconf-acm"


class _NodeCompiler:
    def __init__(self, sources: YangSources) -> None:
        self.sources = sources
        self.schema = sources.schema()
        self.leaves: dict[Node, Statement] = {}
        self.tops = [self.schema.root]

    def included(self, statement: Statement) -> bool:
        augment = getattr(statement, "i_augment", None)
        return (
            statement.i_module.i_modulename in self.sources.implemented
            and self.sources.enabled(statement)
            and (augment is None or self.sources.enabled(augment))
        )

    def whens(self, statement: Statement) -> tuple[When, ...]:
        namespace = self.sources.namespace(statement.i_module.i_modulename)
        augment = getattr(statement, "i_augment", None)
        found = [(when, True) for when in (augment.search("when") if augment else ())]
        for when in statement.search("when"):
            inherited = getattr(when, "i_origin", None) == "uses"
            found.append((when, inherited or statement.keyword in ("choice", "case")))
        return tuple(When(self.sources.xpath(when, namespace), on_parent) for when, on_parent in found)

    def add(
        self, parent: Node, statement: Statement, cases: _Cases = (), whens: tuple[When, ...] = ()
    ) -> None:
        if not self.included(statement):
            return
        keyword = statement.keyword
        if keyword == "choice":
            whens += self.whens(statement)
            mandatory = argument(statement, "mandatory") == "true" and statement.i_config is not False
            choice = Choice(statement.arg, mandatory, argument(statement, "default"), whens, cases)
            parent.choices.append(choice)
            for case in filter(self.included, statement.i_children):
                choice.cases[case.arg] = []
                is_case = case.keyword == "case"
                for child in case.i_children if is_case else [case]:
                    self.add(parent, child, (*cases, (choice, case.arg)), whens + self.whens(case) * is_case)
        elif keyword == "action" or (keyword == "notification" and parent.parent is not None):
            raise unusable(statement, "not supported inside data; remove it with `deviate not-supported`")
        elif keyword == "notification":
            node = self.node(parent, statement, statement.arg)
            self.schema.notifications[node.member] = node
            self.tops.append(node)
        elif keyword == "rpc":
            rpc = self.blank(parent, statement, CONTAINER, statement.arg)
            sides = {side.keyword: side for side in statement.i_children}
            # XPath sees parameters as children of the operation (RFC 7950 §6.4.1), so both take its name.
            rpc.input, rpc.output = (self.node(parent, sides[s], statement.arg) for s in ("input", "output"))
            self.schema.rpcs[rpc.member] = rpc
            self.tops += [rpc.input, rpc.output]
        else:
            node = self.node(parent, statement, statement.arg)
            node.cases, node.whens = cases, whens + self.whens(statement)
            parent.children[node.member] = node
            for choice, case in cases:
                choice.cases[case].append(node)
                choice.case_of[node.member] = case

    def blank(self, parent: Node, statement: Statement, kind: NodeKind, name: str) -> Node:
        module = statement.i_module.i_modulename
        node = Node(kind, name, module, self.sources.namespace(module), parent)
        node.schema = self.schema
        node.config = parent.config and getattr(statement, "i_config", None) is not False
        marks, holder = set[object](), statement
        while holder is statement or holder.keyword in ("choice", "case"):
            marks |= {mark.keyword for mark in holder.substmts}
            holder = holder.parent
        node.deny_read = parent.deny_read or (_NACM, "default-deny-all") in marks
        node.deny_write = parent.deny_write or node.deny_read or (_NACM, "default-deny-write") in marks
        if ("ietf-yang-schema-mount", "mount-point") in marks:
            raise unusable(statement, "schema mount is not supported")
        return node

    def node(self, parent: Node, statement: Statement, name: str) -> Node:
        kinds = {kind.value: kind for kind in NodeKind} | {"anyxml": ANYDATA}
        node = self.blank(parent, statement, kinds.get(statement.keyword, CONTAINER), name)
        if node.kind is ANYDATA and getattr(statement, "i_config", None):
            raise unusable(statement, "not supported in configuration, since it could not be validated")
        node.presence = statement.search_one("presence") is not None
        node.user_ordered = argument(statement, "ordered-by") == "user"
        node.mandatory = argument(statement, "mandatory") == "true"
        node.min_elements = int(argument(statement, "min-elements") or 0)
        most = argument(statement, "max-elements")
        node.max_elements = None if most in (None, "unbounded") else int(str(most))
        node.musts = tuple(
            Must(self.sources.xpath(must, node.namespace), *error_texts(must))
            for must in statement.search("must")
        )
        if node.kind in (LEAF, LEAF_LIST):
            self.leaves[node] = statement
        for child in getattr(statement, "i_children", ()):
            self.add(node, child)
        names = [key.rpartition(":")[2] for key in (argument(statement, "key") or "").split()]
        node.keys = tuple(node.children[key] for key in names)
        for key in node.keys:
            key.is_key = True
        node.children = {key.member: key for key in node.keys} | node.children
        self.index_children(node)
        uniques = (self.unique(node, unique) for unique in statement.search("unique"))
        node.uniques = tuple(filter(None, uniques))
        return node

    def unique(self, node: Node, statement: Statement) -> tuple[Node, ...]:
        """Its leaves; none if a feature removed one, since then no entry has them all."""
        leaves = []
        for path in statement.arg.split():
            wanted = [step.rpartition(":")[2] for step in path.split("/")]
            for leaf in node.walk():
                spelt = [
                    name
                    for step in leaf.lineage[node.depth :]
                    for name in (*(n for choice, case in step.cases for n in (choice.name, case)), step.name)
                ]
                if spelt == wanted:
                    leaves.append(leaf)
                    break
            else:
                return ()
        return tuple(leaves)

    def index_children(self, node: Node) -> None:
        children = list(node.children.values())
        uses = Counter(child.name for child in children)
        node.spellings = {child.name: child for child in children if uses[child.name] == 1}
        for position, child in enumerate(children):
            child.position = position
            node.xml_children[f"{{{child.namespace}}}{child.name}"] = child
            node.spellings[child.qualified] = node.spellings[child.member] = child
            child.rivals = tuple(
                rival.member
                for choice, own in child.cases
                for case, rivals in choice.cases.items()
                if case != own
                for rival in rivals
            )


def _summarise(node: Node) -> None:
    children = node.children.values()
    for child in children:
        _summarise(child)
    node.implicit = node.default is not None or (node.kind is CONTAINER and not node.presence)
    node.has_defaults = node.default is not None or any(child.has_defaults for child in children)
    node.has_secrets = node.deny_read or any(child.has_secrets for child in children)
    node.has_state = not node.config or any(child.has_state for child in children)
    node.ruled = tuple(child for child in children if child.has_rules)
    node.has_rules = node.config and bool(
        node.ruled
        or node.choices
        or node.musts
        or node.whens
        or node.uniques
        or (node.mandatory and not node.is_key)
        or node.min_elements
        or node.max_elements is not None
        or (hasattr(node, "type") and node.type.requires_instance)
    )


def compile_schema(sources: YangSources) -> Schema:
    compiler = _NodeCompiler(sources)
    for name in sorted(set(sources.implemented)):
        for statement in sources.modules[name].i_children:
            compiler.add(compiler.schema.root, statement)
    compiler.index_children(compiler.schema.root)
    types = TypeCompiler(sources, compiler.leaves)
    # Keys first: a default that is an instance-identifier needs their types.
    for leaf in sorted(compiler.leaves, key=lambda leaf: not leaf.is_key):
        types.complete(leaf)
    for top in compiler.tops:
        _summarise(top)
    return compiler.schema
