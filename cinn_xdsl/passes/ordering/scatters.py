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


def write_scatter(w: KernelWriter, op: hlir.ScatterOp) -> None:
    """A copy, and then each row's updates in order, so that duplicates give the same result in every call."""
    (source, indices, updates), axis, shape = w.inputs, op.axis.data, op.type.shape
    picked, extent = hlir.type_of(op.indices).shape, shape[axis]
    with w.phase("copy", shape) as index:
        w.store(w.load(source, index), w.output, index)
    vectors = _COLUMN_VECTORS if product(shape[axis + 1 :]) != 1 else 0
    with (
        w.phase("update", without(shape, axis), picked[axis], vectors) as row,
        w.loop("j", picked[axis]) as j,
    ):
        update = inserted(row, axis, j)
        given = w.load(indices, [ZERO if count == 1 else at for at, count in zip(update, picked)])
        place = where(given < 0, given + extent, given)
        check = Value(
            DType.bool,
            [place.is_below(extent)],
            lambda made: loop.CheckOp(made[0], (), "IndexError", op.out_of_range),
        )
        value = w.now("update", w.load(updates, update), check)
        # An index out of range writes the first element, and the call raises. An empty axis has none.
        with nullcontext() if extent.const else w.loop("any", minimum(extent, 1)):
            element = inserted(row, axis, w.position(place, extent))
            if op.combine is not None:
                value = w.load(w.output, element).combine(op.combine.data, value)
            w.store(value, w.output, element)
