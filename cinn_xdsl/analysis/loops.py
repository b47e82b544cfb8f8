"""Questions about the loops, blocks and accesses of a sched kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.ranges import Ranges, extreme
from cinn_xdsl.base import memos
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, flatten, maximum, total
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import expressions_of
from cinn_xdsl.dialects.locations import place_of

Parent = sched.KernelOp | sched.ForOp


def children(parent: Parent | sched.BlockOp) -> list[Operation]:
    # Faster than xDSL's iterator, and schedules spend much of their time here.
    found, op = [], parent.regions[0].block.first_op
    while op is not None:
        found.append(op)
        op = op.next_op
    return found


def statements(parent: Parent) -> list[Operation]:
    """The loops, blocks and allocations within `parent`, at any depth and in order."""
    found, stack = [], children(parent)[::-1]
    while stack:
        found.append(op := stack.pop())
        if isinstance(op, sched.ForOp):
            stack += children(op)[::-1]
    return found


def inner_loops(parent: Parent) -> list[sched.ForOp]:
    """The loops directly within `parent`."""
    return [op for op in children(parent) if isinstance(op, sched.ForOp)]


def only_inner_loop(loop: sched.ForOp) -> sched.ForOp | None:
    """The loop that is the whole body of `loop`."""
    body = children(loop)
    return body[0] if len(body) == 1 and isinstance(body[0], sched.ForOp) else None


def loops_in(parent: Parent) -> list[sched.ForOp]:
    return [op for op in statements(parent) if isinstance(op, sched.ForOp)]


def blocks_in(op: Operation) -> list[sched.BlockOp]:
    found = statements(op) if isinstance(op, Parent) else [op]
    return [block for block in found if isinstance(block, sched.BlockOp)]


def accesses_in(op: Operation) -> list[sched.AccessOp]:
    """The loads, stores and reduces."""
    return [
        inner for block in blocks_in(op) for inner in children(block) if isinstance(inner, sched.AccessOp)
    ]


def loops_around(op: Operation, within: Operation | None = None) -> list[sched.ForOp]:
    """The loops that enclose `op` and are enclosed by `within`, outermost first."""
    loops: list[sched.ForOp] = []
    # Faster than `parent_op`, which makes two more calls.
    while (block := op.parent) and (region := block.parent) and (parent := region.parent):
        if (op := parent) is within:
            break
        if isinstance(parent, sched.ForOp):
            loops.append(parent)
    return loops[::-1]


def parent_of(op: Operation) -> Parent:
    parent = op.parent_op()
    assert isinstance(parent, Parent)
    return parent


def statement_of(op: Operation, parent: Parent) -> Operation:
    """The op directly in `parent` that is, or holds, `op`."""
    while (around := op.parent_op()) is not parent:
        assert around is not None
        op = around
    return op


def domain_of(nest: Iterable[sched.ForOp]) -> list[Expr]:
    """The conditions that the variables of some loops meet."""
    return [condition for loop in nest for condition in (Expr.of(loop.var), loop.extent - 1 - loop.var)]


def kernel_of(op: Operation) -> sched.KernelOp:
    while not isinstance(op, sched.KernelOp):
        parent = op.parent_op()
        assert parent is not None
        op = parent
    return op


def bytes_of(kernel: sched.KernelOp | loop_dialect.KernelOp) -> Expr:
    """The size of all its arguments."""
    return total(loop_dialect.buffer_of(argument).bytes for argument in kernel.args)


def unscheduled_kernels(module: ModuleOp) -> list[sched.KernelOp]:
    """Those with no script, no marked loop and no `when`."""
    scripted = {op.callee for op in module.ops if isinstance(op, sched.ScriptOp)}
    kernels = (op for op in module.ops if isinstance(op, sched.KernelOp) and op.label not in scripted)
    return [
        k for k in kernels if not k.conditions.data and all(loop.kind == "serial" for loop in loops_in(k))
    ]


def scope_of(buffer: SSAValue) -> Parent:
    """The loop or kernel in whose body a buffer lives."""
    scope = buffer.owner.parent_op()
    assert isinstance(scope, Parent)
    return scope


def lives_within(buffer: SSAValue, loop: sched.ForOp) -> bool:
    return isinstance(buffer.owner, Operation) and loop in loops_around(buffer.owner)


def assumptions(op: Operation) -> Ranges:
    """What the kernel of `op` may assume about the symbols."""
    return Ranges().assuming(kernel_of(op).conditions.data)


def ranges_at(op: Operation) -> Ranges:
    return assumptions(op).loops((loop.var, loop.extent) for loop in loops_around(op))


def most_iterations(loop: sched.ForOp) -> Expr:
    """A bound on the extent that uses no loop variable, and is not negative."""
    if (most := greatest(loop.extent, loop)) is None:
        raise ScheduleError(
            f"cannot bound the extent {loop.extent} of loop `{loop.var}`", place=place_of(loop)
        )
    return most if assumptions(loop).holds(most) else maximum(most, 0)


def constant_bound(loop: sched.ForOp) -> int | None:
    most = greatest(loop.extent, loop)
    return None if most is None else assumptions(loop).upper(most)


def greatest(size: Expr, op: Operation) -> Expr | None:
    """What a size at `op` never exceeds, with no loop variable in it. Splitting makes sizes that shrink."""
    outer = {around.var: around for around in loops_around(op) if around.var in size.symbols}
    if not outer:
        return size
    ranges, first = ranges_at(op), size.substitute(dict.fromkeys(outer, 0))
    constant = ranges.upper(maximum(size, 0))
    if constant is not None and not (first.const is not None and first.const < constant):
        return Expr.of(constant)
    if all(ranges.never_rises(size, name) for name in outer):
        return first
    if constant is not None:
        return Expr.of(constant)
    ends = {name: greatest(around.extent, around) for name, around in outer.items()}
    most = extreme(size, {name: None if end is None else end - 1 for name, end in ends.items()})
    return None if most is None else assumptions(op).simplify(maximum(most, 0))


def offset_of(access: sched.AccessOp) -> Expr:
    """The position of the element in its buffer's memory."""
    return _offset(access.index.data, loop_dialect.buffer_of(access.buffers[0]).shape)


@memos.while_building
def _offset(index: tuple[Expr, ...], shape: tuple[Expr, ...]) -> Expr:
    return Ranges().simplify(flatten(index, shape))


def element_name(buffer: SSAValue, index: Sequence[Expr | int] = ()) -> str:
    """As messages give it: `C[0, j]`."""
    return f"{buffer.name_hint or 'a buffer'}{list(index) or ''}"


def gathered_symbols(block: sched.BlockOp) -> set[str]:
    """The symbols whose values the block loads."""
    return {op.variable.data for op in children(block) if isinstance(op, loop_dialect.LetOp)}


def gathers(access: sched.AccessOp) -> bool:
    """Whether the index of an access depends on loaded data."""
    return next(_lets(access, access.index.data), None) is not None


def lets_of(op: Operation) -> Iterator[loop_dialect.LetOp]:
    """What names the loaded indices that an op of a block uses."""
    return _lets(op, expressions_of(op))


def _lets(user: Operation, values: Iterable[Expr]) -> Iterator[loop_dialect.LetOp]:
    """The search is short, since a name is given just before its use, and most symbols are plainly none."""
    names = {symbol for value in values for symbol in value.symbols}
    if names:
        names.difference_update(loop.var for loop in loops_around(user))
    for buffer in user.buffers if names and isinstance(user, sched.AccessOp) else ():
        names.difference_update(*(extent.symbols for extent in loop_dialect.buffer_of(buffer).shape))
    op = user.prev_op
    while names and op is not None:
        if isinstance(op, loop_dialect.LetOp) and op.variable.data in names:
            names.remove(op.variable.data)
            yield op
        op = op.prev_op


def symbols_of(ops: Sequence[Operation]) -> set[str]:
    """Every symbol that `ops` mention, at any depth."""
    return {
        symbol
        for op in ops
        for inner in op.walk()
        for value in expressions_of(inner)
        for symbol in value.symbols
    }


def names_in(kernel: sched.KernelOp) -> set[str]:
    """Every symbol and variable of a kernel, used or not."""
    extents = (extent for argument in kernel.args for extent in loop_dialect.buffer_of(argument).shape)
    return symbols_of([kernel]).union((loop.var for loop in loops_in(kernel)), *(e.symbols for e in extents))


def reduce_loops(block: sched.BlockOp) -> list[sched.ForOp]:
    """The loops whose iterations the block folds into one element, outermost first."""
    if not isinstance(write := block.write, sched.ReduceOp):
        return []
    indexed = {symbol for position in write.index.data for symbol in position.symbols}
    if indexed and indexed & gathered_symbols(block):
        # Loaded data picks the element, so any iteration may have its own.
        return []
    return [loop for loop in loops_around(block, scope_of(write.buffers[0])) if loop.var not in indexed]


def state_of(buffer: SSAValue) -> list[SSAValue]:
    """The buffer, and the other accumulators of each reduction into any of them."""
    state = [buffer]
    for each in state:
        reductions = (use.operation for use in each.uses if isinstance(use.operation, sched.ReduceOp))
        state += {other: None for write in reductions for other in write.buffers if other not in state}
    return state


def users_of_state(buffer: SSAValue) -> list[Operation]:
    """The accumulators of one reduction have one index, so they move together or not at all."""
    return [use.operation for each in state_of(buffer) for use in each.uses]


def reductions_over(loop: sched.ForOp) -> list[sched.BlockOp]:
    return [block for block in blocks_in(loop) if loop in reduce_loops(block)]


def stores_beside(nest: sched.ForOp) -> bool:
    """Whether a statement beside `nest` stores an output, and so must run even if `nest` is empty."""
    kernel, parent = kernel_of(nest), nest.parent_op()
    assert isinstance(parent, Parent)
    blocks = (block for op in children(parent) if op is not nest for block in blocks_in(op))
    return any(kernel.is_output(block.write.buffers[0]) for block in blocks)
