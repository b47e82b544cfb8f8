"""Vectors in registers. What has no regular pattern, such as a gather, is a loop over the lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import and_

from cinn_xdsl.backends.c.indices import Indices
from cinn_xdsl.backends.c.lanes import Access, Lanes
from cinn_xdsl.backends.c.library import TYPES
from cinn_xdsl.backends.c.pieces import Pieces
from cinn_xdsl.backends.c.scalars import CEmitter
from cinn_xdsl.backends.c.vectors import VectorEmitter
from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Node
from cinn_xdsl.backends.elements.emitter import Value, Values
from cinn_xdsl.backends.masks import active_span
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.dialects.loop import LANE

_Span = tuple[Expr, Expr]
"""The start and the stop of the active lanes."""


class Simd(Lanes):
    def __init__(self, scalar: CEmitter, indices: Indices) -> None:
        super().__init__(scalar, indices)
        self._emitters: dict[int, VectorEmitter] = {}
        self._plain = Lanes(scalar, indices)

    def _vectors(self, lanes: int) -> VectorEmitter:
        return self._emitters.setdefault(lanes, VectorEmitter(self.scalar, lanes))

    def nodes(self, x: Value) -> Sequence[Node]:
        return x.handle.nodes if isinstance(x.handle, Pieces) else [x.handle]

    def to_lanes(self, x: Value) -> Value:
        return x.emitter.to_lanes(x) if isinstance(x.emitter, VectorEmitter) else x

    def splat(self, x: Value, lanes: int) -> Value:
        return x if lanes == 1 else self._vectors(lanes).splat(self._plain.splat(x, lanes))

    def index(self, value: Expr, dtype: DType, lanes: int) -> Value:
        if lanes == 1 or not self.indices.varies(value):
            return self.splat(self._plain.index(value, dtype, 1), lanes)
        vectors, first = self._vectors(lanes), value.substitute({LANE: 0})
        pattern = value - first
        if pattern.symbols != {LANE} or self.indices.varies(first):
            return vectors.from_lanes(self._plain.index(value, dtype, lanes))
        steps = Value(
            vectors, dtype, vectors.rows.numbers(dtype, lambda lane: pattern.evaluate({LANE: lane}))
        )
        return steps if first == 0 else self.index(first, dtype, lanes) + steps

    def holds(self, conditions: Sequence[Expr], lanes: int) -> Value:
        if lanes == 1 or not self.indices.varies(*conditions):
            return self.splat(self._plain.holds(conditions, 1), lanes)
        return reduce(and_, (self._holds(condition, lanes) for condition in conditions))

    def _holds(self, condition: Expr, lanes: int) -> Value:
        if not self.indices.varies(condition):
            return self.holds([condition], lanes)
        vectors, rest = self._vectors(lanes), condition.substitute({LANE: 0})
        pattern = condition - rest
        if pattern.symbols == {LANE} and not self.indices.varies(rest):
            # Clamped to the reach of the lanes, the comparison fits in 32 bits.
            reach = max(abs(pattern.evaluate({LANE: lane})) for lane in range(lanes)) + 1
            if reach < 2**30:
                bound = maximum(minimum(rest, reach), -reach)
                return self.index(-pattern, DType.i32, lanes) <= self.index(bound, DType.i32, lanes)
        return vectors.from_lanes(self._plain.holds([condition], lanes))

    def check(self, valid: Value, conditions: Sequence[Expr], lanes: int, report: str) -> None:
        if lanes == 1:
            return self._plain.check(valid, conditions, lanes, report)
        vectors = self._vectors(lanes)
        active = [*conditions, *[lanes - 1 - Expr.of(LANE)] * (lanes.bit_count() > 1)]
        failed = self.holds(active, lanes) & ~valid if active else ~valid
        self.body.statement(f"if ({{}}) {report}", vectors.any(failed))

    def load(self, access: Access) -> Value:
        if access.lanes == 1:
            return self._plain.load(access)
        vectors, dtype = self._vectors(access.lanes), access.dtype
        rows, (uniform, span) = vectors.rows, self._split(access)
        width, stride = rows.register(dtype).lanes, self._stride(access)
        is_whole = span == (ZERO, Expr.of(access.lanes)) and not access.lanes % width
        if span is None or stride is None or (stride != 1 and not is_whole):
            return vectors.from_lanes(self._plain.load(access))
        name, nodes = rows.type_name(dtype), []
        zero = self.body.leaf(name, f"({name}){{0}}")
        for suffix, arguments in self._places(access, span, width):
            if stride != 1:
                suffix, arguments = "_strided", [*arguments, self.indices.of(stride)]
            node = zero
            if arguments:
                node = Node(name, partial(syntax.call, rows.function(f"load{suffix}", dtype)), arguments)
            if uniform:
                node = Node(name, syntax.conditional, [self.indices.holds(uniform), node, zero])
            nodes.append(node if node is zero else self.body.add(node))
        return Value(vectors, dtype, Pieces(dtype, tuple(nodes)))

    def store(self, access: Access, x: Value, streaming: Sequence[Expr] | None) -> None:
        uniform, span = self._split(access)
        if access.lanes == 1 or span is None or self._stride(access) != 1:
            return self._plain.store(access, self.to_lanes(x), None)
        rows = self._vectors(access.lanes).rows
        places = self._places(access, span, rows.register(access.dtype).lanes)
        for (suffix, arguments), node in zip(places, x.handle.nodes):
            if not arguments:
                continue
            function = self.body.leaf("", rows.function(f"store{suffix}", access.dtype))
            if streaming is not None and not suffix:
                plain, function = function, self.body.leaf("", rows.function("stream", access.dtype))
            holes = ", ".join(["{}"] * (len(arguments) + 1))
            if streaming and not suffix:
                call, test = [*arguments, node], self.indices.holds(streaming)
                template = f"{{}} ? {{}}({holes}) : {{}}({holes})"
                self.only_if(uniform, 1, template, test, function, *call, plain, *call)
            else:
                self.only_if(uniform, 1, f"{{}}({holes})", function, *arguments, node)

    def _stride(self, access: Access) -> Expr | None:
        slope, rest = access.offset.linear_in(LANE) or (access.offset, access.offset)
        return None if self.indices.varies(slope, rest) else slope

    def _split(self, access: Access) -> tuple[list[Expr], _Span | None]:
        """The conditions that all lanes share, and the lanes that pass the others, if they are one run."""
        uniform = [condition for condition in access.conditions if not self.indices.varies(condition)]
        masks = (condition for condition in access.conditions if condition not in uniform)
        return uniform, active_span(masks, access.lanes, self.indices.varies)

    def _places(self, access: Access, span: _Span, width: int) -> Iterator[tuple[str, list[Node]]]:
        """For each piece, the suffix and arguments of the call that reaches it. An idle one has none."""
        for first in range(0, access.lanes, width):
            offset, start, stop = access.offset.substitute({LANE: first}), span[0] - first, span[1] - first
            if minimum(stop, width) - maximum(start, 0) == width:
                element = self.element(replace(access, lanes=1, offset=offset))
                yield "", [Node("", partial(syntax.prefix, "&"), [element])]
            elif maximum(stop, 0) == 0 or minimum(start, width) == width:
                yield "", []
            else:
                yield "_span", [access.buffer, *map(self.indices.of, (offset, start, stop))]

    def pick(self, sources: Values, lanes: int, picks: Sequence[int]) -> Value:
        dtype, rows = sources[0].dtype, self._vectors(lanes).rows
        if dtype is DType.bool:
            return self.pick([x.to(DType.i32) for x in sources], lanes, picks) != 0
        every = [lane for x in sources for lane in rows.lanes_of(x.handle)[:lanes]]
        for node, _ in every:
            node.pinned = True
        if len(picks) > 1:
            result = self._vectors(len(picks))
            return Value(result, dtype, result.rows.gather(dtype, [every[pick] for pick in picks]))
        node, lane = every[picks[0]]
        return Value(self.scalar, dtype, Node(TYPES[dtype], syntax.subscript, [node, self._text(lane)]))

    def halves(self, x: Value, lanes: int) -> tuple[Value, Value]:
        return self.pick([x], lanes, range(lanes // 2)), self.pick([x], lanes, range(lanes // 2, lanes))

    def declare(self, first: Value, lanes: int) -> Value:
        return self._plain.declare(first, 1) if lanes == 1 else self._vectors(lanes).declare(first)

    def assign(self, variables: Values, values: Values, lanes: int) -> None:
        if lanes == 1:
            return self._plain.assign(variables, values, 1)
        self._vectors(lanes).assign(variables, values)
