"""The patterns of `hlir-simplify` for `hlir.update_slice`.

Each looks at a bounded part of a chain of updates, so a long chain takes linear time.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.fusion.patches import MAX_TINY_SELECTS, is_tiny
from cinn_xdsl.analysis.overlaps import are_apart, are_same, whole, within
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.views import Window
from cinn_xdsl.passes.base import Pattern, Rewriter

# How many earlier updates, or readers of one, a pattern looks at.
_REACH = 16
# A kernel chooses among the pieces of a concat for each element, which only pays for so many.
_MAX_PIECES = 16


def _chain(value: SSAValue) -> Iterator[hlir.UpdateSliceOp]:
    """The updates that lead to `value`, the latest first."""
    while isinstance(op := value.owner, hlir.UpdateSliceOp):
        yield op
        value = op.input


def _unread_before(op: hlir.UpdateSliceOp) -> Iterator[hlir.UpdateSliceOp]:
    """The updates before `op`, for as long as only the next one uses them."""
    for earlier in _chain(op.input):
        if not earlier.result.has_one_use():
            return
        yield earlier


def drop_idle_update(op: hlir.UpdateSliceOp, rewriter: Rewriter) -> None:
    """It writes nothing, or what is already there."""
    read = op.update.owner
    is_old = isinstance(read, hlir.SliceOp) and read.input is op.input and are_same(read.window, op.window)
    if is_old or 0 in op.window.shape:
        rewriter.replace_with(op.input)


def drop_whole_update(op: hlir.UpdateSliceOp, rewriter: Rewriter) -> None:
    if (window := within(whole(op.type.shape), op.window)) is not None:
        rewriter.replace(op, hlir.SliceOp(op.update, *window))


def drop_covered_update(op: hlir.UpdateSliceOp, rewriter: Rewriter) -> None:
    for earlier in islice(_unread_before(op), _REACH):
        if within(earlier.window, op.window) is not None:
            rewriter.replace(earlier, [], [earlier.input])
            return


def join_tiling_updates(op: hlir.UpdateSliceOp, rewriter: Rewriter) -> None:
    """Updates that fill an array from one end to the other are a concat."""
    shape = op.type.shape
    axis = next((axis for axis, count in enumerate(op.window.shape) if count != shape[axis]), None)
    if axis is None:
        return
    is_rising, pieces = op.starts.data[axis] != 0, []
    edge = shape[axis] if is_rising else op.starts.data[axis]
    for each in (op, *islice(_unread_before(op), _MAX_PIECES - 1)):
        count, slab = each.window.shape[axis], [list(part) for part in whole(shape)]
        slab[0][axis], slab[2][axis] = edge - count if is_rising else edge, count
        if not are_same(each.window, Window._make(map(tuple, slab))):
            return
        pieces.append(each.update)
        edge = edge - count if is_rising else edge + count
        if edge == (0 if is_rising else shape[axis]):
            rewriter.replace(op, hlir.ConcatOp(pieces[::-1] if is_rising else pieces, axis))
            return


def update_before_transposing(op: hlir.UpdateSliceOp, rewriter: Rewriter) -> None:
    """A write through a transposed view goes to the array itself, so that only the update is transposed."""
    if isinstance(view := op.input.owner, hlir.TransposeOp):
        back = [view.axes.data.index(axis) for axis in range(op.type.rank)]
        update = rewriter.value(hlir.TransposeOp(op.update, back))
        starts, steps = [op.starts.data[axis] for axis in back], [op.steps.data[axis] for axis in back]
        updated = rewriter.value(hlir.UpdateSliceOp(view.input, update, starts, steps))
        rewriter.replace(op, hlir.TransposeOp(updated, view.axes.data))


def _source(read: hlir.SliceOp, reach: int) -> tuple[SSAValue, Window] | None:
    """Where the elements were before the last updates, of which at most `reach` are passed."""
    found = None
    for op in islice(_chain(read.input), reach):
        if (window := within(read.window, op.window)) is not None:
            return op.update, window
        if not are_apart(read.window, op.window):
            break
        found = op.input, read.window
    return found


def forward_slice(op: hlir.SliceOp, rewriter: Rewriter) -> None:
    """Of a tiny array, take the elements from where they came, so that a kernel holds them in registers."""
    is_short = next(islice(_chain(op.input), MAX_TINY_SELECTS, None), None) is None
    if is_tiny(op.source) and is_short and (source := _source(op, MAX_TINY_SELECTS)) is not None:
        rewriter.replace(op, hlir.SliceOp(source[0], *source[1]))


def forward_all_slices(op: hlir.UpdateSliceOp, rewriter: Rewriter) -> None:
    """A larger array is best read in its latest state, unless that state then need not exist."""
    readers = [use.operation for use in islice(op.result.uses, _REACH + 1)]
    reads = [reader for reader in readers if isinstance(reader, hlir.SliceOp)]
    if len(reads) < len(readers) or len(readers) > _REACH:
        return
    sources = [source for read in reads if (source := _source(read, 1)) is not None]
    if len(sources) == len(reads):
        for read, (value, window) in zip(reads, sources):
            (forwarded := hlir.SliceOp(value, *window)).location = read.location
            rewriter.replace(read, forwarded)


UPDATES: tuple[Pattern, ...] = (
    drop_idle_update,
    drop_whole_update,
    drop_covered_update,
    join_tiling_updates,
    update_before_transposing,
    forward_slice,
    forward_all_slices,
)
