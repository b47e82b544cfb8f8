"""Writes the loops and blocks of a kernel, statement by statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr, ExprLike
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.ordering.values import Value, where


@dataclass(frozen=True)
class Phase:
    """A perfect nest of loops whose iterations may all run at once."""

    variables: Sequence[str]
    work: Expr
    """The steps of one iteration."""
    vectors: int
    """How many registers a CPU should fill along the last loop. With none, it stays scalar."""


class KernelWriter:
    def __init__(
        self,
        op: hlir.OrderingOp,
        name: str,
        symbols: Iterable[str],
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
    ) -> None:
        types = [hlir.type_of(value) for value in (*inputs, *outputs)]
        self._body = Block(arg_types=[loop.BufferType.of(type.dtype, type.shape) for type in types])
        self.kernel = sched.KernelOp(name, self._body, len(inputs))
        self.kernel.location, self.inputs = op.location, self.kernel.inputs
        for argument, hint in zip(self.kernel.args, [*(value.name_hint for value in inputs), "out"]):
            argument.name_hint = hint
        self.phases: list[Phase] = []
        self._names, self._labels = Names(symbols), Names(())
        self._next_label = ""
        self._lets: dict[str, Value] = {}

    @property
    def output(self) -> SSAValue:
        return self.kernel.outputs[0]

    @contextmanager
    def loop(self, stem: str, extent: ExprLike) -> Iterator[Expr]:
        """A serial loop."""
        outside = self._body
        self._add(op := sched.ForOp(self._names.fresh(stem), Expr.of(extent)))
        self._body = op.body.block
        yield Expr.of(op.var)
        self._body = outside

    @contextmanager
    def phase(
        self, name: str, shape: Sequence[Expr], work: ExprLike = 1, vectors: int = 1
    ) -> Iterator[list[Expr]]:
        """Independent iterations over a shape. An extent of 1 has no loop, unless there would be none."""
        with ExitStack() as nest:
            index = [ZERO if extent == 1 else nest.enter_context(self.loop("i", extent)) for extent in shape]
            variables = [at for at in index if at != ZERO] or [nest.enter_context(self.loop("i", 1))]
            self.phases.append(Phase(list(map(str, variables)), Expr.of(work), vectors))
            # A launch is named after its first block.
            self._next_label = name
            yield index

    def buffer(self, name: str, dtype: DType, shape: Sequence[Expr] = ()) -> SSAValue:
        self._add(alloc := sched.AllocOp(loop.BufferType.of(dtype, shape)))
        alloc.result.name_hint = name
        return alloc.result

    def variable(self, name: str, value: Value, *effects: Value) -> SSAValue:
        """A buffer of one element, which starts as `value`."""
        buffer = self.buffer(name, value.dtype)
        self.store(value, buffer, (), *effects)
        return buffer

    def now(self, name: str, value: Value, *effects: Value) -> Value:
        """What `value` is at this point, whatever is stored later."""
        return self.load(self.variable(name, value, *effects))

    def position(self, value: Value, extent: Expr) -> Expr:
        """A symbol for an i64, for the indices of one block. Out of range, it is 0."""
        name, clamped = self._names.fresh("at"), where(value.is_below(extent), value, 0)
        self._lets[name] = Value(DType.i64, [clamped], lambda made: loop.LetOp(name, made[0]))
        return Expr.of(name)

    def load(self, buffer: SSAValue, index: Sequence[Expr] = (), conditions: Sequence[Expr] = ()) -> Value:
        dtype = loop.buffer_of(buffer).dtype
        return Value(dtype, self._lets_in(index), lambda _: sched.LoadOp(buffer, index, conditions))

    def gather(self, buffer: SSAValue, at: Value) -> Value:
        """An element of a vector. Out of range, it is the first."""
        return self.load(buffer, [self.position(at, loop.buffer_of(buffer).size)])

    def store(self, value: Value, buffer: SSAValue, index: Sequence[Expr] = (), *effects: Value) -> None:
        """A block that has the `effects`, and stores the value in the buffer's dtype."""
        ops: dict[Value, Operation] = {}

        def emit(each: Value) -> Sequence[SSAValue]:
            if each not in ops:
                operands = [result for operand in each.operands for result in emit(operand)]
                ops[each] = each.make(operands)
            return ops[each].results

        for effect in (*effects, *self._lets_in(index)):
            emit(effect)
        store = sched.StoreOp(emit(value.cast(loop.buffer_of(buffer).dtype))[0], buffer, index)
        label, self._next_label = self._next_label or str(buffer.name_hint), ""
        self._add(sched.BlockOp(self._labels.fresh(label), [*ops.values(), store]))

    def _lets_in(self, index: Sequence[Expr]) -> list[Value]:
        return [let for name, let in self._lets.items() if any(name in at.symbols for at in index)]

    def _add(self, op: Operation) -> None:
        inherit_location(op.walk(), self.kernel)
        self._body.add_op(op)


def without(items: Sequence[Expr], axis: int) -> list[Expr]:
    return [*items[:axis], *items[axis + 1 :]]


def inserted(items: Sequence[Expr], axis: int, item: Expr) -> list[Expr]:
    return [*items[:axis], item, *items[axis:]]
