"""Cuts the fusions that the target would run more slowly as one kernel than as two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.nesting import Nest, stages_in
from cinn_xdsl.analysis.fusion.partition import Group, Partition
from cinn_xdsl.analysis.fusion.plan import Plan
from cinn_xdsl.analysis.fusion.stages import Stage
from cinn_xdsl.base.gpu import ACCESS_BYTES, WARP, Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import ops_within
from cinn_xdsl.dialects.module import entry_function, target_of
from cinn_xdsl.passes.outlining import dissolve, replace_by_fusions


@dataclass(frozen=True)
class HlirSplitFusions(ModulePass):
    """Cut a fusion between two passes over its data, where threads could not each take a tile of both."""

    name = "hlir-split-fusions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        ops = ops_within(entry_function(op).body.block)
        for fusion in [inner for inner in ops if isinstance(inner, hlir.FusionOp)]:
            try:
                cut = _find_cut(Plan(fusion.members, fusion.yielded), target)
            except Unfusable:
                continue  # The conversion to sched reports it.
            if cut is not None:
                _split(fusion, cut, target)


@dataclass(frozen=True)
class _Cut:
    early: list[Stage]
    reason: str


def _split(fusion: hlir.FusionOp, cut: _Cut, target: Target | Gpu) -> None:
    reasons = fusion.reasons
    ops, results = dissolve(fusion)
    roots = [op.results[0] for op in ops if isinstance(op, hlir.FoldOp) or op.results[0] in results]
    partition = Partition(ops, results, [roots])
    pending: list[tuple[Group, _Cut | None]] = [(partition.ordered()[0], cut)]
    while pending:
        group, found = pending.pop()
        if found is None:
            continue
        early = [stage.instance.value for stage in found.early if stage.instance.op is not None]
        for piece in partition.cut(group, early) or ():
            pending.append((piece, _find_cut(piece.plan, target)))
            for value in piece.inputs:
                if value in partition.owner:
                    partition.reasons.setdefault(value, f"waits for the kernel before it: {found.reason}")
    partition.recompute_where_cheaper(lambda plan: _find_cut(plan, target) is None)
    replace_by_fusions(ops, partition, reasons)


def _find_cut(plan: Plan, target: Target | Gpu) -> _Cut | None:
    """Follow the bulk of the work inwards, for as long as its loops have not given enough tiles."""
    if plan.is_plain:
        return None
    static = all(extent.const is not None for extent in plan.extents.values())
    if static and plan.work(plan.tree) < 4 * target.min_bytes_per_task:
        return None
    nodes: Sequence[Nest | Stage] = plan.tree
    outer: list[str] = []
    earlier: list[Nest | Stage] = []
    while heavy := plan.heavy(nodes):
        position = nodes.index(heavy[0])
        before, after = nodes[:position], nodes[position + 1 :]
        if len(heavy) > 1:
            reason = _why_tiles_fail(plan, nodes, outer, target)
            between = nodes[: nodes.index(heavy[1])]
            return _Cut(list(stages_in([*earlier, *between])), reason) if reason else None
        if isinstance(target, Gpu) and (cut := _part_reductions(plan, heavy[0], outer, target)):
            return cut
        if plan.nester.points(outer) < target.min_tiles:
            if plan.work(before) > plan.nester.points(outer) * target.min_bytes_per_task / 4:
                return _Cut(list(stages_in([*earlier, *before])), "every task would have to repeat it")
            if any(
                heavy[0].variable in s.spatial and set(s.readers) & set(stages_in(after))
                for s in stages_in(heavy)
            ):
                return _Cut(
                    list(stages_in([*earlier, *before, *heavy])), "it needs the results of all the tasks"
                )
        earlier += before
        nodes = heavy[0].children
        outer.append(heavy[0].variable)
    return None


def _part_reductions(plan: Plan, nest: Nest, outer: Sequence[str], gpu: Gpu) -> _Cut | None:
    """Blocks can share only the outermost reduce loop, so each takes whole the reductions within it."""
    reductions = [stage for stage in stages_in([nest]) if stage.is_reduction]
    across = [stage for stage in reductions if nest.variable in stage.reduce]
    within = [stage for stage in reductions if nest.variable not in stage.reduce]
    if not across or not within:
        return None
    accumulators = sum(
        plan.nester.points(stage.spatial - set(outer))
        * hlir.type_of(stage.instance.value).dtype.accumulator.bytes
        for stage in across
    )
    if accumulators > gpu.kept_bytes // 4:
        return _Cut(within, "the accumulators of both would not fit in the registers of a block")
    tiles, _ = _tiles(plan, [*outer, nest.variable], WARP * ACCESS_BYTES // 4)
    if tiles < gpu.min_tiles and plan.work([nest]) > tiles * 4 * gpu.min_bytes_per_task:
        return _Cut(within, f"it reduces too few results ({tiles} tiles) to give every multiprocessor one")
    return None


def _tiles(plan: Plan, variables: Sequence[str], columns: int) -> tuple[int, bool]:
    """How many tiles the variables make, and whether they are `columns` wide since one runs along memory."""
    contiguous = [name for name in variables if plan.nester.distance[name] < 1]
    width = min(plan.nester.points(contiguous), columns)
    return -(-plan.nester.points(variables) // width), bool(contiguous)


def _why_tiles_fail(
    plan: Plan, nodes: Sequence[Nest | Stage], outer: Sequence[str], target: Target | Gpu
) -> str | None:
    """Why the iterations of `outer` are no good as tasks that each make several passes over their data."""
    tiles, contiguous = _tiles(plan, outer, target.min_tile_columns)
    tile_bytes = plan.traffic(list(stages_in(plan.heavy(nodes)[:1]))) // tiles
    # A tile that is no more than a task would stay whole after a cut too.
    if tiles < target.min_tiles and plan.work(nodes) > tiles * 2 * target.min_bytes_per_task:
        return f"a reduction is broadcast back, and too few spatial tiles ({tiles}) would leave cores idle"
    if contiguous and tile_bytes > target.far_cache_bytes:
        return f"a reduction is broadcast back, and the {tile_bytes} bytes of one tile overflow the cache"
    return None
