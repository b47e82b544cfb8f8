"""Axes, extents and indices, as ATen's ops take them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ONE, Expr
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import Unsupported


def as_extent(value: Any) -> Expr:
    if not isinstance(value, int | Expr):
        raise Unsupported("an integer that decides its shape is no expression over the extents")
    return Expr.of(value)


def as_constant(value: Any, name: str) -> Any:
    if isinstance(value, SSAValue | Expr):
        raise Unsupported(f"its `{name}` changes from call to call")
    return value


def with_axis(b: Builder, x: SSAValue, dim: int) -> tuple[SSAValue, int]:
    """A tensor of rank 0 has the axes 0 and -1, as if it were a vector."""
    x = b.reshape(x, shape_of(x) or [ONE])
    return x, normal_axis(as_constant(dim, "dim"), len(shape_of(x)))


def axes_of(x: SSAValue, dims: int | Sequence[int] | None) -> list[int]:
    """Those that a reduction folds. `None` and an empty list mean all."""
    rank, listed = len(shape_of(x)), [dims] if isinstance(dims, int) else dims
    return sorted(normal_axis(dim, rank) for dim in listed) if listed and rank else [*range(rank)]


def from_the_front(b: Builder, indices: SSAValue, extent: Expr) -> SSAValue:
    """Most ops refuse a negative index, which hlir would count from the end. This moves it out of range."""
    index = Term(b, indices).cast(DType.i64)
    return index.where(index >= 0, extent).value
