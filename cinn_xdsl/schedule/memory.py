"""Primitives that decide where values are kept, and how memory is reached."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import ConditionsAttr
from cinn_xdsl.dialects.loop import buffer_of
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.schedule.editing import (
    Editor,
    NestCopier,
    allocate,
    nested,
    over_elements,
    variables_of,
)
from cinn_xdsl.schedule.legality import require_any_order, require_rectangular
from cinn_xdsl.schedule.reductions import redirect


def cache_read(
    editor: Editor, block: sched.BlockOp, number: int, scope: str | None, *layout: sched.ForOp
) -> sched.BlockOp:
    """Copy what one load of a block reads over the `layout` loops to a buffer with those axes, and read that.

    The copy is made as far out as the other loops allow. It packs, and it transposes if the layout does.
    If an earlier block has made the same copy, that one serves. With no layout, the whole buffer is copied
    for all the block's loads of it, and `compute_at` then cuts the copy down.
    """
    action, loads, nest = (
        f"cache load {number} of block `{block.label}`",
        list(block.loads()),
        loops.loops_around(block),
    )
    _require_scope(action, scope)
    if number >= len(loads):
        raise ScheduleError(f"cannot {action}: it has {counted(len(loads), 'load')}")
    load = loads[number]
    if not layout:
        return _cache_whole(editor, action, load, scope)
    if len(set(layout) & set(loops.loops_around(block, loops.scope_of(load.buffer)))) != len(layout):
        raise ScheduleError(
            f"cannot {action}: the layout must be distinct loops around the block, "
            f"through which {loops.element_name(load.buffer)} lives"
        )
    used = loops.symbols_of([load]).union(*(loop.extent.symbols for loop in layout))
    used.update(loop.var for loop in nest if loops.lives_within(load.buffer, loop))
    depth = max((n for n, loop in enumerate(nest, 1) if loop.var in used and loop not in layout), default=0)
    if used & loops.gathered_symbols(block):
        raise ScheduleError(f"cannot {action}: its index depends on loaded data")
    if passed := next((loop for loop in nest[:depth] if loop in layout), None):
        raise ScheduleError(
            f"cannot {action}: what it reads changes with `{nest[depth - 1].var}`, "
            f"which is within `{passed.var}` and not in the layout"
        )
    _require_nestable(action, layout)
    _require_unwritten(action, load.buffer, nest[depth])
    if (copy := _earlier_copy(load, layout, nest[depth], scope)) is None:
        cache, read = allocate(load.buffer, layout, None, nest[depth], scope), load.clone()
        skipped = (loop for loop in nest[depth:] if loop not in layout)
        if not all(loops.ranges_at(loop).holds(loop.extent - 1) for loop in skipped):
            # Where such a loop is empty, the load never ran, and its index may be out of range.
            read.conditions = ConditionsAttr(
                (*read.conditions.data, *_unproved_bounds(load, [*nest[:depth], *layout]))
            )
        store = sched.StoreOp(read.result, cache, variables_of(layout))
        copy = editor.block(f"{block.label}.cache", [read, store], block)
        NestCopier(editor, InsertPoint.before(nest[depth])).add(copy, layout)
    Rewriter.replace_op(load, sched.LoadOp(copy.write.buffers[0], variables_of(layout)))
    return copy


def _cache_whole(editor: Editor, action: str, load: sched.LoadOp, scope: str | None) -> sched.BlockOp:
    source, block = load.buffer, load.block
    statement = loops.statement_of(block, loops.scope_of(source))
    _require_unwritten(action, source, statement)
    cache = sched.AllocOp(buffer_of(source), scope=scope)
    cache.result.name_hint = source.name_hint
    Rewriter.insert_op(cache, InsertPoint.before(statement))
    for other in list(block.loads()):
        if other.buffer is source:
            other.operands = [cache.result]
    index = over_elements(editor, buffer_of(source).shape)
    read = sched.LoadOp(source, variables_of(index))
    store = sched.StoreOp(read.result, cache.result, variables_of(index))
    copy = editor.block(f"{block.label}.cache", [read, store], block)
    Rewriter.insert_op(nested(index, copy), InsertPoint.before(statement))
    return copy


def _unproved_bounds(load: sched.LoadOp, nest: Sequence[sched.ForOp]) -> list[Expr]:
    known = loops.assumptions(load).loops((loop.var, loop.extent) for loop in nest)
    ends = zip(load.index.data, buffer_of(load.buffer).shape)
    return [gap for at, extent in ends for gap in (at, extent - 1 - at) if not known.holds(gap)]


def cache_write(
    editor: Editor, block: sched.BlockOp, scope: str | None, *layout: sched.ForOp
) -> sched.BlockOp:
    """Write to a buffer with the `layout` loops as its axes, and copy that out after them.

    A reduction accumulates there, through the reduce loops in and around the layout, and the copy folds.
    With no layout, it is all the spatial loops that the written buffer lives through.
    """
    action, write = f"cache the result of block `{block.label}`", block.write
    _require_scope(action, scope)
    nest, reducing = loops.loops_around(block, loops.scope_of(write.buffers[0])), loops.reduce_loops(block)
    spatial = [loop for loop in nest if loop not in reducing]
    layout = layout or tuple(spatial)
    outside = spatial[: len(spatial) - len(layout)]
    if len(set(layout)) != len(layout) or set(layout) != set(spatial[len(outside) :]):
        raise ScheduleError(
            f"cannot {action}: the layout must be the innermost spatial loops around the block"
        )
    span = nest[nest.index(outside[-1]) + 1 :] if outside else nest
    top = span[0] if span else block
    _require_nestable(action, layout)
    require_rectangular(action, layout, [loop for loop in span if loop in reducing])
    users = (use.operation for buffer in write.buffers for use in buffer.uses if use.operation is not write)
    if other := next((u for u in users if isinstance(u, sched.AccessOp) and top.is_ancestor(u)), None):
        name = loops.element_name(write.buffers[0])
        raise ScheduleError(
            f"cannot {action}: {name} is also used among those loops, in `{other.block.label}`"
        )
    if loops.gathers(write):
        raise ScheduleError(f"cannot {action}: its index depends on loaded data")
    if isinstance(write, sched.ReduceOp):
        copy = redirect(editor, block, layout, top, scope)
    else:
        for loop in () if list(layout) == span else layout:
            require_any_order(editor, action, loop)
        cache = allocate(write.buffer, layout, None, top, scope)
        read = sched.LoadOp(cache, variables_of(layout))
        store = write.clone({write.value: read.result})
        kept = sched.StoreOp(write.value, cache, variables_of(layout))
        kept.location = write.location
        Rewriter.replace_op(write, kept)
        copy = editor.block(f"{block.label}.cache", [read, store], block)
    NestCopier(editor, InsertPoint.after(top)).add(copy, layout)
    return copy


def _require_scope(action: str, scope: str | None) -> None:
    if scope not in (None, *sched.SCOPES):
        raise ScheduleError(f"cannot {action} in `{scope}`: the scopes are {', '.join(sched.SCOPES)}")


def _require_nestable(action: str, layout: Sequence[sched.ForOp]) -> None:
    for depth, loop in enumerate(layout):
        require_rectangular(action, [loop], layout[depth:])


def _require_unwritten(action: str, buffer: SSAValue, statement: Operation) -> None:
    if writer := next((b for b in loops.blocks_in(statement) if buffer in b.write.buffers), None):
        name = loops.element_name(buffer)
        raise ScheduleError(f"cannot {action}: block `{writer.label}` writes {name} while the copy is in use")


def _earlier_copy(
    load: sched.LoadOp, layout: Sequence[sched.ForOp], before: sched.ForOp, scope: str | None
) -> sched.BlockOp | None:
    """The block that copied the same elements, in the same layout, earlier in the same body."""
    parent = loops.parent_of(before)
    uses = load.buffer.uses if load.buffer in loops.kernel_of(load).inputs else ()
    for other in (use.operation for use in uses if use.operation is not load):
        block, nest = other.parent_op(), loops.loops_around(other, parent)
        if (
            not isinstance(block, sched.BlockOp)
            or len(nest) != len(layout)
            or nest[0].parent_op() is not parent
        ):
            continue
        names = {theirs.var: ours.var for theirs, ours in zip(nest, layout)}
        write, cache = block.write, block.write.buffers[0]
        if (
            isinstance(other, sched.LoadOp)
            and isinstance(write, sched.StoreOp)
            and isinstance(cache.owner, sched.AllocOp)
            and (cache.owner.parent_op(), cache.owner.wanted_scope) == (parent, scope)
            and (write.value, list(write.index.data)) == (other.result, variables_of(nest))
            and [value.substitute(names) for value in _addressing(other, nest)] == _addressing(load, layout)
            and sum(not isinstance(use.operation, sched.LoadOp) for use in cache.uses) == 1
            and nest[0].is_before_in_block(before)
        ):
            return block
    return None


def _addressing(load: sched.LoadOp, nest: Sequence[sched.ForOp]) -> list[Expr]:
    return [*load.index.data, *load.conditions.data, *(loop.extent for loop in nest)]


def prefetch(editor: Editor, loop: sched.ForOp, number: int, index: Sequence[Expr]) -> None:
    """In each iteration of a loop, ask for the element of an input at `index`, which may be out of range."""
    inputs = editor.kernel.inputs
    if number >= len(inputs) or len(index) != buffer_of(inputs[number]).rank:
        raise ScheduleError(f"cannot prefetch: the kernel has no input {number} of rank {len(index)}")
    visible = editor.symbols | {around.var for around in (*loops.loops_around(loop), loop)}
    if unknown := sorted({symbol for position in index for symbol in position.symbols} - visible):
        raise ScheduleError(
            f"cannot prefetch {list(index)} in loop `{loop.var}`: {unknown[0]} is not defined there"
        )
    Rewriter.insert_op(sched.TouchOp(inputs[number], index), InsertPoint.at_start(loop.body.block))


def stream_store(editor: Editor, block: sched.BlockOp) -> None:
    """Write an output past the caches, which saves reading each line before it is overwritten."""
    if not isinstance(write := block.write, sched.StoreOp) or write.buffer not in editor.kernel.outputs:
        raise ScheduleError(f"cannot stream block `{block.label}`: it does not store to an output")
    write.streaming = UnitAttr()
