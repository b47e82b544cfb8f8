"""Gives each stage a kernel of its own, and keeps each temporary in the innermost loop that can have it."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import hlir, loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ExprsAttr
from cinn_xdsl.dialects.kernels import NamedKernel
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.staging import stages
from cinn_xdsl.passes.staging.stages import Stage


def cut(module: ModuleOp, kernel: sched.KernelOp, found: Sequence[Stage]) -> None:
    labels = Names(block.label for block in loops.blocks_in(kernel))
    for nest, *others in found:
        if isinstance(nest, sched.ForOp) and not others:
            _read_from_temporaries(nest, kernel, labels)
    for alloc in [op for op in loops.children(kernel) if isinstance(op, sched.AllocOp)]:
        while stages.readers(alloc.result) and _sink(alloc):
            pass
    calls = [op for op in module.walk() if isinstance(op, sched.CallOp) and kernel.label in op.callees]
    written = set(stages.written_by([kernel]))
    used = {buffer for op in kernel.walk() for buffer in op.operands if isinstance(op, sched.AccessOp)}
    outer = {b for b in used if isinstance(b.owner, sched.AllocOp) and b.owner.parent_op() is kernel}
    # A buffer that nothing writes would be no kernel's output.
    is_plain = written.issuperset([*outer, *kernel.outputs]) and all(map(stages.written_by, found))
    if len(found) < 2 or not is_plain or any(len(call.callees) > 1 for call in calls):
        return
    names = Names(op.label for op in module.ops if isinstance(op, NamedKernel) and op is not kernel)
    names.fresh("main")
    pieces = [_outline(stage, kernel, names) for stage in found]
    for call in calls:
        _call_in_turn(call, kernel, pieces)
    Rewriter.replace_op(kernel, [piece for piece, _ in pieces])


def _read_from_temporaries(nest: sched.ForOp, kernel: sched.KernelOp, labels: Names) -> None:
    """Tasks can repeat the work on a temporary, but would race on a result that their own kernel reads."""
    axes = stages.own_axes(nest)
    for buffer in stages.written_by([nest]):
        inside = [load for load in stages.readers(buffer) if nest.is_ancestor(load)]
        escapes = buffer in kernel.outputs or len(inside) < len(stages.readers(buffer))
        if not (inside and escapes and axes[buffer]) or stages.is_accumulator(buffer):
            continue
        alloc = sched.AllocOp(loop_dialect.buffer_of(buffer))
        alloc.location, alloc.result.name_hint = nest.location, buffer.name_hint
        Rewriter.insert_op(alloc, InsertPoint.before(nest))
        for load in inside:
            load.operands[0] = alloc.result
        for block in [block for block in loops.blocks_in(nest) if buffer in block.write.buffers]:
            block.write.operands[1], index = alloc.result, block.write.index.data
            load = sched.LoadOp(alloc.result, index)
            store = sched.StoreOp(load.result, buffer, index)
            copy = sched.BlockOp(labels.fresh(f"{block.label}.output"), [load, store])
            inherit_location(copy.walk(), block)
            Rewriter.insert_op(copy, InsertPoint.after(block))


def _sink(alloc: sched.AllocOp) -> bool:
    """Move a temporary into the one loop that uses it, if each iteration has its own slice."""
    buffer = alloc.result
    users = [use.operation for use in buffer.uses if isinstance(use.operation, sched.AccessOp)]
    homes = {stages.statement_in(loops.scope_of(buffer), user) for user in users}
    if alloc.init is not None or len(homes) != 1 or not isinstance(home := homes.pop(), sched.ForOp):
        return False
    type = loop_dialect.buffer_of(buffer)
    for axis in range(type.rank):
        if all(user.index.data[axis].symbol == home.var for user in users):
            for user in users:
                user.index = ExprsAttr((*user.index.data[:axis], *user.index.data[axis + 1 :]))
            shape = (*type.shape[:axis], *type.shape[axis + 1 :])
            Rewriter.replace_value_with_new_type(buffer, loop_dialect.BufferType.of(type.dtype, shape))
            uses = {stages.statement_in(home, user) for user in users}
            first = next(op for op in loops.children(home) if op in uses)
            Rewriter.insert_op(detached([alloc]), InsertPoint.before(first))
            return True
    return False


def _outline(stage: Stage, kernel: sched.KernelOp, names: Names) -> tuple[sched.KernelOp, list[SSAValue]]:
    """A kernel that has taken the statements of the stage, and the buffer that each of its arguments was."""
    users = [op for statement in stage for op in statement.walk() if isinstance(op, sched.AccessOp)]
    inside, written = set[Operation](users), stages.written_by(stage)
    buffers = [b for b in dict.fromkeys(b for op in users for b in op.buffers) if loops.scope_of(b) is kernel]
    inputs = [buffer for buffer in buffers if buffer not in written]
    outputs = [
        buffer
        for buffer in buffers
        if buffer in written
        and (buffer in kernel.outputs or any(u.operation not in inside for u in buffer.uses))
    ]
    # A stage that nothing reads may still raise, and a kernel needs an output.
    outputs = outputs or [b for b in buffers if b in written and not stages.is_accumulator(b)]
    arguments = [*inputs, *outputs]
    body = Block(arg_types=[buffer.type for buffer in arguments])
    private = [b.owner for b in buffers if b not in arguments and isinstance(b.owner, Operation)]
    body.add_ops(detached([*private, *stage]))
    for buffer, argument in zip(arguments, body.args):
        argument.name_hint = buffer.name_hint
        buffer.replace_uses_with_if(argument, lambda use: use.operation in inside)
    hint = outputs[-1].name_hint if outputs else None
    piece = sched.KernelOp(names.fresh((hint or kernel.label).replace(".", "_")), body, len(inputs))
    piece.location = stage[-1].location
    return piece, arguments


def _call_in_turn(
    call: sched.CallOp, kernel: sched.KernelOp, pieces: Sequence[tuple[sched.KernelOp, list[SSAValue]]]
) -> None:
    tensors: dict[SSAValue, SSAValue] = dict(zip(kernel.inputs, call.inputs))
    calls: list[Operation] = []
    for piece, buffers in pieces:
        count = len(piece.inputs)
        types = [hlir.TensorType.of(t.dtype, t.shape) for t in map(loop_dialect.buffer_of, piece.outputs)]
        calls.append(sched.CallOp(piece.label, [tensors[buffer] for buffer in buffers[:count]], types))
        calls[-1].location = piece.location
        for buffer, result in zip(buffers[count:], calls[-1].results):
            tensors[buffer], result.name_hint = result, buffer.name_hint
    Rewriter.replace_op(call, calls, [tensors[buffer] for buffer in kernel.outputs])
