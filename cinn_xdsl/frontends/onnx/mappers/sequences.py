"""Sequences and optionals inside a graph. A sequence is a Python list of values, so it costs nothing."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import axis_of, int_in, maps
from cinn_xdsl.frontends.onnx.mappers.shapes import cut

# An optional that has an element is that element.
_EMPTY_OPTIONAL = [None]


def _sequence(node: MappedNode) -> list[SSAValue]:
    if not isinstance(items := node.inputs[0], list) or items == _EMPTY_OPTIONAL:
        raise CinnTypeError("the first input must be a sequence")
    return items


def _position(b: ModelBuilder, given: SSAValue | None, length: int, last: int) -> int:
    """A position from 0 to `last`, which is the default."""
    position = last if given is None else int_in(b, given, "position")
    if not -length <= position <= last:
        raise CinnIndexError(f"position {position} is out of bounds for a sequence of length {length}")
    return position + length if position < 0 else position


@maps("Identity")
def _identity(b: ModelBuilder, node: MappedNode) -> list[Any]:
    return node.inputs[:1]


@maps("SequenceEmpty", "SequenceConstruct")
def _construct(b: ModelBuilder, node: MappedNode) -> list[Any]:
    return [node.inputs]


@maps("SequenceLength")
def _length(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.extent(len(_sequence(node)))


@maps("SequenceAt")
def _at(b: ModelBuilder, node: MappedNode) -> SSAValue:
    items = _sequence(node)
    return items[_position(b, node.inputs[1], len(items), len(items) - 1)]


@maps("SequenceInsert")
def _insert(b: ModelBuilder, node: MappedNode) -> list[Any]:
    items, item = _sequence(node), node.inputs[1]
    position = _position(b, node.input(2), len(items), len(items))
    return [[*items[:position], item, *items[position:]]]


@maps("SequenceErase")
def _erase(b: ModelBuilder, node: MappedNode) -> list[Any]:
    items = _sequence(node)
    position = _position(b, node.input(1), len(items), len(items) - 1)
    return [[*items[:position], *items[position + 1 :]]]


@maps("ConcatFromSequence")
def _concat(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return (b.stack if node.attributes.get("new_axis") else b.concat)(
        _sequence(node), node.attributes["axis"]
    )


@maps("SplitToSequence")
def _split(b: ModelBuilder, node: MappedNode) -> list[Any]:
    x, split = node.inputs[0], node.input(1)
    axis = axis_of(node, x, 0)
    if split is not None and shape_of(split):
        return [cut(b, x, axis, b.extents(split))]
    size, extent = 1 if split is None else int_in(b, split, "split"), b.number(shape_of(x)[axis])
    if size < 1:
        raise CinnValueError(f"`split` is {size}, but must be positive")
    limits.LISTED_ELEMENTS.check(-(-extent // size))
    parts = cut(b, x, axis, [Expr.of(min(size, extent - start)) for start in range(0, extent, size)])
    drops_axis = split is None and not node.attributes.get("keepdims", 1)
    return [[b.squeeze(part, axis) for part in parts] if drops_axis else parts]


@maps("SequenceMap")
def _map(b: ModelBuilder, node: MappedNode) -> list[Any]:
    body, length = node.attributes["body"], len(_sequence(node))
    columns = [each if isinstance(each, list) else [each] * length for each in node.inputs]
    if any(len(column) != length for column in columns):
        raise CinnValueError(f"the sequences have the lengths {[len(column) for column in columns]}")
    rows = [node.inline(body, arguments) for arguments in zip(*columns)]
    return [[row[position] for row in rows] for position in range(len(body.outputs))]


@maps("Optional")
def _optional(b: ModelBuilder, node: MappedNode) -> list[Any]:
    return [_EMPTY_OPTIONAL if node.input(0) is None else node.input(0)]


@maps("OptionalHasElement")
def _has_element(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.constant(node.input(0) not in (None, _EMPTY_OPTIONAL), DType.bool)


@maps("OptionalGetElement")
def _get_element(b: ModelBuilder, node: MappedNode) -> list[Any]:
    if node.input(0) in (None, _EMPTY_OPTIONAL):
        raise CinnValueError("the optional is empty")
    return node.inputs[:1]
