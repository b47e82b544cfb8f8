"""Replaces a custom call by its kernel, for `convert-hlir-to-sched`. No later stage needs to choose one."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.verification.hosts import callees_of, symbols_given
from cinn_xdsl.analysis.verification.stages import content_of
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.attributes import ExprAttr, WordAttr
from cinn_xdsl.dialects.hlir.loops import counts_around, loops_around
from cinn_xdsl.dialects.locations import blaming, inherit_location
from cinn_xdsl.dialects.module import choose_target, entry_function
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.retyping import substitute_symbols
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.frontends.custom.kernels import Call, Kernel
from cinn_xdsl.frontends.custom.modules import ModuleKernel
from cinn_xdsl.frontends.custom.natives import NativeKernel
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.passes.registry import load_pass

_BINDERS = sched.ForOp, loop.LetOp, hlir.ForOp


def expand(op: hlir.CustomCallOp, name: str, machine: Target | Gpu) -> None:
    """`name` is that of its kernel in the module, or the stem of their names."""
    around = loops_around(op)
    with blaming(op):
        put_kernel(
            registry.choose(Call.of(op), "cuda" if isinstance(machine, Gpu) else "cpu"), op, name, machine
        )
    # What the kernel requires is of the sizes alone, and is checked before the loops.
    for require in (
        [inner for inner in around[-1].body.ops if isinstance(inner, hlir.RequireOp)] if around else ()
    ):
        Rewriter.insert_op(detached([require]), InsertPoint.before(around[0]))


def put_kernel(kernel: Kernel, op: hlir.CustomCallOp, name: str, machine: Target | Gpu | None) -> None:
    """Without a `machine`, it is for the reference evaluator, and loses its scripts."""
    kernel.check_results(op)
    if isinstance(kernel, NativeKernel):
        inherit_location(ops := kernel.ops_for(op, name), op)
        Rewriter.replace_op(op, ops)
        return
    assert isinstance(kernel, ModuleKernel)
    module, sizes = kernel.module_for(Call.of(op))
    module = module.clone()
    if machine is None:
        for script in [inner for inner in module.ops if isinstance(inner, sched.ScriptOp)]:
            Rewriter.erase_op(script)
    else:
        choose_target(module, machine)
    if content_of(entry_function(module)) != "sched":
        run_pipeline(module, until="fused")
        load_pass("convert-hlir-to-sched")().apply(Context(), module)
    # Now and not later, so that the pieces are named after the call.
    load_pass("sched-split-kernels")().apply(Context(), module)
    _splice(module, sizes, op, name)


def _splice(module: ModuleOp, sizes: Mapping[str, Expr], op: hlir.CustomCallOp, name: str) -> None:
    outermost = next(iter(loops_around(op)), op)
    caller = outermost.parent_op()
    assert isinstance(caller, FuncOp)
    symbols = symbols_given(caller) | counts_around(op).keys()
    module = _safe_to_rename(module, symbols)
    _specialise(module, sizes, symbols)
    callee = entry_function(module)
    called = dict.fromkeys(label for inner in callee.walk() for label in callees_of(inner))
    labels = {label: name if len(called) == 1 else f"{name}.{label}" for label in called}
    for inner in list(module.ops):
        if isinstance(inner, sched.KernelOp) and inner.label in labels:
            inner.sym_name = StringAttr(labels[inner.label])
        elif isinstance(inner, sched.ScriptOp) and inner.callee in labels:
            inner.kernel = SymbolRefAttr(labels[inner.callee])
        else:
            continue
        module.body.block.detach_op(inner)
        inherit_location([inner], op)
        Rewriter.insert_op(inner, InsertPoint.before(caller))
    values: dict[SSAValue, SSAValue] = dict(zip(callee.args, op.inputs))
    *body, end = callee.body.block.ops
    copies = [inner.clone(values) for inner in body if not _is_settled(inner)]
    for copy in (inner for each in copies for inner in each.walk()):
        copy.location = op.location
        if isinstance(copy, sched.CallOp):
            copy.kernels = ArrayAttr(SymbolRefAttr(labels[label]) for label in copy.callees)
    Rewriter.replace_op(op, copies, [values[result] for result in end.operands])


def _safe_to_rename(module: ModuleOp, symbols: set[str]) -> ModuleOp:
    """A script finds loops by name, even those that its steps make. So where a name is taken, it runs now."""
    scripted = {op.callee for op in module.ops if isinstance(op, sched.ScriptOp)}
    if not scripted or not symbols:
        return module
    load_pass("sched-apply")().apply(Context(), applied := module.clone())
    if symbols.isdisjoint(_variables(module) | _variables(applied)):
        return module
    # An empty script keeps sched-auto away.
    applied.body.block.add_ops(sched.ScriptOp(label, []) for label in sorted(scripted))
    return applied


def _variables(module: ModuleOp) -> set[str]:
    return {op.variable.data for op in module.walk() if isinstance(op, _BINDERS)}


def _specialise(module: ModuleOp, sizes: Mapping[str, Expr], symbols: set[str]) -> None:
    """Put the caller's extents for the module's symbols, and rename the variables that its `symbols` hide."""
    variables = _variables(module)
    names = Names([*symbols, *sizes, *variables])
    renamed = {name: names.fresh(name) for name in sorted(variables & symbols)}
    substitute_symbols(module, {**sizes, **renamed})
    for op in module.walk():
        if isinstance(op, _BINDERS):
            op.variable = WordAttr(renamed.get(op.variable.data, op.variable.data))
        if isinstance(op, sched.ForOp) and (op.extent.const or 0) < 0:
            op.stop = ExprAttr(ZERO)


def _is_settled(op: Operation) -> bool:
    """Whether it is a requirement that the caller's constant extents meet. One that they fail raises now."""
    if not isinstance(op, hlir.RequireOp):
        return False
    if any((condition.const or 0) < 0 for condition in op.conditions.data):
        error = op.failure.error()
        error.place = None
        raise error
    return all(condition.const is not None for condition in op.conditions.data)
