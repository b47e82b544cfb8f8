"""What mappers share.

A mapper's `node.inputs` are all the arguments of the op's schema, in order, and `node.attributes` has them
by name. A tensor is an SSA value, and a symbolic integer an `Expr`. Any other number that changes between
calls is a value of rank 0. The results are cast and broadcast to `node.types`, which are PyTorch's for them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.nodes import DEVICE
from cinn_xdsl.frontends.builder import Builder
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, register_op_mapper

_Mapper = TypeVar("_Mapper", bound=Callable[[ModelBuilder, MappedNode], Any])


def maps(*names: str) -> Callable[[_Mapper], _Mapper]:
    """Registers a mapper for these ops of `aten`: all overloads of `add`, or just `add.Tensor`."""

    def register(mapper: _Mapper) -> _Mapper:
        for name in names:
            register_op_mapper("torch", f"aten.{name}")(mapper)
        return mapper

    return register


def result_type(node: MappedNode, position: int = 0) -> hlir.TensorType:
    type = node.types[position]
    assert type is not None
    return type


def is_on_cpu(node: MappedNode) -> bool:
    """Some of PyTorch's kernels round otherwise on a GPU."""
    return bool(node.attributes[DEVICE] == "cpu")


def operand(b: Builder, value: Any, dtype: DType) -> SSAValue:
    """A tensor or a number in `dtype`. An integer that does not fit wraps, as in PyTorch's arithmetic."""
    if isinstance(value, SSAValue):
        return b.cast(value, dtype)
    if isinstance(value, Expr):
        return b.extent(value, dtype)
    with np.errstate(all="ignore"):
        return b.constant(np.array(value).astype(dtype.numpy), dtype)
