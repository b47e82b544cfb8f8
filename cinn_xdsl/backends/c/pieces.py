"""A vector of any length as a row of registers: making them, and moving lanes among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from cinn_xdsl.backends.c import registers
from cinn_xdsl.backends.c.library import TYPES
from cinn_xdsl.backends.c.registers import Register
from cinn_xdsl.backends.c.scalars import CEmitter
from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Node
from cinn_xdsl.backends.elements.emitter import Value
from cinn_xdsl.base.dtypes import DType

_Lane = tuple[Node, int] | None
"""A lane of a register, or None where any will do."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """Lanes past the vector's end hold anything, so only operations that cannot fail may see them."""

    held: DType
    """A bool is held as a signed integer of any width, which is -1 or 0."""
    nodes: tuple[Node, ...]
    scalar: Value | None = None
    """What is in every lane, if that is known."""


def signed(dtype: DType) -> DType:
    return DType[f"i{8 * dtype.bytes}"]


class Rows:
    """Operations on the pieces of vectors that have `lanes` lanes."""

    def __init__(self, scalar: CEmitter, lanes: int) -> None:
        self.scalar, self.library, self.body, self.lanes = scalar, scalar.library, scalar.body, lanes
        self._viewed: dict[tuple[Node, ...], Pieces] = {}

    def register(self, dtype: DType) -> Register:
        fitting = max(self.library.target.vector_bytes // dtype.bytes, 2)
        return Register(dtype, min(1 << fitting.bit_length() - 1, 1 << (self.lanes - 1).bit_length()))

    def starts(self, dtype: DType) -> range:
        """The first lane of each piece."""
        return range(0, self.lanes, self.register(dtype).lanes)

    def type_name(self, dtype: DType) -> str:
        return registers.type_name(self.library, self.register(dtype))

    def function(self, stem: str, dtype: DType) -> str:
        return registers.function(self.library, stem, self.register(dtype))

    def each(self, dtype: DType, form: Callable[..., str], symbol: str, *rows: Sequence[Node]) -> Pieces:
        name = self.type_name(dtype)
        return Pieces(dtype, tuple(self.body.node(name, form, symbol, *nodes) for nodes in zip(*rows)))

    def infix(self, dtype: DType, operator: str, x: Pieces, y: Pieces) -> Pieces:
        """An operator spreads a scalar operand by itself."""
        left, right = x.nodes, y.nodes
        if y.scalar is not None and y.scalar.known is not None:
            right = (y.scalar.handle,) * len(right)
        elif x.scalar is not None and x.scalar.known is not None:
            left = (x.scalar.handle,) * len(left)
        return self.each(dtype, syntax.infix, operator, left, right)

    def splat(self, x: Value) -> Pieces:
        held = -x.to(DType.i32) if x.dtype is DType.bool else x
        row = [held.handle] * len(self.starts(held.dtype))
        return Pieces(
            held.dtype, self.each(held.dtype, syntax.call, self.function("splat", held.dtype), row).nodes, x
        )

    def numbers(self, dtype: DType, number: Callable[[int], int]) -> Pieces:
        """Integers that are known now, from the number of each lane."""
        name, width = self.type_name(dtype), self.register(dtype).lanes
        rows = ((number(lane) for lane in range(start, start + width)) for start in self.starts(dtype))
        texts = (syntax.braces(*(self.scalar.constant(n, dtype).handle.spell() for n in row)) for row in rows)
        nodes = (self.body.node(name, _literal, text, self.body.leaf(name, name)) for text in texts)
        return Pieces(dtype, tuple(nodes))

    def reinterpret(self, x: Pieces, dtype: DType) -> Pieces:
        x = self._viewed.get(x.nodes, x)
        if x.held is dtype:
            return x
        result = self.each(dtype, syntax.prefix, f"({self.type_name(dtype)})", x.nodes)
        self._viewed[result.nodes] = x
        return result

    def convert(self, x: Pieces, dtype: DType) -> Pieces:
        return self._across_widths([x], dtype, _converted, str)

    def call(self, name: str, operands: Sequence[Pieces], result: DType) -> Pieces:
        """A function of pieces that have as many lanes as those of its widest type."""
        return self._across_widths(operands, result, syntax.call, lambda _: name)

    def _across_widths(
        self, operands: Sequence[Pieces], dtype: DType, form: Callable[..., str], symbol: Callable[[str], str]
    ) -> Pieces:
        width = min(self.register(each).lanes for each in (dtype, *(x.held for x in operands)))
        name = registers.type_name(self.library, Register(dtype, width))
        starts = range(0, self.lanes, width)
        rows = ([self._pick(x.held, self.lanes_of(x)[s : s + width]) for s in starts] for x in operands)
        nodes = [self.body.node(name, form, symbol(name), *each) for each in zip(*rows)]
        while width < self.register(dtype).lanes:
            pairs = zip(nodes[::2], [*nodes[1::2], nodes[-1]])
            nodes = [self._shuffle(dtype, *pair, range(2 * width)) for pair in pairs]
            width *= 2
        return Pieces(dtype, tuple(nodes))

    def lanes_of(self, x: Pieces) -> list[tuple[Node, int]]:
        return [(node, lane) for node in x.nodes for lane in range(self.register(x.held).lanes)]

    def gather(self, dtype: DType, lanes: Sequence[_Lane]) -> Pieces:
        """A vector from the lanes of others, whose pieces all have one type."""
        width = self.register(dtype).lanes
        lanes = [*lanes, *[None] * width]
        return Pieces(dtype, tuple(self._pick(dtype, lanes[s : s + width]) for s in self.starts(dtype)))

    def _pick(self, dtype: DType, lanes: Sequence[_Lane]) -> Node:
        sources = list(dict.fromkeys(lane[0] for lane in lanes if lane))
        if len(sources) > 2:
            first = sources[: len(sources) // 2]
            taken = [bool(lane and lane[0] in first) for lane in lanes]
            a, b = (
                self._pick(dtype, [lane if took is side else None for lane, took in zip(lanes, taken)])
                for side in (True, False)
            )
            return self._shuffle(dtype, a, b, [n + len(lanes) * (not took) for n, took in enumerate(taken)])
        width = int(sources[0].type_name.rpartition("x")[2])
        picks = [sources.index(lane[0]) * width + lane[1] if lane else -1 for lane in lanes]
        if width == len(lanes) and all(pick in (n, -1) for n, pick in enumerate(picks)):
            return sources[0]
        # With -1, a lane would be undefined, and an optimiser may assume anything of what follows from it.
        picks = [n % width if pick < 0 else pick for n, pick in enumerate(picks)]
        return self._shuffle(dtype, sources[0], sources[-1], picks)

    def _shuffle(self, dtype: DType, a: Node, b: Node, picks: Sequence[int]) -> Node:
        name = registers.type_name(self.library, Register(dtype, len(picks)))
        return self.body.node(name, _shuffled, ", ".join(map(str, picks)), a, b)

    def to_lanes(self, x: Pieces) -> Value:
        """As a scalar value whose text depends on `lane`."""
        if x.scalar is not None:
            return x.scalar.to(x.held)
        type_name, source = TYPES[x.held], x.nodes[0]
        if len(x.nodes) > 1:
            source = self._array(x.held, None)
            for start, node in zip(self.starts(x.held), x.nodes):
                self.body.statement(f"{self.function('store', x.held)}(&{{}}[{start}], {{}})", source, node)
        else:
            source.pinned = True
        return Value(self.scalar, x.held, Node(type_name, partial(_at, "lane"), [source], lanes=self.lanes))

    def from_lanes(self, x: Value) -> Pieces:
        spare = self.lanes % self.register(x.dtype).lanes
        array = self._array(x.dtype, self.body.leaf("", "{0}") if spare else None)
        self.body.statement("{}[lane] = {}", array, x.handle, lanes=self.lanes)
        row = [Node("", partial(_address, start), [array]) for start in self.starts(x.dtype)]
        return self.each(x.dtype, syntax.call, self.function("load", x.dtype), row)

    def _array(self, dtype: DType, first: Node | None) -> Node:
        return self.body.declare(TYPES[dtype], first, len(self.starts(dtype)) * self.register(dtype).lanes)


def _literal(numbers: str, type_name: str) -> str:
    return syntax.Code(f"({type_name}){numbers}")


def _converted(type_name: str, x: str) -> str:
    return syntax.call("__builtin_convertvector", x, type_name)


def _shuffled(picks: str, a: str, b: str) -> str:
    return syntax.call("__builtin_shufflevector", a, b, picks)


def _at(index: str, array: str) -> str:
    return syntax.subscript(array, index)


def _address(start: int, array: str) -> str:
    return f"&{array}[{start}]"
