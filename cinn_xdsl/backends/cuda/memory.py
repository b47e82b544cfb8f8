"""Loads and stores. A vector takes one instruction for each 16 bytes wherever it is aligned and whole."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cinn_xdsl.analysis.multiples import Multiples
from cinn_xdsl.backends.cfamily.syntax import conditional
from cinn_xdsl.backends.cuda.elements import Elements
from cinn_xdsl.backends.cuda.indices import Indices
from cinn_xdsl.backends.cuda.text import Identifiers, Lines, for_lanes
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import ACCESS_BYTES
from cinn_xdsl.dialects.loop import LANE


@dataclass(frozen=True)
class Buffer:
    name: str
    dtype: DType
    is_local: bool = False
    """A local buffer holds elements as registers do."""
    is_scalar: bool = False


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    offset: Expr
    lanes: int
    conditions: Sequence[Expr]


@dataclass(frozen=True)
class Memory:
    lines: Lines
    names: Identifiers
    indices: Indices
    elements: Elements
    multiples: Multiples

    def element(self, access: Access) -> str:
        name = access.buffer.name
        return name if access.buffer.is_scalar else f"{name}[{self.indices.text(access.offset)}]"

    def load(self, access: Access) -> str:
        """An expression for a lane of the result. That of a local buffer still reads it."""
        buffer, lanes = access.buffer, access.lanes
        if buffer.is_local:
            return self._or_zero(access, self.element(access))
        name = self.names.fresh(f"{buffer.name}_in")
        if lanes == 1:
            value = self._or_zero(access, self.elements.from_memory(self.element(access), buffer.dtype))
            self.lines.add(f"const {self.elements.register_type(buffer.dtype)} {name} = {value};")
            return name
        type = self.elements.memory_type(buffer.dtype)
        self.lines.add(f"{type} {name}[{lanes}]{' = {}' if access.conditions else ''};")
        self._move(
            access,
            lambda width, start: f"load_packed<{width}>({name}, {start});",
            lambda: f"{name}[lane] = {self.element(access)};",
        )
        return self.elements.from_memory(f"{name}[lane]", buffer.dtype)

    def store(self, access: Access, value: str) -> None:
        buffer = access.buffer
        if not buffer.is_local:
            value = self.elements.to_memory(value, buffer.dtype)
        name = ""
        if self._width(access) > 1:
            name = self.names.fresh(f"{buffer.name}_out")
            self.lines.add(f"{self.elements.memory_type(buffer.dtype)} {name}[{access.lanes}];")
            self.lines.add(for_lanes(access.lanes, f"{name}[lane] = {value};"))
            value = f"{name}[lane]"
        self._move(
            access,
            lambda width, start: f"store_packed<{width}>({start}, {name});",
            lambda: f"{self.element(access)} = {value};",
        )

    def _or_zero(self, access: Access, value: str) -> str:
        zero = self.elements.constant(0, access.buffer.dtype)
        return conditional(self.indices.holds(access.conditions), value, zero) if access.conditions else value

    def _move(self, access: Access, packed: Callable[[int, str], str], each: Callable[[], str]) -> None:
        conditions = [self._for_all_lanes(condition, access.lanes) for condition in access.conditions]
        if (width := self._width(access)) == 1:
            self.lines.add(for_lanes(access.lanes, _only_if(self.indices.holds(conditions), each())))
            return
        start = access.offset.substitute({LANE: 0})
        ends = (
            condition.substitute({LANE: lane})
            for condition in conditions
            for lane in _deciding_lanes(condition, access.lanes)
        )
        whole = self.indices.holds(ends)
        self.lines.add(_only_if(whole, packed(width, f"&{access.buffer.name}[{self.indices.text(start)}]")))
        if whole != "true" and any(map(self.indices.varies, conditions)):
            self.lines.add(
                f"else {for_lanes(access.lanes, _only_if(self.indices.holds(conditions), each()))}"
            )

    def _for_all_lanes(self, condition: Expr, lanes: int) -> Expr:
        """A border that lies between vectors needs one test."""
        coarse = self.indices.ranges.simplify(condition // lanes)
        return coarse if LANE in condition.symbols and not self.indices.varies(coarse) else condition

    def _width(self, access: Access) -> int:
        """How many lanes one instruction can be proved to move."""
        start = access.offset - LANE
        others = (condition.substitute({LANE: 0}) for condition in access.conditions)
        if access.buffer.is_local or access.lanes == 1 or self.indices.varies(start, *others):
            return 1
        return math.gcd(access.lanes, ACCESS_BYTES // access.buffer.dtype.bytes, self.multiples.factor(start))


def _deciding_lanes(condition: Expr, lanes: int) -> Sequence[int]:
    """If a condition holds in these, it holds in all."""
    slope = condition.stride(LANE)
    if slope is None or slope.const is None:
        return range(lanes)
    return [0 if slope.const >= 0 else lanes - 1]


def _only_if(test: str, statement: str) -> str:
    return statement if test == "true" else f"if ({test}) {statement}"
