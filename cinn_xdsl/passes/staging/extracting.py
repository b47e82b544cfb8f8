"""Makes a stage of each reduction that a loop around it would repeat, or that a later pass must wait for.

    for i { for j { m = max(x[i, :]); y[i, j] = x[i, j] - m } }

becomes `for i { M[i] = max(x[i, :]) }; for i { for j { y[i, j] = x[i, j] - M[i] } }`. Merging then puts
the two back under one `i`, if there are rows enough.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.staging import stages

# Past this many results, repeating the work is better than running out of memory.
_MAX_ELEMENTS = 2**27


def extract_reductions(kernel: sched.KernelOp) -> None:
    variables = Names(loops.names_in(kernel))
    labels = Names(block.label for block in loops.blocks_in(kernel))
    allocs = [op for op in loops.statements(kernel) if isinstance(op, sched.AllocOp)]
    for alloc in allocs:
        if (nest := _reduction_into(alloc.result)) is not None and _reads_only_earlier_stages(nest, kernel):
            around, needed = loops.loops_around(nest), loops.symbols_of([nest])
            for loop in reversed(around):
                needed |= loop.extent.symbols | loop.origin.symbols if loop.var in needed else set()
            kept = [loop for loop in around if loop.var in needed]
            if len(kept) < len(around) or (not around and _is_awaited(nest)):
                _extract(nest, kept, variables, labels)


def _accumulators(nest: sched.ForOp) -> list[SSAValue]:
    return [buffer for buffer in stages.written_by([nest]) if not loops.lives_within(buffer, nest)]


def _reduction_into(buffer: SSAValue) -> sched.ForOp | None:
    """The loop whose one effect is to reduce into this scalar and its fellows, before anything reads them."""
    writers = stages.other_users(buffer)
    if len(writers) != 1 or not isinstance(write := writers[0], sched.ReduceOp) or write.index.data:
        return None
    scope = loops.scope_of(buffer)
    nest = stages.statement_in(scope, write)
    if not isinstance(nest, sched.ForOp) or _accumulators(nest) != list(write.buffers):
        return None
    for each in write.buffers:
        uses = (stages.statement_in(scope, load) for load in stages.readers(each))
        if len(stages.other_users(each)) > 1 or not all(
            use and stages.comes_before(nest, use) for use in uses
        ):
            return None
    return nest if buffer is write.buffers[0] else None


def _reads_only_earlier_stages(nest: sched.ForOp, kernel: sched.KernelOp) -> bool:
    top = stages.statement_in(kernel, nest)
    assert top is not None
    outer = {b for a in loops.accesses_in(nest) for b in a.buffers if not loops.lives_within(b, nest)}
    return all(
        loops.scope_of(buffer) is kernel and not any(map(top.is_ancestor, stages.other_users(buffer)))
        for buffer in outer.difference(_accumulators(nest))
    )


def _is_awaited(nest: sched.ForOp) -> bool:
    """Whether anything but the block that follows a top-level reduction needs it."""
    loads = (load for buffer in _accumulators(nest) for load in stages.readers(buffer))
    return any(load.parent_op() is not nest.next_op for load in loads)


def _extract(nest: sched.ForOp, kept: Sequence[sched.ForOp], variables: Names, labels: Names) -> None:
    around, kernel = loops.loops_around(nest), loops.kernel_of(nest)
    dropped = [loop for loop in around if loop not in kept]
    try:
        shape = [loops.most_iterations(loop) for loop in kept]
    except ScheduleError:
        return
    # What never ran in an empty loop must not now read anything, or raise.
    ranges, gone = loops.ranges_at(nest), {loop.var for loop in dropped}
    guards = [loop.extent - 1 for loop in dropped if not ranges.holds(loop.extent - 1)]
    if any(guard.symbols & gone for guard in guards) or math.prod(map(estimate, shape)) > _MAX_ELEMENTS:
        return
    stages.guard([op for op in nest.walk() if _may_fail(op)], guards)

    accumulators = _accumulators(nest)
    top = stages.statement_in(kernel, nest)
    assert top is not None
    point = InsertPoint.after(nest) if top is nest else InsertPoint.before(top)
    index = [Expr.of(loop.var) for loop in kept]
    body = detached([*(a.owner for a in accumulators if isinstance(a.owner, Operation)), nest])
    for accumulator in filter(stages.readers, accumulators):
        alloc = sched.AllocOp(loop_dialect.BufferType.of(loop_dialect.buffer_of(accumulator).dtype, shape))
        alloc.result.name_hint = accumulator.name_hint
        Rewriter.insert_op(alloc, InsertPoint.at_start(kernel.body.block))
        for old in stages.readers(accumulator):
            new = sched.LoadOp(alloc.result, index, old.conditions.data)
            new.location = old.location
            Rewriter.replace_op(old, new)
        load = sched.LoadOp(accumulator, [])
        label = labels.fresh(f"{loops.blocks_in(nest)[-1].label}.result")
        body.append(sched.BlockOp(label, [load, sched.StoreOp(load.result, alloc.result, index)]))
        inherit_location([alloc, *body[-1].walk()], nest)
    for loop in reversed(kept):
        copy = sched.ForOp(variables.fresh(loop.var), loop.extent, origin=loop.origin)
        copy.location = loop.location
        copy.body.block.add_ops(body)
        substitute_in(copy, {loop.var: copy.var})
        body = [copy]
    Rewriter.insert_op(body, point)


def _may_fail(op: Operation) -> bool:
    """Whether a check or a load might rely on a loop around it having iterations."""
    if not isinstance(op, sched.LoadOp):
        return isinstance(op, loop_dialect.CheckOp)
    ranges, shape = loops.ranges_at(op), loop_dialect.buffer_of(op.buffer).shape
    # `Ranges` takes a divisor to be positive, which only holds where the loop that uses it runs.
    return any(_has_symbolic_divisor(i) or not ranges.contains(i, e) for i, e in zip(op.index.data, shape))


def _has_symbolic_divisor(value: Expr) -> bool:
    return any(
        (call.kind in ("floordiv", "mod") and call.args[1].const is None)
        or any(map(_has_symbolic_divisor, call.args))
        for call in value.calls()
    )
