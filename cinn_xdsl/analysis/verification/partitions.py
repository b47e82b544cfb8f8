"""Checks that a partitioned module has only steps that a host can run, and that they fit its subgraphs."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from cinn_xdsl.analysis.verification.wording import error
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import ArrayType, briefs
from cinn_xdsl.dialects.hlir.foreign import extents_of
from cinn_xdsl.dialects.hlir.loops import ops_within
from cinn_xdsl.dialects.hlir.types import as_tensor_type
from cinn_xdsl.dialects.module import PARTITIONED, entry_function, stage_of
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned, subgraphs_of
from cinn_xdsl.dialects.wording import counted

_STEPS = hlir.PureOp, hlir.ForeignOp, hlir.SubgraphOp, hlir.RequireOp, hlir.LoopOp, hlir.YieldOp, ReturnOp


def check_partition(module: ModuleOp, verify_program: Callable[[ModuleOp], None]) -> None:
    blocks = (block for f in module.ops if isinstance(f, FuncOp) for block in f.body.blocks)
    ops = [op for block in blocks for op in ops_within(block)]
    if stage_of(module) != "hlir" and (op := module if is_partitioned(module) else first_for_host(module)):
        raise error(op, "the host's steps stay at the hlir stage, and only subgraphs go on to the others")
    if not is_partitioned(module):
        if call := next((op for op in ops if isinstance(op, hlir.SubgraphOp)), None):
            raise error(call, f"hlir.subgraph needs a module with the attribute {PARTITIONED}")
        return
    subgraphs = subgraphs_of(module)
    for inner in subgraphs.values():
        if is_partitioned(inner) or first_for_host(inner):
            raise error(inner, "a subgraph cannot have foreign ops, or subgraphs of its own")
        verify_program(inner)
    for op in ops:
        if not isinstance(op, _STEPS):
            raise error(op, f"the host cannot run {op.name}", "move it into a subgraph")
        if isinstance(op, hlir.SubgraphOp):
            if op.label not in subgraphs:
                raise error(op, f"there is no module @{op.label}")
            _check_call(op, entry_function(subgraphs[op.label]))


def _check_call(op: hlir.SubgraphOp, function: FuncOp) -> None:
    given = [*map(hlir.type_of, op.inputs), *(hlir.TensorType.of(DType.bool, [n, 0]) for n in extents_of(op))]
    sides = function.function_type.inputs, function.function_type.outputs
    if sides[1] and len(given) != len(sides[0]):
        raise error(
            op, f"@{op.label} takes {counted(len(sides[0]), 'input')}, but this gives it {len(given)}"
        )
    # At the loop stage the function takes buffers, and those for its results come last.
    declared = [t if isinstance(t, ArrayType) else as_tensor_type(t) for side in sides for t in side]
    values: dict[str, Expr] = {}
    for inner, outer in zip(declared, given):
        for extent, value in zip(inner.shape, outer.shape):
            if extent.symbol is not None:
                values.setdefault(extent.symbol, value)
    expected = [hlir.TensorType.of(t.dtype, (e.substitute(values) for e in t.shape)) for t in declared]
    found = [*given, *map(hlir.type_of, op.outputs)]
    if found != expected:
        raise error(op, f"@{op.label} takes and gives {briefs(expected)}, but this has {briefs(found)}")
