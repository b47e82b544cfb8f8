"""Checks that all the threads of a block reach each op at which they meet."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.verification.wording import error
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.attributes import expressions_of

_Folds = loop.ReduceThreadsOp | loop.GridReduceOp


def check_threads(kernel: loop.KernelOp) -> None:
    axes = [name for name, _ in kernel.threads.data]
    for op in kernel.walk():
        if isinstance(op, _Folds):
            across = [axis.symbol for axis in op.across.data]
            if across != [axis for axis in axes if axis in across]:
                raise error(
                    op,
                    f"{op.name} is across {list(op.across.data)}, "
                    f"but the axes of the kernel's threads are [{', '.join(axes)}]",
                )
    if axes:
        _Divergence(kernel).check(kernel, None)


def _meets(op: Operation) -> bool:
    if isinstance(op, loop.GridReduceOp):
        return bool(op.across.data)
    return isinstance(op, loop.BarrierOp | loop.ReduceThreadsOp | loop.UpdateSemaphoreOp)


class _Divergence:
    """Follows what may differ from thread to thread: their numbers, and whatever is in a local buffer."""

    def __init__(self, kernel: loop.KernelOp) -> None:
        self.differing: set[SSAValue | str] = {name for name, _ in kernel.threads.data}
        self.axes = len(kernel.threads.data)

    def check(self, parent: Operation, divergent: Operation | None) -> None:
        for op in parent.regions[0].block.ops:
            used = (*op.operands, *(symbol for value in expressions_of(op) for symbol in value.symbols))
            differs = not self.differing.isdisjoint(used)
            if _meets(op) and divergent is not None:
                raise error(
                    op,
                    f"every thread of a block must reach {op.name}, "
                    f"but the {divergent.name} around it may differ from thread to thread",
                )
            if isinstance(op, loop.UpdateSemaphoreOp) and differs:
                raise error(op, "a block has one semaphore, but this one may differ from thread to thread")
            if isinstance(op, loop.ForOp | loop.IfOp):
                self.check(op, divergent or (op if differs else None))
            elif isinstance(op, _Folds) and len(op.across.data) == self.axes:
                continue
            elif differs or (isinstance(op, loop.AllocOp) and op.scope.data == "local"):
                self.differing.update([op.variable.data] if isinstance(op, loop.LetOp) else op.results)
