"""NumPy's elementwise functions on nodes. The tracer runs each on scalars, so both have the same rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.compute import nodes
from cinn_xdsl.frontends.compute.nodes import Apply, Assumption, Cast, Check, Constant, Holds, Index, Node
from cinn_xdsl.frontends.compute.spaces import ranges_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import Trace
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS, call
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.user_code import reported


class Operand(NamedTuple):
    node: Node
    is_weak: bool
    """Whether it promotes as a Python number does."""


def is_elementwise(function: Any) -> bool:
    others = np.where, np.clip, np.round, np.around
    return function in IMPLEMENTATIONS and (isinstance(function, np.ufunc) or function in others)


def apply(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Node]:
    """The results of a call, each of whose arguments is an `Operand` or is as NumPy takes it."""
    trace = Trace(0)
    found: dict[SSAValue, Node] = {}
    weak: set[SSAValue] = set()

    def stand_in(argument: Any) -> Any:
        if not isinstance(argument, Operand):
            return Array(trace.builder.constant(argument, DType.bool)) if type(argument) is bool else argument
        node = argument.node
        value = trace.block.insert_arg(hlir.TensorType.of(node.dtype, ()), len(found))
        found[value] = node
        if not argument.is_weak:
            return Array(value, scalar=True)
        weak.add(value)
        return Number(float if node.dtype.kind == "f" else int, value, "an index")

    try:
        with trace.active(), np.errstate(all="ignore"):
            result = call(
                function, *map(stand_in, arguments), **{k: stand_in(v) for k, v in keywords.items()}
            )
            results = [array.value for array in (result if isinstance(result, tuple) else [result])]
    except Exception as error:
        raise reported(error, nodes.here()) from None
    for op in trace.block.ops:
        operands = [found[operand] for operand in op.operands]
        if isinstance(op, hlir.CastOp):
            narrows = op.input in weak and op.operand_dtype.kind == "i" and op.type.dtype.kind in "iu"
            found[op.result] = (_narrowed if narrows else Cast)(operands[0], op.type.dtype)
        elif isinstance(op, hlir.ElementwiseOp):
            found[op.results[0]] = _applied(op, operands)
        else:
            assert isinstance(op, hlir.ConstantOp)
            found[op.results[0]] = Constant(op.splat, op.type.dtype)
    return [found[value] for value in results]


def _applied(op: hlir.ElementwiseOp, operands: list[Node]) -> Node:
    dtype = op.operand_dtype
    if isinstance(op, hlir.PowOp) and dtype.kind == "i" and not isinstance(operands[1], Constant):
        valid = Apply("greater_equal", dtype, DType.bool, [operands[1], Constant(0, dtype)])
        message = "integers to negative integer powers are not allowed"
        operands[1] = Check(operands[1], valid, "ValueError", message)
    return Apply(op.FUNCTION, dtype, op.type.dtype, operands)


def _narrowed(node: Node, dtype: DType) -> Node:
    """A weak integer in the dtype of the value beside it. As in NumPy, it is an error if it does not fit."""
    low, high = int(np.iinfo(dtype.numpy).min), min(int(np.iinfo(dtype.numpy).max), 2**62)
    message = f"an index or extent is out of bounds for {dtype.numpy}, the dtype of the value beside it"
    if not isinstance(node, Index):
        back = Cast(Cast(node, dtype), DType.i64) if dtype is not DType.u64 else Constant(0, DType.i64)
        test = "equal" if dtype is not DType.u64 else "greater_equal"
        valid = Apply(test, DType.i64, DType.bool, [node, back])
        return Cast(Check(node, valid, "ValueError", message), dtype, is_exact=True)
    ranges = ranges_of(node.free)
    conditions = [c for c in (node.expr - low, high - node.expr) if not ranges.holds(c)]
    if not node.free:
        node = Index(node.expr, [*node.operands, *(Assumption(c, message) for c in conditions)])
    elif conditions:
        node = Check(node, Holds(conditions), "ValueError", message)
    return Cast(node, dtype, is_exact=True)
