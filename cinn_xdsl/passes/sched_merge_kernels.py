"""Leaves one of each set of equal kernels, so that a model's equal layers are compiled once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from cinn_xdsl.analysis.structure import structure_of
from cinn_xdsl.base import memos
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.attributes import ArrayType
from cinn_xdsl.dialects.contents import exprs_of
from cinn_xdsl.dialects.module import options_of
from cinn_xdsl.dialects.titles import set_title, title_of


@dataclass(frozen=True)
class SchedMergeKernels(ModulePass):
    """Call the first of the kernels that differ only in names and locations, and erase the others.

    Each call keeps the name of its own kernel as its `title`, for reports. An error names a place in its
    kernel, so one that can raise is left alone, as all are at `opt_level` 0.
    """

    name = "sched-merge-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if options_of(op).opt_level == 0:
            return
        calls: dict[str, list[sched.CallOp]] = defaultdict(list)
        scripts: dict[str, list[sched.ScriptOp]] = defaultdict(list)
        alike: dict[Hashable, list[sched.KernelOp]] = defaultdict(list)
        for inner in op.ops:
            if isinstance(inner, sched.KernelOp):
                alike[inner.body.block.arg_types].append(inner)
            elif isinstance(inner, sched.ScriptOp):
                scripts[inner.callee].append(inner)
            elif isinstance(inner, FuncOp):
                for call in (call for call in inner.walk() if isinstance(call, sched.CallOp)):
                    for name in call.callees:
                        calls[name].append(call)
        first: dict[Hashable, sched.KernelOp] = {}
        for kernel in (kernel for group in alike.values() if len(group) > 1 for kernel in group):
            if not _may_merge(kernel, calls[kernel.label]):
                continue
            kept = first.setdefault(_structure(kernel, scripts[kernel.label]), kernel)
            if kept is not kernel:
                for call in calls[kernel.label]:
                    set_title(call, title_of(call) or kernel.label)
                    call.kernels = ArrayAttr([SymbolRefAttr(kept.label)])
                for old in (kernel, *scripts[kernel.label]):
                    Rewriter.erase_op(old)


def _may_merge(kernel: sched.KernelOp, calls: Sequence[sched.CallOp]) -> bool:
    is_whole = bool(calls) and all(len(call.callees) == 1 for call in calls)
    return is_whole and not any(isinstance(op, loop.CheckOp) for op in kernel.walk())


def _structure(kernel: sched.KernelOp, scripts: Sequence[sched.ScriptOp]) -> Hashable:
    """A script finds loops and blocks by their names, so with one they count."""
    binders = (op for op in kernel.walk() if isinstance(op, sched.ForOp | loop.LetOp))
    variables = dict.fromkeys(() if scripts else (op.variable.data for op in binders))
    # No symbol can have such a name.
    names = {variable: f"#{number}" for number, variable in enumerate(variables)}

    def spelling(op: Operation, name: str, value: Attribute) -> Hashable:
        if name in ("sym_name", "kernel") or (
            isinstance(op, sched.BlockOp) and not scripts and name == "title"
        ):
            return None
        if isinstance(op, sched.ForOp | loop.LetOp) and name == "variable":
            return names.get(op.variable.data, value)
        if exprs := exprs_of(value):
            renamed = (_renamed(e, frozenset((s, names[s]) for s in e.symbols if s in names)) for e in exprs)
            return value.dtype if isinstance(value, ArrayType) else None, *renamed
        return value

    return structure_of([kernel, *scripts], spelling)


@memos.while_building
def _renamed(value: Expr, names: frozenset[tuple[str, str]]) -> Expr:
    return value.substitute(dict(names))
