"""Verifies a module: xDSL's checks and those that it lacks, with errors that name a line."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import brief
from cinn_xdsl.dialects.contents import defined_values, exprs_of, symbols_of
from cinn_xdsl.dialects.hlir.foreign import extents_of
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import (
    check_attribute_names,
    entry_function,
    names_of,
    options_of,
    stage_of,
    target_of,
    write_backs_of,
)
from cinn_xdsl.dialects.versions import check_version
from cinn_xdsl.dialects.wording import reworded

_HLIR_FUNCTION_OPS = (
    *(hlir.TensorOp, hlir.FusionOp, hlir.YieldOp, hlir.UnfusedOp, hlir.RequireOp, ReturnOp),
    *(hlir.ForeignOp, hlir.SubgraphOp),
)
_TENSOR_TYPES = hlir.TensorType, builtin.TensorType, hlir.OpaqueType
_TERMINATORS: dict[type[Operation], str] = {
    FuncOp: "func.return",
    **dict.fromkeys((hlir.FusionOp, hlir.ForOp, hlir.WhileOp), "hlir.yield"),
}


def verify_module(module: builtin.ModuleOp) -> None:
    """Raise a `CinnError` at the first op that is not valid."""
    if len(module.body.blocks) != 1:
        raise _error(module, f"a module has one block, not {len(module.body.blocks)}")
    check_version(module)
    _check_dominance(module, set())
    for function in module.ops:
        if isinstance(function, FuncOp) and _has_tensors(function) and not _is_lowered(function):
            _check_hlir_function(function)
    for op in module.walk(region_first=True):
        _check_op(op)
    check_attribute_names(module)
    for function in module.ops:
        if isinstance(function, FuncOp):
            write_backs_of(function)
    for read_attribute in (stage_of, target_of, options_of):
        read_attribute(module)


def verify_program(module: builtin.ModuleOp) -> None:
    """`verify_module`, and that the module has an entry function which the pipeline can compile."""
    verify_module(module)
    function = entry_function(module)
    names_of(function)
    if stage_of(module) in ("hlir", "fused") and not _has_tensors(function) and not _is_lowered(function):
        _check_hlir_function(function)


def _error(op: Operation, message: str, hint: str | None = None) -> CinnValueError:
    return CinnValueError(message, place=place_of(op), hint=hint)


def _check_dominance(op: Operation, visible: set[SSAValue]) -> None:
    """`visible` holds the values that are defined before `op`, and is the same again afterwards."""
    for position, operand in enumerate(op.operands):
        if operand not in visible:
            name = f"%{operand.name_hint}" if operand.name_hint else f"operand {position}"
            raise _error(op, f"{op.name} uses {name}, which is not defined before it in this scope")
    if op.regions and op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        visible = set()
    for region in op.regions:
        defined: list[SSAValue] = []
        for block in region.blocks:
            defined += block.args
            visible.update(block.args)
            for inner in block.ops:
                _check_dominance(inner, visible)
                defined += inner.results
                visible.update(inner.results)
        visible.difference_update(defined)


def _check_op(op: Operation) -> None:
    blocks = (block for region in op.regions for block in region.blocks)
    if any(block.is_empty for block in blocks) and not op.has_trait(NoTerminator):
        raise _error(op, f"the body of {op.name} is empty, but needs a terminator")
    if (owner := op.parent_op()) and op.next_op is None and _lacks_terminator(owner, op):
        end = _TERMINATORS.get(type(owner), "a terminator")
        raise _error(op, f"the body of {owner.name} must end with {end}, but ends with {op.name}")
    if isinstance(op, ReturnOp) and isinstance(function := op.parent_op(), FuncOp):
        _check_results(op, function)
    try:
        op.verify(verify_nested_ops=False)
    except Exception as error:
        # On malformed ops, verifiers fail in other ways too, and so does xDSL's attempt to print the module.
        cause: BaseException = error
        while not isinstance(cause, VerifyException) and cause.__context__ is not None:
            cause = cause.__context__
        raise _error(op, reworded(str(cause)) or f"{op.name} is malformed") from None


def _lacks_terminator(owner: Operation, last: Operation) -> bool:
    return not owner.has_trait(NoTerminator) and not last.has_trait(IsTerminator)


def _check_results(op: ReturnOp, function: FuncOp) -> None:
    """xDSL checks this too, but names neither list of types."""
    declared = function.properties.get("function_type")
    if isinstance(declared, builtin.FunctionType) and declared.outputs.data != op.operand_types:
        found, expected = (
            ", ".join(map(brief, types)) for types in (op.operand_types, declared.outputs.data)
        )
        raise _error(op, f"func.return gives ({found}), but its function is declared to give ({expected})")


def _has_tensors(function: FuncOp) -> bool:
    values = (value for op in function.walk() for value in defined_values(op))
    return any(isinstance(value.type, _TENSOR_TYPES) for value in values)


def _is_lowered(function: FuncOp) -> bool:
    ops = function.walk()
    return any(op.dialect_name() in ("sched", "loop") or isinstance(op, hlir.NativeCallOp) for op in ops)


def _check_hlir_function(function: FuncOp) -> None:
    if len(function.body.blocks) != 1:
        raise _error(function, f"an hlir function has one block, not {len(function.body.blocks)}")
    for position, argument in enumerate(function.args):
        if not isinstance(argument.type, _TENSOR_TYPES):
            raise _error(
                function,
                f"argument {position} is {argument.type}, but an hlir function takes only tensors",
                hint="a number is a tensor of rank 0, as in !hlir.tensor<f32[]>",
            )
    bound = {extent.symbol for argument in function.args for extent in exprs_of(argument.type)}
    check_unreserved(function, bound)
    _check_symbols(function, bound)
    _check_hlir_block(function.body.block, bound, ())


def check_unreserved(op: Operation, names: Iterable[str | None]) -> None:
    """A kernel would take a size or a variable that is called `lane.id` for the number of a lane."""
    if reserved := sorted(name for name in names if name and name.endswith(".id")):
        raise _error(op, f"{op.name} defines {reserved[0]}, but names that end in .id are reserved")


def _check_symbols(op: Operation, bound: set[str | None]) -> None:
    if unbound := sorted(symbols_of(op) - bound):
        raise _error(
            op,
            f"the symbol {unbound[0]} is not an extent of any input",
            hint="a call finds each symbol's value in its arguments, so it must be a whole extent of one",
        )


def _check_hlir_block(block: Block, bound: set[str | None], variables: tuple[str, ...]) -> None:
    """`bound` has the sizes, and `variables` those of the loops around."""
    for op in block.ops:
        if not isinstance(op, _HLIR_FUNCTION_OPS):
            raise _error(op, f"cannot compile {op.name}: an hlir function holds only ops of hlir")
        if isinstance(op, hlir.ForeignOp):
            # A result can tell a symbol's value only after the op has run.
            early = {s for e in extents_of(op) for s in e.symbols} - bound
            check_unreserved(op, op.result_symbols)
            bound = bound | (set(op.result_symbols) - early)
        _check_symbols(op, bound | set(variables))
        check_loop_rules(op, bound, variables)
        inner = (*variables, op.variable.data) if isinstance(op, hlir.ForOp) else variables
        for body in (body for region in op.regions for body in region.blocks):
            _check_hlir_block(body, bound, inner)


def check_loop_rules(op: Operation, sizes: Collection[str | None], variables: Collection[str]) -> None:
    """What `op` must keep to as a loop of hlir, or within loops that have these variables."""
    if isinstance(op, hlir.ForOp):
        if (name := op.variable.data) in sizes or name in variables:
            hint = "give the loop's variable a new name"
            raise _error(op, f"the symbol {name} is already defined", hint=hint)
        check_unreserved(op, [name])
    if isinstance(op, hlir.RequireOp) and isinstance(owner := op.parent_op(), hlir.LoopOp):
        raise _error(
            op,
            f"hlir.require cannot be in the body of {owner.name}",
            hint="it is checked before anything runs, so put it in the function's own block",
        )
    for value in defined_values(op) if variables else ():
        for name in (name for extent in exprs_of(value.type) for name in extent.symbols if name in variables):
            raise _error(
                op,
                f"the type {brief(value.type)} depends on {name}, the variable of a loop",
                hint="every iteration has the same shapes: take the largest, and mask with hlir.select",
            )
