"""xDSL's parser, made to stop at `base.limits` before it overflows the stack or fills the memory.

Its refusals name no place. `LocatingParser` gives them the one that it has reached.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Region, TypeAttribute
from xdsl.parser import Parser

from cinn_xdsl.base import limits
from cinn_xdsl.dialects.sizes import AttributeSizes

# A string, a comment, or else the start of an op that has a result.
_DEFINITION = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*|(%[\w$.-]++\s*+=\s*+"?\w++\.)')


class LimitedParser(Parser):
    _regions = _attributes = 0
    """How many of each are open."""
    _sizes: AttributeSizes | None = None

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        if self._current_token.text == "{":
            # The module's own may be one of them.
            limits.REGION_DEPTH.check(self._regions)
        self._regions += 1
        try:
            return super().parse_optional_region(arguments)
        finally:
            self._regions -= 1

    def parse_optional_attribute(self) -> Attribute | None:
        limits.ATTRIBUTE_DEPTH.check(self._attributes)
        self._attributes += 1
        try:
            return super().parse_optional_attribute()
        finally:
            self._attributes -= 1

    def parse_optional_type(self) -> TypeAttribute | None:
        limits.ATTRIBUTE_DEPTH.check(self._attributes)
        self._attributes += 1
        try:
            return super().parse_optional_type()
        finally:
            self._attributes -= 1

    def _parse_alias_def(self) -> None:
        name = self._current_token.text
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        self._sizes = self._sizes or AttributeSizes()
        self._sizes.check(self.attribute_aliases[name])

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        if isinstance(type := super()._parse_optional_integer_or_float_type(), IntegerType):
            limits.INTEGER_BITS.check(type.bitwidth)
        return type

    def _parse_dense_literal_type(self) -> Any:
        type = super()._parse_dense_literal_type()
        limits.DENSE_ELEMENTS.check(math.prod(type.get_shape()))
        return type


def first_op_too_many(text: str) -> int | None:
    """Where it starts. Parsing that far would take minutes, so this counts the ops that have results."""
    if text.count("=") <= limits.OPS.most:
        return None
    count = 0
    for match in _DEFINITION.finditer(text):
        if (count := count + bool(match.lastindex)) > limits.OPS.most:
            return match.start()
    return None
