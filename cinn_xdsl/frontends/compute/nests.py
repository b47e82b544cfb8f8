"""Writes the loops of each stage, and of its reductions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.expr import ZERO, Expr, flatten, maximum, minimum, product
from cinn_xdsl.dialects import loop, reducers, sched
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.frontends.compute import nodes, spaces
from cinn_xdsl.frontends.compute.blocks import BlockBuilder, Folded, Scope, located
from cinn_xdsl.frontends.compute.nodes import Array, Holds, Node, Reduce, Variable

Bounds = Sequence[tuple[Expr, Expr]]
"""The start and extent of each loop of a nest, in terms of the formula's variables."""


class Cursor(NamedTuple):
    """Where the next statement goes."""

    body: Block
    scope: Scope


class NestBuilder:
    def __init__(
        self, buffers: Mapping[int, SSAValue], symbols: Iterable[str], facts: Sequence[Expr]
    ) -> None:
        self.buffers, self.facts = buffers, facts
        self.variables, self.labels = Names(symbols), Names(())

    def add_stage(self, array: Array, body: Block) -> None:
        stage = array.stage
        assert stage is not None
        cursor = Cursor(body, Scope(Ranges().assuming(self.facts)))
        # Only the innermost axis that a domain mentions is cut, and the stage stays one nest.
        domain = stage.value.operands[0] if stage.has_domain else None
        depths = [
            at for at, axis in enumerate(stage.axes) if isinstance(domain, Holds) and axis in domain.free
        ]
        depth = depths[-1] if depths and depths[-1] else len(stage.axes)
        cursor = self._whole(stage.axes[:depth], cursor, array.place)
        cut, inner = stage.axes[depth : depth + 1], stage.axes[depth + 1 :]
        bounds = _scan(cut, domain.exprs, cursor.scope) if cut and domain is not None else None
        if bounds is None:
            self._store(array, stage.value, self._whole([*cut, *inner], cursor, array.place), array.name)
            return
        start, extent = map(cursor.scope.expr, bounds[0])
        simplify, end = cursor.scope.ranges.simplify, cut[0].stop
        first = simplify(minimum(maximum(start, 0), end))
        stop = simplify(maximum(simplify(minimum(start + extent, end)), first))
        _, inside, outside = stage.value.operands
        for at, (value, low, high) in enumerate(
            [(inside, first, stop), (outside, ZERO, first), (outside, stop, end)]
        ):
            if not at or not cursor.scope.ranges.holds(low - high):
                piece = self._nest(cut, [(low, high - low)], cursor, array.place)
                label = self.labels.fresh(f"{array.name}.otherwise") if at else array.name
                self._store(array, value, self._whole(inner, piece, array.place), label)

    def _whole(self, axes: Sequence[Variable], cursor: Cursor, place: Place | None) -> Cursor:
        return self._nest(axes, [(ZERO, axis.stop) for axis in axes], cursor, place)

    def _nest(self, axes: Sequence[Variable], bounds: Bounds, cursor: Cursor, place: Place | None) -> Cursor:
        for axis, (start, extent) in zip(axes, bounds):
            scope = cursor.scope
            limits.LOOP_DEPTH.check(len(scope.positions) + 1, place)
            if extent not in self.facts:
                # As one `min`, a window's extent shows its constant bound.
                extent = scope.expr(minimum(scope.expr(extent)))
                extent = extent if scope.ranges.holds(extent) else scope.expr(maximum(extent, 0))
            op = sched.ForOp(self.variables.fresh(axis.label), extent, origin=scope.expr(start))
            cursor.body.add_op(located(op, place))
            cursor = Cursor(op.body.block, scope.inside(axis, op))
        return cursor

    def _store(self, array: Array, value: Node, cursor: Cursor, label: str) -> None:
        stage = array.stage
        assert stage is not None
        folds = _reductions_in(value)
        if len(folds) == 1:
            self._reduce(folds[0], cursor, label, label)
            label = f"{label}.result"
        else:
            self._reduce_ready(value, cursor, label)
        builder = BlockBuilder(cursor.scope, self.buffers, self.variables)
        index = [cursor.scope.positions[axis] for axis in stage.axes]
        store = sched.StoreOp(builder.evaluate(value), self.buffers[array.serial], index)
        cursor.body.add_op(builder.finish(label, store, array.place))

    def _reduce_ready(self, root: Node, cursor: Cursor, stem: str, later: Iterable[str] = ()) -> None:
        """Run each reduction in `root`, however deep, that uses neither the `later` axes nor another's."""
        scope = cursor.scope

        def needs(item: tuple[Node, frozenset[str]]) -> Iterable[tuple[Node, frozenset[str]]]:
            node, waits_for = item
            if node.key in scope.folded and not waits_for:
                return ()
            waits_for = waits_for.union(node.axes if isinstance(node, Reduce) else ())
            return ((operand, waits_for & operand.free) for operand in node.operands)

        start = [(root, frozenset(later) & root.free)]
        for node, waits_for in nodes.in_order(start, needs, lambda item: (item[0].key, item[1])):
            if isinstance(node, Reduce) and not waits_for and node.key not in scope.folded:
                self._reduce(node, cursor, stem, self.labels.fresh(f"{stem}.{node.name}"))

    def _reduce(self, node: Reduce, cursor: Cursor, stem: str, label: str) -> None:
        sample, dtype = node.body, node.body.dtype
        identity = reducers.identity(node.reducer, dtype)
        has_position = len(identity) == 2
        bounds = _scan(node.axes, node.mask.exprs, cursor.scope) if isinstance(node.mask, Holds) else None
        first = None
        if bounds is None:
            if has_position:
                first = self._first_allowed(node, cursor, stem)
            bounds = [(axis.start, axis.stop - axis.start) for axis in node.axes]
            sample = nodes.Apply(
                "where", dtype, dtype, [node.mask, sample, nodes.Constant(identity[0], dtype)]
            )
            sample.place = sample.operands[2].place = node.place

        extents = [cursor.scope.expr(extent) for _, extent in bounds] if has_position else []
        # Positions of 32 bits fill a vector as the values do.
        is_short = dtype.bytes <= 4 and (cursor.scope.ranges.upper(product(extents)) or 2**31) < 2**31
        dtypes = [dtype, DType.i32 if is_short else DType.i64]
        buffers: list[SSAValue] = []
        for each, init in zip(dtypes, identity):
            alloc = sched.AllocOp(loop.BufferType.of(each, ()), ElementsAttr.of(init, each))
            alloc.result.name_hint = f"{stem}.{node.name}"
            cursor.body.add_op(located(alloc, node.place))
            buffers.append(alloc.result)

        inner, steps = cursor, []
        for axis, bound in zip(node.axes, bounds):
            inner = self._nest([axis], [bound], inner, node.place)
            op = inner.body.parent_op()
            assert isinstance(op, sched.ForOp)
            steps.append(Expr.of(op.var))
            self._reduce_ready(sample, inner, stem, node.axes[len(steps) :])
        builder = BlockBuilder(inner.scope, self.buffers, self.variables)
        values = [builder.evaluate(sample)]
        if has_position:
            values.append(builder.add(loop.IndexOp(flatten(steps, extents), dtypes[1])))
        inner.body.add_op(
            builder.finish(label, sched.ReduceOp(node.reducer, values, buffers, []), node.place)
        )

        start = cursor.scope.expr(bounds[0][0]) if has_position else ZERO
        found = cursor.scope.unproved([extent - 1 for extent in extents if extent - 1 not in self.facts])
        cursor.scope.folded[node.key] = Folded(node, buffers[-1], start, found, first)

    def _first_allowed(self, node: Reduce, cursor: Cursor, stem: str) -> SSAValue:
        """Masked elements tie with the worst value, so a position is never taken to be before this one."""
        position = nodes.Index(Expr.of(node.axes[0]))
        first = Reduce("first", "min", node.axes, position, node.mask, ())
        first.place = position.place = node.place
        if first.key not in cursor.scope.folded:
            self._reduce(first, cursor, stem, self.labels.fresh(f"{stem}.first"))
        return cursor.scope.folded[first.key].buffer


def _reductions_in(root: Node) -> list[Reduce]:
    reached = nodes.in_order([root], lambda node: node.operands, lambda node: node.key)
    return [node for node in reached if isinstance(node, Reduce)]


def _scan(axes: Sequence[Variable], conditions: Sequence[Expr], scope: Scope) -> Bounds | None:
    """The loops that visit exactly the points of `axes` that satisfy `conditions`, if a plain nest does."""
    if not conditions:
        return [(axis.start, axis.stop - axis.start) for axis in axes]
    # The variables of the loops around are not negative, as isl is told of every other symbol.
    names = {axis: f"x.{number}" for number, axis in enumerate(axes)}
    positions = dict(scope.positions) | {axis: Expr.of(name) for axis, name in names.items()}
    every = [*conditions, *(bound for axis in axes for bound in axis.bounds)]
    bounds = spaces.scan(
        list(names.values()), [condition.substitute(positions) for condition in every], scope.ranges
    )
    back = {name: axis for axis, name in names.items()}
    return bounds and [(start.substitute(back), extent.substitute(back)) for start, extent in bounds]
