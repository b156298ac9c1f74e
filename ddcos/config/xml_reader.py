"""XML to trees (RFC 7950 §7), and the `<config>` of an edit-config to edits (RFC 6241 §7.2)."""

from typing import Any

from ddcos.config.editing import Edit, Op
from ddcos.config.errors import DataError
from ddcos.config.json_codec import missing_key, not_configuration, repeated
from ddcos.config.parsing import Element
from ddcos.config.paths import bad_value, parse_key, path_of, refusal, unknown_member
from ddcos.config.schema import ANYDATA, CONTAINER, LEAF, LEAF_LIST, LIST, Node, Schema
from ddcos.config.tree import Key, Path, Step, Tree, same
from ddcos.wording import quoted

NETCONF_NAMESPACE = "urn:ietf:params:xml:ns:netconf:base:1.0"
YANG_NAMESPACE = "urn:ietf:params:xml:ns:yang:1"
DEFAULT_NAMESPACE = "urn:ietf:params:xml:ns:netconf:default:1.0"

_OPERATION = f"{{{NETCONF_NAMESPACE}}}operation"
_IS_DEFAULT = f"{{{DEFAULT_NAMESPACE}}}default"
_INSERT, _KEY, _VALUE = (f"{{{YANG_NAMESPACE}}}{name}" for name in ("insert", "key", "value"))
# Many hand-written requests leave the operation attribute in no namespace; ignoring it would merge a delete.
_KNOWN_ATTRIBUTES = {_OPERATION, "operation", _IS_DEFAULT, _INSERT, _KEY, _VALUE}


def _child(parent: Node, element: Element, path: Path, state: bool) -> Node:
    tag = str(element.tag)
    node = parent.xml_children.get(tag)
    if node is None:
        namespace, _, name = tag.lstrip("{").rpartition("}")
        # What is written with no namespace inherits the envelope's, or has none.
        node = parent.child(name) if namespace in ("", NETCONF_NAMESPACE) else None
        if node is None and namespace not in (*parent.schema.by_namespace, "", NETCONF_NAMESPACE):
            message = f"no module has the namespace {quoted(namespace)} of {quoted(name)}"
            raise refusal(
                parent, path, "unknown-namespace", message, bad_element=name, bad_namespace=namespace
            )
        if node is None:
            raise unknown_member(parent, path, name)
    if not (node.config or state):
        raise not_configuration(node, (*path, Step(node.member)))
    return node


def _leaf(node: Node, element: Element, parent: Path) -> Any:
    if len(element):
        raise unknown_member(node, (*parent, Step(node.member)), str(element[0].tag).rpartition("}")[2])
    kind, text = node.type, element.text or ""
    if kind.base != "string" and kind.base != "union":
        text = text.strip()
    try:
        return kind.parse(text, element.nsmap if kind.needs_prefixes else None)
    except ValueError as error:
        raise bad_value(node, (*parent, Step(node.member)), error) from None


def _key(node: Node, element: Element, parent: Path) -> Key:
    key = []
    path = (*parent, Step(node.member))
    for leaf in node.keys:
        for child in element:
            if node.xml_children.get(child.tag) is leaf or child.tag in (
                leaf.name,
                f"{{{NETCONF_NAMESPACE}}}{leaf.name}",
            ):
                key.append(_leaf(leaf, child, path))
                break
        else:
            raise missing_key(leaf, path)
    return tuple(key)


def _refuse_text(node: Node, element: Element, path: Path) -> None:
    if element.text and not element.text.isspace():
        message = f"{node.name or 'the data'} holds elements, not text"
        raise refusal(node, path, "bad-element", message, bad_element=node.name or "config")


def _members(node: Node, element: Element, path: Path, state: bool) -> dict[str, Any]:
    _refuse_text(node, element, path)
    tree: dict[str, Any] = {}
    leaf_lists = []
    for item in element:
        child = node.xml_children.get(item.tag)
        if child is None or not child.config:
            child = _child(node, item, path, state)
        member, kind = child.member, child.kind
        if kind is LIST:
            entries = tree.setdefault(member, {})
            key = _key(child, item, path) if child.keys else (len(entries),)
            entry_path = (*path, Step(member, key))
            if key in entries:
                raise repeated(child, entry_path)
            entries[key] = _members(child, item, entry_path, state)
        elif kind is LEAF_LIST:
            if member not in tree:
                leaf_lists.append(child)
            tree.setdefault(member, []).append(_leaf(child, item, path))
        elif member in tree:
            raise repeated(child, (*path, Step(member)))
        elif kind is LEAF:
            tree[member] = _leaf(child, item, path)
        elif kind is ANYDATA:
            tree[member] = item
        elif (inner := _members(child, item, (*path, Step(member)), state)) or child.presence:
            tree[member] = inner
    for child in leaf_lists:
        items = tree[child.member] = tuple(tree[child.member])
        if child.config and len(set(items)) < len(items):
            at = (*path, Step(child.member))
            raise refusal(child, at, "bad-element", "a value is given twice", bad_element=child.name)
    return tree


def from_xml(node: Node, element: Element, state: bool = False) -> Tree:
    """The members of `node`, read from the children of `element`."""
    return _members(node, element, path_of(node), state or not node.config)


class _EditReader:
    """A subtree with no attributes is one edit; any other is taken apart."""

    def __init__(self, config: Element, errors: list[DataError] | None) -> None:
        self.errors = errors
        self.edits: list[Edit] = []
        self.marked: set[Element] = set()
        for element in config.iterdescendants():
            holder: Element | None = element if element.attrib else None
            while holder is not None and holder not in self.marked:
                self.marked.add(holder)
                holder = holder.getparent()

    def children(self, node: Node, element: Element, path: Path, op: Op, cleared_at: int | None) -> None:
        """`cleared_at` is where in `edits` an ancestor was replaced, which has removed all that was here."""
        _refuse_text(node, element, path)
        given: list[Node] = []
        for item in element:
            try:
                child = _child(node, item, path, state=False)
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
        key = _key(node, element, parent) if node.kind is LIST else None
        key = (_leaf(node, element, parent),) if node.kind is LEAF_LIST else key
        path = (*parent, Step(node.member, key))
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
            value = _leaf(node, element, parent)
            if self.resets(node, element, path, value):
                self.edits += [Edit(op, path, value), Edit(Op.REMOVE, path)] if op is not Op.NONE else []
            elif op is not Op.NONE:
                self.edits.append(Edit(op, path, value, insert, anchor))
        elif op is not Op.NONE and self.errors is None and not any(item in self.marked for item in element):
            self.edits.append(Edit(op, path, _members(node, element, path, False), insert, anchor))
        else:
            if op is Op.REPLACE and cleared_at is None:
                cleared_at = len(self.edits)
            self.edits.append(Edit(op, path, self.bare(node, element, path), insert, anchor))
            self.children(node, element, path, Op.NONE if op is Op.NONE else Op.MERGE, cleared_at)
        return op is not Op.NONE

    def bare(self, node: Node, element: Element, path: Path) -> Any:
        if node.kind is CONTAINER or node.kind is LIST:
            return {leaf.member: value for leaf, value in zip(node.keys, path[-1].key or (), strict=True)}
        return _leaf(node, element, path[:-1])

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
