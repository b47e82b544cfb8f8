"""What a write through a view makes of the memory behind it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import ONE, ZERO, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import Span
from cinn_xdsl.frontends.tracer.context import current, refusal
from cinn_xdsl.frontends.tracer.memory import COPY_FIRST, IndexMap


def limited_to(mask: SSAValue) -> IndexMap:
    """A view of all the elements, through which a write reaches only those where the mask is true."""

    def index_map(value: SSAValue) -> SSAValue:
        b = current().builder
        return b.emit(hlir.SelectOp(b.broadcast(mask, shape_of(value)), value, value))

    return index_map


def ops_between(root: SSAValue, view: SSAValue) -> list[Operation] | None:
    """The ops that make `view` of `root`, in order, if each takes the one before as its data."""
    ops = []
    while view is not root:
        if not isinstance(op := view.owner, Operation) or not op.operands:
            return None
        ops.append(op)
        view = op.if_true if isinstance(op, hlir.SelectOp) else op.operands[0]
    return ops[::-1]


class _Write(NamedTuple):
    """New elements, and their place along each axis of some array: a span, or a vector of positions."""

    update: SSAValue
    places: Sequence[Span | SSAValue]

    @staticmethod
    def of_all(update: SSAValue) -> _Write:
        return _Write(update, [Span(ZERO, 1, extent) for extent in shape_of(update)])

    @property
    def listed_axis(self) -> int | None:
        """At most one has positions."""
        return next((axis for axis, place in enumerate(self.places) if isinstance(place, SSAValue)), None)

    def into(self, b: Builder, array: SSAValue) -> SSAValue:
        spans = [place if isinstance(place, Span) else Span(ZERO, 1, ONE) for place in self.places]
        starts, steps = [span.start for span in spans], [span.step for span in spans]
        if (axis := self.listed_axis) is None:
            return b.update_slice(array, self.update, starts, steps)
        positions = self.places[axis]
        assert isinstance(positions, SSAValue)
        lines = b.update_slice(b.take(array, positions, axis), self.update, starts, steps)
        others = [each for each in range(len(spans)) if each != axis]
        return b.scatter(array, b.expand_dims(positions, others), lines, axis)


def written_through(b: Builder, root: SSAValue, view: SSAValue, update: SSAValue) -> SSAValue:
    """`root`, with the elements that `view` has of it replaced by `update`.

    It undoes the view's ops from the last. Slices, transpositions and axes of one element only move the place
    of the update, so any number of them make one `hlir.update_slice`, or one scatter of a few lines.
    """
    if (ops := ops_between(root, view)) is None:
        raise refusal("cannot write through this kind of view", COPY_FIRST)
    write, last = _Write.of_all(update), update.owner
    if ops and isinstance(last, hlir.ScatterOp) and last.input is view and last.combine is None:
        write = _at_positions(b, last, _Write.of_all(last.updates), root) or write
    for op in reversed(ops):
        moved = _moved(b, op, write)
        if moved is None and isinstance(op, hlir.GatherOp):
            write = _Write.of_all(write.into(b, op.result))
            moved = _at_positions(b, op, write, root)
        write = moved or _Write.of_all(_undone(b, op, write.into(b, op.results[0])))
    return write.into(b, root)


def _moved(b: Builder, op: Operation, write: _Write) -> _Write | None:
    """The same write, to the operand of a view that only moves its place."""
    update, places = write
    if isinstance(op, hlir.SliceOp):
        return _Write(update, [_before_slicing(b, op, axis, place) for axis, place in enumerate(places)])
    if isinstance(op, hlir.TransposeOp):
        back = [op.axes.data.index(axis) for axis in range(len(places))]
        return _Write(b.transpose(update, back), [places[axis] for axis in back])
    if (sources := _same_axes(op, shape := shape_of(update))) is None:
        return None
    if write.listed_axis not in (None, *sources):
        return None
    update = b.reshape(update, [ONE if axis is None else shape[axis] for axis in sources])
    return _Write(update, [Span(ZERO, 1, ONE) if axis is None else places[axis] for axis in sources])


def _before_slicing(b: Builder, op: hlir.SliceOp, axis: int, place: Span | SSAValue) -> Span | SSAValue:
    start, step, count = op.starts.data[axis], op.steps.data[axis], op.type.shape[axis]
    if isinstance(place, Span):
        return Span(start + place.start * step, place.step * step, place.count)
    # Looking the positions up checks them against the slice, and resolves the negative ones.
    return b.take(b.window(b.iota(op.source.shape[axis]), {0: Span(start, step, count)}), place, 0)


def _at_positions(
    b: Builder, op: hlir.GatherOp | hlir.ScatterOp, write: _Write, root: SSAValue
) -> _Write | None:
    """The write of whole lines of the op's input, if as many lines of `root` cost less than that input."""
    axis, indices, source = op.axis.data, _unspread(op.indices), hlir.type_of(op.input)
    count = shape_of(write.update)[axis]
    if shape_of(indices) != tuple(count if each == axis else ONE for each in range(source.rank)):
        return None
    lines, whole = count * hlir.type_of(root).size, source.size * source.shape[axis]
    if 2 * estimate(lines) >= estimate(whole):
        return None
    return _Write(write.update, [*write.places[:axis], b.ravel(indices), *write.places[axis + 1 :]])


def _unspread(indices: SSAValue) -> SSAValue:
    return indices.owner.input if isinstance(indices.owner, hlir.BroadcastOp) else indices


def _same_axes(op: Operation, updated: Sequence[Expr]) -> list[int | None] | None:
    """For a reshape that only adds or drops extents of 1: the result's axis for each of its operand's."""
    if not isinstance(op, hlir.ReshapeOp):
        return None
    old, new = op.source.shape, op.type.shape
    if [n for n in old if n != 1] != [n for n in new if n != 1]:
        return None
    if any(extent == 1 and count != 1 for extent, count in zip(new, updated)):
        return None
    kept = (axis for axis, extent in enumerate(new) if extent != 1)
    return [None if extent == 1 else next(kept) for extent in old]


def _undone(b: Builder, op: Operation, result: SSAValue) -> SSAValue:
    """The operand that would have given `op` this result."""
    shape = shape_of(op.operands[0])
    if isinstance(op, hlir.ReshapeOp | hlir.BroadcastOp) and (
        isinstance(op, hlir.ReshapeOp) or op.source.size == op.type.size
    ):
        return b.emit(hlir.ReshapeOp(result, shape))
    if isinstance(op, hlir.SelectOp):
        return b.select(op.condition, result, op.if_false)
    if isinstance(op, hlir.PadOp):
        return b.emit(hlir.SliceOp(result, op.low.data, [1] * len(shape), shape))
    if isinstance(op, hlir.GatherOp):
        return b.scatter(op.input, _unspread(op.indices), result, op.axis.data)
    raise refusal("cannot write through this kind of view", COPY_FIRST)
