"""The names that a fused module's kernels get, by which a report traces each launch back to its op."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import ops_within
from cinn_xdsl.dialects.kernels import NamedKernel
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.names import Names

Origin: TypeAlias = hlir.FusionOp | hlir.UnfusedOp

COPY = "copy"
"""With a number, the name of a kernel that comes of no op, but only copies a buffer."""


def origins(module: ModuleOp) -> dict[str, Origin]:
    """Each op by its name. The name of any other kernel that comes of it is that, a dot, and more."""
    ops = [op for op in ops_within(entry_function(module).body.block) if not isinstance(op, hlir.LoopOp)]
    names = Names(op.label for op in module.ops if isinstance(op, NamedKernel))
    fusions = (op for op in ops if isinstance(op, hlir.FusionOp))
    found: dict[str, Origin] = {names.fresh(f"kernel{number}"): op for number, op in enumerate(fusions)}
    for function in module.ops:
        if isinstance(function, FuncOp):
            names.fresh(function.sym_name.data)
    for op in ops:
        if isinstance(op, hlir.CustomCallOp):
            found[names.fresh(op.kernel_name.data.replace(".", "_"))] = op
        elif isinstance(op, hlir.UnfusedOp):
            found[names.fresh(op.name.removeprefix("hlir."))] = op
    return found


def origin_of(kernel: str, named: Mapping[str, Origin]) -> Origin | None:
    return named.get(kernel.partition(".")[0])
