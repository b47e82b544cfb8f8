"""Check the bounds of every access, if `opt_level` is 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.analysis.verification.kernels import lanes_of_op
from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.attributes import ConditionsAttr, ExprsAttr
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.module import options_of
from cinn_xdsl.passes.bounds import check_of, complaint


@dataclass(frozen=True)
class LoopCheckBounds(ModulePass):
    """Check the bounds of every access, if `opt_level` is 0.

    An access that is not proved to stay in its buffer is masked, and a `loop.check` before it makes the call
    raise `IndexError`.
    """

    name = "loop-check-bounds"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_bounds(op)


def check_bounds(module: ModuleOp) -> None:
    """A masked access needs no check, so doing this twice changes nothing."""
    if options_of(module).opt_level == 0:
        host = (op for function in module.ops if isinstance(function, FuncOp) for op in function.walk())
        variables = {op.variable.data for op in host if isinstance(op, loop.ForOp)}
        for kernel in module.ops:
            if isinstance(kernel, loop.KernelOp):
                _Kernel(kernel, variables).check()


class _Kernel:
    def __init__(self, kernel: loop.KernelOp, host_variables: set[str]) -> None:
        self.kernel = kernel
        self.unknown = host_variables | {
            op.variable.data for op in kernel.walk() if isinstance(op, loop.LetOp)
        }
        """`Ranges` would take these not to be negative. A loaded index or a host loop's variable may be."""

    def check(self) -> None:
        ranges = Ranges()
        for name, extent in (*self.kernel.blocks.data, *self.kernel.threads.data):
            ranges = self._within(ranges, name, ZERO, extent)
        self._check_body(self.kernel.body.block, ranges, ())

    def _within(self, ranges: Ranges, name: str, start: Expr, stop: Expr) -> Ranges:
        if self.unknown & (start.symbols | stop.symbols):
            self.unknown.add(name)
        return ranges.within(name, start, stop - 1)

    def _check_body(self, body: Block, ranges: Ranges, known: Sequence[Expr]) -> None:
        for op in list(body.ops):
            if isinstance(op, loop.ForOp):
                inner = self._within(ranges, op.variable.data, op.start.data, op.stop.data)
                self._check_body(op.body.block, inner, known)
            elif isinstance(op, loop.IfOp):
                self._check_body(op.body.block, ranges, (*known, *op.conditions.data))
            elif isinstance(op, loop.LoadOp | loop.StoreOp):
                self._check_access(op, [op.buffer], ranges, known, op)
            elif isinstance(op, loop.GridReduceOp):
                self._check_fold(op, ranges, known)
            elif isinstance(op, loop.UpdateSemaphoreOp):
                self._check_semaphore(op, ranges, known)

    def _check_access(
        self,
        op: loop.AccessOp | loop.GridReduceOp,
        buffers: Sequence[SSAValue],
        ranges: Ranges,
        known: Sequence[Expr],
        before: Operation | Block,
    ) -> None:
        lanes, conditions = lanes_of_op(op), op.conditions.data
        ranges = ranges.within(loop.LANE, 0, lanes - 1)
        for buffer in buffers:
            if doubts := self._doubts(op.index.data[0], buffer, ranges, (*known, *conditions)):
                self._report(op, buffer, doubts, lanes, conditions, before)
                op.conditions = ConditionsAttr((*op.conditions.data, *doubts))

    def _check_fold(self, op: loop.GridReduceOp, ranges: Ranges, known: Sequence[Expr]) -> None:
        """Its checks go in a loop of their own over the chunks."""
        ((chunk, chunks),) = op.chunks.data
        checks = loop.ForOp(chunk, ZERO, chunks)
        self._check_access(
            op, op.partials, self._within(ranges, chunk, ZERO, chunks), known, checks.body.block
        )
        if checks.body.block.ops:
            inherit_location([checks], op)
            Rewriter.insert_op(checks, InsertPoint.before(op))

    def _check_semaphore(self, op: loop.UpdateSemaphoreOp, ranges: Ranges, known: Sequence[Expr]) -> None:
        """It has no mask, so it moves to the nearest counter that there is."""
        offset, last = op.index.data[0], loop.buffer_of(op.counters).size - 1
        if "checked" not in op.attributes and (doubts := self._doubts(offset, op.counters, ranges, known)):
            self._report(op, op.counters, doubts, 1, (), op)
            op.index = ExprsAttr((maximum(minimum(offset, last), 0),))
            op.attributes["checked"] = UnitAttr()

    def _doubts(self, offset: Expr, buffer: SSAValue, ranges: Ranges, known: Sequence[Expr]) -> list[Expr]:
        """The bounds that do not follow from the ranges, or from them and one of the `known` conditions."""

        def follows(slack: Expr) -> bool:
            return not self.unknown & slack.symbols and ranges.holds(slack)

        bounds = offset, loop.buffer_of(buffer).size - 1 - offset
        return [b for b in bounds if b not in known and not any(follows(b - fact) for fact in (ZERO, *known))]

    def _report(
        self,
        op: Operation,
        buffer: SSAValue,
        bounds: Sequence[Expr],
        lanes: int,
        conditions: Sequence[Expr],
        before: Operation | Block,
    ) -> None:
        writes = isinstance(op, loop.StoreOp | loop.UpdateSemaphoreOp)
        ops = check_of(op, bounds, lanes, conditions, complaint(self.kernel, buffer, writes))
        Rewriter.insert_op(
            ops, InsertPoint.at_end(before) if isinstance(before, Block) else InsertPoint.before(before)
        )
