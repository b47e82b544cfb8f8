"""Traces a function on one item, and then makes each of its ops again for a whole batch of items."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from types import CellType
from typing import Any

from xdsl.ir import Attribute, Block, Operation, SSAValue

from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import CountAttr, ExprsAttr, IntsAttr
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.tracer.context import builder, current, refusal
from cinn_xdsl.frontends.tracer.memory import SERIALS

_INSTEAD = "write it for the whole array, with `axis=` and np.where, or call it outside the jitted function"

# These do to each item what they did to one, once their properties allow for a new first axis.
_BATCHED = (
    *(hlir.ElementwiseOp, hlir.CheckOp, hlir.ReshapeOp, hlir.TransposeOp, hlir.SliceOp, hlir.UpdateSliceOp),
    *(hlir.WindowsOp, hlir.ConcatOp, hlir.PadOp, hlir.GatherOp, hlir.ScatterOp, hlir.ReduceOp),
    *(hlir.ScanOp, hlir.SortingOp),
)


def batched(
    name: str, function: Callable[..., Sequence[SSAValue]], batches: Sequence[SSAValue]
) -> list[SSAValue]:
    """The results of `function` for each position along the first axis of `batches`, stacked."""
    b, trace, count = builder(), current(), shape_of(batches[0])[0]
    # Nothing knows the elements of these arguments, so Python cannot branch on one item for all.
    items = Block(arg_types=[hlir.TensorType.of(dtype_of(each), shape_of(each)[1:]) for each in batches]).args
    outside, oldest, on_write = b.inserter, next(SERIALS), trace.on_write
    varying, held = set[SSAValue](items), list[Operation]()

    def insert(op: Operation) -> None:
        if varying.isdisjoint(op.operands):
            outside(op)
        else:
            varying.update(op.results)
            held.append(op)

    def expect_own(base: Any) -> None:
        if base.serial < oldest or base.input is not None:
            raise refusal(f"the function of {name} cannot write to an array that it did not make", _INSTEAD)
        on_write(base)

    trace.on_write = expect_own
    try:
        with b.diverted(insert, {}):
            results = function(*items)
    finally:
        trace.on_write = on_write
    made: dict[SSAValue, SSAValue] = dict(zip(items, batches))

    def whole(value: SSAValue) -> SSAValue:
        return made[value] if value in made else b.broadcast(value, (count, *shape_of(value)))

    for op in held:
        b.location = op.location
        made[op.results[0]] = _for_all(name, op, count, whole, made.__contains__)
        op.drop_all_references()
    trace.locate()
    return list(map(whole, results))


@contextmanager
def without_effects(name: str, function: object) -> Iterator[None]:
    """Refuse a change to the function's closure, which would happen once and not for each item."""

    def state() -> list[Any]:
        values = [
            cell.cell_contents for cell in getattr(function, "__closure__", ()) or () if cell != CellType()
        ]
        items = (
            each.values() if type(each) is dict else each
            for each in values
            if type(each) in (list, dict, set)
        )
        return list(chain(values, *items))

    before = state()
    yield
    if list(map(id, state())) != list(map(id, before)):
        raise refusal(f"the function of {name} cannot change a variable outside it", _INSTEAD)


def _for_all(
    name: str,
    op: Operation,
    count: Expr,
    whole: Callable[[SSAValue], SSAValue],
    varies: Callable[[SSAValue], bool],
) -> SSAValue:
    b = builder()

    def aligned(value: SSAValue) -> SSAValue:
        """With as many axes as the result, so that the batch stays first when it broadcasts."""
        added = len(shape_of(op.results[0])) - len(shape_of(value))
        return b.expand_dims(whole(value), range(1, 1 + added)) if varies(value) else value

    if isinstance(op, hlir.MatmulOp):
        return b.matmul(*map(aligned, op.operands))
    if isinstance(op, hlir.BroadcastOp):
        return b.broadcast(aligned(op.input), (count, *op.type.shape))
    if not isinstance(op, _BATCHED) or (isinstance(op, hlir.PadOp) and varies(op.value)):
        what = op.op_name.data if isinstance(op, hlir.ForeignOp) else op.name
        raise refusal(f"the function of {name} cannot use {what}", _INSTEAD)
    operands = [whole(op.input), op.value] if isinstance(op, hlir.PadOp) else list(map(whole, op.operands))
    properties = {key: _shifted(op, key, value) for key, value in op.properties.items()}
    result = hlir.TensorType.of(op.type.dtype, (count, *op.type.shape))
    return b.emit(op.create(operands=operands, properties=properties, result_types=[result]))


def _shifted(op: Operation, key: str, value: Any) -> Attribute:
    if key == "axis":
        return CountAttr(value.data + 1)
    if key == "axes":
        return IntsAttr((*[0] * isinstance(op, hlir.TransposeOp), *(axis + 1 for axis in value.data)))
    if key in ("starts", "low", "high"):
        return ExprsAttr((ZERO, *value.data))
    same: Attribute = value
    return IntsAttr((1, *value.data)) if key == "steps" else same
