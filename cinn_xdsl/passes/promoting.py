"""The builder that passes use. It is the front ends' builder, with NumPy's rules for dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir, loop, scalars
from cinn_xdsl.dialects.loop.values import FUNCTIONS
from cinn_xdsl.frontends import builder
from cinn_xdsl.frontends.builder import Operand, dtype_of
from cinn_xdsl.frontends.builder.axes import Axes
from cinn_xdsl.passes.base import Rewriter


class Builder(builder.Builder):
    """Makes hlir ops, and hands each to `insert`. Operands broadcast and promote as in NumPy."""

    def apply(self, op: type[hlir.ElementwiseOp], *operands: Operand) -> SSAValue:
        """An elementwise op or an activation. A Python number takes its dtype from the other operands."""
        if not isinstance(op, type) or not issubclass(op, hlir.ElementwiseOp | hlir.ActivationOp):
            raise CinnTypeError(f"apply takes a class of elementwise op, such as hlir.AddOp, not {op!r}")
        if len(operands) != (count := len(op.get_irdl_definition().operands)):
            raise CinnTypeError(f"{op.name} takes {count} operands, but got {len(operands)}")
        given = list(map(self._operand, operands))
        if issubclass(op, hlir.ActivationOp):
            like = hlir.AbsOp if "i" in op.KINDS else hlir.ExpOp
            return self.emit(op(self._in(given[0], _dtypes_for(like, given)[0])))
        return super().apply(op, *map(self._in, given, _dtypes_for(op, given)))

    def reduce(
        self, op: type[hlir.ReduceOp], value: SSAValue, axes: Axes = None, *, keepdims: bool = False
    ) -> SSAValue:
        """Sums and products of integers have 64 bits."""
        if op in (hlir.SumOp, hlir.ProdOp) and (kind := dtype_of(value).kind) != "f":
            value = self.cast(value, DType.u64 if kind == "u" else DType.i64)
        if op in (hlir.AnyOp, hlir.AllOp):
            value = self.cast(value, DType.bool)
        return super().reduce(op, value, axes, keepdims=keepdims)

    def mean(self, value: SSAValue, axes: Axes = None, *, keepdims: bool = False) -> SSAValue:
        return super().mean(self._floating(value), axes, keepdims=keepdims)

    def variance(
        self, value: SSAValue, axes: Axes = None, *, ddof: int = 0, keepdims: bool = False
    ) -> SSAValue:
        return super().variance(self._floating(value), axes, ddof=ddof, keepdims=keepdims)

    def concat(self, values: Sequence[SSAValue], axis: int = 0) -> SSAValue:
        return super().concat([self.cast(value, _common(values)) for value in values], axis)

    def cast(self, value: SSAValue, dtype: Any) -> SSAValue:
        return super().cast(value, DType.of(dtype))

    def constant(self, values: Any, dtype: Any = None, shape: Any = None) -> SSAValue:
        """The elements of an array, or one number at every position of `shape`."""
        return super().constant(values, DType.of(np.asarray(values).dtype if dtype is None else dtype), shape)

    def _floating(self, value: SSAValue) -> SSAValue:
        return value if dtype_of(value).kind == "f" else self.cast(value, DType.f64)

    def _operand(self, operand: Any) -> Operand:
        if isinstance(operand, SSAValue) or type(operand) in (int, float):
            weak: Operand = operand
            return weak
        if not isinstance(operand, bool | np.generic | np.ndarray):
            hint = "give its `.result`" if isinstance(operand, Operation) else None
            raise CinnTypeError(
                f"an operand is a value, a number or an array, not {type(operand)}", hint=hint
            )
        return self.constant(operand)

    def _in(self, operand: Operand, dtype: DType) -> SSAValue:
        if isinstance(operand, SSAValue):
            return self.cast(operand, dtype)
        with np.errstate(all="ignore"):
            return self.constant(np.array(operand, dtype.numpy), dtype)


def _common(operands: Sequence[Operand]) -> DType:
    return DType.of(np.result_type(*(dtype_of(x).numpy if isinstance(x, SSAValue) else x for x in operands)))


def _dtypes_for(op: type[hlir.ElementwiseOp], operands: Sequence[Operand]) -> Sequence[DType]:
    """The dtypes in which NumPy would take these operands."""
    if op is hlir.SelectOp:
        return op.operand_dtypes(_common(operands[1:]))
    if op is hlir.CastOp:
        raise CinnTypeError("hlir.cast needs the dtype of its result", hint="use builder.cast(value, dtype)")
    kinds = [dtype_of(x).numpy if isinstance(x, SSAValue) else type(x) for x in operands]
    # The functions that NumPy has under no such name take floats, as `exp` does.
    ufunc = getattr(np, op.FUNCTION, np.exp)
    chosen = list(map(DType.of, ufunc.resolve_dtypes((*kinds, None))[:-1]))
    if chosen[0].kind not in op.KINDS or (op is not hlir.LdexpOp and len(set(chosen)) > 1):
        raise CinnTypeError(
            f"{op.name} cannot take {' and '.join(map(str, chosen))}", hint="convert them with builder.cast"
        )
    return op.operand_dtypes(chosen[0])


def builder_for(rewriter: Rewriter) -> Builder:
    # The matched op may be gone by the time that an op is made.
    outer = rewriter.matched.parent_op()

    def insert(op: Operation) -> None:
        # A fusion holds only tensor ops.
        is_hoisted = isinstance(op, hlir.RequireOp) and isinstance(outer, hlir.FusionOp)
        rewriter.insert(op, InsertPoint.before(outer) if outer and is_hoisted else None)

    return Builder(insert)


def apply_scalar(
    rewriter: Rewriter, function: str, operands: Sequence[SSAValue | float], dtype: DType | None
) -> SSAValue:
    if function not in FUNCTIONS:
        raise CinnValueError(f"there is no function `{function}`", hint="use NumPy's name, such as multiply")
    op = FUNCTIONS[function]
    if len(operands) != (count := len(op.get_irdl_definition().operands)):
        raise CinnTypeError(f"{function} takes {count} operands, but got {len(operands)}")
    if not (values := [x for x in operands[op.data_operand() :] if isinstance(x, SSAValue)]):
        raise CinnTypeError(f"{function} needs a value among its operands, to give the numbers their type")
    element = loop.dtype_of(values[0]) if dtype is None else DType.of(dtype)
    if dtype is None and element.kind in "iu":
        hint = f"give dtype=DType.i{element.bytes * 8} or dtype=DType.u{element.bytes * 8}"
        raise CinnTypeError(f"an integer in a kernel has no sign, so {function} needs its dtype", hint=hint)

    def as_value(operand: SSAValue | float, kind: DType) -> SSAValue:
        if isinstance(operand, SSAValue):
            return operand
        number = rewriter.value(scalars.constant(np.array(operand, kind.numpy), kind))
        lanes = loop.lanes_of(values[0])
        return number if lanes == 1 else rewriter.value(loop.SplatOp(number, lanes))

    converted = list(map(as_value, operands, op.operand_dtypes(element)))
    return rewriter.value(scalars.apply(function, element, converted))
