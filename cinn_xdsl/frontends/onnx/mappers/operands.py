"""What mappers share: reading the arguments of a node, in whichever opset, and a few formulas."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axis
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, register_op_mapper

_T = TypeVar("_T")
_Mapper = TypeVar("_Mapper", bound=Callable[[ModelBuilder, MappedNode], Any])


def maps(*names: str) -> Callable[[_Mapper], _Mapper]:
    """Registers a mapper for these ONNX ops. Its docstring, if it has one, is their limits in the docs."""

    def register(mapper: _Mapper) -> _Mapper:
        for name in names:
            register_op_mapper("onnx", name)(mapper)
        return mapper

    return register


def chosen(node: MappedNode, name: str, choices: Mapping[Any, _T], default: Any = None) -> _T:
    """What the attribute `name` stands for."""
    if (key := node.attributes.get(name, default)) not in choices:
        raise CinnValueError(f"`{name}` is {key!r}, but must be one of {', '.join(map(repr, choices))}")
    return choices[key]


def axis_of(node: MappedNode, value: SSAValue, default: int, name: str = "axis") -> int:
    return normal_axis(node.attributes.get(name, default), len(shape_of(value)))


def extents_of(b: ModelBuilder, node: MappedNode, position: int, name: str) -> list[Expr] | None:
    """An optional list that older opsets hold in an attribute, and newer ones in an input."""
    if (value := node.input(position)) is not None:
        return b.extents(value)
    return [Expr.of(int(each)) for each in node.attributes[name]] if name in node.attributes else None


def ints_of(b: ModelBuilder, node: MappedNode, position: int, name: str) -> list[int] | None:
    """As `extents_of`, for a list that cannot be symbolic."""
    if (value := node.input(position)) is not None:
        return b.ints(value)
    return list(map(int, node.attributes[name])) if name in node.attributes else None


def scalar(b: Builder, value: SSAValue, name: str) -> SSAValue:
    """A value of one element, with rank 0. Exporters often give such an input the shape (1,)."""
    if any(extent.const not in (None, 1) for extent in shape_of(value)):
        raise CinnValueError(f"`{name}` must have one element, but has the shape {describe(shape_of(value))}")
    return b.reshape(value, [])


def extent_in(b: ModelBuilder, value: SSAValue, name: str) -> Expr:
    return b.extents(b.cast(scalar(b, value, name), DType.i64))[0]


def int_in(b: ModelBuilder, value: SSAValue, name: str) -> int:
    return b.ints(scalar(b, value, name))[0]


def widened(b: Builder, value: SSAValue) -> SSAValue:
    """`value` in the type that a formula of several steps is computed in."""
    return b.cast(value, dtype_of(value).accumulator)


def as_float(b: Builder, value: SSAValue) -> SSAValue:
    """As `widened`, for a formula that needs floats: integers become f64."""
    return widened(b, value) if dtype_of(value).kind == "f" else b.cast(value, DType.f64)


def positions(b: Builder, shape: Sequence[Expr], axis: int) -> SSAValue:
    """Each element's index along `axis`, in a form that broadcasts to `shape`."""
    return b.reshape(b.iota(shape[axis]), [n if each == axis else 1 for each, n in enumerate(shape)])


def vector(b: Builder, extents: Sequence[Expr]) -> SSAValue:
    """Expressions as a vector of i64."""
    if all(extent.const is not None for extent in extents):
        return b.constant(np.array([extent.const for extent in extents], np.int64), DType.i64)
    return b.stack([b.extent(extent) for extent in extents])


def divide(b: Builder, x: SSAValue, y: SSAValue) -> SSAValue:
    """ONNX's division, which rounds integers towards zero."""
    if (kind := dtype_of(x).kind) != "i":
        return b.apply(hlir.DivOp if kind == "f" else hlir.FloorDivOp, x, y)
    # Where the signs differ, this much more makes the floor a ceiling. It cannot overflow.
    is_negative = b.apply(hlir.LessOp, y, 0)
    for_negative = b.select(is_negative, 0, b.apply(hlir.SubOp, y, 1))
    for_positive = b.select(is_negative, b.apply(hlir.AddOp, y, 1), 0)
    bias = b.select(b.apply(hlir.LessOp, x, 0), for_negative, for_positive)
    return b.apply(hlir.FloorDivOp, b.apply(hlir.AddOp, x, bias), y)
