"""Keeps a row in registers between the passes over it, where it fits."""

from __future__ import annotations

from collections import defaultdict

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.gpu.layout import Layout, element_bytes
from cinn_xdsl.schedule.script import Schedule
from cinn_xdsl.schedule.tactics.temporaries import inline_temporaries

_REGISTER_BYTES = 4


def inline_large_temporaries(
    schedule: Schedule, layout: Layout, within: sched.ForOp | None = None, copies: int = 1
) -> None:
    """Until those that are left, `copies` of each, take half of a block's registers. Inputs have the rest."""
    parent, room = within or schedule.kernel, _capacity(layout) // 2 // copies
    inline_temporaries(schedule, parent, room, lambda *_: True)
    inline_temporaries(schedule, parent, room // 16, lambda *_: kept_bytes(parent) > room)


def keep_rows(schedule: Schedule, layout: Layout) -> None:
    """Take a row's variance in two passes, and load once what several passes read."""
    for leaf in layout.leaves(schedule.kernel):
        length = loops.ranges_at(leaf).upper(leaf.extent)
        if length is None or length > layout.gpu.max_additions * layout.gpu.threads // 8:
            continue
        for block in loops.reductions_over(leaf):
            write = block.write
            if (
                isinstance(write, sched.ReduceOp)
                and write.takes_samples
                and loops.reduce_loops(block) == [leaf]
            ):
                schedule.two_pass(block)
    for parent in dict.fromkeys(leaf.parent_op() for leaf in layout.leaves(schedule.kernel)):
        assert isinstance(parent, loops.Parent)
        for loads in _repeated_loads(parent):
            leaf = loops.loops_around(loads[0])[-1]
            size = loops.ranges_at(leaf).upper(leaf.extent * max(element_bytes(loads[0]), _REGISTER_BYTES))
            if size is not None and kept_bytes(schedule.kernel) + size <= _capacity(layout):
                for load in loads:
                    schedule.cache_load(load, loops.loops_around(load)[-1:])


def kept_bytes(parent: loops.Parent) -> int:
    """The registers that the bounded arrays within `parent` take, in all the threads that share them."""
    arrays = (op for op in loops.statements(parent) if isinstance(op, sched.AllocOp))
    types = (type for alloc in arrays if (type := loop_dialect.buffer_of(alloc.result)).rank)
    ranges = loops.assumptions(parent)
    return sum(ranges.upper(type.size * max(type.dtype.bytes, _REGISTER_BYTES)) or 0 for type in types)


def _capacity(layout: Layout) -> int:
    return layout.gpu.max_row_threads * layout.gpu.register_bytes


def _repeated_loads(parent: loops.Parent) -> list[list[sched.LoadOp]]:
    """The loads of each part of an input that is this iteration's, and that several loops in it read."""
    inputs = loops.kernel_of(parent).inputs
    alike: dict[tuple[SSAValue | Expr, ...], list[sched.LoadOp]] = defaultdict(list)
    for leaf in (loop for loop in loops.inner_loops(parent) if not loops.inner_loops(loop)):
        for load in (load for block in loops.blocks_in(leaf) for load in block.loads()):
            used = loops.symbols_of([load])
            of_this_row = leaf.var in used and (isinstance(parent, sched.KernelOp) or parent.var in used)
            if load.buffer in inputs and of_this_row and not loops.gathers(load):
                place = (*load.index.data, *load.conditions.data, leaf.extent)
                alike[load.buffer, *(value.substitute({leaf.var: "leaf.id"}) for value in place)].append(load)
    return [loads for loads in alike.values() if len({loops.loops_around(load)[-1] for load in loads}) > 1]
