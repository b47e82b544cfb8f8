"""Turns each fusion into a kernel of plain loop nests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.plan import Plan
from cinn_xdsl.analysis.origins import origins
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir, sched
from cinn_xdsl.dialects.attributes import ArrayType, ExprAttr, WordAttr
from cinn_xdsl.dialects.hlir.loops import has_movable_loops, variables_within
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, target_of
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.retyping import substitute_symbols
from cinn_xdsl.passes.hlir_require_shapes import insert_requirements
from cinn_xdsl.passes.lowering.payload import PayloadBuilder


@dataclass(frozen=True)
class ConvertHlirToSched(ModulePass):
    """Make a `sched.kernel` of each fusion, scan, sort and scatter. Put in the kernel of each custom call."""

    name = "convert-hlir-to-sched"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        symbols = {s for argument in function.args for s in _symbols(argument.type)}
        if symbols or variables_within(function):
            # A module that was written at the fused stage has not been through hlir-require-shapes.
            insert_requirements(function)
        if has_movable_loops(function.body.block):
            _rename_variables(function.body.block, symbols, {})
            symbols |= variables_within(function)
        for name, origin in origins(op).items():
            if isinstance(origin, hlir.FusionOp):
                _convert(origin, name, function, symbols)
            elif isinstance(origin, hlir.OrderingOp):
                # Few programs need it.
                from cinn_xdsl.passes.ordering import kernel_and_script

                _call(origin, name, kernel_and_script(origin, name, symbols, target_of(op)), function)
            elif isinstance(origin, hlir.CustomCallOp):
                # Importing it would slow the start of every program.
                from cinn_xdsl.passes.custom_calls import expand

                expand(origin, name, target_of(op))


def _rename_variables(block: Block, taken: set[str], names: Mapping[str, str]) -> None:
    """Loops become `t`, `t1` and so on, by depth. A schedule gives such a name to no loop of a kernel."""
    for op in block.ops:
        if isinstance(op, hlir.ForOp):
            old, new = op.variable.data, Names(taken).fresh("t")
            op.variable, op.count = WordAttr(new), ExprAttr(op.count.data.substitute(names))
            _rename_variables(op.body.block, {*taken, new}, names if old == new else {**names, old: new})
        elif isinstance(op, hlir.WhileOp):
            _rename_variables(op.body.block, taken, names)
        elif names:
            substitute_symbols(op, names)


def _convert(fusion: hlir.FusionOp, name: str, function: FuncOp, symbols: set[str]) -> None:
    try:
        plan = Plan(fusion.members, fusion.yielded)
    except Unfusable as reason:
        raise CinnValueError(f"this fusion cannot be one kernel: {reason}", place=place_of(fusion)) from None
    _call(fusion, name, [PayloadBuilder(fusion, plan, symbols).build(name)], function)


def _call(op: Operation, name: str, definitions: Sequence[Operation], function: FuncOp) -> None:
    """Replace `op` with a call of the kernel among the definitions."""
    call = sched.CallOp(name, op.operands, op.result_types)
    call.location = op.location
    Rewriter.insert_op(definitions, InsertPoint.before(function))
    Rewriter.replace_op(op, call)


def _symbols(type: Attribute) -> set[str]:
    return (
        {symbol for extent in type.shape for symbol in extent.symbols}
        if isinstance(type, ArrayType)
        else set()
    )
