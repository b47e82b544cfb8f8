"""`lower`: checks some stages together, and makes a module of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError, Place
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.module import set_names, set_stage
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.staging import STAGES_MARK
from cinn_xdsl.dialects.syntax import format_condition
from cinn_xdsl.frontends.compute import nodes
from cinn_xdsl.frontends.compute.blocks import located
from cinn_xdsl.frontends.compute.nests import NestBuilder
from cinn_xdsl.frontends.compute.nodes import Array, Assumption, Variable, here
from cinn_xdsl.frontends.compute.proofs import prove_accesses
from cinn_xdsl.frontends.compute.tensors import Tensor
from cinn_xdsl.frontends.compute.values import Value, as_condition


def lower(
    inputs: Iterable[Tensor] | Tensor,
    outputs: Iterable[Tensor] | Tensor,
    *,
    require: Iterable[Value | bool] | Value | bool = (),
) -> ModuleOp:
    """A module that computes `outputs` from the placeholders `inputs`, for `cinn.compile` or `cinn.Schedule`.

    `require` has conditions on the sizes, such as `A.shape[0] >= 1`. Each call checks them, so the proof
    that accesses are in bounds may assume them.
    """
    given, wanted = _arrays("input", inputs), _arrays("output", outputs)
    reached = list(nodes.in_order(wanted, _reads, lambda array: array.serial))
    _check_names([*given, *reached])
    _check_roles(given, wanted, reached)
    stages = [array for array in reached if array.stage is not None]
    symbols = {extent.symbol for array in given for extent in array.shape if extent.symbol}
    for array in (*given, *stages):
        _check_symbols(array.name, _exprs(array), symbols, array.place)
        _check_axes(array)
    requirements = _requirements(require, stages, symbols)
    facts = [condition for op in requirements for condition in op.conditions.data]
    for array in stages:
        prove_accesses(array, facts)
    kernel = _kernel(given, wanted, stages, symbols, facts)
    module = ModuleOp([kernel, _function(kernel, given, wanted, requirements)])
    set_stage(module, "fused")
    return module


def _arrays(role: str, tensors: Any) -> list[Array]:
    arrays: dict[int, Array] = {}
    for tensor in tensors if isinstance(tensors, Iterable) and not isinstance(tensors, Tensor) else [tensors]:
        if not isinstance(tensor, Tensor):
            hint = "make one with lang.placeholder" if role == "input" else "make one with lang.compute"
            raise CinnTypeError(f"an {role} must be a tensor, not {tensor!r}", place=here(), hint=hint)
        if tensor._array.serial in arrays:
            raise CinnValueError(f"the {role} {tensor.name} is listed twice", place=here())
        arrays[tensor._array.serial] = tensor._array
    return list(arrays.values())


def _nodes(array: Array) -> Sequence[nodes.Node]:
    if array.stage is None:
        return ()
    return [*(need for axis in array.stage.axes for need in axis.needs), *array.stage.nodes]


def _reads(array: Array) -> list[Array]:
    """In the order in which they were defined."""
    read = {node.array.serial: node.array for node in _nodes(array) if isinstance(node, nodes.Load)}
    return [read[serial] for serial in sorted(read)]


def _reduce_axes(array: Array) -> list[Variable]:
    return [axis for node in _nodes(array) if isinstance(node, nodes.Reduce) for axis in node.axes]


def _exprs(array: Array) -> Iterator[Expr]:
    yield from array.shape
    yield from (value for node in _nodes(array) for value in node.exprs)
    yield from (bound for axis in _reduce_axes(array) for bound in axis.bounds)


def _check_names(arrays: Sequence[Array]) -> None:
    named: dict[str, Array] = {}
    for array in sorted(arrays, key=lambda array: array.serial):
        if (first := named.setdefault(array.name, array)).serial != array.serial:
            raise CinnValueError(
                f"the name {array.name} already stands for another tensor, defined at {first.place}",
                place=array.place,
                hint="give each its own name; if this one replaces the other, define again what reads that",
            )


def _check_axes(array: Array) -> None:
    named: dict[str, Variable] = {}
    for axis in sorted(_reduce_axes(array)):
        first = named.setdefault(axis.label, axis)
        if (first.start, first.stop) != (axis.start, axis.stop):
            raise CinnValueError(
                f"in {array.name}, the name {axis.label} already stands for another reduce axis, "
                f"defined at {first.place}",
                place=axis.place,
                hint="give each its own name",
            )


def _check_roles(inputs: Sequence[Array], outputs: Sequence[Array], reached: Sequence[Array]) -> None:
    if not outputs:
        raise CinnValueError("there must be at least one output", place=here())
    serials = {array.serial for array in inputs}
    faults = (
        ([a for a in inputs if a.stage], "the input {} is computed", "list only placeholders as inputs"),
        ([a for a in outputs if not a.stage], "the output {} is a placeholder", "copy it with lang.compute"),
        (
            [a for a in reached if not a.stage and a.serial not in serials],
            "the outputs need the placeholder {}, which is not among the inputs",
            "add it to the first list",
        ),
    )
    for arrays, message, hint in faults:
        if arrays:
            raise CinnValueError(message.format(arrays[0].name), place=here(), hint=hint)


def _check_symbols(user: str, values: Iterable[Expr], symbols: set[str], place: Place | None) -> None:
    for value in values:
        if unknown := [s for s in value.symbols if s not in symbols and not isinstance(s, Variable)]:
            raise CinnValueError(
                f"{user} uses the size {min(unknown)}, which is not a whole extent of any input",
                place=place,
                hint=f"sizes come from the inputs, which have {', '.join(sorted(symbols)) or 'none'}",
            )


def _requirements(stated: Any, stages: Sequence[Array], symbols: set[str]) -> list[hlir.RequireOp]:
    """What each call checks of its sizes."""
    needed: list[tuple[Expr, str, Place | None]] = []
    for each in stated if isinstance(stated, Iterable) else [stated]:
        node = as_condition(each, "each of `require`")
        if not isinstance(node, nodes.Holds) or node.free:
            raise CinnValueError("`require` takes comparisons of sizes, other than !=", place=here())
        _check_symbols("`require`", node.exprs, symbols, here())
        needed += [(n.condition, n.message, n.place) for n in node.operands if isinstance(n, Assumption)]
        needed += [(c, f"the sizes must satisfy {format_condition(c)}", here()) for c in node.exprs]
    for array in stages:
        needed += [(e, f"the extent {e} of {array.name} is negative", array.place) for e in array.shape]
        for node in _nodes(array):
            if isinstance(node, Assumption) and not node.free:
                # A stage with no elements assumes nothing.
                is_empty = () if node.always else (-extent for extent in array.shape if extent.symbols)
                needed.append((maximum(node.condition, *is_empty), node.message, node.place))
    ops: dict[Expr, hlir.RequireOp] = {}
    ranges = Ranges()
    for condition, message, place in needed:
        if (known := ranges.decide(condition)) is False:
            raise CinnValueError(message, place=place)
        if not known and condition not in ops:
            ops[condition] = located(hlir.RequireOp([condition], "ValueError", message), place)
            ranges = ranges.assuming([condition])
    return list(ops.values())


def _hint(array: Array) -> str:
    """xDSL takes the end of `A_1` for a number of its own, and would drop it."""
    return array.name + "_" * array.name.rpartition("_")[2].isdigit()


def _kernel(
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    stages: Sequence[Array],
    symbols: set[str],
    facts: Sequence[Expr],
) -> sched.KernelOp:
    arguments = [*inputs, *outputs]
    body = Block(arg_types=[loop.BufferType.of(array.dtype, array.shape) for array in arguments])
    buffers: dict[int, SSAValue] = {array.serial: buffer for array, buffer in zip(arguments, body.args)}
    for array in stages:
        if array.serial not in buffers:
            alloc = sched.AllocOp(loop.BufferType.of(array.dtype, array.shape))
            body.add_op(located(alloc, array.place))
            buffers[array.serial] = alloc.result
    for array in (*inputs, *stages):
        buffers[array.serial].name_hint = _hint(array)
    builder = NestBuilder(buffers, symbols, facts)
    for array in sorted(stages, key=lambda array: array.serial):
        builder.add_stage(array, body)
    label = Names(["main"]).fresh(outputs[-1].name)
    kernel: sched.KernelOp = located(sched.KernelOp(label, body, len(inputs)), outputs[-1].place)
    kernel.attributes[STAGES_MARK] = UnitAttr()
    return kernel


def _function(
    kernel: sched.KernelOp,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    requirements: Sequence[hlir.RequireOp],
) -> FuncOp:
    takes, gives = ([hlir.TensorType.of(a.dtype, a.shape) for a in arrays] for arrays in (inputs, outputs))
    body = Block(arg_types=takes)
    call = located(sched.CallOp(kernel.label, body.args, gives), here())
    body.add_ops([*requirements, call, located(ReturnOp(*call.results), here())])
    for value, array in zip((*body.args, *call.results), (*inputs, *outputs)):
        value.name_hint = _hint(array)
    function: FuncOp = located(FuncOp("main", (takes, gives), Region(body)), here())
    set_names(function, [array.name for array in inputs], [array.name for array in outputs])
    return function
