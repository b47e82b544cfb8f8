"""Where the tensors of a function lie, for `convert-sched-to-loop`: updates and results, and their copies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from cinn_xdsl.analysis.overwriting import failing_ops, homes_of
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.attributes import WordAttr
from cinn_xdsl.passes.lowering.copies import Copies


def buffer_for(value: SSAValue) -> loop.BufferType:
    type = value.type if isinstance(value.type, loop.BufferType) else hlir.type_of(value)
    return loop.BufferType.of(type.dtype, type.shape)


def ends_at(value: SSAValue, user: Operation, buffer: SSAValue) -> bool:
    """Whether `value` is in scratch that belongs to the block of `user`, and has no use after that."""
    if not isinstance(buffer.owner, loop.AllocOp) or buffer.owner.scope.data != "scratch":
        return False
    if isinstance(value, BlockArgument) and value not in homes_of(value.block).values():
        return False
    return _is_last_user(value, user)


def _is_last_user(value: SSAValue, user: Operation) -> bool:
    others = {use.operation for use in value.uses} - {user}
    return not others or others.isdisjoint(_after(user))


def _after(op: Operation) -> Iterator[Operation]:
    following = op.next_op
    while following is not None:
        yield following
        following = following.next_op


class Placement:
    """Each method adds the allocations and copies that it takes to `ops`."""

    def __init__(
        self,
        function: FuncOp,
        kernels: Mapping[str, sched.KernelOp],
        buffers: dict[SSAValue, SSAValue],
        copies: Copies,
    ) -> None:
        """`buffers` has the buffer of each tensor so far."""
        self._buffers, self._copies, block = buffers, copies, function.body.block
        self._homes = {position: buffers[home] for position, home in homes_of(block).items()}
        failing = failing_ops(block, kernels) if self._homes else []
        self._may_write_inputs = set(_after(failing[-1]) if failing else block.ops)

    def place_update(self, new: SSAValue, old: SSAValue, call: sched.CallOp, ops: list[Operation]) -> None:
        """In the memory of its old value, unless something still needs that."""
        buffer = self._buffers[old]
        is_free = ends_at(old, call, buffer) or self._frees_input(old, call)
        fits = loop.buffer_of(buffer).size == buffer_for(new).size
        is_taken = is_free and fits and list(call.inputs).count(old) == 1
        self._buffers[new] = buffer if is_taken else self._copy(buffer, buffer_for(new), ops)

    def carry_in_inputs(self, op: hlir.LoopOp, ops: list[Operation]) -> None:
        """Take out of the lowered loop each copy of a written input that it only updates, and never swaps."""
        for first, last in zip(op.carried, op.results):
            home, copy = self._buffers[first], self._buffers[last]
            if self._frees_input(first, op) and list(op.inputs).count(first) == 1 and not _is_swapped(copy):
                assert isinstance(copy.owner, loop.AllocOp)
                # The launch that fills it comes next.
                ops.pop(ops.index(copy.owner) + 1).erase()
                ops.remove(copy.owner)
                copy.replace_all_uses_with(home)
                self._redirect(copy, home)

    def restore_shapes(self, user: Operation, ops: list[Operation]) -> None:
        """A kernel takes memory of any shape, but a loop or a user's function needs the tensor's own."""
        for value in user.operands:
            if (buffer := self._buffers[value]).type != buffer_for(value):
                self._buffers[value] = self._copy(buffer, buffer_for(value), ops)

    def place_results(self, end: Operation, ops: list[Operation]) -> list[SSAValue]:
        """Each in its input, if it is written back, and else in an output."""
        results = []
        for position, value in enumerate(end.operands):
            buffer, type = self._buffers[value], buffer_for(value)
            if position in self._homes:
                # Another result is about to be written there.
                must_move = buffer in self._homes.values() and buffer is not self._homes[position]
            else:
                must_move = not _can_be_output(buffer, type)
            results.append(self._copy(buffer, type, ops) if must_move else buffer)
        for position, (value, buffer) in enumerate(zip(end.operands, results)):
            home = self._homes.get(position)
            if isinstance(alloc := buffer.owner, loop.AllocOp):
                alloc.scope = WordAttr("output" if home is None else "scratch")
            if home is not None:
                ops += [self._copies.into(home, buffer)] if home is not buffer else []
                results[position] = home
            elif buffer.type != buffer_for(value):
                results[position] = Rewriter.replace_value_with_new_type(buffer, buffer_for(value))
                self._redirect(buffer, results[position])
        return results

    def _frees_input(self, value: SSAValue, user: Operation) -> bool:
        """Whether `value` is in an input that `user` may write."""
        is_home = self._buffers[value] in self._homes.values()
        return is_home and user in self._may_write_inputs and _is_last_user(value, user)

    def _copy(self, source: SSAValue, type: loop.BufferType, ops: list[Operation]) -> SSAValue:
        alloc = loop.AllocOp("scratch", type)
        ops += alloc, self._copies.into(alloc.result, source)
        return alloc.result

    def _redirect(self, old: SSAValue, new: SSAValue) -> None:
        self._buffers.update({value: new for value, buffer in self._buffers.items() if buffer is old})


def _is_swapped(buffer: SSAValue) -> bool:
    """Then it changes its address, which an input or an output cannot."""
    return any(isinstance(use.operation, loop.SwapOp) for use in buffer.uses)


def _can_be_output(buffer: SSAValue, type: loop.BufferType) -> bool:
    if not isinstance(buffer.owner, loop.AllocOp) or _is_swapped(buffer):
        return False
    return buffer.type == type or all(isinstance(use.operation, loop.LaunchOp) for use in buffer.uses)
