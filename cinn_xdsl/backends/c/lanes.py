"""Vectors as ISO C has them: an operation is a loop over the lanes, and a variable is an array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from cinn_xdsl.backends.c.indices import Indices
from cinn_xdsl.backends.c.library import TYPES
from cinn_xdsl.backends.c.scalars import CEmitter
from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Node
from cinn_xdsl.backends.elements.emitter import Value, Values
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr


@dataclass(frozen=True)
class Access:
    buffer: Node
    dtype: DType
    """Of an element as memory holds it."""
    lanes: int
    offset: Expr
    conditions: Sequence[Expr] = ()


class Lanes:
    """What a kernel does with its values, besides elementwise operations. A scalar has one lane."""

    def __init__(self, scalar: CEmitter, indices: Indices) -> None:
        self.scalar, self.body, self.indices = scalar, scalar.body, indices

    def nodes(self, x: Value) -> Sequence[Node]:
        return [x.handle]

    def to_lanes(self, x: Value) -> Value:
        """As a scalar value whose text depends on `lane`."""
        return x

    def splat(self, x: Value, lanes: int) -> Value:
        x.handle.pinned |= lanes > 1
        return x

    def index(self, value: Expr, dtype: DType, lanes: int) -> Value:
        if value.const is not None:
            return self.scalar.constant(value.const, dtype)
        return Value(self.scalar, DType.i64, self.body.add(self.indices.of(value, lanes))).to(dtype)

    def holds(self, conditions: Sequence[Expr], lanes: int) -> Value:
        return Value(self.scalar, DType.bool, self.body.add(self.indices.holds(conditions, lanes)))

    def element(self, access: Access) -> Node:
        offset = self.indices.of(access.offset, access.lanes)
        return Node(TYPES[access.dtype], syntax.subscript, [access.buffer, offset])

    def load(self, access: Access) -> Value:
        """It reads memory where it is used, unless the caller pins it."""
        node = self.element(access)
        if access.conditions:
            zero = self.scalar.constant(0, access.dtype).handle
            test = self.indices.holds(access.conditions, access.lanes)
            node = Node(node.type_name, syntax.conditional, [test, node, zero])
        return Value(self.scalar, access.dtype, self.body.add(node))

    def store(self, access: Access, x: Value, streaming: Sequence[Expr] | None) -> None:
        """It may bypass the caches where the conditions in `streaming` hold."""
        self.only_if(access.conditions, access.lanes, "{} = {}", self.element(access), x.handle)

    def only_if(self, conditions: Sequence[Expr], lanes: int, template: str, *operands: Node) -> None:
        if conditions:
            template, operands = f"if ({{}}) {template}", (self.indices.holds(conditions, lanes), *operands)
        self.body.statement(template, *operands, lanes=lanes)

    def check(self, valid: Value, conditions: Sequence[Expr], lanes: int, report: str) -> None:
        tests = [self.indices.holds(conditions, lanes)] * bool(conditions) + [(~valid).handle]
        failed = Node("bool", lambda *texts: reduce(partial(syntax.infix, "&&"), texts), tests)
        self.body.statement(f"if ({{}}) {report}", failed, lanes=lanes)

    def pick(self, sources: Values, lanes: int, picks: Sequence[int]) -> Value:
        """Some lanes of vectors that have `lanes` each, and are laid end to end."""
        name = TYPES[sources[0].dtype]
        used = dict.fromkeys(sources[pick // lanes].handle for pick in picks)
        arrays = {node: self._array(node, lanes) for node in used}
        places = ((arrays[sources[pick // lanes].handle], self._text(pick % lanes)) for pick in picks)
        elements = Node(name, syntax.braces, [Node(name, syntax.subscript, place) for place in places])
        return self._lanes_in(self.body.declare(name, elements, len(picks)), sources[0].dtype, len(picks))

    def halves(self, x: Value, lanes: int) -> tuple[Value, Value]:
        array, half = self._array(x.handle, lanes), lanes // 2
        return self._lanes_in(array, x.dtype, half), self._lanes_in(array, x.dtype, half, half)

    def declare(self, first: Value, lanes: int) -> Value:
        """A variable, for `assign`."""
        name = TYPES[first.dtype]
        if lanes == 1:
            return Value(self.scalar, first.dtype, self.body.declare(name, first.handle))
        return self._lanes_in(self._array(first.handle, lanes), first.dtype, lanes)

    def assign(self, variables: Values, values: Values, lanes: int) -> None:
        nodes = [value.handle for value in values]
        if len(nodes) > 1:
            # No value may see what an earlier one was assigned.
            nodes = [self.body.add(Node(node.type_name, str, [node], pinned=True)) for node in nodes]
        for variable, node in zip(variables, nodes):
            self.body.statement("{} = {}", variable.handle, node, lanes=lanes)

    def _array(self, node: Node, lanes: int) -> Node:
        array = self.body.declare(node.type_name, None, lanes)
        self.body.statement("{}[lane] = {}", array, node, lanes=lanes)
        return array

    def _lanes_in(self, array: Node, dtype: DType, lanes: int, start: int = 0) -> Value:
        index = self._text(start if lanes == 1 else f"lane + {start}" if start else "lane", lanes)
        return Value(self.scalar, dtype, Node(TYPES[dtype], syntax.subscript, [array, index]))

    def _text(self, index: object, lanes: int = 1) -> Node:
        return self.body.leaf("", str(index), lanes)
