"""What a candidate may not give up for speed. The primitives only see to it that the result is right."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.tactics.estimates import Estimates, instructions, widest

# A sum that only its symbols bound is judged at this size too, whatever sizes it is timed at.
_LARGE_EXTENT = 2**20
# LLVM's time grows faster than the code. Any candidate may have this many instructions, or this many times
# the default's.
_INSTRUCTIONS, _GROWTH = 2000, 4


class Limits:
    """Judges scheduled kernels, beside the one that the default script makes."""

    def __init__(
        self, default: sched.KernelOp, machine: Target | Gpu, sizes: Sequence[Mapping[str, int]]
    ) -> None:
        self._machine, self._timed = machine, Estimates(sizes[0])
        self._sizes = [*map(Estimates, sizes), Estimates(dict.fromkeys(sizes[0], _LARGE_EXTENT))]
        self._additions = [additions(default, costs) for costs in self._sizes]
        self._code = max(_INSTRUCTIONS, _GROWTH * self._code_size(default))
        # This machine may have few cores, but the record also serves when there are more.
        self._tasks = machine.min_tiles if self._task_count(default) >= machine.min_tiles else 1

    def objection(self, kernel: sched.KernelOp) -> str | None:
        most = self._machine.max_additions
        for costs, usual in zip(self._sizes, self._additions):
            for ours, theirs in zip_longest(additions(kernel, costs), usual, fillvalue=0):
                if ours > max(most, theirs):
                    return f"an accumulator would take {ours} additions, and the bound is {most}"
        if isinstance(self._machine, Target) and (tasks := self._task_count(kernel)) < self._tasks:
            return f"it has {tasks} tasks, which would leave the cores of a larger machine idle"
        if (size := self._code_size(kernel)) > self._code:
            return f"its {size} instructions would take long to compile"
        return None

    def _task_count(self, kernel: sched.KernelOp) -> int:
        return math.prod(
            self._timed.trips(loop) for loop in loops.loops_in(kernel) if loop.kind == "parallel"
        )

    def _code_size(self, kernel: sched.KernelOp) -> int:
        def copies(loop: sched.ForOp) -> int:
            if loop.kind == "vector":
                register = self._machine.vector_bytes if isinstance(self._machine, Target) else widest(loop)
                return math.ceil(loop.lanes * widest(loop) / register)
            return _most_trips(loop, self._timed) if loop.kind == "unrolled" else 1

        return sum(
            instructions(block) * math.prod(map(copies, loops.loops_around(block)))
            for block in loops.blocks_in(kernel)
        )


def additions(kernel: sched.KernelOp, costs: Estimates) -> list[int]:
    """How many additions each accumulator of floats takes in a row, from the most to the fewest."""
    counts: dict[object, int] = defaultdict(int)
    for block in loops.blocks_in(kernel):
        write = block.write
        is_sum = isinstance(write, sched.ReduceOp) and write.reducer.data in ("add", "variance")
        if isinstance(write, sched.ReduceOp) and is_sum and write.dtypes[0].kind == "f":
            # Lanes and threads are folded as a tree.
            serial = (loop for loop in loops.reduce_loops(block) if loop.lanes == 1)
            counts[write.buffers[0]] += math.prod(_most_trips(loop, costs) for loop in serial)
    return sorted(counts.values(), reverse=True)


def _most_trips(loop: sched.ForOp, costs: Estimates) -> int:
    bound, here = loops.ranges_at(loop).upper(loop.extent), costs.size(loops.most_iterations(loop))
    return here if bound is None else min(bound, here)
