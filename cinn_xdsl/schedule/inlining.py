"""Primitives that merge a block with its neighbour, so that the temporary between them goes."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ONE, ZERO
from cinn_xdsl.dialects import loop as loop_dialect, scalars, sched
from cinn_xdsl.dialects.attributes import ConditionsAttr, substitute_in
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule.editing import Editor, erase_statement


def why_not_inline(block: sched.BlockOp) -> str | None:
    """What stops `compute_inline`, apart from the buffers that the block reads being out of scope."""
    write = block.write
    if not isinstance(write, sched.StoreOp) or not isinstance(write.buffer.owner, sched.AllocOp):
        return "it does not store to a temporary buffer"
    nest = loops.loops_around(block, loops.scope_of(write.buffer))
    if sorted(map(str, write.index.data)) != sorted(loop.var for loop in nest):
        return f"its index {list(write.index.data)} is not just the variables of its loops"
    if any(
        not isinstance(use.operation, sched.LoadOp) and use.operation is not write
        for use in write.buffer.uses
    ):
        return "its buffer has another writer"
    extents, shape = {loop.var: loop.extent for loop in nest}, loop_dialect.buffer_of(write.buffer).shape
    if write.buffer.owner.init and tuple(extents[str(position)] for position in write.index.data) != shape:
        return "it leaves the initial value in a part of its buffer"
    if loops.gathered_symbols(block) or any(load.buffer is write.buffer for load in block.loads()):
        return "it gathers, or reads its own result"
    for load in block.loads():
        if sum(not isinstance(use.operation, sched.LoadOp | sched.TouchOp) for use in load.buffer.uses) > 1:
            return "it reads a buffer that several blocks write"
    return None


def compute_inline(editor: Editor, block: sched.BlockOp) -> None:
    """Compute a temporary value again wherever it is read, and drop its buffer."""
    action = f"inline block `{block.label}`"
    if reason := why_not_inline(block):
        raise ScheduleError(f"cannot {action}: {reason}")
    write = block.write
    assert isinstance(write, sched.StoreOp) and isinstance(write.buffer.owner, sched.AllocOp)
    alloc = write.buffer.owner
    readers = [use.operation for use in write.buffer.uses if isinstance(use.operation, sched.LoadOp)]
    for load in block.loads():
        if not all(loops.scope_of(load.buffer).is_ancestor(reader) for reader in readers):
            raise ScheduleError(
                f"cannot {action}: it reads {loops.element_name(load.buffer)}, which its readers cannot see",
                hint="inline the block that writes that buffer first",
            )
        _require_final(editor, action, load)
    for reader in readers if alloc.init else ():
        _require_final(editor, action, reader)
    for reader in readers:
        values: dict[SSAValue, SSAValue] = {}
        ops = [op.clone(values) for op in loops.children(block)[:-1]]
        for op in ops:
            substitute_in(op, dict(zip(map(str, write.index.data), reader.index.data)))
        _replace_load(reader, ops, values[write.value])
    erase_statement(block)
    Rewriter.erase_op(alloc)


def _require_final(editor: Editor, action: str, load: sched.LoadOp) -> None:
    """No write of its element follows the load, so it finds the same whenever it runs."""
    scope, written = loops.scope_of(load.buffer), [load.buffer]
    blocks = loops.blocks_in(scope)
    for write in (block.write for block in blocks if load.buffer in block.write.buffers):
        shared = [loop for loop in loops.loops_around(load, scope) if loop.is_ancestor(write)]
        is_earlier = blocks.index(write.block) < blocks.index(load.block)
        if is_earlier and not any(conflict(loop, False, written) for loop in shared):
            continue
        if not editor.exact:
            raise ScheduleError(f"cannot {action}: block `{write.block.label}` may overwrite what it reads")
        from cinn_xdsl.analysis.polyhedra.conflicts import Timed, find_conflict, time_of

        accesses = [
            Timed(load, time_of(load, scope), [ONE]),
            Timed(write, (time := time_of(write, scope)), [ZERO, *time]),
        ]
        editor.marks_in_doubt = True
        if found := find_conflict(scope, accesses, lambda write: False):
            raise ScheduleError(f"cannot {action}: {found}")


def _replace_load(load: sched.LoadOp, ops: Sequence[Operation], value: SSAValue) -> None:
    """`ops` compute the value that the load would read. Like it, they reach nothing unless it would."""
    if conditions := load.conditions.data:
        for op in ops:
            if isinstance(op, sched.LoadOp | loop_dialect.CheckOp):
                op.conditions = ConditionsAttr((*conditions, *op.conditions.data))
        dtype = loop_dialect.buffer_of(load.buffer).dtype
        holds, zero = loop_dialect.HoldsOp(conditions), scalars.constant(0, dtype)
        ops = [*ops, holds, zero, chosen := scalars.apply("where", dtype, [holds.result, value, zero.result])]
        inherit_location(ops, load)
        value = chosen.results[0]
    Rewriter.replace_op(load, ops, [value])


def reverse_compute_inline(editor: Editor, block: sched.BlockOp) -> None:
    """Apply a block to each value of a temporary as it is computed, and drop the temporary.

    `for i { t[i] = f(i) }; for j { y[j] = t[j] + 1 }` becomes `for i { y[i] = f(i) + 1 }`.
    """
    from cinn_xdsl.schedule.placement import reverse_compute_at

    action, editor.marks_in_doubt = f"inline block `{block.label}` into the block that feeds it", True
    producer = _sole_producer(action, block)
    if producer.parent_op() is not block.parent_op() and isinstance(
        loop := producer.parent_op(), sched.ForOp
    ):
        try:
            reverse_compute_at(editor, block, loop)
        except ScheduleError as error:
            raise ScheduleError(f"cannot {action}: {error.message.partition(': ')[2]}") from None
    write, body = producer.write, loops.children(loops.parent_of(producer))
    assert isinstance(write, sched.StoreOp) and isinstance(write.buffer.owner, Operation)
    reads = [load for load in block.loads() if load.buffer is write.buffer]
    if block not in body or any(load.index.data != write.index.data for load in reads):
        raise ScheduleError(
            f"cannot {action}: it does not read each element of {loops.element_name(write.buffer)} just once",
            hint="use reverse_compute_at",
        )
    inputs = {load.buffer for load in producer.loads()}
    for other in (
        b for op in body[body.index(producer) + 1 : body.index(block)] for b in loops.blocks_in(op)
    ):
        if inputs.intersection(other.write.buffers):
            raise ScheduleError(
                f"cannot {action}: block `{other.label}` comes between them, "
                f"and writes what `{producer.label}` reads"
            )
    if names := sorted(loops.gathered_symbols(producer) & loops.gathered_symbols(block)):
        raise ScheduleError(f"cannot {action}: both call a loaded index {names[0]}")
    alloc, value = write.buffer.owner, write.value
    Rewriter.erase_op(write)
    producer.body.block.add_ops(detached(loops.children(block)))
    for load in reads:
        _replace_load(load, [], value)
    Rewriter.insert_op(detached([producer]), InsertPoint.before(block))
    Rewriter.erase_op(block)
    Rewriter.erase_op(alloc)


def _sole_producer(action: str, block: sched.BlockOp) -> sched.BlockOp:
    """The last earlier block that stores a temporary which nothing else uses."""
    order = loops.blocks_in(loops.kernel_of(block))
    read = {load.buffer for load in block.loads() if isinstance(load.buffer.owner, sched.AllocOp)}
    for other in reversed(order[: order.index(block)]):
        if isinstance(write := other.write, sched.StoreOp) and write.buffer in read:
            users = (use.operation for use in write.buffer.uses if use.operation is not write)
            if all(isinstance(user, sched.LoadOp) and user.block is block for user in users):
                return other
    raise ScheduleError(f"cannot {action}: it is not the only reader of a temporary that one block stores")
