"""Keeps a row in registers between the passes over it, where it fits."""

from __future__ import annotations

from collections import defaultdict

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.base.gpu import REGISTER_BYTES
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.gpu.layout import Layout, element_bytes, global_accesses
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.accuracy import has_fixed_count
from cinn_xdsl.schedule.tactics.temporaries import inline_temporaries


def inline_large_temporaries(
    schedule: KernelSchedule, layout: Layout, within: sched.ForOp | None = None, copies: int = 1
) -> None:
    """Until those that are left, `copies` of each, take half of a block's registers. Inputs have the rest."""
    parent, room = within or schedule.kernel, _room(schedule.kernel, layout) // 2 // copies
    inline_temporaries(schedule, parent, room, lambda *_: True)
    inline_temporaries(schedule, parent, room // 16, lambda *_: kept_bytes(parent) > room)


def take_two_passes(schedule: KernelSchedule, layout: Layout) -> None:
    """For each variance whose samples one block takes. That is more accurate than merging, and no slower."""
    for block in loops.blocks_in(schedule.kernel):
        if (
            isinstance(write := block.write, sched.ReduceOp)
            and write.takes_samples
            and has_fixed_count(block)
        ):
            nest = loops.loops_around(block, loops.reduce_loops(block)[0].parent_op())
            samples = loops.assumptions(block).upper(product(map(loops.most_iterations, nest)))
            if samples is not None and samples * write.dtypes[0].bytes <= 2 * layout.gpu.min_bytes_per_task:
                schedule.two_pass(block)


def keep_rows(schedule: KernelSchedule, layout: Layout) -> None:
    """Load once what several passes read."""
    room = _room(schedule.kernel, layout)
    for parent in dict.fromkeys(leaf.parent_op() for leaf in layout.leaves(schedule.kernel)):
        assert isinstance(parent, loops.Parent)
        for loads in _repeated_loads(parent):
            leaf = loops.loops_around(loads[0])[-1]
            size = loops.ranges_at(leaf).upper(leaf.extent * max(element_bytes(loads[0]), REGISTER_BYTES))
            if size is not None and kept_bytes(schedule.kernel) + size <= room:
                for load in loads:
                    schedule.cache_load(load, loops.loops_around(load)[-1:])


def _room(kernel: sched.KernelOp, layout: Layout) -> int:
    """Each further array that the passes stream needs registers for its loads in flight."""
    accesses = [access for leaf in layout.leaves(kernel) for access in global_accesses(leaf)]
    streams = {access.buffers[0] for access in accesses if isinstance(access, sched.LoadOp)}
    return layout.gpu.kept_bytes // min(max(len(streams), 1), 2)


def kept_bytes(parent: loops.Parent) -> int:
    """The registers that the bounded arrays within `parent` take, in all the threads that share them."""
    ranges, kept = loops.assumptions(parent), 0
    for alloc in arrays_in(parent):
        size = loop_dialect.buffer_of(alloc.result).size
        # Where nothing bounds a sum, it cascades into a second accumulator.
        copies = 2 if alloc.init is not None and size.const is None else 1
        kept += copies * register_bytes(alloc) * (ranges.upper(size) or 0)
    return kept


def arrays_in(parent: loops.Parent) -> list[sched.AllocOp]:
    allocs = (op for op in loops.statements(parent) if isinstance(op, sched.AllocOp))
    return [alloc for alloc in allocs if loop_dialect.buffer_of(alloc.result).rank]


def register_bytes(alloc: sched.AllocOp) -> int:
    """Of one element."""
    return max(loop_dialect.buffer_of(alloc.result).dtype.bytes, REGISTER_BYTES)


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
