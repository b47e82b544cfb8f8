"""The steps of `sched-split-kernels`. Each keeps the result of any kernel, however it was written."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.passes.staging.cutting import cut
from cinn_xdsl.passes.staging.extracting import extract_reductions
from cinn_xdsl.passes.staging.inlining import inline_cheap_stages
from cinn_xdsl.passes.staging.merging import merge_stages
from cinn_xdsl.passes.staging.stages import stages_of


def regroup(module: ModuleOp, kernel: sched.KernelOp, target: Target | Gpu) -> None:
    extract_reductions(kernel)
    inline_cheap_stages(kernel)
    cut(module, kernel, merge_stages(stages_of(kernel), target))
