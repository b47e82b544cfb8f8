"""Tensors that are made of numbers alone."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.aten.mappers.conversions import converted, fitted, promoted
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported

# The number that each fills with, or the name of the argument that gives it.
_FILLS: dict[str, int | str] = {
    **dict.fromkeys(("empty", "empty_like", "empty_strided", "empty_permuted"), 0),
    **dict.fromkeys(("new_empty", "new_empty_strided", "zeros", "zeros_like", "new_zeros", "zero"), 0),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), 1),
    **dict.fromkeys(("full", "full_like", "new_full"), "fill_value"),
    "_efficientzerotensor": 0,
    "fill.Scalar": "value",
    "scalar_tensor": "s",
}


def _dtype(node: MappedNode) -> DType:
    if node.attributes.get("pin_memory"):
        raise Unsupported("its result is in pinned memory")
    return result_type(node).dtype


@maps(*_FILLS)
def _full(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """`empty` gives zeros."""
    name = node.op.removeprefix("aten.")
    fill = _FILLS[name if name in _FILLS else name.partition(".")[0]]
    return fitted(b, node.attributes[fill] if isinstance(fill, str) else fill, _dtype(node))


@maps("arange")
def _arange(b: ModelBuilder, node: MappedNode) -> SSAValue:
    dtype, (count,) = _dtype(node), result_type(node).shape
    start, step = node.attributes.get("start", 0), node.attributes.get("step", 1)
    if dtype.kind != "f" and promoted([], [start, step, node.attributes["end"]]).kind == "f":
        raise Unsupported("it counts integers between floats")
    wide = DType.f64 if promoted([], [start, step]).kind == "f" else DType.i64
    values = Term(b, b.iota(count)).cast(wide)
    values = values if step == 1 else values * converted(b, step, wide)
    values = values if start == 0 else values + converted(b, start, wide)
    return converted(b, values.value, dtype)
