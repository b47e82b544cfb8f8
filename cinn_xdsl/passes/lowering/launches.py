"""Cuts a kernel into several launches, where its tasks must all finish before it goes on.

Each outermost parallel loop becomes a launch, and so does each run of statements between them. A serial
loop around them moves to the host function, and the temporaries that they share move to its scratch.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import groupby

from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.launches import describe
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.lowering.buffers import NotOneLaunch
from cinn_xdsl.passes.lowering.grid import lower_kernel
from cinn_xdsl.schedule.distribution import isolate
from cinn_xdsl.schedule.editing import Editor, nested, over_elements, variables_of
from cinn_xdsl.schedule.loop_order import reorder
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import Estimates

# Up to this much work, in bytes, repeating it in each task beats another launch.
_MAX_REPEATED_WORK = 64 * 1024
# The elements that a task of a fill takes, and those that it stores at once.
_FILL_TASK, _FILL_LANES, _FILL_THREADS = 64 * 1024, 16, 256


@dataclass(frozen=True)
class Launch:
    kernel: loop.KernelOp
    buffers: Sequence[SSAValue]
    """Arguments and temporaries of the sched kernel. Any further arguments are its own scratch."""


@dataclass(frozen=True)
class Repeat:
    loop: sched.ForOp
    steps: Sequence[Launch | Repeat]


def lower_to_launches(
    kernel: sched.KernelOp, target: Target | Gpu, taken: Collection[str]
) -> Sequence[Launch | Repeat]:
    """As few launches as will do. `taken` has the names of the module's kernels."""
    try:
        _require_little_beside(kernel)
        return [Launch(lower_kernel(kernel, target), kernel.args)]
    except NotOneLaunch as reason:
        logging.getLogger(__name__).info("@%s takes several launches: %s", kernel.label, reason)
    with suppress(NotOneLaunch):
        return _Cutter(kernel, target, Names(taken)).steps_of(kernel)
    _nest_parallel_loops_perfectly(kernel)
    return _Cutter(kernel, target, Names(taken)).steps_of(kernel)


def _nest_parallel_loops_perfectly(kernel: sched.KernelOp) -> None:
    """A parallel loop may always be distributed, or moved inwards, until it is all that another holds."""
    editor = Editor(kernel)
    while found := next(_imperfect_pairs(kernel), None):
        outer, inner = found
        try:
            if inner.kind == "parallel":
                isolate(editor, "distribute it", outer, inner)
            else:
                reorder(editor, inner, outer)
        except ScheduleError as error:
            raise ScheduleError(
                f"the parallel loop `{outer.var}` cannot make one grid with those in it: {error.message}",
                place=place_of(outer),
                hint="make just one of them parallel",
            ) from None


def _imperfect_pairs(kernel: sched.KernelOp) -> Iterator[tuple[sched.ForOp, sched.ForOp]]:
    for outer in (nest for nest in reversed(loops.loops_in(kernel)) if nest.kind == "parallel"):
        for inner in filter(_holds_parallel, loops.inner_loops(outer)):
            if inner.kind != "parallel" or loops.only_inner_loop(outer) is None:
                yield outer, inner


def launches_in(steps: Sequence[Launch | Repeat]) -> list[Launch]:
    return [
        each for step in steps for each in ([step] if isinstance(step, Launch) else launches_in(step.steps))
    ]


def _holds_parallel(op: Operation) -> bool:
    nest = [op, *loops.loops_in(op)] if isinstance(op, loops.Parent) else []
    return any(isinstance(inner, sched.ForOp) and inner.kind == "parallel" for inner in nest)


def _require_little_beside(kernel: sched.KernelOp) -> None:
    """In one launch, every task runs the statements beside the parallel loop that do not wait for it."""
    nest = next((inner for inner in loops.inner_loops(kernel) if inner.kind == "parallel"), None)
    # A bucket is for sizes that are not the typical ones.
    if nest is None or kernel.conditions.data:
        return
    costs, work = Estimates({}), 0
    late = {buffer for block in loops.blocks_in(nest) for buffer in block.write.buffers}
    for op in (op for op in loops.children(kernel) if op is not nest):
        blocks = loops.blocks_in(op)
        if any(load.buffer in late for block in blocks for load in block.loads()):
            late.update(buffer for block in blocks for buffer in block.write.buffers)
        else:
            work += costs.size(costs.work(op))
    if work > _MAX_REPEATED_WORK:
        raise NotOneLaunch(f"each task of loop `{nest.var}` would repeat the work that is beside it")


class _Cutter:
    def __init__(self, kernel: sched.KernelOp, target: Target | Gpu, names: Names) -> None:
        self.kernel, self.target, self.names = kernel, target, names

    def steps_of(self, parent: loops.Parent) -> list[Launch | Repeat]:
        steps: list[Launch | Repeat] = []
        for is_parallel, run in groupby(loops.children(parent), _holds_parallel):
            ops = list(run)
            if is_parallel:
                steps += [self._step(op) for op in ops if isinstance(op, sched.ForOp)]
                continue
            shared = [op for op in ops if isinstance(op, sched.AllocOp) and _is_used_beyond(op, ops)]
            steps += [self._fill(alloc) for alloc in shared if alloc.init is not None]
            if any(map(loops.blocks_in, ops)):
                steps.append(self._launch([op for op in ops if op not in shared]))
        return steps

    def _step(self, nest: sched.ForOp) -> Launch | Repeat:
        if nest.kind == "parallel":
            return self._launch([nest])
        if nest.kind not in ("serial", "unrolled"):
            raise ScheduleError(
                f"the {nest.kind} loop `{nest.var}` cannot hold a parallel loop", place=place_of(nest)
            )
        return Repeat(nest, self.steps_of(nest))

    def _launch(self, ops: Sequence[Operation]) -> Launch:
        """The kernel keeps the host's loops around its statements, for what their ranges tell."""
        inner = [each for op in ops for each in op.walk()]
        own = {op.result for op in inner if isinstance(op, sched.AllocOp)}
        accesses = [op for op in inner if isinstance(op, sched.AccessOp)]
        used = dict.fromkeys(buffer for access in accesses for buffer in access.buffers if buffer not in own)
        written = {b for op in accesses if isinstance(op, sched.StoreOp | sched.ReduceOp) for b in op.buffers}
        inputs = [buffer for buffer in used if buffer not in written]
        buffers = [*inputs, *(buffer for buffer in used if buffer in written)]
        stem = next((op.label for op in inner if isinstance(op, sched.BlockOp)), "empty")
        part = self._kernel(stem, buffers, len(inputs))
        body, values = part.body.block, dict[SSAValue, SSAValue](zip(buffers, part.args))
        for around in (repeats := loops.loops_around(ops[0])):
            body.add_op(copy := sched.ForOp(around.var, around.extent))
            body = copy.body.block
        body.add_ops(op.clone(values) for op in ops)
        describe(part)
        return Launch(lower_kernel(part, self.target, len(repeats)), buffers)

    def _fill(self, alloc: sched.AllocOp) -> Launch:
        assert alloc.init is not None
        part = self._kernel(f"{alloc.result.name_hint or 'temporary'}.fill", [alloc.result], 0)
        editor = Editor(part)
        editor.variables = Names(loops.names_in(self.kernel))
        nest = over_elements(editor, loop.buffer_of(alloc.result).shape)
        value = scalars.constant(alloc.init.array[0], alloc.init.data.dtype)
        store = sched.StoreOp(value.result, part.args[0], variables_of(nest))
        part.body.block.add_op(nested(nest, editor.block("fill", [value, store], alloc)))
        describe(part)
        spread(part, nest, self.target)
        return Launch(lower_kernel(part, self.target), [alloc.result])

    def _kernel(self, stem: str, buffers: Sequence[SSAValue], input_count: int) -> sched.KernelOp:
        body = Block(arg_types=[buffer.type for buffer in buffers])
        for buffer, argument in zip(buffers, body.args):
            argument.name_hint = buffer.name_hint
            if isinstance(alloc := buffer.owner, sched.AllocOp) and alloc.wanted_scope in ("local", "shared"):
                raise ScheduleError(
                    f"{loops.element_name(buffer)} cannot be in {alloc.wanted_scope} memory: "
                    "it lives outside a parallel loop that uses it",
                    place=place_of(alloc),
                    hint="move it in with compute_at or reverse_compute_at",
                )
        part = sched.KernelOp(self.names.fresh(f"{self.kernel.label}.{stem}"), body, input_count)
        part.conditions, part.location = self.kernel.conditions, self.kernel.location
        return part


def _is_used_beyond(alloc: sched.AllocOp, run: Sequence[Operation]) -> bool:
    parent = loops.parent_of(alloc)
    return any(loops.statement_of(user, parent) not in run for user in loops.users_of_state(alloc.result))


def spread(kernel: sched.KernelOp, nest: Sequence[sched.ForOp], target: Target | Gpu) -> None:
    """Schedule a nest that only stores each element of a buffer."""
    if not nest:
        return
    schedule, on_gpu = KernelSchedule(kernel), isinstance(target, Gpu)
    tasks, elements = schedule.split(reduce(schedule.fuse, nest), _FILL_THREADS if on_gpu else _FILL_TASK)
    schedule.parallel(tasks)
    if on_gpu:
        schedule.bind(elements, sched.THREAD_X, _FILL_THREADS)
    else:
        schedule.vectorize(schedule.tile_of(elements, _FILL_LANES), _FILL_LANES)
