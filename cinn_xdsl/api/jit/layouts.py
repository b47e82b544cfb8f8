"""Lets a program read transposed and Fortran-ordered arrays where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import entry_function, write_backs_of

Order: TypeAlias = tuple[int, ...] | None

# A smaller array is copied so quickly that another compile would not pay.
_MIN_BYTES = 64 * 1024


def memory_order(value: object) -> Order:
    """The transposition that makes a large array C-contiguous, if it needs one and has one."""
    if type(value) is not np.ndarray or value.nbytes < _MIN_BYTES or value.flags.c_contiguous:
        return None
    order = tuple(sorted(range(value.ndim), key=lambda axis: -value.strides[axis]))
    return order if value.transpose(order).flags.c_contiguous else None


def with_inputs_in(module: ModuleOp, orders: Sequence[Order]) -> ModuleOp:
    """A copy of an hlir module that takes its inputs transposed by `orders`, and transposes them back.

    A result that is stored into such an input is transposed as that is.
    """
    function = entry_function(module := module.clone())
    write_backs, end = write_backs_of(function), function.body.block.last_op
    assert end is not None
    for result, input in write_backs.items():
        if (order := orders[input]) is not None:
            stored_result = hlir.TransposeOp(end.operands[result], order)
            stored_result.location = function.location
            Rewriter.insert_op(stored_result, InsertPoint.before(end))
            end.operands[result] = stored_result.result
    for argument, order in zip(function.args, orders, strict=True):
        if order is not None:
            type, uses = hlir.type_of(argument), list(argument.uses)
            stored = hlir.TensorType.of(type.dtype, (type.shape[axis] for axis in order))
            back = hlir.TransposeOp(
                Rewriter.replace_value_with_new_type(argument, stored),
                [order.index(n) for n in range(len(order))],
            )
            back.location = function.location
            Rewriter.insert_op(back, InsertPoint.at_start(function.body.block))
            for use in uses:
                use.operation.operands[use.index] = back.result
    function.function_type = FunctionType.from_lists(function.body.block.arg_types, end.operand_types)
    return module
