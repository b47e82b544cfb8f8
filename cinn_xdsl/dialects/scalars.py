"""The scalar form of each elementwise function: an `arith` or `math` op where one has NumPy's meaning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.loop.values import FUNCTIONS

_MATH = {op.name.removeprefix("math."): op for op in math.Math.operations}
_SAME_NAME = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf floor ceil trunc copysign"
)

_OF_FLOATS: dict[str, type[Operation]] = {
    "add": arith.AddfOp,
    "subtract": arith.SubfOp,
    "multiply": arith.MulfOp,
    "divide": arith.DivfOp,
    "negative": arith.NegfOp,
    "minimum": arith.MinimumfOp,
    "maximum": arith.MaximumfOp,
    "absolute": _MATH["absf"],
    "power": _MATH["powf"],
    "rint": _MATH["roundeven"],
    **{name: _MATH[name] for name in _SAME_NAME.split()},
    **{f"arc{name}": _MATH[f"a{name}"] for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
_OF_BITS: dict[str, type[Operation]] = {
    "bitwise_and": arith.AndIOp,
    "bitwise_or": arith.OrIOp,
    "bitwise_xor": arith.XOrIOp,
}
_OF_INTEGERS: dict[str, type[Operation]] = {
    "add": arith.AddiOp,
    "subtract": arith.SubiOp,
    "multiply": arith.MuliOp,
    **_OF_BITS,
}
_UPSTREAM = {"f": _OF_FLOATS, "i": _OF_INTEGERS, "u": _OF_INTEGERS, "b": _OF_BITS}
_FUNCTION_OF = {kind: {op: name for name, op in ops.items()} for kind, ops in _UPSTREAM.items()}
_ANY_FUNCTION_OF = {op: name for functions in _FUNCTION_OF.values() for op, name in functions.items()}


def apply(function: str, dtype: DType, operands: Sequence[SSAValue]) -> Operation:
    """The op for NumPy's `function` on `dtype`. The operands are scalars, or vectors of one length."""
    if (upstream := _UPSTREAM[dtype.kind].get(function)) is None:
        return loop.ApplyOp(function, dtype, operands)
    properties = {"fastmath": _EXACT} if upstream.dialect_name() == "math" or function == "negative" else {}
    return upstream.create(operands=operands, result_types=[operands[0].type], properties=properties)


_EXACT = arith.FastMathFlagsAttr("none")


def function_of(op: Operation) -> tuple[str, DType] | None:
    """The function and dtype that `apply` would make `op` from."""
    if isinstance(op, loop.ApplyOp):
        return op.function.data, DType[op.dtype.data]
    if op.dialect_name() not in ("arith", "math") or len(op.results) != 1:
        return None
    dtype = loop.dtype_of(op.results[0])
    function = _FUNCTION_OF[dtype.kind].get(type(op))
    return None if function is None else (function, dtype)


def cost_of(op: Operation) -> int:
    """Roughly, the vector instructions of a scalar op."""
    function = op.function.data if isinstance(op, loop.ApplyOp) else _ANY_FUNCTION_OF.get(type(op))
    if function is not None:
        return FUNCTIONS[function].COST
    return int(not isinstance(op, arith.ConstantOp))


def constant(value: Any, dtype: DType) -> arith.ConstantOp:
    type: Any = loop.value_type(dtype)
    if dtype.kind == "f":
        return arith.ConstantOp(FloatAttr(float(value), type))
    return arith.ConstantOp(IntegerAttr(int(value), type, truncate_bits=True))


def constant_value(op: arith.ConstantOp) -> Any:
    assert isinstance(op.value, FloatAttr | IntegerAttr)
    return np.bool_(op.value.value.data) if loop.dtype_of(op.result) is DType.bool else op.value.value.data
