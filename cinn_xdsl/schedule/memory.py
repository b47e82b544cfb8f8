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
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.loop import buffer_of
from cinn_xdsl.schedule.editing import (
    Editor,
    NestCopier,
    allocate,
    require_any_order,
    require_rectangular,
    variables_of,
)


def why_not_inline(block: sched.BlockOp) -> str | None:
    """What stops `compute_inline`, apart from the buffers that the block reads being out of scope."""
    write = block.write
    if not isinstance(write, sched.StoreOp) or not isinstance(write.buffer.owner, sched.AllocOp):
        return "it does not store to a temporary buffer"
    nest = loops.loops_around(block, loops.scope_of(write.buffer))
    if sorted(map(str, write.index.data)) != sorted(loop.var for loop in nest):
        return f"its index {list(write.index.data)} is not just the variables of its loops"
    users = [use.operation for use in write.buffer.uses if use.operation is not write]
    if not all(isinstance(user, sched.LoadOp) and not user.conditions.data for user in users):
        return "its buffer has another writer, or is read under a condition"
    if loops.gathered_symbols(block) or any(load.buffer is write.buffer for load in block.loads()):
        return "it gathers, or reads its own result"
    for load in block.loads():
        if sum(not isinstance(use.operation, sched.LoadOp | sched.TouchOp) for use in load.buffer.uses) > 1:
            return "it reads a buffer that several blocks write"
    return None


def compute_inline(editor: Editor, block: sched.BlockOp) -> None:
    """Compute a temporary value again wherever it is read, and drop its buffer."""
    if reason := why_not_inline(block):
        raise ScheduleError(f"cannot inline block `{block.label}`: {reason}")
    write = block.write
    assert isinstance(write, sched.StoreOp) and isinstance(write.buffer.owner, Operation)
    alloc = write.buffer.owner
    readers = [use.operation for use in write.buffer.uses if isinstance(use.operation, sched.LoadOp)]
    for load in block.loads():
        if not all(loops.scope_of(load.buffer).is_ancestor(reader) for reader in readers):
            raise ScheduleError(
                f"cannot inline block `{block.label}`: "
                f"it reads %{load.buffer.name_hint}, which its readers cannot see",
                hint="inline the block that writes that buffer first",
            )
    for reader in readers:
        values: dict[SSAValue, SSAValue] = {}
        ops = [op.clone(values) for op in loops.children(block)[:-1]]
        for op in ops:
            substitute_in(op, dict(zip(map(str, write.index.data), reader.index.data)))
        Rewriter.replace_op(reader, ops, [values[write.value]])
    emptied: Operation = block
    while isinstance(parent := emptied.parent_op(), sched.ForOp) and len(loops.children(parent)) == 1:
        emptied = parent
    Rewriter.erase_op(emptied)
    Rewriter.erase_op(alloc)


def cache_read(editor: Editor, block: sched.BlockOp, number: int, *layout: sched.ForOp) -> sched.BlockOp:
    """Copy what one load of a block reads over the `layout` loops to a buffer with those axes, and read that.

    The copy is made as far out as the other loops allow. It packs, and it transposes if the layout does.
    If an earlier block has made the same copy, that one serves.
    """
    action, loads, nest = (
        f"cache load {number} of block `{block.label}`",
        list(block.loads()),
        loops.loops_around(block),
    )
    if number >= len(loads) or loads[number].buffer not in editor.kernel.inputs:
        raise ScheduleError(f"cannot {action}: it has no such load of an input")
    if not layout or len(set(layout) & set(nest)) != len(layout):
        raise ScheduleError(f"cannot {action}: the layout must be distinct loops around the block")
    load = loads[number]
    used = loops.symbols_of([load]).union(*(loop.extent.symbols for loop in layout))
    depth = max((n for n, loop in enumerate(nest, 1) if loop.var in used and loop not in layout), default=0)
    ordered = all(not a.extent.symbols & {b.var for b in layout[n:]} for n, a in enumerate(layout))
    if used & loops.gathered_symbols(block) or set(layout) & set(nest[:depth]) or not ordered:
        raise ScheduleError(
            f"cannot {action}: its index depends on loaded data, or on a loop within the layout"
        )
    if (copy := _earlier_copy(load, layout, nest[depth])) is None:
        cache, read = allocate(load.buffer, layout, None, nest[depth]), load.clone()
        store = sched.StoreOp(read.result, cache, variables_of(layout))
        copy = editor.block(f"{block.label}.cache", [read, store], block)
        NestCopier(editor, InsertPoint.before(nest[depth])).add(copy, layout)
    Rewriter.replace_op(load, sched.LoadOp(copy.write.buffers[0], variables_of(layout)))
    return copy


def cache_write(editor: Editor, block: sched.BlockOp, *layout: sched.ForOp) -> sched.BlockOp:
    """Store to a buffer with the `layout` loops as its axes, and copy that to the output after them."""
    action, write, nest = f"cache the store of block `{block.label}`", block.write, loops.loops_around(block)
    if not isinstance(write, sched.StoreOp) or write.buffer not in editor.kernel.outputs:
        raise ScheduleError(f"cannot {action}: it does not store to an output")
    if not layout or len(set(layout) & set(nest[-len(layout) :])) != len(layout):
        raise ScheduleError(f"cannot {action}: the layout must be the innermost loops around the block")
    top = nest[-len(layout)]
    require_rectangular(action, layout, layout)
    if any(use.operation is not write and top.is_ancestor(use.operation) for use in write.buffer.uses):
        raise ScheduleError(f"cannot {action}: something else in loop `{top.var}` uses that output")
    if loops.gathers(write):
        raise ScheduleError(f"cannot {action}: its index depends on loaded data")
    for loop in layout:
        require_any_order(action, loop)
    cache = allocate(write.buffer, layout, None, top)
    read = sched.LoadOp(cache, variables_of(layout))
    store = write.clone({write.value: read.result})
    kept = sched.StoreOp(write.value, cache, variables_of(layout))
    kept.location = write.location
    Rewriter.replace_op(write, kept)
    copy = editor.block(f"{block.label}.cache", [read, store], block)
    NestCopier(editor, InsertPoint.after(top)).add(copy, layout)
    return copy


def _earlier_copy(
    load: sched.LoadOp, layout: Sequence[sched.ForOp], before: sched.ForOp
) -> sched.BlockOp | None:
    """The block that copied the same elements, in the same layout, earlier in the same body."""
    parent = before.parent_op()
    assert isinstance(parent, loops.Parent)
    for other in (use.operation for use in load.buffer.uses if use.operation is not load):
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
            and cache.owner.parent_op() is parent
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
