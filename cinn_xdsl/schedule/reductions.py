"""Primitives that factorise reductions."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import maximum, product
from cinn_xdsl.dialects import loop as loop_dialect, reducers, scalars, sched
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule.distribution import widen
from cinn_xdsl.schedule.editing import (
    Editor,
    NestCopier,
    allocate,
    nested,
    over_elements,
    variables_of,
)
from cinn_xdsl.schedule.legality import carried_by, require_any_order, require_rectangular

# A sample that takes more instructions than this is stored for the second pass, not computed again.
_MAX_RECOMPUTED_SAMPLE = 4


def rfactor(editor: Editor, loop: sched.ForOp) -> None:
    """Give each iteration of a reduce loop its own accumulator, and fold those after the reduction.

    `for a { for b { s += x[a, b] } }` becomes `for a { for b { t[b] += x[a, b] } }; for b { s += t[b] }`.
    """
    plans = []
    for block in _reductions("rfactor", loop):
        reducing = loops.reduce_loops(block)
        nest = loops.loops_around(block, reducing[0].parent_op())
        spatial = [inner for inner in nest if inner not in reducing]
        require_rectangular(f"rfactor loop `{loop.var}`", spatial, reducing)
        _require_bounded([*spatial, loop])
        plans.append((block, nest, spatial, reducing[0]))
    copiers: dict[sched.ForOp, NestCopier] = {}
    for block, nest, spatial, top in plans:
        fold = redirect(editor, block, [inner for inner in nest if inner in spatial or inner is loop], top)
        shrinks = bool(loop.extent.symbols & {inner.var for inner in nest})
        copier = copiers.setdefault(top, NestCopier(editor, InsertPoint.after(top)))
        copier.add(fold, [*spatial, loop], loop if shrinks else None)


def cascade(editor: Editor, loop: sched.ForOp) -> None:
    """Let each iteration of a reduce loop start a new accumulator, and fold it in when the iteration ends.

    `for a { for b { s += x[a, b] } }` becomes `for a { t = 0; for b { t += x[a, b] }; s += t }`.
    """
    copier = NestCopier(editor, InsertPoint.at_end(loop.body.block))
    first, plans = loops.children(loop)[0], []
    for block in _reductions("cascade", loop):
        reducing = [inner for inner in loops.reduce_loops(block) if loop in loops.loops_around(inner)]
        spatial = [inner for inner in loops.loops_around(block, loop) if inner not in reducing]
        require_rectangular(f"cascade loop `{loop.var}`", spatial, reducing)
        _require_bounded(spatial)
        plans.append((block, spatial))
    for block, spatial in plans:
        copier.add(redirect(editor, block, spatial, first), spatial)


def decompose_reduction(editor: Editor, block: sched.BlockOp, loop: sched.ForOp) -> sched.BlockOp:
    """Set the accumulators to their first value in a block of its own, before a loop.

    `for i { s = 0; for r { s += x[i, r] } }` becomes
    `for i { s[i] = 0 }; for i { for r { s[i] += x[i, r] } }`.
    Accumulators that are allocated further out are set there.
    """
    action, write = f"decompose block `{block.label}` at loop `{loop.var}`", block.write
    allocs = [
        each.owner for each in loops.state_of(write.buffers[0]) if isinstance(each.owner, sched.AllocOp)
    ]
    if not isinstance(write, sched.ReduceOp) or not all(alloc.init for alloc in allocs):
        raise ScheduleError(f"cannot {action}: it is not a reduction, or it is decomposed already")
    if loop not in loops.loops_around(block):
        raise ScheduleError(f"cannot {action}: that loop is not around it")
    if loop in loops.reduce_loops(block)[1:]:
        raise ScheduleError(f"cannot {action}: the reduction starts before that loop does")
    shape, passed = (
        loop_dialect.buffer_of(write.buffers[0]).shape,
        loops.loops_around(allocs[0], loop.parent_op()),
    )
    passed = passed if loop in passed else []
    widen(allocs, passed)
    if passed:
        Rewriter.insert_op(detached(allocs), InsertPoint.before(loop))
    starts = []
    for alloc in allocs:
        assert alloc.init is not None
        value, own = (
            scalars.constant(alloc.init.array[0], alloc.init.data.dtype),
            over_elements(editor, shape),
        )
        store = sched.StoreOp(value.result, alloc.result, variables_of([*passed, *own]))
        starts.append(editor.block(f"{block.label}.init", [value, store], block))
        NestCopier(editor, InsertPoint.after(alloc)).add(nested(own, starts[-1]), passed)
        alloc.init = None
    return starts[0]


def _require_bounded(nest: Sequence[sched.ForOp]) -> None:
    """Each loop will size an axis of an accumulator, and a refusal must come before any change."""
    for loop in nest:
        loops.most_iterations(loop)


def _reductions(name: str, loop: sched.ForOp) -> list[sched.BlockOp]:
    if not (blocks := loops.reductions_over(loop)):
        if moving := next(
            (inner for inner in loops.loops_in(loop) if loop.var in inner.origin.symbols), None
        ):
            raise ScheduleError(
                f"cannot {name} loop `{loop.var}`: the range of loop `{moving.var}` starts where it is",
                hint="factorise a triangular or skewed reduction before reordering it",
            )
        raise ScheduleError(f"cannot {name} loop `{loop.var}`: no block reduces over it")
    for block in blocks:
        # Only the grouping of the reduction changes, so only what uses its accumulators can tell.
        span = loops.reduce_loops(block)[0] if name == "rfactor" else loop
        users = (use.operation for buffer in block.write.buffers for use in buffer.uses)
        if any(user is not block.write and span.is_ancestor(user) for user in users):
            raise ScheduleError(
                f"cannot {name} loop `{loop.var}`: "
                f"something else in loop `{span.var}` uses the accumulator of block `{block.label}`"
            )
    return blocks


def redirect(
    editor: Editor,
    block: sched.BlockOp,
    over: Sequence[sched.ForOp],
    before: Operation,
    scope: str | None = None,
) -> sched.BlockOp:
    """Make `block` reduce into new accumulators, indexed by `over`. Gives a block that folds one of them."""
    old = block.write
    assert isinstance(old, sched.ReduceOp)
    reducer, index = old.reducer.data, variables_of(over)
    identity = map(ElementsAttr.of, reducers.identity(reducer, old.dtypes[0]), old.dtypes)
    partials = [allocate(buffer, over, init, before, scope) for buffer, init in zip(old.buffers, identity)]
    loads = [sched.LoadOp(partial, index) for partial in partials]
    fold = sched.ReduceOp(reducer, [load.result for load in loads], old.buffers, old.index.data)
    _replace(old, sched.ReduceOp(reducer, old.values, partials, index))
    return editor.block(f"{block.label.split('.')[0]}.fold", [*loads, fold], block)


def _replace(old: Operation, new: Operation) -> None:
    new.location = old.location
    Rewriter.replace_op(old, new)


def two_pass(editor: Editor, block: sched.BlockOp) -> None:
    """Take a variance in two passes over its samples: their mean, and then the squared distances from it.

    Without this each sample is merged by Chan's formula, which divides. Cascade first, so that the samples
    of one accumulator stay in the cache between the passes.
    """
    action, write, reducing = (
        f"take two passes for block `{block.label}`",
        block.write,
        loops.reduce_loops(block),
    )
    if not isinstance(write, sched.ReduceOp) or not write.takes_samples or not reducing:
        raise ScheduleError(f"cannot {action}: it is not a variance of samples")
    if any(
        not isinstance(use.operation, sched.LoadOp) and use.operation is not write
        for use in write.buffers[0].uses
    ):
        raise ScheduleError(f"cannot {action}: another block writes its accumulators")
    top, dtype, index = reducing[0], write.dtypes[0], write.index.data
    nest = loops.loops_around(block, top.parent_op())
    require_rectangular(action, reducing, nest)
    require_rectangular(action, nest, reducing)
    require_any_order(editor, action, top)
    for loop in loops.loops_around(block, loops.scope_of(write.buffers[0])):
        if loop not in reducing and (found := carried_by(editor, loop, None, write.buffers)):
            raise ScheduleError(f"cannot {action}: {found}")
    counts, means, squares = write.buffers
    if not _can_repeat(block, top):
        block = _store_samples(editor, block, nest)

    second = block.clone()
    sums = _sum_samples(editor, block)
    spatial = [loop for loop in nest if loop not in reducing]
    count = product(loop.extent for loop in reducing)
    between = NestCopier(editor, InsertPoint.after(top))
    for name, buffer, size in (("count", counts, count), ("mean", means, maximum(count, 1))):
        ops: list[Operation] = [loop_dialect.IndexOp(size)]
        ops.append(loop_dialect.CastOp(ops[0].results[0], DType.i64, dtype))
        if buffer is means:
            ops.append(sched.LoadOp(sums, index))
            ops.append(scalars.apply("divide", dtype, [ops[2].results[0], ops[1].results[0]]))
        ops.append(sched.StoreOp(ops[-1].results[0], buffer, index))
        between.add(editor.block(f"{block.label}.{name}", ops, block), spatial)

    sample = second.write.operands[0]
    Rewriter.erase_op(second.write)
    ops = [*detached(loops.children(second)), mean := sched.LoadOp(means, index)]
    ops.append(scalars.apply("subtract", dtype, [sample, mean.result]))
    ops.append(scalars.apply("multiply", dtype, [ops[-1].results[0]] * 2))
    ops.append(sched.ReduceOp("add", ops[-1].results, [squares], index))
    NestCopier(editor, between.point).add(editor.block(f"{block.label}.squares", ops, block), nest)


def _can_repeat(block: sched.BlockOp, top: sched.ForOp) -> bool:
    cost = sum(scalars.cost_of(op) for op in loops.children(block) if not isinstance(op, sched.AccessOp))
    return cost <= _MAX_RECOMPUTED_SAMPLE and not any(
        loops.lives_within(load.buffer, top) for load in block.loads()
    )


def _store_samples(editor: Editor, block: sched.BlockOp, nest: Sequence[sched.ForOp]) -> sched.BlockOp:
    """Make `block` store its samples, and give the block that now reduces them."""
    write = block.write
    assert isinstance(write, sched.ReduceOp)
    samples = allocate(write.buffers[0], nest, None, nest[0])
    load = sched.LoadOp(samples, variables_of(nest))
    reduce = sched.ReduceOp("variance", load.results, write.buffers, write.index.data)
    _replace(write, sched.StoreOp(write.values[0], samples, variables_of(nest)))
    reducer = editor.block(f"{block.label}.samples", [load, reduce], block)
    Rewriter.insert_op(reducer, InsertPoint.after(block))
    return reducer


def _sum_samples(editor: Editor, block: sched.BlockOp) -> SSAValue:
    """Turn a variance into the sum of its samples. A sibling that already has that sum takes its place."""
    write, parent = block.write, block.parent_op()
    assert isinstance(write, sched.ReduceOp) and isinstance(parent, sched.ForOp)
    model = write.buffers[0].owner
    assert isinstance(model, sched.AllocOp)
    zero = ElementsAttr.of(0, write.dtypes[0])
    alloc = sched.AllocOp(loop_dialect.buffer_of(model.result), zero)
    alloc.result.name_hint = "sum"
    _replace(write, sched.ReduceOp("add", write.values, [alloc.result], write.index.data))
    for other in loops.children(parent):
        if isinstance(other, sched.BlockOp) and other is not block:
            found = other.write.buffers[0]
            alike = isinstance(found.owner, sched.AllocOp) and found.owner.init == zero
            if alike and loops.scope_of(found) is model.parent_op() and _same_statement(block, other):
                Rewriter.erase_op(block)
                return found
    Rewriter.insert_op(alloc, InsertPoint.before(model))
    return alloc.result


def _same_statement(first: sched.BlockOp, second: sched.BlockOp) -> bool:
    """Whether they do the same to buffers of their own."""
    same: dict[SSAValue, SSAValue] = {first.write.buffers[0]: second.write.buffers[0]}
    writers = [use for use in second.write.buffers[0].uses if not isinstance(use.operation, sched.LoadOp)]
    for a, b in zip(loops.children(first), loops.children(second)):
        operands = [same.get(operand, operand) for operand in a.operands]
        if (type(a), a.properties, a.result_types, operands) != (
            type(b),
            b.properties,
            b.result_types,
            list(b.operands),
        ):
            return False
        same.update(zip(a.results, b.results))
    return len(writers) == 1
