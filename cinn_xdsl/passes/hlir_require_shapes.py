"""Makes explicit what ops assume of the symbols, so that a call checks it before a kernel relies on it.

    %y = hlir.slice %x from [0] step [1] : f32[n] -> f32[8]

gains `hlir.require [n >= 8]`. With constant extents, the op's verifier has already checked as much. What
depends on the variable of an `hlir.for` is required for all its iterations at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.iterations import in_every_iteration
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr, maximum, minimum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import exprs_of, symbols_of
from cinn_xdsl.dialects.hlir.loops import counts_around
from cinn_xdsl.dialects.hlir.views import Window


@dataclass(frozen=True)
class HlirRequireShapes(ModulePass):
    """Add an hlir.require for each assumption about symbolic extents that is not yet checked."""

    name = "hlir-require-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, FuncOp) and function.body.blocks:
                insert_requirements(function)


def insert_requirements(function: FuncOp) -> None:
    block, ranges = function.body.block, Ranges()
    settled: set[Expr] = set()

    def settle(require: hlir.RequireOp) -> Ranges:
        settled.update(require.conditions.data)
        return ranges.assuming(require.conditions.data)

    # Requirements are all checked before anything runs, so those further down count too.
    for op in block.ops:
        if isinstance(op, hlir.RequireOp):
            ranges = settle(op)
    for outer in list(block.ops):
        for op in outer.walk():
            if not isinstance(op, hlir.TensorOp | hlir.UnfusedOp) or op.regions or not symbols_of(op):
                continue
            for conditions, error, message in _throughout_loops(op, ranges):
                open_ = [c for c in dict.fromkeys(conditions) if c not in settled and not ranges.holds(c)]
                settled.update(conditions)
                if open_:
                    require = hlir.RequireOp(open_, error, message)
                    require.location = op.location
                    block.insert_op_before(require, outer)
                    ranges = settle(require)


def _throughout_loops(op: Operation, ranges: Ranges) -> Iterator[tuple[list[Expr], str, str]]:
    """The assumptions of `op` without the variables of the loops around it, and the error for each."""
    counts = counts_around(op)
    if symbols_of(op).isdisjoint(counts):
        yield from ((conditions, "ValueError", message) for conditions, message in _assumptions(op, ranges))
        return
    loops = " and ".join(f"{name} < {count}" for name, count in counts.items())
    # Proofs take a divisor to be positive, as it is where it is the extent of an axis that is being walked.
    calls = (call for each in op.properties.values() for value in exprs_of(each) for call in value.calls())
    for divisor in (call.args[1] for call in calls if call.kind in ("floordiv", "mod")):
        yield (
            [in_every_iteration(divisor - 1, counts, ranges)],
            "ValueError",
            f"{divisor} is not a positive divisor",
        )
    for conditions, message in _assumptions(op, ranges.loops(counts.items())):
        yield [c for c in conditions if c.symbols.isdisjoint(counts)], "ValueError", message
        varying = (c for c in conditions if not c.symbols.isdisjoint(counts))
        yield (
            [in_every_iteration(c, counts, ranges) for c in varying],
            "IndexError",
            f"{message}, for {loops}",
        )


def _assumptions(op: Operation, ranges: Ranges) -> Iterator[tuple[list[Expr], str]]:
    """Expressions that must not be negative, and what to say if one is."""
    if isinstance(op, hlir.PadOp):
        widths = [*op.low.data, *op.high.data]
        yield widths, f"one of the padding widths {widths} is negative"
    for type in map(hlir.type_of, op.results):
        yield list(type.shape), f"an extent of {type.brief} is negative"
    if isinstance(op, hlir.ReshapeOp):
        excess = ranges.simplify(op.source.size - op.type.size)
        yield [excess, -excess], f"cannot reshape {op.source.brief} to {op.type.brief}"
    if isinstance(op, hlir.SliceOp | hlir.UpdateSliceOp):
        source = hlir.type_of(op.input)
        for axis, extent in enumerate(source.shape):
            yield (
                _within_axis(op.window, axis, extent, ranges),
                f"the slice leaves axis {axis} of {source.brief}",
            )
    if isinstance(op, hlir.SortingOp):
        yield [op.length - op.count], f"{op.name} cannot give {op.count} of {op.length} elements"
    for axis in _axes_that_need_elements(op):
        source = hlir.type_of(op.operands[0])
        yield [source.shape[axis] - 1], f"{op.name} has no value when axis {axis} of {source.brief} is empty"


def _within_axis(window: Window, axis: int, extent: Expr, ranges: Ranges) -> list[Expr]:
    (low, high), count = window.bounds(axis), window.shape[axis]
    margins = [margin for margin in (low, extent - 1 - high) if not ranges.holds(margin)]
    # A slice of no elements may start anywhere.
    return [maximum(-count, minimum(*margins))] if margins and not ranges.holds(count - 1) else margins


def _axes_that_need_elements(op: Operation) -> tuple[int, ...]:
    if isinstance(op, hlir.SoftmaxLikeOp) or (isinstance(op, hlir.ReduceOp) and op.NEEDS_ELEMENTS):
        return op.axes.data
    return ()
