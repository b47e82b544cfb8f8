"""Replaces the ops of a recurrence by an `hlir.for`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import ExprAttr, ExprsAttr
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.frontends.builder import Builder
from cinn_xdsl.passes.rolling.collecting import Row, read_from_rows
from cinn_xdsl.passes.rolling.jumps import jumping
from cinn_xdsl.passes.rolling.listing import MOVING, Listing, moving_exprs
from cinn_xdsl.passes.rolling.recurrences import Column, Constant, Earlier, Recurrence
from cinn_xdsl.passes.rolling.tables import constant_of


def roll(listing: Listing, loop: Recurrence, variable: str) -> hlir.ForOp:
    """The loops after this one in the listing must have been rolled already."""
    return _Roller(listing, loop, variable).roll()


class _Roller:
    def __init__(self, listing: Listing, loop: Recurrence, variable: str) -> None:
        self.loop, self.variable, self.tables = loop, variable, listing.tables
        self.ops: list[Operation] = listing.ops[loop.start : loop.stop]
        self.body = Block()
        # A slot holds a value from some iterations ago.
        slots = [
            (column, age) for column, depth in sorted(loop.depths.items()) for age in range(1, depth + 1)
        ]
        self.slots = {slot: self._argument(self._value(slot[0], 0)) for slot in slots}
        # Values that ops alike collect share a buffer, so that an inner loop can fill its part at once.
        alike: dict[Hashable, list[Column]] = defaultdict(list)
        for column in loop.collected:
            alike[listing.tokens[loop.start + column[0]], column[1]].append(column)
        self.groups = list(alike.values())
        self.invariants: dict[SSAValue, SSAValue] = {}
        self.constants: dict[Hashable, SSAValue] = {}
        self.copies: list[Sequence[SSAValue]] = []
        """The results in the body of each op of an iteration."""

    def roll(self) -> hlir.ForOp:
        loop, last = self.loop, self.ops[-1]
        assert last.next_op is not None
        place = InsertPoint.before(last.next_op)
        outside = Builder(lambda op: Rewriter.insert_op(op, place), last.location)
        buffers = [self._empty_buffer(outside, group) for group in self.groups]
        filling = [self._argument(buffer) for buffer in buffers]
        for at in range(loop.period):
            self._copy(at)
        kept = [self.slots[c, age - 1] if age > 1 else self._copy_of(c) for c, age in self.slots]
        filled = list(map(self._fill, filling, self.groups))
        self.body.add_op(hlir.YieldOp(*kept, *filled))
        initial = dict(self._initial_values())
        carried = [*(initial[slot] for slot in self.slots), *buffers]
        rolled = hlir.ForOp(self.variable, loop.count, carried, list(self.invariants), self.body)
        outside.insert(rolled)
        self._retire(rolled)
        return rolled

    def _value(self, column: Column, iteration: int) -> SSAValue:
        position, index = column
        return self.ops[iteration * self.loop.period + position].results[index]

    def _copy_of(self, column: Column) -> SSAValue:
        return self.copies[column[0]][column[1]]

    def _argument(self, like: SSAValue) -> SSAValue:
        return self.body.insert_arg(like.type, len(self.body.args))

    def _initial_values(self) -> Iterator[tuple[tuple[Column, int], SSAValue]]:
        period = self.loop.period
        for position, op in enumerate(self.ops[: period * max(self.loop.depths.values(), default=0)]):
            for link, value in zip(self.loop.links[position % period], op.operands):
                if isinstance(link, Earlier) and link.distance > position:
                    back, source = divmod(position - link.distance, period)
                    yield ((source, link.index), -back), value

    def _copy(self, at: int) -> None:
        op = self.ops[at]
        copy = self.tables.copy(op)
        copy.operands = [self._operand(at, index) for index in range(len(op.operands))]
        strides = self.loop.strides[at]
        if any(stride != 0 for stride in strides):
            exprs = tuple(
                first if stride is None else first + stride * self.variable
                for first, stride in zip(moving_exprs(op), strides)
            )
            name = MOVING[type(op)]
            copy.properties[name] = ExprAttr(exprs[0]) if isinstance(op, hlir.ExtentOp) else ExprsAttr(exprs)
        offsets = {axis: self._offsets(at, axis) for axis, stride in enumerate(strides) if stride is None}
        if offsets and isinstance(copy, hlir.SliceOp | hlir.UpdateSliceOp):
            self.copies.append([jumping(Builder(self.body.add_op, op.location), copy, offsets)])
            copy.drop_all_references()
        else:
            self.body.add_op(copy)
            self.copies.append(copy.results)

    def _offsets(self, at: int, axis: int) -> SSAValue:
        starts = [moving_exprs(op)[axis] for op in self.ops[at :: self.loop.period]]
        type = hlir.TensorType.of(DType.i64, ())
        return self._constant([hlir.ConstantOp((start - starts[0]).const, type) for start in starts])

    def _constant(self, each: Sequence[hlir.ConstantOp]) -> SSAValue:
        constant = self.tables.stack(each, self.variable)
        if (key := (constant.type, self.tables.key(constant))) not in self.constants:
            self.body.add_op(constant)
        return self.constants.setdefault(key, constant.result)

    def _operand(self, at: int, index: int) -> SSAValue:
        link, value = self.loop.links[at][index], self.ops[at].operands[index]
        if isinstance(link, Earlier):
            back, source = divmod(at - link.distance, self.loop.period)
            return self.slots[(source, link.index), -back] if back else self._copy_of((source, link.index))
        if isinstance(link, Constant):
            each = (constant_of(op.operands[index]) for op in self.ops[at :: self.loop.period])
            return self._constant([op for op in each if op is not None])
        if value not in self.invariants:
            self.invariants[value] = self._argument(value)
        return self.invariants[value]

    def _empty_buffer(self, outside: Builder, group: Sequence[Column]) -> SSAValue:
        type = hlir.type_of(self._value(group[0], 0))
        return outside.constant(0, type.dtype, (self.loop.count * len(group), *type.shape))

    def _fill(self, buffer: SSAValue, group: Sequence[Column]) -> SSAValue:
        inside = Builder(self.body.add_op, self.ops[group[0][0]].location)
        rows, rank = inside.stack(list(map(self._copy_of, group))), hlir.type_of(buffer).rank
        starts = [Expr.of(self.variable) * len(group), *[Expr.of(0)] * (rank - 1)]
        return inside.emit(hlir.UpdateSliceOp(buffer, rows, starts, [1] * rank))

    def _retire(self, rolled: hlir.ForOp) -> None:
        """Erase the old ops, and let their users read the loop's results."""
        count, sources = self.loop.count, {value.owner for op in self.ops for value in op.operands}
        for op in detached(self.ops):
            op.drop_all_references()
        for (column, age), result in zip(self.slots, rolled.results):
            if column not in self.loop.collected:
                self._value(column, count - age).replace_all_uses_with(result)
        rows = {
            self._value(column, iteration): Row(buffer, iteration * len(group) + offset)
            for buffer, group in zip(rolled.results[len(self.slots) :], self.groups)
            for iteration in range(count)
            for offset, column in enumerate(group)
        }
        lasts = {self._value(c, count - age): result for (c, age), result in zip(self.slots, rolled.results)}
        read_from_rows(rows, lasts)
        for source in sources:
            if isinstance(source, hlir.ConstantOp) and source.parent and source.result.first_use is None:
                Rewriter.erase_op(source)
