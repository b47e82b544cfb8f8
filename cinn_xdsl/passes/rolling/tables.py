"""Constants that differ from one iteration to the next, such as `t * dt`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder

# A larger constant may be a product's, which later passes fold and pack only while it is one of its own.
_MOST_ELEMENTS = 64

_Op = TypeVar("_Op", bound=Operation)


class _Table(NamedTuple):
    variables: tuple[str, ...]
    elements: NDArray[Any]
    """It has an axis for each variable, and then one for the constant's elements."""


def constant_of(value: SSAValue) -> hlir.ConstantOp | None:
    return value.owner if type(value.owner) is hlir.ConstantOp else None


def builder_before(op: Operation) -> Builder:
    return Builder(lambda new: Rewriter.insert_op(new, InsertPoint.before(op)), op.location)


class Tables:
    """Until `look_up`, an `hlir.constant` stands for each table. So an inner loop can add an axis to it."""

    def __init__(self) -> None:
        self._tables: dict[Operation, _Table] = {}

    def key(self, op: hlir.ConstantOp) -> Hashable:
        """Equal for equal constants of one type."""
        table = self._tables.get(op)
        return op.elements.data if table is None else (table.variables, table.elements.tobytes())

    def can_stack(self, a: hlir.ConstantOp, b: hlir.ConstantOp, user: Operation) -> bool:
        is_small = max(a.elements.count, b.elements.count) <= _MOST_ELEMENTS
        is_data = is_small or isinstance(user, hlir.ElementwiseOp)
        return (is_data and not a.elements.weight and not b.elements.weight) or self.key(a) == self.key(b)

    def copy(self, op: _Op) -> _Op:
        copied = op.clone()
        pairs = zip(op.walk(), copied.walk())
        self._tables.update((new, self._tables[old]) for old, new in pairs if old in self._tables)
        return copied

    def stack(self, ops: Sequence[hlir.ConstantOp], variable: str) -> hlir.ConstantOp:
        """A constant that is each of `ops` in turn, as `variable` counts up."""
        first = self.key(ops[0])
        if all(self.key(op) == first for op in ops):
            return self.copy(ops[0])
        tables = [self._tables.get(op) or _Table((), op.elements.array) for op in ops]
        outer = tuple(dict.fromkeys(name for table in tables for name in table.variables))
        rows = [_over(outer, table) for table in tables]
        shape = np.broadcast_shapes(*{row.shape for row in rows})
        rows = [row if row.shape == shape else np.broadcast_to(row, shape) for row in rows]
        stacked = ops[0].clone()
        self._tables[stacked] = _Table((*outer, variable), np.stack(rows, -2))
        return stacked

    def look_up(self) -> None:
        """Replace each stand-in by a row of its table."""
        for op, (variables, elements) in self._tables.items():
            if op.parent is None:
                continue
            type, b = hlir.type_of(op.results[0]), builder_before(op)
            width, starts = elements.shape[-1], [*map(Expr.of, variables), ZERO]
            table = b.constant(elements, type.dtype)
            row = b.emit(hlir.SliceOp(table, starts, [1] * len(starts), [1] * len(variables) + [width]))
            value = b.broadcast(b.reshape(row, () if width == 1 else type.shape), type.shape)
            Rewriter.replace_op(op, [], [value])


def _over(variables: Sequence[str], table: _Table) -> NDArray[Any]:
    """Its elements with an axis for each of `variables`, which include its own."""
    if table.variables == variables:
        return table.elements
    own = [*table.variables, *(name for name in variables if name not in table.variables)]
    added = tuple(range(len(table.variables), len(own)))
    return np.expand_dims(table.elements, added).transpose(*map(own.index, variables), -1)
