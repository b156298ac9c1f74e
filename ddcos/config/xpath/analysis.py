"""Which schema nodes an expression can read, worked out without data."""

from ddcos.config.schema.nodes import Node
from ddcos.config.xpath.cursor import named_children, passes
from ddcos.config.xpath.syntax import AxisStep, Expression, FuncCall, Location, OpChain, XPath

Reach = set[tuple[Node, int]]
"""Nodes, each with the least depth passed on the way: only instances under that ancestor can be reached."""

_READ_NO_TEXT = {"count", "not", "boolean", "name", "local-name", "namespace-uri"}


class Analysis:
    """`result` is what the expression can select, and `reads` all that can change its value."""

    def __init__(self, xpath: XPath, context: Node, expression: Expression | None = None) -> None:
        self.xpath = xpath
        self.current: Reach = {(context, context.depth)}
        self.root = context.schema.root
        self.reads: Reach = set()
        self.result = self._reach(xpath.root if expression is None else expression, self.current)

    def _read_text(self, reach: Reach) -> None:
        self.reads |= {(below, depth) for node, depth in reach for below in node.walk()}

    def _reach(self, expression: Expression, context: Reach) -> Reach:
        if isinstance(expression, Location):
            reach = {(self.root, 0)} if expression.absolute else context
            if expression.start is not None:
                reach = self._reach(expression.start, context)
            for predicate in expression.predicates:
                self._reach(predicate, reach)
            for move in expression.moves:
                reach = {step for node, depth in reach for step in self._move(node, depth, move)}
                self.reads |= reach
                for predicate in move.predicates:
                    self._reach(predicate, reach)
            return reach
        if isinstance(expression, OpChain):
            operands = [expression.first, *(operand for _, operand in expression.rest)]
            reach = set().union(*(self._reach(operand, context) for operand in operands))
            if expression.rest[0][0] == "|":
                return reach
            if expression.rest[0][0] not in ("and", "or"):
                self._read_text(reach)
        elif isinstance(expression, FuncCall):
            return self._call(expression, context)
        return set()

    def _call(self, call: FuncCall, context: Reach) -> Reach:
        if call.name == "current":
            return self.current
        if call.name in ("true", "false", "position", "last"):
            return set()
        reach = set().union(*(self._reach(a, context) for a in call.arguments)) if call.arguments else context
        if call.name not in _READ_NO_TEXT:
            self._read_text(reach)
        targets: Reach = set()
        for node, depth in reach if call.name == "deref" else ():
            for kind in node.type.branches() if hasattr(node, "type") else ():
                if kind.leafref is not None:
                    inner = Analysis(kind.leafref.xpath, node)
                    self.reads |= {(read, min(depth, least)) for read, least in inner.reads}
                    targets |= {(target, min(depth, least)) for target, least in inner.result}
                elif kind.base == "instance-identifier":
                    targets |= {(anything, 0) for anything in self.root.walk()}
        self.reads |= targets
        return targets

    def _move(self, node: Node, depth: int, move: AxisStep) -> Reach:
        axis = move.axis
        reach: Reach = {(node, depth)} if axis == "self" or axis.endswith("-or-self") else set()
        if axis == "child":
            reach = {(child, depth) for child in named_children(node, move, self.xpath.namespace)}
        elif axis.startswith("descendant"):
            reach |= {(below, depth) for below in node.walk() if below is not node}
        elif axis == "parent" or axis.startswith("ancestor"):
            above = [self.root, *node.lineage][:-1]
            reach |= {(a, min(depth, a.depth)) for a in (above[-1:] if axis == "parent" else above)}
        elif axis.endswith("-sibling") and node.parent is not None:
            reach = {(sibling, min(depth, node.depth - 1)) for sibling in node.parent.children.values()}
        elif axis in ("following", "preceding"):
            reach = {(anything, 0) for anything in self.root.walk()}
        if move.test == "text()":  # a leaf's text stands or falls with the leaf
            return {(found, least) for found, least in reach | {(node, depth)} if not found.children}
        return {(found, least) for found, least in reach if passes(found, move)}
