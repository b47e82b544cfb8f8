"""Branches and loops. They are decided or unrolled as the model is imported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.importer import (
    MappedNode,
    ModelBuilder,
    Undetermined,
    Unsupported,
    register_op_mapper,
)

# Each costs as much to compile as a layer of a model.
_MOST_ITERATIONS = 1024


@register_op_mapper("onnx", "If")
def _if(b: ModelBuilder, node: MappedNode) -> list[Any]:
    """The condition may depend on bulk data only if the branches have equal types, and neither can fail."""
    branches = node.attributes["then_branch"], node.attributes["else_branch"]
    if any(len(branch.outputs) != len(branches[0].outputs) for branch in branches):
        raise CinnValueError("its branches have different numbers of outputs")
    try:
        taken = branches[not _truth(b, node.inputs[0])]
    except (Undetermined, Unsupported) as undecided:
        try:
            with b.attempt(tentative=True):
                return _both_branches(b, node)
        except CinnError as error:
            if isinstance(undecided, Undetermined):
                raise undecided from None
            raise Unsupported(f"{undecided.message}, and both branches cannot run: {error.message}") from None
    return node.inline(taken, [])


def _truth(b: ModelBuilder, condition: SSAValue) -> bool:
    return bool(b.known(b.reshape(condition, [])))


def _both_branches(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    with b.attempt() as ops:
        sides = [node.inline(node.attributes[name], []) for name in ("then_branch", "else_branch")]
    if any(_may_fail(b, op) for op in ops):
        raise Unsupported("one of them checks a shape or an index")
    if not all(
        isinstance(x, SSAValue) and isinstance(y, SSAValue) and x.type == y.type for x, y in zip(*sides)
    ):
        raise Unsupported("their types differ")
    return [b.select(b.reshape(node.inputs[0], []), x, y) for x, y in zip(*sides)]


def _may_fail(b: ModelBuilder, op: Operation) -> bool:
    if isinstance(op, hlir.GatherOp) and isinstance(fixed := b.folded(op.indices).owner, hlir.ConstantOp):
        extent = shape_of(op.input)[op.axis.data]
        return not all(
            b.ranges.contains(extent + i if i < 0 else Expr.of(i), extent)
            for i in fixed.elements.array.tolist()
        )
    return isinstance(op, hlir.RequireOp) or hasattr(op, "out_of_range")


@register_op_mapper("onnx", "Loop")
def _loop(b: ModelBuilder, node: MappedNode) -> list[Any]:
    """It is unrolled, up to 1024 times, so neither its count nor its condition may depend on bulk data."""
    body, count, condition, state = node.attributes["body"], node.input(0), node.input(1), node.inputs[2:]
    if len(body.outputs) <= len(state):
        raise CinnValueError(f"its body must give a condition and {len(state)} carried values")
    limit = None if count is None else b.ints(b.reshape(count, []))[0]
    proceeds = b.constant(True, DType.bool) if condition is None else condition
    rows: list[list[Any]] = []
    while (limit is None or len(rows) < limit) and _truth(b, proceeds):
        _check_count(len(rows) + 1 if condition is not None else limit or _MOST_ITERATIONS + 1)
        before = b.nodes
        next_, *results = node.inline(body, [b.constant(len(rows), DType.i64), proceeds, *state])
        if limit is not None and (condition is None or next_ is proceeds):
            _expect_to_repeat(b, before, min(limit, _MOST_ITERATIONS) - len(rows))
        # With no condition among its inputs, a loop ignores that of its body.
        proceeds, state = proceeds if condition is None else next_, results[: len(state)]
        rows.append(results[len(state) :])
    if not rows and len(body.outputs) > len(state) + 1:
        samples = node.inline(body, [b.constant(0, DType.i64), proceeds, *state])[len(state) + 1 :]
        return [*state, *(_none_of(b, sample, 0) for sample in samples)]
    return [*state, *(b.stack(column) for column in zip(*rows))]


@register_op_mapper("onnx", "Scan")
def _scan(b: ModelBuilder, node: MappedNode) -> list[Any]:
    """It is unrolled, up to 1024 times, for each length that calls give. Opset 8 takes no `sequence_lens`."""
    if node.version >= 9:
        return _scan_once(b, node, node.inputs, node.attributes.get("scan_input_directions"))
    if node.inputs[0] is not None:
        raise Unsupported("it has `sequence_lens`")
    inputs = node.inputs[1:]
    _check_count(batch := b.number(shape_of(inputs[0])[0]))
    if not batch:
        raise Unsupported("its batch is empty")
    directions = node.attributes.get("directions")
    rows = [_scan_once(b, node, [_row(b, x, n) for x in inputs], directions) for n in range(batch)]
    return [b.stack(column) for column in zip(*rows)]


def _scan_once(
    b: ModelBuilder, node: MappedNode, inputs: Sequence[SSAValue], directions: Sequence[int] | None
) -> list[SSAValue]:
    body, scanned = node.attributes["body"], node.attributes["num_scan_inputs"]
    if not 0 < scanned <= len(inputs) or len(body.outputs) < len(inputs) - scanned:
        raise CinnValueError(f"`num_scan_inputs` is {scanned}, which does not fit its inputs and its body")
    state, sources = list(inputs[:-scanned]), inputs[-scanned:]
    gathered = len(body.outputs) - len(state)

    def each(values: Sequence[int] | None, count: int) -> Sequence[int]:
        if values is not None and len(values) != count:
            raise CinnValueError(f"it needs {count} axes or directions, and has {list(values)}")
        return values or [0] * count

    axes = each(node.attributes.get("scan_input_axes"), scanned)
    sources = [b.moveaxis(x, axis, 0) for x, axis in zip(sources, axes)]
    sources = [b.flip(x, 0) if back else x for x, back in zip(sources, each(directions, scanned))]
    lengths = {b.number(shape_of(x)[0]) for x in sources}
    if len(lengths) > 1:
        raise CinnValueError(f"its inputs have the lengths {sorted(lengths)}")
    _check_count(length := lengths.pop())
    rows = []
    for step in range(length):
        before = b.nodes
        results = node.inline(body, [*state, *(_row(b, x, step) for x in sources)])
        _expect_to_repeat(b, before, length - step)
        state = results[: len(state)]
        rows.append(results[len(state) :])
    axes = each(node.attributes.get("scan_output_axes"), gathered)
    if not rows:
        blanks = [b.constant(0, dtype_of(x), shape_of(x)[1:]) for x in sources]
        samples = node.inline(body, [*state, *blanks])[len(state) :]
        return [*state, *(_none_of(b, sample, axis) for sample, axis in zip(samples, axes))]
    backwards = each(node.attributes.get("scan_output_directions"), gathered)
    columns = (column[::-1] if back else column for column, back in zip(zip(*rows), backwards))
    return [*state, *(b.stack(column, axis) for column, axis in zip(columns, axes))]


def _check_count(iterations: int) -> None:
    if iterations > _MOST_ITERATIONS:
        raise Unsupported(f"it runs more than {_MOST_ITERATIONS} times, which is too many to unroll")


def _expect_to_repeat(b: ModelBuilder, before: int, times: int) -> None:
    """Loops within loops are refused after one iteration, rather than after minutes."""
    limits.NODES.check(before + (b.nodes - before) * times)


def _row(b: ModelBuilder, value: SSAValue, position: int) -> SSAValue:
    return b.squeeze(b.window(value, {0: b.position(position, shape_of(value)[0], 0)}), 0)


def _none_of(b: ModelBuilder, sample: SSAValue, axis: int) -> SSAValue:
    """An empty stack of values like `sample`."""
    shape, axis = shape_of(sample), normal_axis(axis, len(shape_of(sample)) + 1)
    return b.constant(0, dtype_of(sample), [*shape[:axis], 0, *shape[axis:]])
