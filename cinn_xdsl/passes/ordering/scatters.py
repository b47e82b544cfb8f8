"""The kernel of a scatter."""

from __future__ import annotations

from contextlib import nullcontext

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, minimum, product
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.passes.ordering.values import Value, where
from cinn_xdsl.passes.ordering.writer import KernelWriter, inserted, without

# An update of whole rows should take several whole cache lines of each.
_COLUMN_VECTORS = 4


def write_scatter(w: KernelWriter, op: hlir.ScatterOp, is_checked: bool) -> None:
    """Each row's updates in order, so that duplicates give the same result in every call."""
    (indices, updates), axis, shape = w.inputs, op.axis.data, op.type.shape
    picked, extent = hlir.type_of(op.indices).shape, shape[axis]
    w.kernel.add_update(0, w.output.type)
    vectors = _COLUMN_VECTORS if product(shape[axis + 1 :]) != 1 else 0
    with (
        w.phase("update", without(shape, axis), picked[axis], vectors) as row,
        w.loop("j", picked[axis]) as j,
    ):
        update = inserted(row, axis, j)
        given = w.load(indices, [ZERO if count == 1 else at for at, count in zip(update, picked)])
        place, check = _checked(given, op)
        value = w.now("update", w.load(updates, update), *[check] * (not is_checked))
        # An index out of range writes the first element, and the call raises. An empty axis has none.
        with nullcontext() if extent.const else w.loop("any", minimum(extent, 1)):
            element = inserted(row, axis, w.position(place, extent))
            if op.combine is not None:
                value = w.load(w.output, element).combine(op.combine.data, value)
            w.store(value, w.output, element)


def write_check(w: KernelWriter, op: hlir.ScatterOp) -> None:
    with w.phase("check", hlir.type_of(op.indices).shape) as index:
        w.variable("place", *_checked(w.load(w.inputs[0], index), op))


def _checked(given: Value, op: hlir.ScatterOp) -> tuple[Value, Value]:
    """The position that an index stands for, and the check of it."""
    extent = op.type.shape[op.axis.data]
    place = where(given < 0, given + extent, given)
    is_valid = [place.is_below(extent)]
    return place, Value(
        DType.bool, is_valid, lambda made: loop.CheckOp(made[0], (), "IndexError", op.out_of_range)
    )
