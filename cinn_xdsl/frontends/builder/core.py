"""Constants, casts, broadcasts, elementwise ops, and what the symbols must satisfy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, ExprLike, maximum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import index_numbers_of
from cinn_xdsl.dialects.sizes import check_array
from cinn_xdsl.frontends.builder.axes import Shape, as_shape, describe

Operand: TypeAlias = "SSAValue | float | np.generic"
"""A value, or a number that takes the dtype and shape of the values beside it."""


def shape_of(value: SSAValue) -> Shape:
    return hlir.type_of(value).shape


def dtype_of(value: SSAValue) -> DType:
    return hlir.type_of(value).dtype


def splat_of(value: SSAValue) -> Any | None:
    """The NumPy scalar at every position of `value`, if it is such a constant."""
    return value.owner.splat if isinstance(value.owner, hlir.ConstantOp) else None


class CoreBuilder:
    def __init__(self, insert: Callable[[Operation], object], location: LocationAttr | None = None) -> None:
        self.inserter = insert
        self.location = location
        self.ranges = Ranges()
        """What is known of the symbols, from the requirements so far."""
        self._required: set[Expr] = set()
        self._inserted = 0

    def insert(self, op: Operation) -> None:
        self._inserted += 1
        limits.OPS.check(self._inserted)
        for number in index_numbers_of(op):
            if not -(2**63) <= number < 2**63:
                # If the cause is the size of a result, that says more.
                for type in op.result_types:
                    check_array(type)
                raise CinnValueError(f"{number} does not fit in the 64 bits of an index")
        if self.location is not None:
            op.location = self.location
        self.inserter(op)

    @contextmanager
    def diverted(self, insert: Callable[[Operation], object], counts: Mapping[str, Expr]) -> Iterator[None]:
        """Build the body of a loop with these variables. What is required there is forgotten afterwards."""
        outside = self.inserter, self.ranges, self._required
        self.inserter, self.ranges, self._required = (
            insert,
            self.ranges.loops(counts.items()),
            {*self._required},
        )
        try:
            yield
        finally:
            self.inserter, self.ranges, self._required = outside

    def emit(self, op: hlir.PureOp) -> SSAValue:
        limits.RANK.check(op.type.rank)
        self.insert(op)
        return op.results[0]

    def require(self, conditions: Iterable[Expr], message: str, error: str = "ValueError") -> None:
        """Raise unless every condition is >= 0: now if that is known, and otherwise at each call."""
        open_: list[Expr] = []
        for condition in conditions:
            if condition not in self._required and (known := self.ranges.decide(condition)) is not True:
                if known is False:
                    raise hlir.RequireOp([], error, message).failure.error()
                open_.append(condition)
        if open_:
            self.insert(hlir.RequireOp(open_, error, message))
            self._required.update(open_)
            self.ranges = self.ranges.assuming(open_)

    def check(
        self, value: SSAValue, condition: SSAValue, message: str, error: str = "ValueError"
    ) -> SSAValue:
        """`value`, but a call that needs it raises that error where the condition is false."""
        return self.emit(hlir.CheckOp(value, self.broadcast(condition, shape_of(value)), error, message))

    def agree(self, a: Expr, b: Expr, message: str) -> Expr:
        """The simpler of two extents that must be equal."""
        if a == b:
            return a
        if a.symbols and b.symbols and a.symbols != b.symbols and self.ranges.simplify(a - b) != 0:
            raise CinnValueError(message, hint=f"if {a} and {b} are always equal, give them one name")
        self.require([a - b, b - a], message)
        return min(a, b, key=lambda extent: (len(extent.symbols), len(str(extent))))

    def constant(self, values: Any, dtype: DType, shape: Sequence[ExprLike] | None = None) -> SSAValue:
        """The elements of an array or a `Weight`, or one number at every position of `shape`."""
        type = hlir.TensorType.of(dtype, np.shape(values) if shape is None else shape)
        return self.emit(hlir.ConstantOp(values, type))

    def iota(self, extent: ExprLike) -> SSAValue:
        return self.emit(hlir.IotaOp(extent))

    def extent(self, value: ExprLike, dtype: DType = DType.i64) -> SSAValue:
        """An expression over the symbols, as a value of rank 0."""
        value = Expr.of(value)
        return self.cast(
            self.emit(hlir.ExtentOp(value)) if value.const is None else self.constant(value.const, DType.i64),
            dtype,
        )

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        if dtype_of(value) is dtype:
            return value
        op = hlir.CastOp(value, dtype)
        if (splat := splat_of(value)) is None:
            return self.emit(op)
        op.drop_all_references()
        with np.errstate(all="ignore"):
            return self.constant(op.reference([np.asarray(splat)], {}), dtype, shape_of(value))

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        """NumPy's rule, except that a symbolic extent stretches only if it is at most 1."""
        result = [ONE] * max(map(len, shapes), default=0)
        for shape in shapes:
            for axis, extent in enumerate(shape, len(result) - len(shape)):
                if self._stretches(result[axis], extent):
                    result[axis] = extent
                elif extent != result[axis] and not self._stretches(extent, result[axis]):
                    message = f"cannot broadcast the shapes {' and '.join(map(describe, shapes))} together"
                    result[axis] = self.agree(result[axis], extent, message)
        return tuple(result)

    def broadcast(self, value: SSAValue, shape: Sequence[ExprLike]) -> SSAValue:
        old, new = shape_of(value), as_shape(shape)
        if old == new:
            return value
        facing = new[len(new) - len(old) :]
        if len(old) > len(new) or any(a not in (ONE, b) for a, b in zip(old, facing)):
            message = f"cannot broadcast the shape {describe(old)} to {describe(new)}"
            if len(old) > len(new):
                raise CinnValueError(message)
            value = self._fill_stretching_axes(value, facing, message)
            value = self.conform(
                value, [a if a == ONE else b for a, b in zip(shape_of(value), facing)], message
            )
        if (splat := splat_of(value)) is not None:
            return self.constant(splat, dtype_of(value), new)
        return value if shape_of(value) == new else self.emit(hlir.BroadcastOp(value, new))

    def _stretches(self, extent: Expr, to: Expr) -> bool:
        """An extent of 1 does, and so does that of `x[:1]`, which is 1 unless `x` is empty."""
        if extent.const is not None:
            return extent == ONE
        return self.ranges.holds(1 - extent) and not self.ranges.holds(1 - to)

    def _fill_stretching_axes(self, value: SSAValue, shape: Sequence[Expr], message: str) -> SSAValue:
        """Pad each axis that stretches to an extent of 1. It may be empty only where that of `shape` is."""
        old = shape_of(value)
        missing = [1 - a if self._stretches(a, b) else ZERO for a, b in zip(old, shape)]
        if all(count == ZERO for count in missing):
            return value
        self.require([maximum(-count, -b) for count, b in zip(missing, shape)], message)
        return self.emit(hlir.PadOp(value, self.constant(0, dtype_of(value)), [ZERO] * len(old), missing))

    def conform(self, value: SSAValue, shape: Sequence[Expr], message: str) -> SSAValue:
        """`value` with its extents spelled as in `shape`, which they must equal."""
        if (old := shape_of(value)) == tuple(shape):
            return value
        if len(old) != len(shape):
            raise CinnValueError(message)
        for a, b in zip(old, shape):
            self.agree(a, b, message)
        return self.emit(hlir.SliceOp(value, [0] * len(old), [1] * len(old), shape))

    def apply(self, op: type[hlir.ElementwiseOp], *operands: Operand) -> SSAValue:
        """An elementwise op on its operands, broadcast together."""
        values = [operand for operand in operands if isinstance(operand, SSAValue)]
        shape = self.broadcast_shapes(*map(shape_of, values))
        dtype = next(dtype_of(v) for v in operands[op.data_operand() :] if isinstance(v, SSAValue))
        spread = (
            self.broadcast(operand, shape)
            if isinstance(operand, SSAValue)
            else self.constant(operand, dtype, shape)
            for operand in operands
        )
        return self.emit(op(*spread))

    def select(self, condition: SSAValue, if_true: Operand, if_false: Operand) -> SSAValue:
        """NumPy's `where`. At least one of the two choices is a value."""
        return self.apply(hlir.SelectOp, condition, if_true, if_false)
