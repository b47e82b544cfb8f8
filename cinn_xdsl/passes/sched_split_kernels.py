"""Cut each kernel of several stages that nobody has scheduled."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class SchedSplitKernels(ModulePass):
    """Cut each kernel of several stages that nobody has scheduled."""

    name = "sched-split-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
