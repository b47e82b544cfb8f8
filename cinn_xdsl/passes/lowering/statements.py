"""Builds the scalar body of one stage of a kernel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import BlockArgument, Operation, SSAValue

from cinn_xdsl.analysis.fusion.instances import Instance
from cinn_xdsl.analysis.fusion.stages import Stage
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, flatten, maximum
from cinn_xdsl.dialects import hlir, loop, reducers, scalars, sched


@dataclass(frozen=True)
class Storage:
    """Where a stage keeps its result, and the variables that index it."""

    buffers: list[SSAValue]
    axes: list[str]


def stored_state(stage: Stage) -> list[tuple[DType, Any]]:
    """The dtype of each value that a stage keeps, and its initial value if it is an accumulator."""
    op = stage.instance.op
    if not isinstance(op, hlir.FoldOp):
        return [(hlir.type_of(stage.instance.value).dtype, None)]
    dtype = hlir.type_of(op.operands[0]).dtype.accumulator
    dtypes = [dtype] * reducers.REDUCERS[op.REDUCER]
    if isinstance(op, hlir.ArgReduceOp):
        # Positions of 32 bits fill a vector as the values do.
        dtypes[1] = DType.i32 if dtype.bytes <= 4 and (op.count.const or 2**31) < 2**31 else DType.i64
    return list(zip(dtypes, reducers.identity(op.REDUCER, dtype)))


class StatementBuilder:
    def __init__(
        self,
        stage: Stage,
        arguments: Sequence[SSAValue],
        input_count: int,
        storage: Mapping[Stage, Storage],
        names: Mapping[str, str],
    ) -> None:
        self.stage, self.storage, self.names = stage, storage, names
        self.inputs, self.outputs = arguments[:input_count], arguments[input_count:]
        self.kept = {read.instance: read for read in stage.reads}
        self.values: dict[Instance, SSAValue] = {}
        self.ops: list[Operation] = []
        self.source = stage.instance.op

    def build(self, label: str) -> sched.BlockOp:
        stage, instance = self.stage, self.stage.instance
        if stage.is_reduction:
            self._reduce(instance)
        elif stage.output is None:
            value, storage = self._evaluate(instance), self.storage[stage]
            self._add(sched.StoreOp(value, storage.buffers[0], self._index(storage.axes)))
        else:
            index = self._index(stage.window.position(instance.index) if stage.window else instance.index)
            self._add(sched.StoreOp(self._evaluate(instance), self.outputs[stage.output], index))
        block = sched.BlockOp(label, self.ops)
        block.location = self.ops[-1].location
        return block

    def _add(self, op: Operation) -> Any:
        if self.source is not None:
            op.location = self.source.location
        self.ops.append(op)
        return op.results[0] if op.results else None

    def _apply(self, function: str, dtype: DType, *operands: SSAValue) -> SSAValue:
        result: SSAValue = self._add(scalars.apply(function, dtype, operands))
        return result

    def _cast(self, value: SSAValue, source: DType, dtype: DType) -> SSAValue:
        return value if source is dtype else self._add(loop.CastOp(value, source, dtype))

    def _index(self, index: Iterable[Expr | str]) -> list[Expr]:
        return [Expr.of(position).substitute(self.names) for position in index]

    def _evaluate(self, root: Instance) -> SSAValue:
        """Emit what `root` needs, operands in order. A gather names its index before its input is read."""
        stack = [root]
        named: set[Instance] = set()
        while stack:
            instance = stack[-1]
            self.source = instance.op or self.source
            operands = [] if instance in self.kept else instance.operands
            if instance.gathered and operands and operands[0] in self.values and instance not in named:
                named.add(instance)
                self._name_gathered(instance)
            if missing := next((operand for operand in operands if operand not in self.values), None):
                stack.append(missing)
            elif stack.pop() not in self.values:
                self.values[instance] = self._emit(instance, [self.values[operand] for operand in operands])
        return self.values[root]

    def _emit(self, instance: Instance, operands: Sequence[SSAValue]) -> Any:
        op, dtype = instance.op, hlir.type_of(instance.value).dtype
        if instance in self.kept:
            return self._read_kept(self.kept[instance])
        if op is None:
            assert isinstance(instance.value, BlockArgument)
            buffer = self.inputs[instance.value.index]
            return self._add(sched.LoadOp(buffer, self._index(instance.index), self._index(instance.guard)))
        if isinstance(op, hlir.ConstantOp):
            return self._add(scalars.constant(op.splat, dtype))
        if isinstance(op, hlir.IotaOp | hlir.ExtentOp):
            value = op.value.data if isinstance(op, hlir.ExtentOp) else self._index(instance.index)[0]
            return self._add(loop.IndexOp(value))
        if isinstance(op, hlir.CheckOp):
            self._check(operands[1], instance, op.error.data, op.message.data)
            return operands[0]
        if isinstance(op, hlir.CastOp):
            return self._cast(operands[0], op.operand_dtype, dtype)
        if isinstance(op, hlir.ElementwiseOp):
            if isinstance(op, hlir.PowOp) and dtype.kind == "i":
                valid = self._apply(
                    "greater_equal", dtype, operands[1], self._add(scalars.constant(0, dtype))
                )
                self._check(
                    valid, instance, "ValueError", "integers to negative integer powers are not allowed"
                )
            return self._apply(op.FUNCTION, op.operand_dtype, *operands)
        # A concat has no piece at all only at an index that its guard rules out.
        pieces = operands[-len(instance.choices) - 1 :] or [self._add(scalars.constant(0, dtype))]
        return self._choose(instance.choices, pieces, dtype)

    def _choose(
        self, choices: Sequence[Sequence[Expr]], pieces: Sequence[SSAValue], dtype: DType
    ) -> SSAValue:
        """The first piece whose choice holds, by bisection: if one holds, so do the later ones."""
        if (half := len(pieces) // 2) == 0:
            return pieces[0]
        early = self._choose(choices[: half - 1], pieces[:half], dtype)
        late = self._choose(choices[half:], pieces[half:], dtype)
        return self._apply(
            "where", dtype, self._add(loop.HoldsOp(self._index(choices[half - 1]))), early, late
        )

    def _check(self, valid: SSAValue, instance: Instance, error: str, message: str) -> None:
        self._add(loop.CheckOp(valid, self._index(instance.guard), error, message))

    def _name_gathered(self, instance: Instance) -> None:
        op, index, i64 = instance.op, self.values[instance.operands[0]], DType.i64
        assert isinstance(op, hlir.GatherOp) and instance.gathered
        zero = self._add(scalars.constant(0, i64))
        extent = self._add(loop.IndexOp(hlir.type_of(op.input).shape[op.axis.data]))
        from_end = self._apply("add", i64, index, extent)
        index = self._apply("where", i64, self._apply("less", i64, index, zero), from_end, index)
        valid = self._apply("less", DType.u64, index, extent)
        self._check(valid, instance, "IndexError", op.out_of_range)
        self._add(loop.LetOp(instance.gathered, self._apply("where", i64, valid, index, zero)))

    def _read_kept(self, stage: Stage) -> SSAValue:
        """The last value of a reducer's state is the one that makes its result."""
        op, storage = stage.instance.op, self.storage[stage]
        stored = loop.buffer_of(storage.buffers[-1]).dtype
        value = self._add(sched.LoadOp(storage.buffers[-1], self._index(storage.axes)))
        if isinstance(op, hlir.VarianceOp):
            count = self._add(loop.IndexOp(maximum(op.count - op.ddof.data, 0)))
            value = self._apply("divide", stored, value, self._cast(count, DType.i64, stored))
        return self._cast(value, stored, hlir.type_of(stage.instance.value).dtype)

    def _reduce(self, instance: Instance) -> None:
        op, storage = instance.op, self.storage[self.stage]
        assert isinstance(op, hlir.FoldOp)
        samples, dtype = [*map(self._evaluate, instance.operands)], hlir.type_of(op.operands[0]).dtype
        self.source = op
        values = [self._cast(sample, dtype, dtype.accumulator) for sample in samples]
        if isinstance(op, hlir.ContractionOp):
            values = [self._apply("multiply", dtype.accumulator, *values)]
        if isinstance(op, hlir.ArgReduceOp):
            position = flatten(self._index(instance.reduced), op.folded_shape)
            values.append(self._add(loop.IndexOp(position, loop.buffer_of(storage.buffers[1]).dtype)))
        self._add(sched.ReduceOp(op.REDUCER, values, storage.buffers, self._index(storage.axes)))
