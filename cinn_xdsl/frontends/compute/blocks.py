"""Writes the scalar ops of one block.

Each node runs once, whichever branch of a `where` wants it, so shared expressions never multiply. A load
that may be out of range is masked by its own bounds, and `proofs` has shown that such a value is not used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.frontends.compute import nodes
from cinn_xdsl.frontends.compute.nodes import Node, Variable


def located(op: Operation, place: Place | None) -> Any:
    if place is not None:
        op.location = location_of(place)
    return op


@dataclass(frozen=True)
class Folded:
    """A reduction that has run. A position counts from `start`, and is -1 unless `found` holds."""

    node: Node
    buffer: SSAValue
    start: Expr
    found: Sequence[Expr]
    first: SSAValue | None
    """Where a mask leaves gaps, holds the least position that it allows, or the greatest i64."""


@dataclass(frozen=True)
class Scope:
    """What the loops around a statement give it."""

    ranges: Ranges
    positions: Mapping[str, Expr] = field(default_factory=dict)
    """Each variable, in terms of the loops'."""
    folded: dict[str, Folded] = field(default_factory=dict)

    def expr(self, value: Expr) -> Expr:
        return self.ranges.simplify(value.substitute(self.positions))

    def unproved(self, conditions: Sequence[Expr]) -> list[Expr]:
        return [condition for condition in dict.fromkeys(conditions) if not self.ranges.holds(condition)]

    def inside(self, variable: Variable, op: sched.ForOp) -> Scope:
        """A reduction may reuse the axis of one around it, and so hides what was folded at that axis."""
        return replace(
            self,
            ranges=self.ranges.loops([(op.var, op.extent)]),
            positions={**self.positions, variable: op.origin + op.var},
            folded={key: each for key, each in self.folded.items() if variable not in each.node.free},
        )


class BlockBuilder:
    def __init__(self, scope: Scope, buffers: Mapping[int, SSAValue], variables: Names) -> None:
        self.scope, self.buffers, self.variables = scope, buffers, variables
        self.ops: list[Operation] = []
        self.values: dict[str, SSAValue] = {}
        self.masks: dict[str, dict[Expr, None]] = {}
        """The conditions without which a value is made from a masked load, and so is not to be checked."""
        self.place: Place | None = None

    def finish(self, label: str, write: Operation, place: Place | None) -> sched.BlockOp:
        block: sched.BlockOp = located(sched.BlockOp(label, [*self.ops, located(write, place)]), place)
        return block

    def add(self, op: Operation) -> Any:
        self.ops.append(located(op, self.place))
        return op.results[0] if op.results else None

    def evaluate(self, root: Node) -> SSAValue:
        for node in nodes.in_order([root], self._inputs, lambda node: node.key):
            if node.key not in self.values:
                self.place = node.place
                sources = node.operands[:1] if nodes.is_where(node) else self._inputs(node)
                self.masks[node.key] = {c: None for source in sources for c in self.masks[source.key]}
                self.values[node.key] = self._emit(node)
        return self.values[root.key]

    def _inputs(self, node: Node) -> Sequence[Node]:
        if isinstance(node, nodes.Load):
            return [position for position in node.operands if not isinstance(position, nodes.Index)]
        return node.operands if isinstance(node, nodes.Apply | nodes.Cast | nodes.Check) else ()

    def _emit(self, node: Node) -> Any:
        operands = [self.values[operand.key] for operand in self._inputs(node)]
        match node:
            case nodes.Constant():
                return self._constant(node.value, node.dtype)
            case nodes.Index():
                return self._index(self.scope.expr(node.expr))
            case nodes.Holds():
                return self._holds(self.scope.unproved([self.scope.expr(c) for c in node.exprs]))
            case nodes.Apply():
                return self.add(scalars.apply(node.function, node.variant, operands))
            case nodes.Cast():
                return self.add(loop.CastOp(operands[0], node.operands[0].dtype, node.dtype))
            case nodes.Check():
                self.add(loop.CheckOp(operands[1], list(self.masks[node.key]), node.error, node.message))
                return operands[0]
            case nodes.Load():
                return self._load(node)
        return self._read(self.scope.folded[node.key])

    def _constant(self, value: Any, dtype: DType = DType.i64) -> Any:
        return self.add(scalars.constant(value, dtype))

    def _index(self, value: Expr) -> Any:
        return self.add(loop.IndexOp(value)) if value.const is None else self._constant(value.const)

    def _holds(self, conditions: Sequence[Expr]) -> Any:
        return self.add(loop.HoldsOp(conditions)) if conditions else self._constant(True, DType.bool)

    def _load(self, node: nodes.Load) -> Any:
        index: list[Expr] = []
        conditions: list[Expr] = []
        for position, extent in zip(node.operands, node.array.shape):
            if isinstance(position, nodes.Index):
                index.append(self.scope.expr(position.expr))
                conditions += index[-1], extent - 1 - index[-1]
            else:
                index.append(self._gathered(self.values[position.key], extent))
                conditions.append(extent - 1)
        conditions = self.scope.unproved(conditions)
        self.masks[node.key].update(dict.fromkeys(conditions))
        if any(self.scope.ranges.holds(-condition - 1) for condition in conditions):
            return self._constant(0, node.dtype)
        return self.add(sched.LoadOp(self.buffers[node.array.serial], index, conditions))

    def _gathered(self, position: SSAValue, extent: Expr) -> Expr:
        valid = self.add(scalars.apply("less", DType.u64, [position, self._index(extent)]))
        safe = self.add(scalars.apply("where", DType.i64, [valid, position, self._constant(0)]))
        name = self.variables.fresh("at")
        self.add(loop.LetOp(name, safe))
        return Expr.of(name)

    def _read(self, folded: Folded) -> Any:
        value = self.add(sched.LoadOp(folded.buffer, []))
        if (stored := loop.buffer_of(folded.buffer).dtype) is not folded.node.dtype:
            value = self.add(loop.CastOp(value, stored, folded.node.dtype))
        if folded.start != 0:
            value = self.add(scalars.apply("add", DType.i64, [value, self._index(folded.start)]))
        if folded.first is not None:
            value = self.add(
                scalars.apply("maximum", DType.i64, [value, self.add(sched.LoadOp(folded.first, []))])
            )
            is_found = self.add(scalars.apply("less", DType.i64, [value, self._constant(2**63 - 1)]))
            value = self.add(scalars.apply("where", DType.i64, [is_found, value, self._constant(-1)]))
        elif folded.found:
            operands = [self._holds(folded.found), value, self._constant(-1)]
            value = self.add(scalars.apply("where", DType.i64, operands))
        return value
