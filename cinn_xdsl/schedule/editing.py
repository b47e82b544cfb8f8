"""What the primitives share: refusals, fresh names, and copies of loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ElementsAttr, substitute_in
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.dialects.names import Names


class Editor:
    """The names in use in one kernel. Loops and blocks are found by name, so none is used twice."""

    def __init__(self, kernel: sched.KernelOp) -> None:
        self.kernel = kernel
        names = loops.names_in(kernel)
        self.loops = {loop.var: loop for loop in loops.loops_in(kernel)}
        self.blocks = {block.label: block for block in loops.blocks_in(kernel)}
        """Like `loops`, all that the kernel has ever had, oldest first. A step may have replaced some."""
        self.symbols = names.difference(self.loops, *map(loops.gathered_symbols, self.blocks.values()))
        """Those that have one value for a whole call."""
        self.variables = Names(names)
        self.labels = Names(self.blocks)

    def loop(self, stem: str, extent: Expr) -> sched.ForOp:
        loop = sched.ForOp(self.variables.fresh(stem), extent)
        return self.loops.setdefault(loop.var, loop)

    def block(self, stem: str, ops: Sequence[Operation], source: Operation) -> sched.BlockOp:
        block = sched.BlockOp(self.labels.fresh(stem), ops)
        inherit_location(block.walk(), source)
        return self.blocks.setdefault(block.label, block)


class NestCopier:
    """Puts new blocks under copies of existing loops. Blocks with the same loops share the copies.

    The copy of a loop runs as the loop does, except that a kernel has only one nest of parallel loops.
    """

    def __init__(self, editor: Editor, point: InsertPoint) -> None:
        self.editor, self.point = editor, point
        self.copies: dict[tuple[sched.ForOp, ...], sched.ForOp] = {}

    def add(
        self, block: sched.BlockOp, around: Sequence[sched.ForOp], bounded: sched.ForOp | None = None
    ) -> None:
        """`block` uses the variables of `around`. The copy of `bounded` runs as far as it ever does."""
        point, names = self.point, dict[str, str]()
        for depth, loop in enumerate(around, 1):
            if (copy := self.copies.get(tuple(around[:depth]))) is None:
                extent = loops.most_iterations(loop) if loop is bounded else loop.extent.substitute(names)
                copy = self.copies[tuple(around[:depth])] = self.editor.loop(stem_of(loop), extent)
                if loop.kind != "parallel":
                    copy.mark, copy.width = loop.mark, loop.width
                Rewriter.insert_op(copy, point)
            names[loop.var], point = copy.var, InsertPoint.at_end(copy.body.block)
        substitute_in(block, names)
        Rewriter.insert_op(block, point)


def stem_of(loop: sched.ForOp) -> str:
    return loop.var.rstrip("0123456789")


def allocate(
    like: SSAValue, over: Iterable[sched.ForOp], init: ElementsAttr | None, before: Operation
) -> SSAValue:
    """A buffer with the dtype and name of `like`, and an axis for each loop."""
    is_buffer = isinstance(like.type, loop_dialect.BufferType)
    dtype = loop_dialect.buffer_of(like).dtype if is_buffer else loop_dialect.dtype_of(like)
    alloc = sched.AllocOp(loop_dialect.BufferType.of(dtype, map(loops.most_iterations, over)), init)
    alloc.result.name_hint = like.name_hint
    Rewriter.insert_op(alloc, InsertPoint.before(before))
    return alloc.result


def variables_of(nest: Iterable[sched.ForOp]) -> list[Expr]:
    return [Expr.of(loop.var) for loop in nest]


def move(ops: Iterable[Operation], into: sched.ForOp) -> None:
    into.body.block.add_ops(detached(ops))


def require_serial(action: str, *nest: sched.ForOp) -> None:
    for loop in nest:
        if loop.kind != "serial":
            raise ScheduleError(f"cannot {action}: loop `{loop.var}` is already {loop.kind}")


def require_any_order(action: str, loop: sched.ForOp, reductions_commute: bool = True) -> None:
    if found := conflict(loop, reductions_commute):
        factorable = not reductions_commute and not conflict(loop, True)
        hint = "factorise the reduction first, with cascade and rfactor" if factorable else None
        raise ScheduleError(f"cannot {action}: {found}", hint=hint)


def require_rectangular(action: str, inner: Iterable[sched.ForOp], outer: Iterable[sched.ForOp]) -> None:
    variables = {loop.var for loop in outer}
    for loop in inner:
        if used := sorted(loop.extent.symbols & variables):
            raise ScheduleError(
                f"cannot {action}: the extent {loop.extent} of loop `{loop.var}` depends on {used[0]}"
            )
