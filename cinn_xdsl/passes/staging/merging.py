"""Puts neighbouring stages under the outer loops that they share.

    for i { M[i] = ... }; for i1 { for j { y[i1, j] = x[i1, j] - M[i1] } }

becomes `for i { M[i] = ...; for j { y[i, j] = x[i, j] - M[i] } }`, whose data stays in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.passes.staging import stages
from cinn_xdsl.passes.staging.stages import Stage

_Pair = tuple[sched.ForOp, sched.ForOp]

# What one step of a block moves, for weighing work against a target's tasks.
_BYTES_PER_STEP = 4


def merge_stages(found: Sequence[Stage], target: Target | Gpu) -> list[Stage]:
    merged: list[Stage] = []
    for stage in found:
        pairs = _shared_loops(merged[-1], stage) if merged else []
        if pairs and stages.size_of([*merged[-1], *stage]) <= stages.MAX_OPS and _pays(pairs, target):
            _merge(pairs)
        else:
            merged.append(stage)
    return merged


def _shared_loops(early: Stage, late: Stage) -> list[_Pair]:
    """The last loop of one and the first of the other, inwards for as long as they can be one."""
    pairs: list[_Pair] = []
    names: dict[str, str] = {}
    while len(early) * len(late) == 1 or (pairs and early and late):
        first, second = early[-1], late[0]
        if not isinstance(first, sched.ForOp) or not isinstance(second, sched.ForOp):
            break
        if (first.extent, first.origin) != (second.extent.substitute(names), second.origin.substitute(names)):
            break
        reduces = bool(loops.reductions_over(first) or loops.reductions_over(second))
        is_innermost = not loops.inner_loops(first) and not loops.inner_loops(second)
        if (reduces and not is_innermost) or not _are_in_step(first, second):
            break
        pairs.append((first, second))
        names[second.var] = first.var
        early, late = (
            [op for op in loops.children(p) if not isinstance(op, sched.AllocOp)] for p in pairs[-1]
        )
    return pairs


def _are_in_step(first: sched.ForOp, second: sched.ForOp) -> bool:
    """Whether the loops walk some buffer together, and every buffer that one writes and the other uses."""
    early, late = stages.own_axes(first), stages.own_axes(second)
    together = {buffer: early[buffer] & late[buffer] for buffer in early if buffer in late}
    written = stages.written_by([first, second])
    return any(together.values()) and all(together.get(buffer, True) for buffer in written)


def _pays(pairs: Sequence[_Pair], target: Target | Gpu) -> bool:
    """Only the shared loops can be tasks, unless one of the stages has nothing more."""
    first, second = pairs[-1]
    shared = [loop for loop, _ in pairs if not loops.reductions_over(loop)]
    is_alone = all(len(loops.inner_loops(loop)) == 1 for pair in pairs[:-1] for loop in pair)
    fills_rows = not all(map(loops.reductions_over, loops.inner_loops(first)))
    if is_alone and not fills_rows and not (loops.inner_loops(first) and loops.inner_loops(second)):
        return True
    tiles = math.prod(estimate(loop.extent) for loop in shared)
    work = _BYTES_PER_STEP * sum(_steps(block) for loop in pairs[0] for block in loops.blocks_in(loop))
    # Columns are only fast in wide tiles, which a stage of its own is free to choose.
    accesses = [a for a in stages.accesses_of(pairs[0]) if len(a.index.data) > 1]
    variables = {loop.var for loop in pairs[0]}
    by_columns = any(access.index.data[-1].symbol in variables for access in accesses)
    return work <= 2 * target.min_bytes_per_task or (tiles >= target.min_tiles and not by_columns)


def _steps(op: Operation) -> int:
    return math.prod(estimate(loop.extent) for loop in loops.loops_around(op))


def _merge(pairs: Sequence[_Pair]) -> None:
    substitute_in(pairs[0][1], {second.var: first.var for first, second in pairs})
    # A temporary at the top may be allocated between the two stages.
    kernel = loops.kernel_of(pairs[0][0])
    owners = (buffer.owner for buffer in stages.written_by([pairs[0][1]]))
    between = [op for op in owners if isinstance(op, sched.AllocOp) and op.parent_op() is kernel]
    Rewriter.insert_op(detached(between), InsertPoint.before(pairs[0][0]))
    inner: Operation | None = None
    for first, second in reversed(pairs):
        body = detached(loops.children(second))
        allocs = [op for op in body if isinstance(op, sched.AllocOp)] if inner else []
        if inner is not None:
            Rewriter.insert_op(allocs, InsertPoint.before(inner))
        first.body.block.add_ops([op for op in body if op not in allocs])
        Rewriter.erase_op(second)
        inner = first
