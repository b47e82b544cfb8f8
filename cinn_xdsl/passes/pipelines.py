"""The pipeline from hlir to loop. Each pass is in the file of its name."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.context import new_context
from cinn_xdsl.dialects.module import STAGES, choose_target, set_stage, set_target, stage_of, target_of
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned, subgraphs_of
from cinn_xdsl.passes.joining import by_stage, run_at_stage
from cinn_xdsl.passes.registry import checked_passes, load_pass
from cinn_xdsl.passes.running import run_pass

_MANY_OBJECTS = 20_000
# A pass that makes this many takes far longer than the 0.1 s of a full collection.
_VERY_MANY_OBJECTS = 250_000

PIPELINE: dict[str, tuple[str, ...]] = {
    "hlir": (),
    "fused": (
        "hlir-roll-loops",
        "hlir-require-shapes",
        "hlir-fold-batch-norms",
        "hlir-decompose",
        "hlir-simplify-loops",
        "hlir-move-invariants",
        "hlir-carry-layouts",
        "hlir-simplify",
        "hlir-hoist-slices",
        "hlir-apply-winograd",
        "cse",
        "hlir-fold-weights",
        "dce",
        "hlir-fuse",
        "hlir-split-fusions",
    ),
    "sched": (
        "convert-hlir-to-sched",
        "sched-split-kernels",
        "sched-merge-kernels",
        "sched-auto",
    ),
    "loop": (
        "sched-apply",
        "sched-reuse-buffers",
        "convert-sched-to-loop",
        "loop-group-cross-block-reductions",
        "loop-insert-semaphore-fences",
        "loop-pipeline-loads",
        "loop-overlap-launches",
        "loop-plan-buffers",
        "loop-check-bounds",
    ),
}
"""Each stage, and the passes that make it from the one before."""


def run_pipeline(
    module: ModuleOp,
    until: str = "loop",
    verify: bool = False,
    write_scripts: Callable[[ModuleOp], None] | None = None,
    passes: Mapping[str, Sequence[ModulePass]] | None = None,
) -> None:
    """Take `module`, in place, from its stage to `until`. With `verify`, check it after every pass.

    `write_scripts` may schedule kernels before `sched-auto` does. `passes` has the user's own for each
    stage. They run as the module reaches it, or at the start if it is there.
    """
    start = stage_of(module)
    stages = stages_between(start, until)
    if stages:
        # Recorded, so that the same code comes out wherever the rest of the pipeline runs.
        set_target(module, target_of(module))
    context = new_context()
    with paused_collector():
        for stage in (start, *stages):
            if stage != start:
                for name in PIPELINE[stage]:
                    if name == "sched-auto" and write_scripts is not None:
                        write_scripts(module)
                    run_pass(load_pass(name)(), context, module, verify)
                    _collect_if_much_is_new()
                set_stage(module, stage)
            for each in (passes or {}).get(stage, ()):
                run_at_stage(each, context, module)


def load_pipeline() -> None:
    """Import every pass now, instead of at its first use."""
    for names in PIPELINE.values():
        for name in names:
            load_pass(name)


def stages_between(start: str, end: str) -> tuple[str, ...]:
    if end not in STAGES:
        raise CinnValueError(f"there is no stage {end!r}", hint=f"the stages are {', '.join(STAGES)}")
    if STAGES.index(end) < STAGES.index(start):
        raise CinnValueError(f"the module is at the {start} stage, and cannot go back to {end}")
    return STAGES[STAGES.index(start) + 1 : STAGES.index(end) + 1]


def _collect_if_much_is_new() -> None:
    """The garbage of a whole model's passes would otherwise add to its peak memory."""
    if (new := gc.get_count()[0]) > _MANY_OBJECTS:
        # Only a full collection finds the IR of earlier stages, but it visits every object of the process.
        gc.collect(2 if new > _VERY_MANY_OBJECTS else 0)


def compile_for(
    machine: Target | Gpu, module: ModuleOp, until: str = "loop", passes: Sequence[str] = ()
) -> None:
    """`run_pipeline` on IR that a user gave, for a machine of this kind."""
    choose_target(module, machine)
    verify_program(module)
    if (stages_between("hlir", until) or passes) and not is_partitioned(module) and first_for_host(module):
        run_pass(load_pass("hlir-partition")(), new_context(), module, verify=True)
    if is_partitioned(module):
        for inner in subgraphs_of(module).values():
            compile_for(machine, inner, until, passes)
    else:
        run_pipeline(module, until, verify=True, passes=by_stage(checked_passes(passes), module))


@dataclass(frozen=True)
class CinnCpu(ModulePass):
    """Run the rest of the CPU pipeline, from whatever stage the module is in."""

    name = "cinn-cpu"

    until: str = "loop"
    passes: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        compile_for(Target.host(), op, self.until, self.passes)


@dataclass(frozen=True)
class CinnCuda(ModulePass):
    """Run the rest of the CUDA pipeline, from whatever stage the module is in."""

    name = "cinn-cuda"

    until: str = "loop"
    passes: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        compile_for(Gpu(), op, self.until, self.passes)
