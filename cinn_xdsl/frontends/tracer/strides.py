"""The strides that NumPy would give an array. hlir has none, but they decide whether a reshape is a view."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir

Strides: TypeAlias = tuple[Any, ...]
"""In elements. Each is an `int`, or an `Expr` if it has symbols."""


class Layout(NamedTuple):
    strides: Strides | None
    """`None` where we cannot tell."""
    inputs: frozenset[SSAValue] = frozenset()
    """They hold only in calls where these inputs lie in memory as they did in the traced one."""


UNKNOWN = Layout(None)


def _plain(extent: Expr) -> Any:
    return extent if extent.const is None else extent.const


def dense(shape: Sequence[Expr], order: Iterable[int] | None = None) -> Strides:
    """Without gaps. `order` lists the axes from the slowest, and the default is C's."""
    strides, step = [1] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else list(order)):
        strides[axis], step = step, step * _plain(shape[axis])
    return tuple(strides)


def magnitudes(strides: Strides, shape: Sequence[Expr]) -> list[int]:
    """Numbers that compare as the strides' sizes do. An axis along which nothing moves has 0."""
    return [
        0 if extent.const == 1 else abs(stride if type(stride) is int else estimate(stride))
        for stride, extent in zip(strides, shape)
    ]


def _all_equal(pairs: Iterable[tuple[Any, Any]], shape: Sequence[Expr]) -> bool | None:
    """With symbols, strides that differ as expressions may be equal, or their axis may have one element."""
    if all(a == b for a, b in pairs):
        return True
    return None if any(extent.const is None for extent in shape) else False


def is_contiguous(strides: Strides | None, shape: Sequence[Expr], order: str) -> bool | None:
    if strides is None:
        return None
    expected = dense(shape, None if order == "C" else reversed(range(len(shape))))
    return _all_equal(((a, b) for a, b, extent in zip(strides, expected, shape) if extent != 1), shape)


def can_reshape(strides: Strides | None, op: hlir.ReshapeOp) -> bool | None:
    """Whether NumPy needs no copy for it."""
    shape = op.source.shape
    if not (merged := [pair for old, _ in op.runs() for pair in pairwise(old)]):
        return True
    if strides is None:
        return None
    return _all_equal(((strides[slow], strides[fast] * _plain(shape[fast])) for slow, fast in merged), shape)


def through(strides: Strides | None, op: Operation) -> Strides | None:
    """Those of an op's result, as a view of its first operand."""
    if strides is None:
        return None
    if isinstance(op, hlir.SliceOp):
        return tuple(stride * step for stride, step in zip(strides, op.steps.data))
    if isinstance(op, hlir.TransposeOp):
        return tuple(strides[axis] for axis in op.axes.data)
    if isinstance(op, hlir.BroadcastOp):
        kept = (0 if extent == 1 else stride for stride, extent in zip(strides, op.source.shape))
        return (*[0] * (op.type.rank - op.source.rank), *kept)
    if isinstance(op, hlir.WindowsOp):
        return (*strides, *(strides[axis] for axis in op.axes.data))
    if isinstance(op, hlir.ReshapeOp) and can_reshape(strides, op):
        result = [0] * op.type.rank
        for old, new in op.runs():
            for axis, step in zip(new, dense([op.type.shape[axis] for axis in new])):
                result[axis] = strides[old[-1]] * step
        return tuple(result)
    # A gather is a view only where it takes one position.
    return strides if isinstance(op, hlir.GatherOp) else None
