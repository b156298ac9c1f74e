"""The `<config>` of an edit-config to edits (RFC 6241 §7.2)."""

from typing import Any, cast

from lxml import etree

from ddcos.base.wording import quoted
from ddcos.config.codec.parsing import Element
from ddcos.config.codec.xml_reader import (
    child_node,
    entry_key,
    from_xml,
    leaf_value,
    read_members,
    refuse_text,
)
from ddcos.config.codec.xml_text import DEFAULT_NAMESPACE, NETCONF_NAMESPACE, YANG_NAMESPACE
from ddcos.config.data.editing import Edit, Op
from ddcos.config.data.errors import DataError
from ddcos.config.data.path_reader import parse_key
from ddcos.config.data.refusals import refusal
from ddcos.config.data.tree import Key, Path, Segment, same, trail_of
from ddcos.config.schema.nodes import CONTAINER, LEAF, LEAF_LIST, LIST, Node, Schema

_OPERATION = f"{{{NETCONF_NAMESPACE}}}operation"
_IS_DEFAULT = f"{{{DEFAULT_NAMESPACE}}}default"
_INSERT, _KEY, _VALUE = (f"{{{YANG_NAMESPACE}}}{name}" for name in ("insert", "key", "value"))
# Many hand-written requests leave the operation attribute in no namespace; ignoring it would merge a delete.
_KNOWN_ATTRIBUTES = {_OPERATION, "operation", _IS_DEFAULT, _INSERT, _KEY, _VALUE}
_WITH_ATTRIBUTES = etree.XPath("descendant::*[@*]")


class _EditReader:
    """A subtree with no attributes is one edit; any other is taken apart."""

    def __init__(self, config: Element, errors: list[DataError] | None) -> None:
        self.errors = errors
        self.edits: list[Edit] = []
        self.marked: set[Element] = set()
        for element in cast(list[Element], _WITH_ATTRIBUTES(config)):
            holder: Element | None = element
            while holder is not None and holder not in self.marked:
                self.marked.add(holder)
                holder = holder.getparent()

    def children(self, node: Node, element: Element, path: Path, op: Op, cleared_at: int | None) -> None:
        """`cleared_at` is where in `edits` an ancestor was replaced, which has removed all that was here."""
        refuse_text(node, element, trail := trail_of(path))
        given: list[Node] = []
        for item in element:
            try:
                child = child_node(node, item, trail, state=False)
                if self.member(child, item, path, op, cleared_at) and child.rivals and child not in given:
                    if any(other.member in child.rivals for other in given):
                        message = f"{child.name} and another case of its choice are both given; keep one"
                        raise refusal(node, path, "bad-element", message, bad_element=child.name)
                    given.append(child)
            except DataError as error:
                if self.errors is None:
                    raise
                self.errors.append(error)

    def member(
        self, node: Node, element: Element, parent: Path, inherited: Op, cleared_at: int | None
    ) -> bool:
        """Adds the element's edits, and tells whether they set it."""
        above = trail_of(parent)
        key = entry_key(node, element, above) if node.kind is LIST else None
        key = (leaf_value(node, element, above),) if node.kind is LEAF_LIST else key
        path = (*parent, Segment(node.member, key))
        op = self.operation(node, element, path) or inherited
        if node.is_key:
            if op in (Op.DELETE, Op.REMOVE):
                raise self.bad_attribute(
                    node, path, "operation", "a key goes only with its entry; delete that"
                )
            return False
        if cleared_at is not None and op in (Op.DELETE, Op.CREATE):
            # Whether it exists is asked of the configuration as it was before the replacement.
            self.edits.insert(
                cleared_at, Edit(op, path, None if op is Op.DELETE else self.bare(node, element, path))
            )
            op = Op.REMOVE if op is Op.DELETE else Op.REPLACE
        if op in (Op.DELETE, Op.REMOVE):
            self.edits.append(Edit(op, path))
            return False
        insert, anchor = self.position(node, element, path)
        if node.kind is LEAF or node.kind is LEAF_LIST:
            value = leaf_value(node, element, above)
            if self.resets(node, element, path, value):
                self.edits += [Edit(op, path, value), Edit(Op.REMOVE, path)] if op is not Op.NONE else []
            elif op is not Op.NONE:
                self.edits.append(Edit(op, path, value, insert, anchor))
        elif op is not Op.NONE and self.errors is None and not any(item in self.marked for item in element):
            members = read_members(node, element, (above, node.member, key), False)
            self.edits.append(Edit(op, path, members, insert, anchor))
        else:
            if op is Op.REPLACE and cleared_at is None:
                cleared_at = len(self.edits)
            self.edits.append(Edit(op, path, self.bare(node, element, path), insert, anchor))
            self.children(node, element, path, Op.NONE if op is Op.NONE else Op.MERGE, cleared_at)
        return op is not Op.NONE

    def bare(self, node: Node, element: Element, path: Path) -> Any:
        if node.kind is CONTAINER or node.kind is LIST:
            return {leaf.member: value for leaf, value in zip(node.keys, path[-1].key or (), strict=True)}
        return leaf_value(node, element, trail_of(path[:-1]))

    def bad_attribute(
        self, node: Node, path: Path, name: str, message: str, tag: str = "bad-attribute"
    ) -> DataError:
        return refusal(node, path, tag, message, bad_attribute=name, bad_element=node.name)

    def operation(self, node: Node, element: Element, path: Path) -> Op | None:
        for attribute in map(str, element.attrib):
            if attribute not in _KNOWN_ATTRIBUTES:
                name = attribute.rpartition("}")[2]
                message = (
                    f"the attribute {quoted(attribute)} means nothing here; check its name and namespace"
                )
                raise self.bad_attribute(node, path, name, message, "unknown-attribute")
        given = element.get(_OPERATION, element.get("operation"))
        if given is not None and given not in ("merge", "replace", "create", "delete", "remove"):
            message = f"{quoted(given)} is no operation; use merge, replace, create, delete or remove"
            raise self.bad_attribute(node, path, "operation", message)
        return None if given is None else Op(given)

    def resets(self, node: Node, element: Element, path: Path, value: Any) -> bool:
        """RFC 6243 §4.5.2: a value tagged as the default returns the leaf to its default."""
        tagged = element.get(_IS_DEFAULT, "false")
        if tagged not in ("true", "1", "false", "0"):
            raise self.bad_attribute(node, path, "default", "the default attribute must be true or false")
        defaults = (node.default or ()) if node.kind is LEAF_LIST else (node.default,)
        if tagged in ("true", "1") and not any(same(value, default) for default in defaults):
            raise refusal(node, path, "invalid-value", "the value is tagged as the default, but is not")
        return tagged in ("true", "1")

    def position(self, node: Node, element: Element, path: Path) -> tuple[str | None, Key | None]:
        insert = element.get(_INSERT)
        if insert is None:
            return None, None
        if not node.user_ordered or insert not in ("first", "last", "before", "after"):
            message = "insert is first, last, before or after, and only in lists that are ordered by the user"
            raise self.bad_attribute(node, path, "insert", message)
        if insert in ("first", "last"):
            return insert, None
        name = "key" if node.kind is LIST else "value"
        text = element.get(_KEY if node.kind is LIST else _VALUE)
        if text is None:
            raise self.bad_attribute(
                node, path, name, f"insert {insert} needs yang:{name}", "missing-attribute"
            )
        try:
            if node.kind is LIST:
                return insert, parse_key(node, path, text, element.nsmap)
            return insert, (node.type.parse(text, element.nsmap),)
        except (ValueError, DataError) as error:
            raise self.bad_attribute(node, path, name, getattr(error, "message", str(error))) from None


def edits_from_xml(
    schema: Schema, config: Element, default: Op = Op.MERGE, errors: list[DataError] | None = None
) -> list[Edit]:
    """The edits in a `<config>`. With `errors`, what cannot be read is listed there and left out."""
    reader = _EditReader(config, errors)
    default = Op(default)
    if default is not Op.NONE and errors is None and not reader.marked:
        return [Edit(default, (), from_xml(schema.root, config))]
    if default is Op.REPLACE:
        reader.edits.append(Edit(Op.REPLACE, (), {}))
        reader.children(schema.root, config, (), Op.MERGE, cleared_at=0)
    else:
        reader.children(schema.root, config, (), default, cleared_at=None)
    return reader.edits
