"""Reductions over reduce axes, with NumPy's dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.compute.nodes import (
    Assumption,
    Holds,
    Index,
    Node,
    Reduce,
    Variable,
    cast,
    here,
    variables_in,
)
from cinn_xdsl.frontends.compute.values import Value, ValueLike, as_condition, as_value


class Reduction(Protocol):
    def __call__(
        self, value: ValueLike, axis: Value | Sequence[Value], *, where: ValueLike = True
    ) -> Value: ...


def reduction(name: str, op: type[hlir.ReduceOp], summary: str) -> Reduction:
    def reduce(value: ValueLike, axis: Value | Sequence[Value], *, where: ValueLike = True) -> Value:
        body, axes = as_value(value)._node, _axes(name, axis)
        mask = as_condition(where, f"`where` of lang.{name}")
        needs: list[Node] = [need for axis in axes for need in axis.needs]
        if op.NEEDS_ELEMENTS:
            needs += [_not_empty(name, axis) for axis in axes if not variables_in([axis.start, axis.stop])]
        if issubclass(op, hlir.ArgReduceOp):
            _check_has_positions(name, axes, mask)
        node = Reduce(name, op.REDUCER, axes, cast(body, _dtype(name, body.dtype)), mask, needs)
        for inner in sorted(node.free):
            if outer := variables_in([inner.start, inner.stop]).intersection(axes):
                raise CinnValueError(
                    f"the bounds of {inner.label} use {min(outer).label}, "
                    f"so {inner.label} cannot be outside the reduction over {min(outer).label}",
                    place=here(),
                    hint=f"reduce over both at once, or over {inner.label} first",
                )
        return Value(node)

    reduce.__name__ = reduce.__qualname__ = name
    reduce.__doc__ = f"{summary} of `value` over one reduce axis or several, at the points `where` allows."
    return reduce


def _dtype(name: str, dtype: DType) -> DType:
    """That of the elements as they are folded."""
    if name in ("any", "all"):
        return DType.bool
    if name in ("sum", "prod") and dtype.kind != "f":
        return DType.of(np.ones(1, dtype.numpy).sum().dtype)
    return dtype


def _axes(name: str, given: Any) -> list[Variable]:
    axes: list[Variable] = []
    for axis in given if isinstance(given, tuple | list) else [given]:
        node = axis._node if isinstance(axis, Value) else None
        variable = node.expr.symbol if isinstance(node, Index) else None
        if not isinstance(variable, Variable) or not variable.reduces:
            hint = "make one with lang.reduce_axis, and index with it"
            hint += f"; of two values, take lang.{name}imum" if name in ("min", "max") else ""
            hint += f"; join conditions with {'&' if name == 'all' else '|'}" * (name in ("all", "any"))
            message = f"lang.{name} reduces over a reduce axis, and {axis!r} is not one"
            raise CinnTypeError(message, place=here(), hint=hint)
        if variable in axes:
            raise CinnValueError(f"lang.{name} is given the axis {variable.label} twice", place=here())
        axes.append(variable)
    if not axes:
        raise CinnValueError(f"lang.{name} needs at least one reduce axis", place=here())
    # Loops nest as the axes are listed, unless the bounds of one use a later one.
    ordered: list[Variable] = []
    for axis in axes:
        outer = sorted(variables_in([axis.start, axis.stop]).intersection(axes))
        ordered += [each for each in (*outer, axis) if each not in ordered]
    return ordered


def _not_empty(name: str, axis: Variable) -> Assumption:
    return Assumption(axis.stop - axis.start - 1, f"{name} has no value when its axis {axis.label} is empty")


def _check_has_positions(name: str, axes: Sequence[Variable], mask: Node) -> None:
    is_box = all(axis.start == 0 and not variables_in([axis.stop]) for axis in axes)
    if len(axes) > 1 and not (is_box and isinstance(mask, Holds) and not mask.exprs):
        raise CinnValueError(
            f"lang.{name} over several axes gives a flat position, so they must make a whole box from 0",
            place=here(),
            hint="reduce over one axis at a time",
        )
