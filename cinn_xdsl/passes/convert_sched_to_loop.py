"""Turns scheduled kernels into explicit loops, and the function's tensors into buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, maximum
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.locations import inherit_location, place_of
from cinn_xdsl.dialects.module import (
    entry_function,
    names_of,
    set_names,
    set_write_backs,
    target_of,
    write_backs_of,
)
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.titles import set_title, title_of
from cinn_xdsl.passes.bounds import check_axes
from cinn_xdsl.passes.lowering.aligning import align_streams
from cinn_xdsl.passes.lowering.carrying import lower_loop, move_out_lasting_buffers
from cinn_xdsl.passes.lowering.copies import Copies
from cinn_xdsl.passes.lowering.launches import Launch, Repeat, launches_in, lower_to_launches
from cinn_xdsl.passes.lowering.placing import Placement, buffer_for
from cinn_xdsl.passes.native_calls import lower_native_call


@dataclass(frozen=True)
class ConvertSchedToLoop(ModulePass):
    """Make `loop.kernel`s of each `sched.kernel`, and a host function that allocates and launches."""

    name = "convert-sched-to-loop"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for script in op.ops:
            if isinstance(script, sched.ScriptOp):
                raise CinnValueError(
                    "this script has not been applied", place=place_of(script), hint="run sched-apply first"
                )
        check_axes(op)
        target, olds = target_of(op), [old for old in op.ops if isinstance(old, sched.KernelOp)]
        names = {old.label for old in olds}
        updated = {old.label: _drop_old_values(old) for old in olds}
        idle = {old.label for old in olds if updated[old.label] and not old.body.ops}
        for old in olds:
            if isinstance(target, Target):
                align_streams(old, target)
        kernels = {k.label: (k, [] if k.label in idle else lower_to_launches(k, target, names)) for k in olds}
        functions = [function for function in op.ops if isinstance(function, FuncOp)]
        if functions and not any(isinstance(inner, loop.KernelOp) for inner in op.ops):
            function = entry_function(op)
            labels = [launch.kernel.label for _, steps in kernels.values() for launch in launches_in(steps)]
            copies = Copies(target, Names([*names, *labels]), function)
            host = _HostLowering(function, kernels, updated, copies).lower()
            Rewriter.replace_op(function, [*copies.launched_by(host), host])
        for old, steps in kernels.values():
            Rewriter.replace_op(old, [launch.kernel for launch in launches_in(steps)])


def _drop_old_values(kernel: sched.KernelOp) -> list[int]:
    """Gives the outputs that it updates. The host function sees to it that they hold their old values."""
    updated = list(kernel.updates)
    for position in reversed(kernel.updates.values()):
        kernel.erase_input(kernel.inputs[position])
    kernel.updating = None
    return updated


class _HostLowering:
    def __init__(
        self,
        function: FuncOp,
        kernels: Mapping[str, tuple[sched.KernelOp, Sequence[Launch | Repeat]]],
        updated: Mapping[str, Sequence[int]],
        copies: Copies,
    ) -> None:
        self.function, self.kernels, self.updated, self.copies = function, kernels, updated, copies
        self.body = Block(arg_types=[buffer_for(argument) for argument in function.args])
        self.buffers: dict[SSAValue, SSAValue] = dict(zip(function.args, self.body.args))
        olds = {name: old for name, (old, _) in kernels.items()}
        self.placement = Placement(function, olds, self.buffers, copies)

    def lower(self) -> FuncOp:
        for op in self.function.body.block.ops:
            self.body.add_ops(self._located(op))
        # A loop gives a buffer further names.
        for old, new in reversed(self.buffers.items()):
            new.name_hint = old.name_hint
        assert self.body.last_op is not None
        types = self.body.arg_types, self.body.last_op.operand_types
        host = FuncOp(self.function.sym_name.data, types, Region(self.body))
        host.location = self.function.location
        set_names(host, *names_of(self.function))
        set_write_backs(host, write_backs_of(self.function))
        move_out_lasting_buffers(host)
        return host

    def _located(self, op: Operation) -> list[Operation]:
        lowered: list[Operation] = []
        if not isinstance(op, sched.CallOp | ReturnOp):
            self.placement.restore_shapes(op, lowered)
        lowered += self._lower(op)
        inherit_location((inner for each in lowered for inner in each.walk()), op)
        return lowered

    def _lower(self, op: Operation) -> list[Operation]:
        if isinstance(op, sched.CallOp):
            return self._lower_call(op)
        if isinstance(op, hlir.NativeCallOp):
            return lower_native_call(op, self.buffers)
        if isinstance(op, hlir.ConstantOp) and op.type.size.const is not None:
            elements = op.elements.weight or op.reference([], {})
            constant = loop.ConstantOp(ElementsAttr.of(elements, op.type.dtype), buffer_for(op.result))
            self.buffers[op.result] = constant.result
            return [constant]
        if isinstance(op, hlir.YieldOp):
            return []
        if isinstance(op, hlir.LoopOp):
            ops = lower_loop(op, self.buffers, self.copies, self._located)
            self.placement.carry_in_inputs(op, ops)
            return ops
        if isinstance(op, hlir.RequireOp):
            return [op.clone()]
        if isinstance(op, ReturnOp):
            end = ReturnOp(*self.placement.place_results(op, ops := []))
            return [*ops, end]
        raise CinnValueError(
            f"{op.name} is not in a kernel",
            place=place_of(op),
            hint="run hlir-fuse and convert-hlir-to-sched first",
        )

    def _lower_call(self, call: sched.CallOp) -> list[Operation]:
        allocs: list[Operation] = []
        updated = self.updated[call.callees[0]]
        count = len(call.inputs) - len(updated)
        olds = dict(zip(updated, call.inputs[count:]))
        for output in call.outputs:
            if output.index in olds:
                self.placement.place_update(output, olds[output.index], call, allocs)
            else:
                allocs.append(loop.AllocOp("scratch", buffer_for(output)))
                self.buffers[output] = allocs[-1].results[0]
        arguments = [self.buffers[value] for value in (*call.inputs[:count], *call.outputs)]
        buckets = [self.kernels[name] for name in call.callees]
        are_single = all(len(steps) == 1 and isinstance(steps[0], Launch) for _, steps in buckets)
        ops: list[Operation] = []
        passed_over: list[Expr] = []
        for old, steps in buckets:
            conditions = dict.fromkeys([*old.conditions.data, *passed_over])
            ops += _lower_steps(steps, [*conditions], dict(zip(old.args, arguments)), allocs)
            # `loop.buckets` chooses among single launches. Any other must say that no earlier bucket ran.
            if not are_single:
                passed_over.append(maximum(*[-condition - 1 for condition in old.conditions.data] or [-ONE]))
        if (title := title_of(call)) is not None:
            for launch in (inner for op in ops for inner in op.walk() if isinstance(inner, loop.LaunchOp)):
                set_title(launch, title + launch.callee.removeprefix(call.callees[0]))
        if are_single and len(buckets) > 1:
            ops = [loop.BucketsOp([op for op in ops if isinstance(op, loop.LaunchOp)])]
        return [*allocs, *ops]


def _lower_steps(
    steps: Sequence[Launch | Repeat],
    conditions: Sequence[Expr],
    buffers: dict[SSAValue, SSAValue],
    allocs: list[Operation],
) -> list[Operation]:
    """`buffers` has the host's for those of the kernel. The scratch that is needed goes to `allocs`."""

    def scratch_like(buffer: SSAValue) -> SSAValue:
        allocs.append(alloc := loop.AllocOp("scratch", loop.buffer_of(buffer)))
        return alloc.result

    ops: list[Operation] = []
    for step in steps:
        if isinstance(step, Repeat):
            ops.append(repeat := loop.ForOp(step.loop.var, ZERO, step.loop.extent))
            repeat.body.block.add_ops(_lower_steps(step.steps, conditions, buffers, allocs))
            continue
        for temporary in (buffer for buffer in step.buffers if buffer not in buffers):
            buffers[temporary] = scratch_like(temporary)
            buffers[temporary].name_hint = temporary.name_hint
        own = map(scratch_like, step.kernel.args[len(step.buffers) :])
        arguments = [*(buffers[buffer] for buffer in step.buffers), *own]
        ops.append(loop.LaunchOp(step.kernel.label, arguments, conditions))
    return ops
