"""Local rewrites of hlir.

Without `fast_math`, each keeps every bit of the result, with one exception: a power with a small constant
exponent becomes products and roots, within the 4 ulp that `pow` is allowed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.constants import is_exact
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of
from cinn_xdsl.dialects.module import options_of
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of, splat_of
from cinn_xdsl.passes.base import Pattern, Rewriter, apply_patterns
from cinn_xdsl.passes.updating import UPDATES

# Beyond this many elements, loading a constant costs more than computing it, and it swells the IR.
MAX_FOLDED_ELEMENTS = 1024
_MAX_CHAIN = 8


@dataclass(frozen=True)
class HlirSimplify(ModulePass):
    """Fold constants, merge views and casts, and drop ops that change nothing."""

    name = "hlir-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # A rewrite within a fusion could undo what made the fusion legal.
        if any(isinstance(inner, hlir.FusionOp) for inner in op.walk()):
            return
        adopt_tensor_types(op)
        with np.errstate(all="ignore"):
            apply_patterns(op, EXACT + INEXACT if options_of(op).fast_math else EXACT)


def _builder(rewriter: Rewriter) -> Builder:
    return Builder(rewriter.insert)


def _is(value: SSAValue, number: float) -> bool:
    """Whether `value` is `number` everywhere. For floats, 0.0 is not -0.0."""
    if (splat := splat_of(value)) is None or splat != number:
        return False
    return dtype_of(value).kind != "f" or math.copysign(1, splat) == math.copysign(1, number)


def fold_splats(op: hlir.ElementwiseOp | hlir.ViewOp, rewriter: Rewriter) -> None:
    splats = [splat_of(operand) for operand in op.operands]
    if all(splat is not None for splat in splats) and is_exact(op):
        value = splats[0] if isinstance(op, hlir.ViewOp) else op.reference([*map(np.asarray, splats)], {})
        rewriter.replace(op, hlir.ConstantOp(value, op.type))


def fold_small_constants(op: hlir.TensorOp, rewriter: Rewriter) -> None:
    sources = [value.owner for value in op.operands if isinstance(value.owner, hlir.ConstantOp)]
    if not sources or len(sources) != len(op.operands) or isinstance(op, hlir.BroadcastOp):
        return
    if symbols_of(op) or not is_exact(op) or any(source.elements.weight for source in sources):
        return
    if max(each.type.size.evaluate({}) for each in (op, *sources)) <= MAX_FOLDED_ELEMENTS:
        try:
            values = op.reference([source.reference([], {}) for source in sources], {})
        except CinnError:
            return  # It is the call that raises.
        rewriter.replace(op, hlir.ConstantOp(values, op.type))


def fold_extent(op: hlir.ExtentOp, rewriter: Rewriter) -> None:
    if (value := op.value.data.const) is not None and -(2**63) <= value < 2**63:
        rewriter.replace(op, hlir.ConstantOp(value, op.type))


def drop_conversion_to_same_type(
    op: hlir.CastOp | hlir.BroadcastOp | hlir.ReshapeOp, rewriter: Rewriter
) -> None:
    if op.input.type == op.type:
        rewriter.replace_with(op.input)


def merge_broadcasts(op: hlir.BroadcastOp, rewriter: Rewriter) -> None:
    if isinstance(inner := op.input.owner, hlir.BroadcastOp):
        rewriter.replace(op, hlir.BroadcastOp(inner.input, op.type.shape))


def merge_reshapes(op: hlir.ReshapeOp, rewriter: Rewriter) -> None:
    inner = op.input.owner
    # From 3 elements to n to 4 is valid IR that no call satisfies, but from 3 to 4 is not valid.
    if isinstance(inner, hlir.ReshapeOp) and not (inner.source.size - op.type.size).const:
        rewriter.replace(op, hlir.ReshapeOp(inner.input, op.type.shape))


def merge_transposes(op: hlir.TransposeOp, rewriter: Rewriter) -> None:
    if op.axes.data == tuple(range(op.type.rank)):
        rewriter.replace_with(op.input)
    elif isinstance(inner := op.input.owner, hlir.TransposeOp):
        rewriter.replace(op, hlir.TransposeOp(inner.input, [inner.axes.data[a] for a in op.axes.data]))


def merge_slices(op: hlir.SliceOp, rewriter: Rewriter) -> None:
    starts, steps = op.starts.data, op.steps.data
    if op.source == op.type and all(start == 0 and step == 1 for start, step in zip(starts, steps)):
        rewriter.replace_with(op.input)
    elif isinstance(inner := op.input.owner, hlir.SliceOp):
        merged_steps = [a * b for a, b in zip(steps, inner.steps.data)]
        rewriter.replace(
            op, hlir.SliceOp(inner.input, inner.source_index(starts), merged_steps, op.type.shape)
        )


def merge_casts(op: hlir.CastOp, rewriter: Rewriter) -> None:
    if isinstance(inner := op.input.owner, hlir.CastOp) and _widens(inner.operand_dtype, inner.type.dtype):
        rewriter.replace(op, hlir.CastOp(inner.input, op.type.dtype))


def _widens(narrow: DType, wide: DType) -> bool:
    # An integer that passes through a float saturates in the next cast, where it would have wrapped.
    same_family = narrow is DType.bool or (narrow.kind == "f") == (wide.kind == "f")
    return same_family and np.can_cast(narrow.numpy, wide.numpy)


# For each op, the operand that changes nothing, and whether it may also be on the left.
_NEUTRAL: dict[type[Operation], tuple[float, bool]] = {
    hlir.AddOp: (-0.0, True),
    hlir.SubOp: (0.0, False),
    hlir.MulOp: (1.0, True),
    hlir.DivOp: (1.0, False),
}


def drop_neutral_operand(op: hlir.AddOp | hlir.SubOp | hlir.MulOp | hlir.DivOp, rewriter: Rewriter) -> None:
    neutral, commutes = _NEUTRAL[type(op)]
    if _is(op.rhs, neutral):
        rewriter.replace_with(op.lhs)
    elif commutes and _is(op.lhs, neutral):
        rewriter.replace_with(op.rhs)


def drop_double_negation(op: hlir.NegOp | hlir.NotOp, rewriter: Rewriter) -> None:
    if isinstance(inner := op.input.owner, type(op)):
        rewriter.replace_with(inner.operands[0])


def multiply_by_exact_reciprocal(op: hlir.DivOp, rewriter: Rewriter) -> None:
    """Only a power of two has one, and not if it is too small for the dtype to hold the reciprocal."""
    if (reciprocal := _reciprocal(op.rhs)) is not None and abs(math.frexp(splat_of(op.rhs) or 0)[0]) == 0.5:
        rewriter.replace_with(_builder(rewriter).apply(hlir.MulOp, op.lhs, reciprocal))


def _reciprocal(value: SSAValue) -> Any | None:
    """One over a splat, in its dtype, if that is finite and not 0."""
    if (splat := splat_of(value)) is None:
        return None
    reciprocal = type(splat)(1) / splat
    return reciprocal if np.isfinite(reciprocal) and reciprocal != 0 else None


def _square(b: Builder, x: SSAValue) -> SSAValue:
    return b.apply(hlir.MulOp, x, x)


def _root(b: Builder, x: SSAValue) -> SSAValue:
    """C's `pow(x, 0.5)`: unlike `sqrt`, it gives 0.0 for -0.0, and inf for -inf."""
    is_lowest = b.apply(hlir.EqualOp, x, -math.inf)
    return b.apply(hlir.SqrtOp, b.select(is_lowest, math.inf, b.apply(hlir.AddOp, x, 0)))


# As in NumPy, the exponent 0.5 is `sqrt`, which differs from C's `pow` at -0.0 and -inf.
POWERS: dict[float, Callable[[Builder, SSAValue], SSAValue]] = {
    -2: lambda b, x: _square(b, b.apply(hlir.DivOp, 1, x)),
    -1.5: lambda b, x: b.apply(hlir.DivOp, b.apply(hlir.DivOp, 1, b.apply(hlir.AbsOp, x)), _root(b, x)),
    -1: lambda b, x: b.apply(hlir.DivOp, 1, x),
    -0.5: lambda b, x: b.apply(hlir.DivOp, 1, _root(b, x)),
    0: lambda b, x: b.constant(1, dtype_of(x), shape_of(x)),
    0.5: lambda b, x: b.apply(hlir.SqrtOp, x),
    1: lambda b, x: x,
    1.5: lambda b, x: b.apply(hlir.MulOp, b.apply(hlir.AbsOp, x), _root(b, x)),
    2: _square,
    2.5: lambda b, x: b.apply(hlir.MulOp, _square(b, x), _root(b, x)),
    3: lambda b, x: b.apply(hlir.MulOp, _square(b, x), x),
    4: lambda b, x: _square(b, _square(b, x)),
}


def expand_power(op: hlir.PowOp, rewriter: Rewriter) -> None:
    splat, dtype = splat_of(op.rhs), op.type.dtype
    if splat is not None and float(splat) in POWERS and (dtype.kind == "f" or splat >= 0):
        b = _builder(rewriter)
        rewriter.replace_with(b.cast(POWERS[float(splat)](b, b.cast(op.lhs, dtype.accumulator)), dtype))


def drop_settled_select(op: hlir.SelectOp, rewriter: Rewriter) -> None:
    condition = splat_of(op.condition)
    if condition is not None or op.if_true is op.if_false:
        rewriter.replace_with(op.if_true if condition else op.if_false)


def compute_before_broadcast(op: hlir.ElementwiseOp, rewriter: Rewriter) -> None:
    """`sqrt(broadcast(v))` becomes `broadcast(sqrt(v))`, which computes each value once."""
    sources = [value.owner.input for value in op.operands if isinstance(value.owner, hlir.BroadcastOp)]
    splats = [value for value in op.operands if splat_of(value) is not None]
    if len(sources) + len(splats) < len(op.operands):
        return
    # A value of rank 0 goes with any shape.
    shapes = {shape_of(source) for source in sources} - {()}
    if len(shapes) > 1 or (small := next(iter(shapes), ())) == op.type.shape:
        return
    b = _builder(rewriter)
    operands = [
        b.broadcast(value.owner.input, small)
        if isinstance(value.owner, hlir.BroadcastOp)
        else b.constant(splat_of(value), dtype_of(value), small)
        for value in op.operands
    ]
    moved = type(op).create(operands=operands, result_types=[hlir.TensorType.of(op.type.dtype, small)])
    rewriter.replace_with(b.broadcast(b.emit(moved), op.type.shape))


def compute_before_views(op: hlir.ElementwiseOp, rewriter: Rewriter) -> None:
    """`transpose(a @ b) * 2` becomes `transpose((a @ b) * 2)`, where it is an epilogue."""
    varying = [value for value in op.operands if splat_of(value) is None]
    view = varying[0].owner if len(varying) == 1 else None
    if isinstance(view, hlir.TransposeOp | hlir.ReshapeOp) and _leads_from_contraction(view.result):
        b, shape = _builder(rewriter), view.source.shape
        operands = [
            view.input if value is view.result else b.constant(splat_of(value), dtype_of(value), shape)
            for value in op.operands
        ]
        moved = b.emit(
            type(op).create(operands=operands, result_types=[hlir.TensorType.of(op.type.dtype, shape)])
        )
        result = view.create(operands=[moved], properties=view.properties, result_types=[op.type])
        rewriter.replace(op, result)


def _leads_from_contraction(value: SSAValue) -> bool:
    """Whether a short chain that nothing else uses leads here from a matmul or convolution."""
    values = [value]
    for _ in range(_MAX_CHAIN):
        ops = [each.owner for each in values if each.has_one_use()]
        if any(isinstance(op, hlir.ContractionOp) for op in ops):
            return True
        chained = (op for op in ops if isinstance(op, hlir.ElementwiseOp | hlir.TransposeOp | hlir.ReshapeOp))
        values = [operand for op in chained for operand in op.operands]
    return False


def drop_reduction_of_one(op: hlir.ReduceOp, rewriter: Rewriter) -> None:
    if op.count != 1:
        return
    b = _builder(rewriter)
    value = b.constant(0, op.RESULT, op.type.shape) if op.RESULT else b.reshape(op.input, op.type.shape)
    if isinstance(op, hlir.SumOp):
        # A sum starts from 0, so that of -0.0 alone is 0.0.
        value = b.apply(hlir.AddOp, value, 0)
    if isinstance(op, hlir.VarianceOp):
        # This is NaN, not 0, for an infinity, and when ddof leaves nothing to divide by.
        value = b.apply(hlir.DivOp, b.apply(hlir.SubOp, value, value), max(1 - op.ddof.data, 0))
    rewriter.replace_with(value)


def drop_empty_pieces(op: hlir.ConcatOp, rewriter: Rewriter) -> None:
    pieces = [piece for piece in op.inputs if shape_of(piece)[op.axis.data] != 0] or [op.inputs[0]]
    if len(pieces) == 1:
        rewriter.replace_with(pieces[0])
    elif len(pieces) < len(op.inputs):
        rewriter.replace(op, hlir.ConcatOp(pieces, op.axis.data))


def drop_zero_padding(op: hlir.PadOp, rewriter: Rewriter) -> None:
    if all(width == 0 for width in op.low.data + op.high.data):
        rewriter.replace_with(op.input)


EXACT: tuple[Pattern, ...] = (
    fold_splats,
    fold_small_constants,
    fold_extent,
    drop_conversion_to_same_type,
    merge_broadcasts,
    merge_reshapes,
    merge_transposes,
    merge_slices,
    merge_casts,
    drop_neutral_operand,
    drop_double_negation,
    multiply_by_exact_reciprocal,
    expand_power,
    drop_settled_select,
    compute_before_broadcast,
    compute_before_views,
    drop_reduction_of_one,
    drop_empty_pieces,
    drop_zero_padding,
    *UPDATES,
)


def ignore_special_values(op: hlir.AddOp | hlir.SubOp | hlir.MulOp, rewriter: Rewriter) -> None:
    """`x + 0`, `x * 0` and `x - x`, as if there were no infinity, NaN or -0.0."""
    if isinstance(op, hlir.SubOp):
        if op.lhs is op.rhs:
            rewriter.replace(op, hlir.ConstantOp(0, op.type))
        return
    for zero, other in ((op.rhs, op.lhs), (op.lhs, op.rhs)):
        if splat_of(zero) == 0:
            rewriter.replace_with(zero if isinstance(op, hlir.MulOp) else other)
            return


_INVERSES: dict[type[Operation], type[Operation]] = {hlir.LogOp: hlir.ExpOp, hlir.ExpOp: hlir.LogOp}


def cancel_inverse(op: hlir.LogOp | hlir.ExpOp, rewriter: Rewriter) -> None:
    if isinstance(inner := op.input.owner, _INVERSES[type(op)]):
        rewriter.replace_with(inner.operands[0])


def skip_rounding_cast(op: hlir.CastOp, rewriter: Rewriter) -> None:
    inner = op.input.owner
    if (
        isinstance(inner, hlir.CastOp)
        and inner.operand_dtype.kind == op.operand_dtype.kind == op.type.dtype.kind == "f"
    ):
        rewriter.replace(op, hlir.CastOp(inner.input, op.type.dtype))


def multiply_by_reciprocal(op: hlir.DivOp, rewriter: Rewriter) -> None:
    """It pays where one reciprocal serves many elements: for a constant, or a broadcast."""
    b = _builder(rewriter)
    if (reciprocal := _reciprocal(op.rhs)) is not None:
        rewriter.replace_with(b.apply(hlir.MulOp, op.lhs, reciprocal))
    elif isinstance(spread := op.rhs.owner, hlir.BroadcastOp):
        rewriter.replace_with(b.apply(hlir.MulOp, op.lhs, b.apply(hlir.DivOp, 1, spread.input)))


def combine_constants(op: hlir.AddOp | hlir.MulOp, rewriter: Rewriter) -> None:
    """`(x * a) * b` becomes `x * (a * b)`, whichever side the constants are on."""

    def constant_last(binary: hlir.BinaryOp) -> list[SSAValue]:
        return sorted(binary.operands, key=lambda value: splat_of(value) is not None)

    value, outer = constant_last(op)
    if isinstance(inner := value.owner, type(op)) and splat_of(outer) is not None:
        x, constant = constant_last(inner)
        if splat_of(constant) is not None:
            rewriter.replace(op, type(op)(x, rewriter.value(type(op)(constant, outer))))


INEXACT: tuple[Pattern, ...] = (
    ignore_special_values,
    cancel_inverse,
    skip_rounding_cast,
    multiply_by_reciprocal,
    combine_constants,
)
