"""Lets the ops after a loop read the values of its iterations, which it has collected as a buffer's rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.passes.rolling.tables import builder_before


class Row(NamedTuple):
    buffer: SSAValue
    number: int
    casts: tuple[DType, ...] = ()


def read_from_rows(rows: Mapping[SSAValue, Row], lasts: Mapping[SSAValue, SSAValue]) -> None:
    """Leave no use of the values in `rows`. Those in `lasts` are also results of the loop."""
    pieces, pending = dict(rows), list(rows)
    concats: dict[hlir.ConcatOp, None] = {}
    for value in pending:
        for user in (use.operation for use in value.uses):
            if isinstance(user, hlir.ConcatOp):
                concats[user] = None
            elif isinstance(user, hlir.ReshapeOp | hlir.CastOp):
                cast = (user.type.dtype,) if isinstance(user, hlir.CastOp) else ()
                pieces[user.results[0]] = pieces[value]._replace(casts=pieces[value].casts + cast)
                pending.append(user.results[0])
    for concat in concats:
        concat.operands = list(_joined(concat, pieces))
    for value in reversed(pending[len(rows) :]):
        if value.first_use is None and isinstance(value.owner, Operation):
            Rewriter.erase_op(value.owner)
    for value, row in rows.items():
        # With a slice just before each user, a loop over the values is a loop over the rows.
        for use in list(value.uses):
            b = builder_before(use.operation)
            found = lasts.get(value) or b.reshape(_rows(b, row, 1, 1), shape_of(value))
            use.operation.operands[use.index] = found


def _rows(b: Builder, first: Row, step: int, count: int) -> SSAValue:
    rest = shape_of(first.buffer)[1:]
    starts, steps = [first.number, *[0] * len(rest)], [step, *[1] * len(rest)]
    return b.emit(hlir.SliceOp(first.buffer, starts, steps, [count, *rest]))


def _joined(concat: hlir.ConcatOp, pieces: Mapping[SSAValue, Row]) -> Iterator[SSAValue]:
    """Its operands, with one in the place of each stretch of evenly spaced rows."""
    b, axis, operands, at = builder_before(concat), concat.axis.data, list(concat.inputs), 0
    while at < len(operands):
        count, step = _stretch(operands, at, pieces)
        if count == 1:
            yield operands[at]
        else:
            first, shape = pieces[operands[at]], shape_of(operands[at])
            value = _rows(b, first, step, count)
            for dtype in first.casts:
                value = b.cast(value, dtype)
            value = b.moveaxis(b.reshape(value, [count, *shape]), 0, axis)
            yield b.reshape(value, [*shape[:axis], shape[axis] * count, *shape[axis + 1 :]])
        at += count


def _stretch(operands: Sequence[SSAValue], at: int, pieces: Mapping[SSAValue, Row]) -> tuple[int, int]:
    """How many operands from `at` are evenly spaced rows of one buffer, and their spacing."""
    first = pieces.get(operands[at])
    second = pieces.get(operands[at + 1]) if at + 1 < len(operands) else None
    if first is None or second is None or not (step := second.number - first.number):
        return 1, 1
    count = 1
    while (
        at + count < len(operands)
        and pieces.get(operands[at + count]) == first._replace(number=first.number + count * step)
        and operands[at + count].type == operands[at].type
    ):
        count += 1
    return count, step
