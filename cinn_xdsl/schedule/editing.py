"""What the primitives share: fresh names, copies of loops, and changes to bounds and shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr, minimum
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ElementsAttr, ExprAttr, ExprsAttr, substitute_in
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.dialects.names import Names


class Editor:
    """The names in use in one kernel. Loops and blocks are found by name, so none is used twice."""

    def __init__(self, kernel: sched.KernelOp, exact: bool = True) -> None:
        self.kernel, self.exact = kernel, exact
        """Without `exact`, what the quick test of dependences cannot prove is refused."""
        names = loops.names_in(kernel)
        self.loops = {loop.var: loop for loop in loops.loops_in(kernel)}
        self.blocks = {block.label: block for block in loops.blocks_in(kernel)}
        """Like `loops`, all that the kernel has ever had, oldest first. A step may have replaced some."""
        self.symbols = names.difference(self.loops, *map(loops.gathered_symbols, self.blocks.values()))
        """Those that have one value for a whole call."""
        self.variables = Names(names)
        self.labels = Names(self.blocks)
        self.marks_in_doubt = any(loop.kind != "serial" for loop in self.loops.values())
        """Steps that the quick test allows keep every loop's mark valid. After any other, each is checked."""

    def loop(self, stem: str, extent: Expr) -> sched.ForOp:
        loop = sched.ForOp(self.variables.fresh(stem), extent)
        return self.loops.setdefault(loop.var, loop)

    def block(self, stem: str, ops: Sequence[Operation], source: Operation) -> sched.BlockOp:
        block = sched.BlockOp(self.labels.fresh(stem), ops)
        inherit_location(block.walk(), source)
        return self.blocks.setdefault(block.label, block)


class NestCopier:
    """Puts new blocks under copies of existing loops. Blocks with the same loops share the copies.

    The copy of a loop runs as the loop does, except that the copy of a parallel loop is serial.
    """

    def __init__(self, editor: Editor, point: InsertPoint) -> None:
        self.editor, self.point = editor, point
        self.copies: dict[tuple[sched.ForOp, ...], sched.ForOp] = {}

    def add(
        self, block: Operation, around: Sequence[sched.ForOp], bounded: sched.ForOp | None = None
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
    like: SSAValue,
    over: Iterable[sched.ForOp],
    init: ElementsAttr | None,
    before: Operation,
    scope: str | None = None,
) -> SSAValue:
    """A buffer with the dtype and name of `like`, and an axis for each loop."""
    is_buffer = isinstance(like.type, loop_dialect.BufferType)
    dtype = loop_dialect.buffer_of(like).dtype if is_buffer else loop_dialect.dtype_of(like)
    alloc = sched.AllocOp(loop_dialect.BufferType.of(dtype, map(loops.most_iterations, over)), init, scope)
    alloc.result.name_hint = like.name_hint
    Rewriter.insert_op(alloc, InsertPoint.before(before))
    return alloc.result


def over_elements(editor: Editor, shape: Sequence[Expr]) -> list[sched.ForOp]:
    """A new loop for each axis of a buffer."""
    return [editor.loop("e", extent) for extent in shape]


def nested(nest: Sequence[sched.ForOp], statement: Operation) -> Operation:
    """Put a statement in new loops, and give the outermost."""
    for loop in reversed(nest):
        loop.body.block.add_op(statement)
        statement = loop
    return statement


def variables_of(nest: Iterable[sched.ForOp]) -> list[Expr]:
    return [Expr.of(loop.var) for loop in nest]


def move(ops: Iterable[Operation], into: sched.ForOp) -> None:
    into.body.block.add_ops(detached(ops))


def reshape(
    allocs: Sequence[sched.AllocOp],
    shape: Callable[[Sequence[Expr]], Iterable[Expr]],
    index: Callable[[Sequence[Expr]], Iterable[Expr]],
) -> None:
    """Change the shape of each temporary, and the index of each access to them."""
    for access in dict.fromkeys(use.operation for alloc in allocs for use in alloc.result.uses):
        assert isinstance(access, sched.AccessOp)
        access.index = ExprsAttr(tuple(index(access.index.data)))
    for alloc in allocs:
        old = loop_dialect.buffer_of(alloc.result)
        Rewriter.replace_value_with_new_type(
            alloc.result, loop_dialect.BufferType.of(old.dtype, shape(old.shape))
        )


def rebound(loop: sched.ForOp, origin: Expr, extent: Expr) -> None:
    loop.start, loop.stop = None if origin == 0 else ExprAttr(origin), ExprAttr(extent)


def no_longer_than(loop: sched.ForOp, extent: Expr) -> Expr:
    """The extent for a part of a loop's range, in a form that shows that it still fits the loop's mark."""
    most = None if loop.kind in ("serial", "parallel") else loops.constant_bound(loop)
    return extent if most is None else minimum(extent, most)


def simplify_within(loop: sched.ForOp) -> None:
    """Use the ranges of the loops, once their bounds have changed."""
    for op in (loop, *loops.statements(loop)):
        ranges = loops.ranges_at(op)
        if isinstance(op, sched.ForOp):
            rebound(op, ranges.simplify(op.origin), ranges.simplify(op.extent))
        for access in loops.accesses_in(op) if isinstance(op, sched.BlockOp) else ():
            access.index = ExprsAttr(tuple(map(ranges.simplify, access.index.data)))


def erase_statement(block: sched.BlockOp) -> None:
    """Erase a block, and the loops that hold nothing else."""
    emptied: Operation = block
    while isinstance(parent := emptied.parent_op(), sched.ForOp) and len(loops.children(parent)) == 1:
        emptied = parent
    Rewriter.erase_op(emptied)
