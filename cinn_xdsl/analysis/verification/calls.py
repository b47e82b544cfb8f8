"""Follows sample calls through a host function, into each kernel that they would run."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.launches import arenas, buckets_of
from cinn_xdsl.analysis.loops import loops_around
from cinn_xdsl.analysis.planning.lifetimes import lifetimes_of
from cinn_xdsl.analysis.verification.accesses import check_accesses
from cinn_xdsl.analysis.verification.hosts import symbols_given
from cinn_xdsl.analysis.verification.kernels import written_buffers
from cinn_xdsl.analysis.verification.plans import check_plan
from cinn_xdsl.analysis.verification.samples import Samples, describe
from cinn_xdsl.analysis.verification.wording import error, name_of
from cinn_xdsl.base.expr import ZERO
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.contents import defined_values, exprs_of
from cinn_xdsl.dialects.kernels import NamedKernel


def check_calls(host: FuncOp, kernels: Mapping[str, NamedKernel], on_gpu: bool) -> None:
    calls, ops = _sample_calls(host, kernels), list(host.body.block.ops)
    filled: set[SSAValue] = {*host.args, *(op.result for op in ops if isinstance(op, loop.ConstantOp))}
    _follow(host.body.block, kernels, calls, filled)
    for scopes in arenas(on_gpu):
        _check_arena(host, calls, scopes)
    check_plan(host, calls, on_gpu)


def _follow(block: Block, kernels: Mapping[str, NamedKernel], calls: Samples, filled: set[SSAValue]) -> None:
    """`filled` gains the buffers that the block writes."""
    for op in block.ops:
        if isinstance(op, sched.CallOp):
            _follow_call(op, kernels, calls)
        elif launches := buckets_of(op):
            filled |= _follow_launches(launches, kernels, calls, filled)
        elif isinstance(op, hlir.ForOp):
            _follow(op.body.block, kernels, calls.ranging(op.variable.data, ZERO, op.count.data), filled)
        elif isinstance(op, hlir.WhileOp):
            _follow(op.body.block, kernels, calls, filled)
        elif isinstance(op, loop.ForOp):
            _follow_loop(op, kernels, calls, filled)
        elif isinstance(op, loop.WhileOp):
            _check_filled(op, [op.flag], calls, filled)
            _follow(op.body.block, kernels, calls, filled)
        elif isinstance(op, loop.SwapOp):
            if (op.first in filled) != (op.second in filled):
                filled ^= {op.first, op.second}
        elif isinstance(op, loop.NativeCallOp):
            _check_filled(op, op.inputs, calls, filled)
            filled.update(op.outputs)
        elif isinstance(op, loop.AllocOp):
            filled.discard(op.result)
        elif isinstance(op, ReturnOp):
            for value in op.operands:
                if isinstance(value.owner, loop.AllocOp) and value not in filled:
                    _check_is_empty(op, value, calls)


def _check_filled(op: Operation, read: Sequence[SSAValue], calls: Samples, filled: set[SSAValue]) -> None:
    for value in read:
        if value not in filled and _has_elements(value, calls):
            raise error(op, f"{op.name} reads {name_of(value)} before anything writes it")


def _sample_calls(host: FuncOp, kernels: Mapping[str, NamedKernel]) -> Samples:
    ops = list(host.walk())
    shapes = {exprs_of(value.type) for op in ops for value in defined_values(op)}
    required = [c for op in ops if isinstance(op, hlir.RequireOp) for c in op.conditions.data]
    required += [extent for argument in host.args for extent in exprs_of(argument.type)]
    buckets = (op for op in (*ops, *kernels.values()) if isinstance(op, loop.LaunchOp | sched.KernelOp))
    tested = [condition for op in buckets for condition in op.conditions.data]
    return Samples.of_calls(symbols_given(host), required, tested, shapes)


def _follow_call(call: sched.CallOp, kernels: Mapping[str, NamedKernel], calls: Samples) -> None:
    for kernel in (kernels[name] for name in call.callees):
        assert isinstance(kernel, sched.KernelOp)
        chosen = calls.hold(kernel.conditions.data)
        updated = [kernel.outputs[position] for position in kernel.updates]
        for output in kernel.outputs:
            if not _is_stored_to(output) and output not in updated:
                _check_is_empty(kernel, output, calls.pick(chosen))
        check_accesses(kernel, calls.pick(chosen), [*kernel.inputs, *updated])
        calls = calls.pick(~chosen)
    if (point := calls.witness(calls.hold(()))) is not None:
        raise error(call, f"none of the kernels of this sched.call runs{describe(point)}")


def _follow_launches(
    launches: list[loop.LaunchOp], kernels: Mapping[str, NamedKernel], calls: Samples, filled: set[SSAValue]
) -> set[SSAValue]:
    """Gives the buffers that they write."""
    for launch in launches:
        kernel, chosen = kernels[launch.callee], calls.hold(launch.conditions.data)
        ready = [inner for inner, outer in zip(kernel.args, launch.buffers) if outer in filled]
        check_accesses(kernel, calls.pick(chosen), ready, launch)
        calls = calls.pick(~chosen)
    return _written_by(launches, kernels)


def _follow_loop(
    op: loop.ForOp, kernels: Mapping[str, NamedKernel], calls: Samples, filled: set[SSAValue]
) -> None:
    """After its first iteration, any launch may find filled all that the loop writes."""
    points = calls.ranging(op.variable.data, op.start.data, op.stop.data)
    first = points.hold([op.start.data - op.variable.data])
    _follow(op.body.block, kernels, points.pick(first), filled)
    if not first.all():
        _follow(op.body.block, kernels, points.pick(~first), set(filled))


def _written_by(launches: list[loop.LaunchOp], kernels: Mapping[str, NamedKernel]) -> set[SSAValue]:
    written: set[SSAValue] = set()
    for launch in launches:
        kernel = kernels[launch.callee]
        inner = written_buffers(kernel)
        written.update(outer for argument, outer in zip(kernel.args, launch.buffers) if argument in inner)
    return written


def _is_stored_to(buffer: SSAValue) -> bool:
    """By a block that is not in a loop of no iterations, which lowering drops."""
    stores = (
        use.operation for use in buffer.uses if isinstance(use.operation, sched.StoreOp | sched.ReduceOp)
    )
    return any(all(around.extent != 0 for around in loops_around(store)) for store in stores)


def _has_elements(buffer: SSAValue, calls: Samples) -> bool:
    return bool(calls.hold(extent - 1 for extent in loop.buffer_of(buffer).shape).any())


def _check_is_empty(op: Operation, output: SSAValue, calls: Samples) -> None:
    if _has_elements(output, calls):
        raise error(op, f"nothing writes the output {name_of(output)}")


def _check_arena(host: FuncOp, calls: Samples, scopes: Collection[str]) -> None:
    """Each planned buffer is aligned, within the arena, and apart from the others that are still needed."""
    times = lifetimes_of(host, {})
    live: list[loop.AllocOp] = []
    for alloc in times:
        if alloc.offset is None or alloc.scope.data not in scopes:
            continue
        type, offset = loop.buffer_of(alloc.result), alloc.offset.data
        start, size = calls.evaluate(offset), calls.evaluate(type.bytes)
        faults = [
            (size < 0, f"the size of {type.brief} is negative"),
            (start < 0, f"the offset {offset} is negative"),
            (start % type.dtype.bytes != 0, f"the offset {offset} is not aligned for {type.dtype}"),
            (start + size < 0, f"the end of {type.brief} at {offset} does not fit in 64 bits"),
        ]
        live = [other for other in live if times[other].stop > times[alloc].start]
        for other in live:
            assert other.offset is not None
            begin, length = (
                calls.evaluate(other.offset.data),
                calls.evaluate(loop.buffer_of(other.result).bytes),
            )
            overlaps = (size > 0) & (length > 0) & (start < begin + length) & (begin < start + size)
            faults.append((overlaps, f"this buffer overlaps {name_of(other.result)}, which is still needed"))
        for wrong, fault in faults:
            if (point := calls.witness(wrong)) is not None:
                # Sizes are worth naming only if the fault depends on them.
                raise error(alloc, fault + ("" if wrong.all() else describe(point)))
        live.append(alloc)
