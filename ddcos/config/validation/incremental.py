"""Validation of an edited tree that repeats only the checks which the changes can have broken."""

from collections.abc import Iterable, Iterator

from ddcos.config.data.changes import NodeChange, diff
from ddcos.config.data.editing import Edit, Op, apply_edits
from ddcos.config.data.tree import Key, Path, Segment, Tree, Value, get
from ddcos.config.schema.nodes import LIST, Node, Schema
from ddcos.config.validation.dependencies import Rule, dependencies_of
from ddcos.config.validation.value_index import ValueIndex, occurrences
from ddcos.config.validation.whole import Checker, validate
from ddcos.config.xpath.cursor import Cursor
from ddcos.config.xpath.evaluate import XPathDocument


def _affected(
    document: XPathDocument, changes: Iterable[NodeChange], rules: Iterable[Rule]
) -> Iterator[tuple[Rule, Node, Cursor]]:
    """Each rule that reads something changed, with every instance of its node's parent or, for a must or
    a reference, of the node itself."""
    schema = document.root.node.schema
    dependencies = dependencies_of(schema)
    scopes = {
        (rule, node, change.path[:depth]): None
        for change in changes
        for rule, node, depth in dependencies.affected_by(schema.node(change.path))
        if rule in rules
    }
    for rule, node, path in scopes:
        subject = node.parent if rule in (Rule.WHEN, Rule.UNIQUE) and node.parent else node
        scope = document.at(path[: subject.depth])
        for cursor in document.below(scope, subject) if scope else ():
            yield rule, node, cursor


def drop_disallowed(schema: Schema, old: Tree, new: Tree) -> tuple[Tree, list[NodeChange]]:
    """Deletes the nodes that an edit left alone but whose `when` it made false (RFC 7950 §8.3.2)."""
    while True:
        changes = diff(schema, old, new)
        document = XPathDocument(schema.root, new)
        doomed = []
        for _, node, parent in _affected(document, changes, [Rule.WHEN]):
            if node.member in parent.value and document.false_when(parent, node):
                path = (*parent.path, Segment(node.member))
                if get(old, path) is parent.value[node.member]:
                    doomed.append(Edit(Op.REMOVE, path))
        if not doomed:
            return new, changes
        new = apply_edits(schema, new, doomed)


class _Revalidation(Checker):
    def __init__(self, schema: Schema, tree: Tree, index: ValueIndex) -> None:
        super().__init__(schema, tree)
        self.index = index
        self._visited: set[Path] = set()
        self._touched_entries: dict[Path, dict[Key, None]] = {}

    def run(self, changes: list[NodeChange]) -> None:
        for change in changes:
            self._along(change)
        for path, keys in self._touched_entries.items():
            self._uniques(path, keys)
        for rule, node, cursor in _affected(self.document, changes, Rule):
            if rule is Rule.MUST:
                self.musts(cursor)
            elif rule is Rule.REFERENCE:
                self.reference(cursor)
            elif rule is Rule.WHEN:
                self.choices(cursor)
                self.member(cursor, node, deep=False)
            else:
                for leaves in node.uniques:
                    self.unique(self.document.instances(cursor, node), leaves)
        self._lost_targets(changes)

    def _along(self, change: NodeChange) -> None:
        """Checks the changed subtree whole, and the shape of each ancestor."""
        cursor = self.document.root
        for depth, (name, key) in enumerate(change.path, 1):
            node = cursor.node.children[name]
            is_last = depth == len(change.path)
            here = (*change.path[: depth - 1], Segment(name))
            if here not in self._visited:
                self._visited.add(here)
                if node.cases:
                    self.choices(cursor)
                    for sibling in (
                        n for case in node.cases[0][0].cases.values() for n in case if n.has_rules
                    ):
                        self.member(cursor, sibling, deep=False)
                if node.has_rules:
                    self.member(cursor, node, deep=is_last and key is None)
            value = get(cursor.value, (Segment(name, key),))
            if value is None or (is_last and key is None):
                return
            if key is not None and node.uniques:
                self._touched_entries.setdefault(here, {})[key] = None
            cursor = Cursor(node, value, cursor, key)
        self.subtree(cursor)

    def _uniques(self, path: Path, keys: dict[Key, None]) -> None:
        """Compares the touched entries with each other, and with those that had one of their values."""
        parent = self.document.at(path[:-1])
        assert parent is not None  # it holds the touched entries
        node = parent.node.children[path[-1].name]
        entries = parent.value[node.member]
        for leaves in node.uniques:
            suspects = dict(keys)
            for key in keys:
                values = self.unique_values(Cursor(node, entries[key], parent, key), leaves)
                if values is None:
                    continue
                pairs = zip(leaves, values, strict=True)
                places = [self.index.find(leaf, value) for leaf, value in pairs if value != leaf.default]
                if not places or len(entries) <= min(map(len, places)):
                    suspects = dict.fromkeys(entries)
                    break
                for place in min(places, key=len):
                    if place[: node.depth - 1] == path[:-1] and place[node.depth - 1].key in entries:
                        suspects[place[node.depth - 1].key or ()] = None
            self.unique((Cursor(node, entries[key], parent, key) for key in reversed(suspects)), leaves)

    def _lost_targets(self, changes: list[NodeChange]) -> None:
        dependencies = dependencies_of(self.schema)
        lost = {
            (referrer, value): None
            for change in changes
            for target in dependencies.targets_in(self.schema.node(change.path))
            for _, value in occurrences(target, change.path, change.old)
            for referrer in dependencies.referrers[target]
        }
        for referrer, value in lost:
            for path in self.index.find(referrer, value):
                if cursor := self.document.at(path):
                    self.reference(cursor)

    def known_target(self, scope: Cursor, target: Node, value: Value) -> bool:
        if not any(node.kind is LIST for node in target.lineage[scope.node.depth :]):
            return False
        within, tree = scope.path, self.document.root.value
        places = self.index.find(target, value)
        return any(place[: len(within)] == within and get(tree, place) == value for place in places)


class Validator:
    """Follows one valid tree from version to version, and judges proposed next ones."""

    def __init__(self, schema: Schema, tree: Tree, known_valid: bool = True) -> None:
        self.schema = schema
        self._index = ValueIndex(tree)
        self._known_valid = known_valid

    def check(self, new: Tree, changes: list[NodeChange]) -> None:
        """Raises DataError unless `new`, which `changes` made from the current tree, is valid."""
        if self._known_valid:
            _Revalidation(self.schema, new, self._index).run(changes)
        else:
            validate(self.schema, new)

    def advance(self, new: Tree, changes: list[NodeChange], known_valid: bool = True) -> None:
        self._index.advance(new, changes)
        self._known_valid = known_valid
