"""Checks a module against `base.limits`, with no recursion, before any recursive walk meets it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, ShapedType
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.dialects.attributes import ArrayType
from cinn_xdsl.dialects.contents import defined_values
from cinn_xdsl.dialects.hlir.types import as_tensor_type
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.retyping import adopt_tensor_types


def adopted_copy(module: ModuleOp) -> ModuleOp:
    """A copy of a user's module, with our tensor types."""
    check_sizes(module)
    adopt_tensor_types(copy := module.clone())
    return copy


def check_sizes(module: ModuleOp) -> None:
    attributes, count = AttributeSizes(), 0
    pending: list[tuple[Operation, int]] = [(module, 0)]
    while pending:
        op, depth = pending.pop()
        try:
            limits.OPS.check(count := count + 1)
            # The outermost module's own is not counted, since text may leave it out.
            limits.REGION_DEPTH.check(depth if op.regions else 0)
            types = (value.type for value in defined_values(op))
            for attribute in (*types, *op.properties.values(), *op.attributes.values()):
                attributes.check(attribute)
        except CinnValueError as error:
            error.place = place_of(op)
            raise
        for block in (block for region in reversed(op.regions) for block in region.blocks):
            pending += ((inner, depth + 1) for inner in reversed(block.ops))


def check_array(type: Attribute, place: Place | None = None) -> None:
    """If it is the type of one. As in NumPy, the other extents of an empty array must fit too."""
    if isinstance(type, ArrayType):
        limits.RANK.check(type.rank, place)
        extents = (max((abs(factor) for _, factor in extent.terms), default=1) for extent in type.shape)
        limits.ARRAY_BYTES.check(math.prod(extents) * type.dtype.bytes, place)
    elif isinstance(type, ShapedType):
        limits.RANK.check(type.get_num_dims(), place)
        with suppress(VerifyException):
            check_array(as_tensor_type(type), place)


class AttributeSizes:
    """Visits each attribute once, however many others share it."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Attribute, int, int]] = {}
        """By its identity: the attribute itself, to keep that unique, its depth and its number of parts."""

    def check(self, attribute: Attribute, around: int = 0) -> tuple[int, int]:
        """Its depth and its number of parts. The limit on depth also ends this recursion."""
        check_array(attribute)
        if not (parts := _parts_of(attribute)):
            return 0, 1
        if id(attribute) not in self._seen:
            limits.ATTRIBUTE_DEPTH.check(around + 1)
            depths, counts = zip(*(self.check(part, around + 1) for part in parts))
            self._seen[id(attribute)] = attribute, max(depths) + 1, sum(counts) + 1
        _, depth, count = self._seen[id(attribute)]
        limits.ATTRIBUTE_DEPTH.check(around + depth)
        limits.ATTRIBUTE_PARTS.check(count)
        return depth, count


def _parts_of(attribute: Attribute) -> Sequence[Attribute]:
    if isinstance(attribute, ParametrizedAttribute):
        return attribute.parameters
    if isinstance(attribute, DictionaryAttr):
        return [*attribute.data.values()]
    return attribute.data if isinstance(attribute, ArrayAttr) else ()
