"""Fits a user's passes into the pipeline: at which stage each runs, and what must hold after it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.plan import Plan
from cinn_xdsl.analysis.verification import verify_module, verify_program
from cinn_xdsl.analysis.verification.stages import content_of
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.dialects import hlir, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import STAGES, stage_of
from cinn_xdsl.dialects.partitions import is_partitioned, subgraphs_of
from cinn_xdsl.passes.base import Rewriter, apply_patterns
from cinn_xdsl.passes.hlir_decompose import decompose
from cinn_xdsl.passes.registry import load_pass
from cinn_xdsl.passes.running import defined_at, run_pass, stage_for, verify_after

_LOWERED = ("sched", "loop")

# The stages that can hold an op, by its class or else by the package of its dialect.
_STAGES_OF_CLASS = {hlir.CompositeOp: ("hlir",), hlir.FusionOp: ("fused",), hlir.TensorOp: ("hlir", "fused")}
_STAGES_OF_PACKAGE = {
    "cinn_xdsl.dialects.sched": ("sched",),
    "cinn_xdsl.dialects.loop": _LOWERED,
    "xdsl.dialects.arith": _LOWERED,
    "xdsl.dialects.math": _LOWERED,
}


def by_stage(passes: Sequence[ModulePass], module: ModuleOp) -> dict[str, list[ModulePass]]:
    """The passes of each stage, in their order. One with no stage goes with the pass before it."""
    staged: dict[str, list[ModulePass]] = {}
    stage = first = _stage_reached(module)
    for each in passes:
        stage = stage_for(each) or stage
        if STAGES.index(stage) < STAGES.index(first):
            raise _wrong_stage(each, stage, first)
        staged.setdefault(stage, []).append(each)
    return staged


def _stage_reached(module: ModuleOp) -> str:
    """IR that was written by hand, or lowered by single passes, may be further than `cinn.stage` says."""
    contents = (content_of(op) for op in module.ops if isinstance(op, FuncOp))
    return max([stage_of(module), *(stage for stage in contents if stage in _LOWERED)], key=STAGES.index)


def _wrong_stage(each: ModulePass, stage: str, actual: str) -> CinnError:
    is_past = STAGES.index(stage) < STAGES.index(actual)
    return CinnValueError(
        f"the pass {each.name} is for the {stage} stage, but the module is at the {actual} stage",
        place=defined_at(type(each)),
        hint=f"start from IR at the {stage} stage; or leave the pass out, if this IR has been through it"
        if is_past
        else f"let the pipeline take it there, as in -p 'cinn-cpu{{until={stage} passes={each.name}}}'",
    )


def _check_can_match(each: ModulePass, module: ModuleOp) -> None:
    """A pattern for the ops of another stage would never be tried, and would say nothing."""
    kinds: tuple[type[Operation], ...] = getattr(each, "_matches", ())
    homes, stage = {home for kind in kinds for home in _stages_holding(kind)}, stage_for(each)
    if kinds and stage not in homes and not any(isinstance(op, kinds) for op in module.walk()):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise CinnValueError(
            f"the pass {each.name} matches {names}, which the {stage} stage never has",
            place=defined_at(type(each)),
            hint="give it " + " or ".join(f'stage="{home}"' for home in STAGES if home in homes),
        )


def _stages_holding(kind: type[Operation]) -> Sequence[str]:
    # A host function keeps its constants.
    if issubclass(hlir.ConstantOp, kind):
        return STAGES
    by_class = (stages for base, stages in _STAGES_OF_CLASS.items() if issubclass(kind, base))
    by_package = (stages for name, stages in _STAGES_OF_PACKAGE.items() if kind.__module__.startswith(name))
    return next(chain(by_class, by_package), STAGES)


def run_at_stage(each: ModulePass, context: Context, module: ModuleOp) -> None:
    """The rest of the pipeline trusts its input, so the IR is verified whatever the options."""
    _check_can_match(each, module)
    before = module.clone() if any(isinstance(op, sched.ScriptOp) for op in module.ops) else None
    run_pass(each, context, module, verify=False)
    verify_after(each, module, _settle_program)
    if (
        before is not None
        and (refusal := _refusal(module.clone(), context))
        and not _refusal(before, context)
    ):
        refusal.hint = f"the script applied until the pass {each.name} changed it or its kernel"
        raise refusal


def _refusal(module: ModuleOp, context: Context) -> CinnError | None:
    """What is wrong with the scripts, which shows only as they run."""
    try:
        load_pass("sched-apply")().apply(context, module)
    except CinnError as error:
        return error
    return None


def run_where_named(each: ModulePass, context: Context, module: ModuleOp, verify: bool) -> None:
    """A pass of `-p`. One for another dialect than the module's would find nothing, and say nothing."""
    stage, actual = getattr(each, "stage", None), _stage_reached(module)
    if stage is None:
        run_pass(each, context, module, verify)
        return
    if is_partitioned(module):
        for inner in subgraphs_of(module).values():
            run_where_named(each, context, inner, verify)
        if verify:
            verify_after(each, module)
        return
    holds_it = any(content_of(op) == stage for op in module.ops)
    if stage_for(each) != actual and not holds_it and (stage in _LOWERED or actual in _LOWERED):
        raise _wrong_stage(each, stage, actual)
    _check_can_match(each, module)
    run_pass(each, context, module, verify=False)
    if verify:
        verify_after(each, module, _settle)


def _settle_program(module: ModuleOp) -> None:
    _settle(module)
    verify_program(module)


def _settle(module: ModuleOp) -> None:
    """Verify the module, and keep each fusion fit to be a kernel, so that patterns need not mind them."""
    verify_module(module)
    for fusion in [op for op in module.walk() if isinstance(op, hlir.FusionOp)]:
        apply_patterns(fusion, [decompose], recursively=False, erase_dead=False)
        _take_tables_as_inputs(fusion)
        _copy_borrowed_yields(fusion)
        try:
            Plan(fusion.members, fusion.yielded)
        except Unfusable as reason:
            message = f"this fusion cannot be one kernel: {reason}"
            raise CinnValueError(message, place=place_of(fusion)) from None


def _take_tables_as_inputs(fusion: hlir.FusionOp) -> None:
    """A constant with distinct elements is data that the kernel reads."""
    block = fusion.body.block
    for table in fusion.members:
        if isinstance(table, hlir.ConstantOp) and table.splat is None:
            table.result.replace_all_uses_with(block.insert_arg(table.type, len(block.args)))
            block.detach_op(table)
            Rewriter(fusion).insert(table)
            fusion.operands = [*fusion.operands, table.result]


def _copy_borrowed_yields(fusion: hlir.FusionOp) -> None:
    """A kernel writes each of its results, even one that has become an input or another result."""
    end = fusion.body.block.last_op
    assert end is not None
    for position, value in enumerate(list(end.operands)):
        if value.owner is fusion.body.block or value in end.operands[:position]:
            end.operands[position] = Rewriter(end).value(hlir.ReshapeOp(value, hlir.type_of(value).shape))
