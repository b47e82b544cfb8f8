"""Runs a sched kernel in NumPy, as it is written: scripts and marks count for nothing.

Iterations that the quick test of dependences finds independent run as one array of points.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.analysis.verification.samples import Integers, Mask, Samples
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.hlir.base import Array, Symbols
from cinn_xdsl.dialects.hlir.elementwise import apply_in_numpy, cast_in_numpy
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop.values import FUNCTIONS

# The most points at once, and the most elements of the temporaries that they each have.
_MAX_POINTS, _MAX_ELEMENTS = 2**15, 2**24

_UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def run_kernel(kernel: sched.KernelOp, inputs: Sequence[Array], symbols: Symbols) -> list[Array]:
    run = _Run(symbols)
    outputs = [
        np.zeros(run.shape_of(output), loop.buffer_of(output).dtype.numpy) for output in kernel.outputs
    ]
    for output, input in kernel.updates.items():
        outputs[output][...] = inputs[input].reshape(outputs[output].shape)
    run.memory.update(zip(kernel.args, (array[None] for array in (*inputs, *outputs))))
    run.body(kernel, _points({name: np.array([value]) for name, value in symbols.items()}, 1))
    return outputs


def _points(values: dict[str, Integers], count: int) -> Samples:
    return Samples(values, np.zeros(count, np.int64))


def _copy_of(buffer: SSAValue) -> str:
    """The name under which each point has the number of its own copy of a temporary."""
    return f"{id(buffer)}.id"


class _Run:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.memory: dict[SSAValue, Array] = {}
        """Each buffer has a first axis for its copies."""
        self._most_points = cache(self._count_points)

    def shape_of(self, buffer: SSAValue) -> list[int]:
        return [max(extent.evaluate(self.symbols), 0) for extent in loop.buffer_of(buffer).shape]

    def body(self, parent: loops.Parent, points: Samples) -> None:
        for op in loops.children(parent):
            if isinstance(op, sched.AllocOp):
                start = op.init.array[0] if op.init else 0
                self.memory[op.result] = np.full(
                    (len(points), *self.shape_of(op.result)), start, _stored_as(op)
                )
                points = _points({**points.values, _copy_of(op.result): np.arange(len(points))}, len(points))
            elif isinstance(op, sched.ForOp):
                self._loop(op, points)
            elif isinstance(op, sched.BlockOp):
                self._block(op, points)

    def _count_points(self, nest: sched.ForOp) -> int:
        allocs = (op for op in loops.statements(nest) if isinstance(op, sched.AllocOp))
        elements = sum(math.prod(self.shape_of(alloc.result)) for alloc in allocs)
        return 1 if conflict(nest, True) else min(_MAX_POINTS, _MAX_ELEMENTS // max(elements, 1))

    def _loop(self, nest: sched.ForOp, points: Samples) -> None:
        extents, step = points.evaluate(nest.extent), max(self._most_points(nest) // len(points), 1)
        for first in range(0, longest := int(extents.max()), step):
            counts = np.arange(first, min(first + step, longest))
            outer, inner = np.nonzero(counts < extents[:, None])
            self.body(nest, _points({**points.pick(outer).values, nest.var: counts[inner]}, len(outer)))

    def _block(self, block: sched.BlockOp, points: Samples) -> None:
        values: dict[SSAValue, Array] = {}
        for op in loops.children(block):
            operands = [values[operand] for operand in op.operands if operand in values]
            if isinstance(op, sched.StoreOp):
                dtype = loop.buffer_of(op.buffer).dtype
                self.memory[op.buffer][self._elements(op, points)] = operands[0].view(dtype.numpy)
            elif isinstance(op, sched.ReduceOp):
                given = [operand.view(dtype.numpy) for operand, dtype in zip(operands, op.dtypes)]
                _reduce(op, [self.memory[buffer] for buffer in op.buffers], self._elements(op, points), given)
            elif isinstance(op, loop.LetOp):
                points = _points({**points.values, op.variable.data: operands[0].view(np.int64)}, len(points))
            elif isinstance(op, loop.CheckOp):
                if not operands[0][points.hold(op.conditions.data)].all():
                    raise op.failure.error()
            else:
                values[op.results[0]] = self._value(op, operands, points)

    def _value(self, op: Operation, operands: Sequence[Array], points: Samples) -> Array:
        """An integer has no sign here, so each op views its operands as the dtype that it names."""
        if isinstance(op, sched.LoadOp):
            value = np.zeros(len(points), loop.buffer_of(op.buffer).dtype.numpy)
            active: Mask = points.hold(op.conditions.data)
            value[active] = self.memory[op.buffer][self._elements(op, points.pick(active))]
            return value
        if isinstance(op, arith.ConstantOp):
            return np.full(len(points), scalars.constant_value(op), loop.dtype_of(op.result).numpy)
        if isinstance(op, loop.IndexOp):
            return points.evaluate(op.value.data).astype(loop.dtype_of(op.result).numpy)
        if isinstance(op, loop.HoldsOp):
            return points.hold(op.conditions.data)
        if isinstance(op, loop.CastOp):
            return cast_in_numpy(operands[0].view(DType[op.source.data].numpy), DType[op.dtype.data])
        found = scalars.function_of(op)
        assert found is not None
        kind, dtype = FUNCTIONS[found[0]], found[1]
        typed = [operand.view(each.numpy) for operand, each in zip(operands, kind.operand_dtypes(dtype))]
        return apply_in_numpy(kind.FUNCTION, typed, kind.RESULT or dtype)

    def _elements(self, access: sched.AccessOp, points: Samples) -> tuple[Integers, ...]:
        buffer, index = access.buffers[0], [points.evaluate(position) for position in access.index.data]
        for axis, (positions, extent) in enumerate(zip(index, self.shape_of(buffer))):
            if len(outside := positions[(positions < 0) | (positions >= extent)]):
                where = f"axis {axis} of {loops.element_name(buffer)}, of size {extent}"
                raise CinnIndexError(f"index {outside[0]} is outside {where}", place=place_of(access))
        return points.values.get(_copy_of(buffer), np.zeros(len(points), np.int64)), *index


def _stored_as(alloc: sched.AllocOp) -> np.dtype[Any]:
    """Reductions are judged against float64."""
    dtype = loop.buffer_of(alloc.result).dtype
    accumulates = any(isinstance(use.operation, sched.ReduceOp) for use in alloc.result.uses)
    return np.dtype(np.float64) if accumulates and dtype.kind == "f" else dtype.numpy


def _reduce(
    op: sched.ReduceOp, memory: Sequence[Array], index: tuple[Integers, ...], given: Sequence[Array]
) -> None:
    """Many of the points may have the same element."""
    at, reducer = np.ravel_multi_index(index, memory[0].shape), op.reducer.data
    state, given = [array.reshape(-1) for array in memory], [v.astype(m.dtype) for v, m in zip(given, memory)]
    if reducer in _UFUNCS:
        _UFUNCS[reducer].at(state[0], at, given[0])
        return
    # The state so far is one more contribution.
    touched = np.unique(at)
    if op.takes_samples:
        given = [np.ones(len(at)), given[0], np.zeros(len(at))]
    at, given = np.concatenate([touched, at]), [np.concatenate([s[touched], v]) for s, v in zip(state, given)]
    if reducer == "variance":
        (counts, means, squares), (count, mean, square) = state, given
        for array in state:
            array[touched] = 0
        np.add.at(counts, at, count)
        np.add.at(means, at, count * mean / np.maximum(counts[at], 1))
        np.add.at(squares, at, square + count * (mean - means[at]) ** 2)
    else:
        (bests, positions), (value, position) = state, given
        _UFUNCS[reducer.removeprefix("arg")].at(bests, at, value)
        wins = (value == bests[at]) | (value != value)
        positions[touched] = np.iinfo(positions.dtype).max
        np.minimum.at(positions, at[wins], position[wins])
