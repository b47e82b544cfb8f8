"""Recomputes the values that are not worth keeping."""

from __future__ import annotations

from collections.abc import Callable

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.inlining import why_not_inline
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import instructions

# Inlining copies a block into each reader, so a chain of them must end before it grows too long.
_MAX_INLINED_OPS = 200


def inline_temporaries(
    schedule: KernelSchedule, parent: loops.Parent, kept_bytes: int, pays: Callable[[int, int], bool]
) -> None:
    """Those in `parent` that are unbounded, or above `kept_bytes` and where `pays(bytes, instructions)`."""
    for block in loops.blocks_in(parent):
        buffer = block.write.buffers[0] if schedule.kernel.is_ancestor(block) else None
        if (
            buffer is None
            or not isinstance(buffer.owner, sched.AllocOp)
            or not parent.is_ancestor(buffer.owner)
        ):
            continue
        size = loops.assumptions(block).upper(loop_dialect.buffer_of(buffer).bytes)
        if size is not None and size <= kept_bytes:
            continue
        needed = _with_private_producers(block)
        if size is None or pays(size, sum(map(instructions, needed))):
            for inlined in needed:
                schedule.compute_inline(inlined)


def _with_private_producers(block: sched.BlockOp) -> list[sched.BlockOp]:
    """The block, after those whose results only its own loops can see. Empty if they cannot be inlined."""
    scope = loops.scope_of(block.write.buffers[0])
    sizes: dict[sched.BlockOp, int] = {}

    def visit(current: sched.BlockOp, depth: int) -> bool:
        if current in sizes:
            return True
        if why_not_inline(current) or depth > _MAX_INLINED_OPS // 4:
            return False
        size = len(loops.children(current))
        for load in current.loads():
            if not loops.scope_of(load.buffer).is_ancestor(scope):
                writers = (
                    use.operation.parent_op()
                    for use in load.buffer.uses
                    if not isinstance(use.operation, sched.LoadOp)
                )
                producer = next(writers, None)
                if not isinstance(producer, sched.BlockOp) or not visit(producer, depth + 1):
                    return False
                size += sizes[producer]
        sizes[current] = size
        return size <= _MAX_INLINED_OPS

    return list(sizes) if visit(block, 0) else []
