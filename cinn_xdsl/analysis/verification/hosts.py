"""Checks the function that calls sched kernels, or launches loop kernels, without running through it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.host_loops import HostLoop, loops_around, nest_around, variables_around
from cinn_xdsl.analysis.overwriting import homes_of
from cinn_xdsl.analysis.planning.steps import uses_of
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.analysis.verification.kernels import check_expressions, check_new_name, written_buffers
from cinn_xdsl.analysis.verification.stages import content_of
from cinn_xdsl.analysis.verification.wording import error, name_of, type_name
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.contents import exprs_of
from cinn_xdsl.dialects.kernels import NamedKernel
from cinn_xdsl.dialects.verify import check_loop_rules, check_unreserved

_REPEATED_OPS = (
    *(loop.AllocOp, loop.LaunchOp, loop.BucketsOp, loop.NativeCallOp),
    *(loop.ForOp, loop.WhileOp, loop.SwapOp),
)
_HOST_OPS = {
    "sched": (
        *(sched.CallOp, hlir.NativeCallOp, hlir.ConstantOp, hlir.RequireOp, ReturnOp),
        *(hlir.ForOp, hlir.WhileOp, hlir.YieldOp),
    ),
    "loop": (*_REPEATED_OPS, loop.ConstantOp, hlir.RequireOp, ReturnOp),
}


def symbols_given(host: FuncOp) -> set[str]:
    """The symbols whose values a call finds in its arguments."""
    return {extent.symbol for argument in host.args for extent in exprs_of(argument.type) if extent.symbol}


def callees_of(op: Operation) -> list[str]:
    return (
        op.callees if isinstance(op, sched.CallOp) else [op.callee] if isinstance(op, loop.LaunchOp) else []
    )


def check_host(host: FuncOp, kernels: Mapping[str, NamedKernel]) -> None:
    stage = str(content_of(host))
    if len(host.body.blocks) != 1:
        raise error(host, f"a host function has one block, not {len(host.body.blocks)}")
    noun, expected = ("buffers", loop.BufferType) if stage == "loop" else ("tensors", hlir.TensorType)
    for argument in host.args:
        if not isinstance(argument.type, expected):
            raise error(
                host, f"{name_of(argument)} is {argument.type}, but at the {stage} stage inputs are {noun}"
            )
    symbols = symbols_given(host)
    check_unreserved(host, symbols)
    check_expressions(host, symbols)
    for op in host.body.walk():
        if not isinstance(op, _HOST_OPS[stage]):
            allowed = ", ".join(kind.name for kind in _HOST_OPS[stage])
            raise error(
                op, f"cannot compile {op.name} in a host function", f"at this stage it holds {allowed}"
            )
        defined = {*symbols, *variables_around(op)}
        check_expressions(op, defined)
        if isinstance(op.parent_op(), HostLoop):
            _check_repeated(op)
        elif stage == "sched":
            check_loop_rules(op, symbols, variables_around(op))
        if isinstance(op, HostLoop) and op.body.block.args:
            raise error(op, f"the body of {op.name} takes no arguments")
        if isinstance(op, loop.ForOp):
            _check_loop(op, defined)
        elif isinstance(op, loop.SwapOp):
            _check_swap(op)
        elif isinstance(op, sched.CallOp):
            _check_call(op, kernels)
        elif isinstance(op, loop.LaunchOp):
            _check_launch(op, _callee(op, op.callee, kernels))
        elif isinstance(op, loop.NativeCallOp):
            for buffer in op.outputs:
                _check_write(op, op.symbol, buffer)
        elif isinstance(op, loop.AllocOp):
            _check_alloc(op)
        elif isinstance(op, ReturnOp):
            _check_results(op)
    _check_scripts(host, symbols)


def _check_repeated(op: Operation) -> None:
    if not isinstance(op, _REPEATED_OPS) or (isinstance(op, loop.AllocOp) and op.scope.data != "scratch"):
        raise error(op, f"this {op.name} cannot be in a loop of the host function", "move it out of the loop")


def _check_swap(swap: loop.SwapOp) -> None:
    if not nest_around(swap):
        raise error(swap, "loop.swap must be in a loop", "outside one, use the other buffer from here on")
    for buffer in swap.operands:
        alloc = buffer.owner
        if not isinstance(alloc, loop.AllocOp) or alloc.scope.data != "scratch" or nest_around(alloc):
            raise error(
                swap,
                f"cannot swap {name_of(buffer)}",
                "only scratch that is allocated outside every loop can change its address",
            )


def _check_loop(op: loop.ForOp, defined: set[str]) -> None:
    check_new_name(op, op.variable.data, defined)
    if op.unrolled:
        raise error(op, "a loop of the host function cannot be unrolled", "remove `unrolled`")
    ranges = Ranges()
    for around in loops_around(op):
        ranges = ranges.within(around.variable.data, around.start.data, around.stop.data - 1)
    # The back ends take every symbol of a kernel for a size.
    if not ranges.holds(op.start.data):
        raise error(
            op,
            f"loop `{op.variable.data}` starts at {op.start.data}, which may be negative",
            "a host loop's variable is never negative: count from 0, or start at max(..., 0)",
        )


def _callee(op: Operation, name: str, kernels: Mapping[str, NamedKernel]) -> NamedKernel:
    if name not in kernels:
        known = ", ".join(f"@{known}" for known in kernels) or "none"
        raise error(op, f"there is no kernel @{name}", f"the module has {known}")
    return kernels[name]


def _check_types(op: Operation, what: str, given: Sequence[SSAValue], taken: Sequence[SSAValue]) -> None:
    found, expected = (", ".join(map(type_name, values)) for values in (given, taken))
    if found != expected:
        raise error(op, f"{what} ({expected}), but this {op.name} has ({found})")


def _check_call(call: sched.CallOp, kernels: Mapping[str, NamedKernel]) -> None:
    if not call.callees:
        raise error(call, "sched.call needs at least one kernel")
    for name in call.callees:
        kernel = _callee(call, name, kernels)
        assert isinstance(kernel, sched.KernelOp)
        _check_types(call, f"@{name} takes", call.inputs, kernel.inputs)
        _check_types(call, f"@{name} gives", call.outputs, kernel.outputs)
        if kernel.updating != kernels[call.callees[0]].properties.get("updating"):
            raise error(call, f"@{name} and @{call.callees[0]} must update the same outputs")


def _check_launch(launch: loop.LaunchOp, kernel: NamedKernel) -> None:
    # An access has one offset, so memory of another shape will do.
    given, taken = (
        [(t.dtype, t.size) for t in map(loop.buffer_of, side)] for side in (launch.buffers, kernel.args)
    )
    if given != taken:
        _check_types(launch, f"@{kernel.label} takes", launch.buffers, kernel.args)
    written = written_buffers(kernel)
    for buffer, argument in zip(launch.buffers, kernel.args):
        if argument not in written:
            continue
        _check_write(launch, kernel.label, buffer)
        scope = buffer.owner.scope.data if isinstance(buffer.owner, loop.AllocOp) else "an input"
        counts = any(isinstance(use.operation, loop.UpdateSemaphoreOp) for use in argument.uses)
        if counts and scope != "semaphore":
            raise error(
                launch, f"@{kernel.label} counts in {name_of(buffer)}, which is {scope}, not semaphore"
            )


def _check_write(op: Operation, kernel: str, buffer: SSAValue) -> None:
    writes = f"@{kernel} writes to {name_of(buffer)}"
    is_home = isinstance(buffer.owner, Block) and buffer in homes_of(buffer.owner).values()
    if not isinstance(buffer.owner, loop.AllocOp) and not (is_home and isinstance(op, loop.LaunchOp)):
        kind = "a constant" if isinstance(buffer.owner, loop.ConstantOp) else "an input"
        raise error(op, f"{writes}, which is {kind}")
    if list(op.operands).count(buffer) > 1:
        raise error(op, f"{writes}, and so cannot take it twice")


def _check_alloc(alloc: loop.AllocOp) -> None:
    scope, returned = alloc.scope.data, any(isinstance(use.operation, ReturnOp) for use in alloc.result.uses)
    if scope in loop.KERNEL_SCOPES:
        raise error(alloc, f"only a kernel can allocate a {scope} buffer")
    if scope == "output" and (alloc.offset is not None or not returned):
        raise error(
            alloc, "an output has no offset, and the function returns it", "any other buffer is scratch"
        )


def _check_results(end: ReturnOp) -> None:
    assert end.parent is not None
    homes = homes_of(end.parent)
    for position, value in enumerate(end.operands):
        if homes.get(position) is value and isinstance(value.type, loop.BufferType):
            continue
        if isinstance(value.type, loop.BufferType) and position in homes and _is_written(homes[position]):
            raise error(end, f"{name_of(homes[position])} is written, so it must be result {position}")
        owner = value.owner
        is_output = isinstance(owner, loop.AllocOp) and owner.scope.data == "output"
        if (
            not (is_output or isinstance(owner, sched.CallOp | hlir.NativeCallOp | hlir.LoopOp))
            or value in end.operands[:position]
        ):
            raise error(
                end,
                f"result {position} is {name_of(value)}, not an output of its own",
                "each result is a new array that a kernel writes",
            )


def _is_written(input: SSAValue) -> bool:
    host = input.owner.parent_op()
    assert isinstance(host, FuncOp)
    return any(input in step.writes for step in uses_of(host))


def _check_scripts(host: FuncOp, symbols: set[str]) -> None:
    """The host function evaluates their `when`. Each step checks itself as it is applied."""
    called = {name for op in host.walk() for name in callees_of(op)}
    for script in host.parent.ops if host.parent else ():
        if isinstance(script, sched.ScriptOp) and script.callee in called:
            check_expressions(script, symbols)
