"""Turns each fusion into a kernel of plain loop nests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.patches import patches_among
from cinn_xdsl.analysis.fusion.plan import Plan
from cinn_xdsl.analysis.origins import origins
from cinn_xdsl.analysis.overwriting import homes_of
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir, loop, sched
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
        named = origins(op)
        renamings = set(filter(_only_renames, named.values()))
        for name, origin in named.items():
            if origin in renamings:
                _rename(origin, name, function)
            elif isinstance(origin, hlir.FusionOp):
                _convert(origin, name, function, symbols)
            elif isinstance(origin, hlir.OrderingOp):
                _convert_ordering(origin, name, function, symbols, target_of(op))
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
    kernel, operands = PayloadBuilder(fusion, plan, symbols).build(name), list(fusion.inputs)
    if patches := plan.instances.patches:
        for input in reversed([input for input in kernel.inputs if not input.uses]):
            del operands[input.index]
            kernel.erase_input(input)
    for position, patch in patches.items():
        kernel.add_update(position, kernel.outputs[position].type)
        operands.append(fusion.inputs[fusion.body.block.args.index(patch.input)])
    _call(fusion, name, [kernel], function, operands)


def _convert_ordering(
    op: hlir.OrderingOp, name: str, function: FuncOp, symbols: set[str], target: Target | Gpu
) -> None:
    # Few programs need it.
    from cinn_xdsl.passes.ordering import index_check, kernel_and_script

    operands, is_checked = list(op.operands), False
    if isinstance(op, hlir.ScatterOp):
        operands = [op.indices, op.updates, op.input]
        # A kernel that can fail may not write the caller's array.
        if is_checked := op.parent is function.body.block and bool(homes_of(function.body.block)):
            Rewriter.insert_op(
                index_check(op, f"{name}.check", symbols, target), InsertPoint.before(function)
            )
            (check := sched.CallOp(f"{name}.check", [op.indices], [])).location = op.location
            Rewriter.insert_op(check, InsertPoint.before(op))
    _call(op, name, kernel_and_script(op, name, symbols, target, is_checked), function, operands)


def _only_renames(op: Operation) -> bool:
    """Whether it is a mere reshape of what has been updated in place, or of what is about to be."""
    if not isinstance(op, hlir.FusionOp) or (len(op.inputs), len(op.outputs)) != (1, 1):
        return False
    (source,), (result,) = op.inputs, op.outputs
    reshapes = all(isinstance(member, hlir.ReshapeOp) for member in op.members)
    if not reshapes or hlir.type_of(source).size != hlir.type_of(result).size:
        return False
    is_after = source in _updates(source.owner) and source.has_one_use()
    return is_after or any(result in _updates(use.operation).values() for use in result.uses)


def _updates(op: Operation | Block) -> dict[SSAValue, SSAValue]:
    """Each result of a scatter or a patch, with its old value."""
    if isinstance(op, hlir.ScatterOp):
        return {op.result: op.input}
    if not isinstance(op, hlir.FusionOp):
        return {}
    patches, given = (
        patches_among(set(op.members), op.yielded),
        dict[SSAValue, SSAValue](zip(op.body.block.args, op.inputs)),
    )
    return {op.outputs[position]: given[patch.input] for position, patch in patches.items()}


def _rename(op: Operation, name: str, function: FuncOp) -> None:
    """A kernel that updates nothing of its old value."""
    old, new = (loop.BufferType.of(t.dtype, t.shape) for t in map(hlir.type_of, (*op.operands, *op.results)))
    kernel = sched.KernelOp(name, Block(arg_types=[new]), 0)
    kernel.location, kernel.outputs[0].name_hint = op.location, "out"
    kernel.add_update(0, old)
    _call(op, name, [kernel], function, op.operands)


def _call(
    op: Operation, name: str, definitions: Sequence[Operation], function: FuncOp, operands: Sequence[SSAValue]
) -> None:
    """Replace `op` with a call of the kernel among the definitions."""
    call = sched.CallOp(name, operands, op.result_types)
    call.location = op.location
    Rewriter.insert_op(definitions, InsertPoint.before(function))
    Rewriter.replace_op(op, call)


def _symbols(type: Attribute) -> set[str]:
    return (
        {symbol for extent in type.shape for symbol in extent.symbols}
        if isinstance(type, ArrayType)
        else set()
    )
