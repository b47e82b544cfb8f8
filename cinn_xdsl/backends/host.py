"""What every back end reads from the host function of a module at the loop stage."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.host_loops import loops_around, nest_around, variables_around
from cinn_xdsl.analysis.launches import buckets_of, launches, steps_in
from cinn_xdsl.analysis.overwriting import failing_ops
from cinn_xdsl.analysis.planning.steps import plan_of, steps_of, uses_of
from cinn_xdsl.base.errors import CinnValueError, Failure
from cinn_xdsl.base.expr import Expr, maximum, product, total
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.base.weights import Constants
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, target_of
from cinn_xdsl.runtime.signature import Parameter, Signature

_PLAIN_OPS = loop.AllocOp, loop.ConstantOp, loop.ForOp, loop.WhileOp, loop.SwapOp, hlir.RequireOp, ReturnOp
# There is no telling how much a while loop moves, so it counts as a long call.
_ENDLESS = 1 << 40


class HostFunction:
    def __init__(self, module: ModuleOp) -> None:
        self._function = entry_function(module)
        self.kernels = {op.label: op for op in module.ops if isinstance(op, loop.KernelOp)}
        self.ops = list(self._function.body.block.ops)
        self.steps = list(steps_in(self._function.body.block))
        """The launches, buckets and native calls, also in loops. Each has its position here in `ticks`."""
        self.records = dict(zip(self.steps, launches(module)))
        self.outer_steps = steps_of(self._function)
        """Those of the function's own body, where a loop is one."""
        self.plan = plan_of(self.outer_steps)
        self.launches: dict[str, list[loop.LaunchOp]] = {}
        """Of each kernel that is launched."""
        for launch in (launch for step in self.steps for launch in buckets_of(step)):
            self.launches.setdefault(launch.callee, []).append(launch)
        self.constants = [op for op in self.ops if isinstance(op, loop.ConstantOp)]
        self.inputs, self.outputs = list[SSAValue](self._function.args), list(self.ops[-1].operands)
        extents = (extent for value in self.inputs for extent in loop.buffer_of(value).shape)
        self.symbols = list(dict.fromkeys(extent.symbol for extent in extents if extent.symbol))
        self.offsets: dict[loop.AllocOp, Expr] = {}
        """Of each buffer in an arena."""
        self.swapped: dict[SSAValue, int] = {}
        """The buffers whose addresses change, each with a number."""
        for op in self._function.body.walk():
            if isinstance(op, loop.SwapOp):
                for buffer in op.operands:
                    self.swapped.setdefault(buffer, len(self.swapped))
            elif isinstance(op, loop.AllocOp) and op.result not in self.outputs:
                if op.offset is None:
                    raise CinnValueError(
                        "this buffer has no offset", place=place_of(op), hint="run loop-plan-buffers first"
                    )
                self.offsets[op] = op.offset.data
            elif isinstance(op, loop.NativeCallOp):
                _check_kind(op, isinstance(target_of(module), Gpu))
            elif not (buckets_of(op) or isinstance(op, _PLAIN_OPS)):
                raise CinnValueError(f"cannot compile {op.name} in a host function", place=place_of(op))
        self._symbols: dict[str, list[str]] = {}
        self.written = {at: self.inputs.index(v) for at, v in enumerate(self.outputs) if v in self.inputs}
        """By position, the results that are inputs."""
        self.writers = set(self._steps_that_write_inputs() if self.written else ())
        self.gates = set(self._first_writes_after_failures() if self.written else ())
        """The steps before which the call ends if a check has failed, so that no input changes."""

    def _steps_that_write_inputs(self) -> Iterator[Operation]:
        inputs = set(self.inputs)
        return (step.op for step in uses_of(self._function) if not inputs.isdisjoint(step.writes))

    def _first_writes_after_failures(self) -> Iterator[Operation]:
        failing, may_have_failed = set(failing_ops(self._function.body.block, self.kernels)), False
        for step in self.outer_steps:
            if may_have_failed and step in self.writers:
                may_have_failed = False
                yield step
            may_have_failed |= step in failing

    @property
    def waves(self) -> list[list[Operation]]:
        """The function's ops, with the steps of each wave together and every other op alone."""
        waves = {op: step.wave for op, step in zip(self.outer_steps, self.plan)}
        return [list(ops) for _, ops in groupby(self.ops, lambda op: waves.get(op, op))]

    def symbols_of(self, kernel: str) -> list[str]:
        """What a kernel is given: the sizes, and the variables that are around every launch of it."""
        if kernel not in self._symbols:
            first, *others = map(variables_around, self.launches[kernel])
            shared = (name for name in first if all(name in other for other in others))
            self._symbols[kernel] = [*self.symbols, *shared]
        return self._symbols[kernel]

    def target_for(self, kernel: str, target: Target) -> Target:
        return target.repeating() if any(map(nest_around, self.launches[kernel])) else target

    def blocks_of(self, launch: loop.LaunchOp) -> Expr:
        """How many it runs. A loop's variable may take an extent below 0, which runs none."""
        extents = (extent for _, extent in self.kernels[launch.callee].blocks.data)
        return product((maximum(extent, 0) for extent in extents) if loops_around(launch) else extents)

    def arena_bytes(self, scopes: Collection[str]) -> Expr:
        planned = {
            (loop.buffer_of(op.result), at) for op, at in self.offsets.items() if op.scope.data in scopes
        }
        return maximum(0, *(offset + type.bytes for type, offset in planned))

    def signature(
        self,
        scratch_bytes: Expr,
        failures: Sequence[Failure],
        constants: Sequence[loop.ConstantOp] | None = None,
    ) -> Signature:
        """`constants` are those that a call passes in, if not all."""
        (input_names, output_names), found = names_of(self._function), self.records.values()
        requires = (op for op in self.ops if isinstance(op, hlir.RequireOp))
        passed = (op.elements for op in (self.constants if constants is None else constants))
        return Signature(
            inputs=_parameters(input_names, self.inputs),
            outputs=_parameters(output_names, self.outputs),
            symbols=tuple(self.symbols),
            requirements=tuple(
                (condition, op.failure) for op in requires for condition in op.conditions.data
            ),
            constants=Constants([elements.weight or elements.array for elements in passed]),
            scratch_bytes=scratch_bytes,
            bytes_moved=total(_ENDLESS if None in launch.loops else launch.work for launch in found),
            failures=tuple(failures),
            launches=len(found),
            written=self.written,
        )


def _check_kind(call: loop.NativeCallOp, on_gpu: bool) -> None:
    if on_gpu == (call.source is None):
        kind, machine = ("a C function", "a GPU") if on_gpu else ("a CUDA kernel", "a CPU")
        raise CinnValueError(
            f"{call.symbol} is {kind}, but the target is {machine}",
            place=place_of(call),
            hint="start from the hlir stage, where the target chooses the kernel",
        )


def _parameters(names: Sequence[str], values: Sequence[SSAValue]) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(name, type.dtype, type.shape) for name, type in zip(names, map(loop.buffer_of, values))
    )
