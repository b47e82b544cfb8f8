"""The form of a partitioned module: a module for each subgraph, and a function that has the host's steps."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import ops_within
from cinn_xdsl.dialects.module import PARTITIONED

REASON = "cinn.reason"
"""The attribute that says why an op of hlir is one of the host's steps."""


def is_partitioned(module: ModuleOp) -> bool:
    return PARTITIONED in module.attributes


def mark_partitioned(module: ModuleOp) -> None:
    module.attributes[PARTITIONED] = UnitAttr()


def subgraphs_of(module: ModuleOp) -> dict[str, ModuleOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, ModuleOp) and op.sym_name is not None}


def first_for_host(module: ModuleOp) -> Operation | None:
    """A foreign op, or a function with an opaque input. With either, the module must be partitioned."""
    functions: list[FuncOp] = [op for op in module.ops if isinstance(op, FuncOp)]
    for function in functions:
        for block in function.body.blocks:
            if found := next((op for op in ops_within(block) if isinstance(op, hlir.ForeignOp)), None):
                return found
            if any(map(hlir.is_opaque, block.args)):
                return function
    return None
