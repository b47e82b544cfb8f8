"""What a program launches, for `explain()` and `profile()`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis import host_loops, loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ONE, ZERO, Expr, maximum, minimum, product, total
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.attributes import ExprAttr
from cinn_xdsl.dialects.loop.carrying import is_loop_of_calls
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.titles import title_of


def launches(module: ModuleOp) -> list[Launch]:
    kernels = {kernel.label: kernel for kernel in module.ops if isinstance(kernel, loop.KernelOp)}
    steps = steps_in(entry_function(module).body.block)
    return [_repeated(launch_of(step, kernels), step) for step in steps]


def launch_of(step: Operation, kernels: Mapping[str, loop.KernelOp]) -> Launch:
    """One run of a step, whatever loops are around it."""
    if isinstance(step, loop.NativeCallOp):
        return _native(step)
    return _launch(step, [kernels[launch.callee] for launch in buckets_of(step)])


def _repeated(launch: Launch, step: Operation) -> Launch:
    """With the loops around it. One whose length varies counts as if it always had its greatest."""
    if not (nest := host_loops.nest_around(step)):
        return launch
    counted = host_loops.loops_around(step)
    times = product(
        Ranges().simplify(maximum(host_loops.largest(each.stop.data - each.start.data, counted[:depth]), 0))
        for depth, each in enumerate(counted)
        if is_loop_of_calls(each)
    )
    ranges = (
        (f.variable.data, f.start.data, f.stop.data) if isinstance(f, loop.ForOp) else None for f in nest
    )
    return replace(
        launch, bytes_moved=launch.bytes_moved * times, flops=launch.flops * times, loops=tuple(ranges)
    )


def distinct_kernels(module: ModuleOp) -> int:
    """How many the program launches, however often. A kernel's buckets count as one."""
    steps = steps_in(entry_function(module).body.block)
    return len({s.symbol if isinstance(s, loop.NativeCallOp) else buckets_of(s)[0].callee for s in steps})


def steps_in(body: Block) -> Iterator[Operation]:
    """The ops of a host function, or of one of its loops, that each have a `Launch`, in order."""
    for op in body.ops:
        if isinstance(op, host_loops.HostLoop):
            yield from steps_in(op.body.block)
        elif buckets_of(op) or isinstance(op, loop.NativeCallOp):
            yield op


def buckets_of(op: Operation) -> list[loop.LaunchOp]:
    """The variants of the launch that an op of the host function makes, if it makes one."""
    return op.launches if isinstance(op, loop.BucketsOp) else [op] if isinstance(op, loop.LaunchOp) else []


def arenas(on_gpu: bool) -> list[tuple[str, ...]]:
    """The scopes whose offsets count in each arena. Nothing clears a GPU's semaphores, so they lie apart."""
    return [("scratch",), ("semaphore",)] if on_gpu else [("scratch", "semaphore")]


def _native(call: loop.NativeCallOp) -> Launch:
    return Launch(
        name=call.title.data,
        bytes_moved=total(loop.buffer_of(buffer).bytes for buffer in call.operands),
        flops=ZERO,
        blocks=(ONE if call.blocks is None else call.blocks.data,),
        layout="",
        cross_block=False,
        native=call.symbol,
    )


def _launch(step: Operation, buckets: list[loop.KernelOp]) -> Launch:
    notes = buckets[0].attributes
    moved, flops = (
        note.data if isinstance(note := notes.get(key), ExprAttr) else ZERO for key in ("bytes", "flops")
    )
    return Launch(
        name=title_of(buckets_of(step)[0]) or buckets[0].label,
        bytes_moved=moved,
        flops=flops,
        blocks=tuple(product(extent for _, extent in kernel.blocks.data) for kernel in buckets),
        layout=layout.data if isinstance(layout := notes.get("layout"), StringAttr) else "",
        cross_block=any(
            isinstance(op, loop.UpdateSemaphoreOp) for kernel in buckets for op in kernel.body.block.ops
        ),
    )


def describe(kernel: sched.KernelOp) -> None:
    """Note the size and layout of a kernel on it, while its loops are still plain enough to tell."""
    points = {
        block: product(map(loops.most_iterations, loops.loops_around(block)))
        for block in loops.blocks_in(kernel)
    }
    kernel.attributes["bytes"] = ExprAttr(_bytes_moved(kernel, points))
    kernel.attributes["flops"] = ExprAttr(
        total(count * _operations(block) for block, count in points.items())
    )
    largest = max(
        points, key=lambda block: (estimate(points[block]), bool(loops.reduce_loops(block))), default=None
    )
    kernel.attributes["layout"] = StringAttr(_layout(largest) if largest else "S")


def _bytes_moved(kernel: sched.KernelOp, points: Mapping[sched.BlockOp, Expr]) -> Expr:
    """An update touches only some of its array."""
    updated = {kernel.outputs[position].type for position in kernel.updates}
    olds = [kernel.inputs[position] for position in kernel.updates.values()]

    def elements(argument: SSAValue) -> Expr:
        size = loop.buffer_of(argument).size
        if argument.type not in updated:
            return size
        return minimum(
            size,
            total(
                points[block]
                for block in {use.operation.parent_op() for use in argument.uses}
                if isinstance(block, sched.BlockOp)
            ),
        )

    return total(
        elements(each) * loop.buffer_of(each).dtype.bytes for each in kernel.args if each not in olds
    )


def _operations(block: sched.BlockOp) -> int:
    return sum(
        isinstance(op, sched.ReduceOp) or scalars.function_of(op) is not None for op in loops.children(block)
    )


def _layout(block: sched.BlockOp) -> str:
    """Order the block's loops by their strides in its largest access, and merge neighbours of one kind."""
    largest = max(
        loops.accesses_in(block), key=lambda access: estimate(loop.buffer_of(access.buffers[0]).size)
    )
    offset, reducing = loops.offset_of(largest), loops.reduce_loops(block)
    nest = sorted(
        loops.loops_around(block),
        key=lambda around: -abs(estimate(offset.stride(around.var) or ZERO) or 2**63),
    )
    return "".join(kind for kind, _ in groupby("R" if around in reducing else "S" for around in nest)) or "S"
