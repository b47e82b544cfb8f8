"""Where the ops of a loop's body go while it is traced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Attribute, Block, Operation, SSAValue

from cinn_xdsl.analysis.iterations import in_every_iteration
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import exprs_of, symbols_of
from cinn_xdsl.dialects.locations import blaming
from cinn_xdsl.frontends.tracer.context import current, refusal
from cinn_xdsl.frontends.tracer.memory import Base

# These cost nothing in a kernel, but would be stored if they crossed into a loop.
_FREE = hlir.ViewOp, hlir.ConstantOp, hlir.IotaOp, hlir.ExtentOp


class Scope:
    """`counts` has the variable and the count of an `hlir.for`, or nothing for an `hlir.while`.

    Memory from `serial` on is the body's own, or was that of an earlier trace of it.
    """

    def __init__(self, counts: dict[str, Expr], serial: int) -> None:
        self.block, self.counts = Block(), counts
        self.written: dict[Base, SSAValue | None] = {}
        """The memory from before the loop that the body changes, and its version before."""
        self._trace, self._serial = current(), serial
        self._outside = self._trace.builder.inserter
        self._requirements: list[hlir.RequireOp] = []

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Afterwards, memory is as it was. Only a doubt about it remains."""
        trace = self._trace
        outer = trace.on_write, trace.loop_variables, trace.after_body
        trace.on_write, trace.after_body = self._note, []
        trace.loop_variables = (*(trace.loop_variables or ()), *self.counts)
        try:
            with trace.builder.diverted(self._insert, self.counts):
                yield
        finally:
            for forget in trace.after_body:
                forget()
            trace.on_write, trace.loop_variables, trace.after_body = outer
            for base, version in self.written.items():
                is_lost, base.version = base.version is None, version
                if is_lost:
                    trace.on_write(base)
                    base.version = None

    def argument(self, type: Attribute) -> SSAValue:
        return self.block.insert_arg(type, len(self.block.args))

    def carry(self, base: Base) -> None:
        self._note(base)
        base.version = self.argument(base.read().type)

    def is_outer(self, base: Base) -> bool:
        """A captured array gets its stand-in when it is first read, which may be in the body."""
        return base.serial < self._serial or base.input is not None

    def discard(self) -> None:
        self.block.drop_all_references()

    def close(self, yielded: Sequence[SSAValue]) -> list[SSAValue]:
        """End the body, and isolate it. Returns the invariants."""
        self.block.add_op(hlir.YieldOp(*yielded))
        for op in reversed(list(self.block.ops)):
            if op.results and all(result.first_use is None for result in op.results):
                self.block.erase_op(op)
        inner: dict[SSAValue, SSAValue] = {}
        invariants: list[SSAValue] = []

        def bring_in(op: Operation) -> None:
            for value in op.operands:
                if self._owns(value) or value in inner:
                    continue
                if isinstance(value.owner, _FREE):
                    self.block.insert_op_before(copy := value.owner.clone(), op)
                    bring_in(copy)
                    inner[value] = copy.results[0]
                else:
                    invariants.append(value)
                    inner[value] = self.argument(value.type)
            op.operands = [inner.get(value, value) for value in op.operands]

        for op in list(self.block.ops):
            bring_in(op)
        self._require_throughout()
        return invariants

    def _owns(self, value: SSAValue) -> bool:
        return self.block is (value.owner if isinstance(value.owner, Block) else value.owner.parent)

    def _note(self, base: Base) -> None:
        if self.is_outer(base):
            self.written.setdefault(base, base.version)

    def _insert(self, op: Operation) -> None:
        if isinstance(op, hlir.RequireOp):
            self._requirements.append(op)
            return
        if any(extent.symbols & self.counts.keys() for type in op.result_types for extent in exprs_of(type)):
            message = "the shape of this array depends on the loop's index"
            raise refusal(message, "take the whole axis and mask it with np.where, or use Python's `for`")
        # A stand-in from outside may keep such a view of its memory after the body has gone.
        is_view = isinstance(op, (*_FREE, hlir.PadOp)) and not any(map(self._owns, op.operands))
        (self._outside if is_view and symbols_of(op).isdisjoint(self.counts) else self.block.add_op)(op)

    def _require_throughout(self) -> None:
        b = self._trace.builder
        for op in self._requirements:
            b.location = op.location
            with blaming(op):
                conditions = [in_every_iteration(each, self.counts, b.ranges) for each in op.conditions.data]
                b.require(conditions, op.message.data, op.error.data)
