"""Which updates are patches: kernels that write only their window, into an array that is already there.

Any other update is a select, which fuses freely but passes over the whole array. A patch or a scatter costs
the size of its update only if the old array is dead afterwards. So what is read of that must be read first.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.constants import is_table
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.overlaps import are_apart, are_same
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir

# A pass over this many elements takes no longer than a launch.
_TINY = 256
# Each select cuts the loops of its kernel into more pieces. This many are the sides of a grid.
_MAX_SELECTS = 4
# Selects cost a tiny array nothing, but planning a long chain of them is slow.
MAX_TINY_SELECTS = 8
# In ops. Looking no further keeps fusion linear.
_LONGEST_STENCIL = 64


def is_tiny(type: hlir.TensorType) -> bool:
    return type.size.const is not None and type.size.const <= _TINY


def is_small(op: hlir.UpdateSliceOp) -> bool:
    """Whether it may leave half of the array or more as it is."""
    margins = [extent - count for extent, count in zip(op.type.shape, op.window.shape)]
    is_fixed = all(margin.const is not None for margin in margins)
    # A select with symbolic bounds is slower than a patch, unless that would need a temporary.
    if _skips(op) or not (is_fixed or (all(map(_is_bounded, margins)) and _reads_neighbours(op))):
        return True
    return 2 * estimate(hlir.type_of(op.update).size) <= estimate(op.type.size)


def _is_bounded(margin: Expr) -> bool:
    """That of `x[1:-1]` is `n - max(0, n - 2)`, which is 2 in any array that takes time."""
    return margin.const is not None or Ranges().holds(estimate(margin) - margin)


def _reads_neighbours(op: hlir.UpdateSliceOp) -> bool:
    """Whether the update is a stencil of the old array."""
    pending, seen = [op.update.owner], set[Operation]()
    while pending and len(seen) < _LONGEST_STENCIL:
        if isinstance(maker := pending.pop(), hlir.SliceOp):
            if maker.input is op.input and not _reads_safely(maker, op, in_order=True):
                return True
        elif isinstance(maker, hlir.ElementwiseOp) and maker not in seen:
            seen.add(maker)
            pending += (operand.owner for operand in maker.operands)
    return False


def _skips(op: hlir.UpdateSliceOp) -> bool:
    return any(abs(step) > 1 and count != 1 for step, count in zip(op.steps.data, op.window.shape))


def patches_among(
    members: Collection[Operation], outputs: Sequence[SSAValue]
) -> dict[int, hlir.UpdateSliceOp]:
    """By position, the outputs of a group that are small updates of its inputs, and are not read in it."""
    return {
        position: op
        for position, value in enumerate(outputs)
        if isinstance(op := value.owner, hlir.UpdateSliceOp)
        and op in members
        and op.input.owner not in members
        and is_small(op)
        and not any(use.operation in members for use in value.uses)
    }


@dataclass
class Constraints:
    stored: set[SSAValue] = field(default_factory=set)
    """They go through memory."""
    alone: set[SSAValue] = field(default_factory=set)
    """Of those, the ones that are all that their kernel gives."""


def constraints_of(
    ops: Sequence[Operation], results: Collection[SSAValue], writable: Collection[SSAValue]
) -> Constraints:
    """What fusion must respect, for the updates among a block's `ops` to be made in place.

    `results` are stored anyway, and `writable` are the block's arguments whose memory may be written.
    """
    found, writers = Constraints(), _writers(ops, results, writable)
    if not writers:
        return found
    found.alone.update(op.results[0] for op in writers if isinstance(op, hlir.UpdateSliceOp))
    bases = {op.operands[0] for op in writers}
    found.stored = {*results, *bases, *found.alone}
    for op in reversed(ops):
        # Such a reshape is no kernel at all: it only renames the memory.
        if isinstance(op, hlir.ReshapeOp) and op.result in found.stored:
            if op.result in bases or op.input.owner in writers:
                found.alone.add(op.result)
            if op.result in bases:
                bases.add(op.input)
    _read_first(ops, writers, bases, found)
    return found


def _writers(
    ops: Sequence[Operation], results: Collection[SSAValue], writable: Collection[SSAValue]
) -> set[Operation]:
    """The scatters and the patches. A few small updates ride on a pass that must make the array anyway."""
    writers: set[Operation] = {op for op in ops if isinstance(op, hlir.ScatterOp)}
    depths: dict[SSAValue, int] = {}
    for op in (op for op in ops if isinstance(op, hlir.UpdateSliceOp)):
        is_pass = not is_small(op) and not is_tiny(op.type)
        depths[op.result] = 0 if is_pass else depths.get(op.input, 0) + 1
        if is_small(op):
            base, maker = op.input, op.input.owner
            if not isinstance(maker, Operation) or is_table(maker):
                is_made = base not in writable
            elif isinstance(maker, hlir.ConstantOp):
                is_made = True
            else:
                is_fused = isinstance(maker, hlir.TensorOp) and not isinstance(maker, hlir.ReshapeOp)
                is_made = is_fused and maker not in writers and base not in results and base.has_one_use()
            most = MAX_TINY_SELECTS if is_tiny(op.type) else _MAX_SELECTS if is_made and not _skips(op) else 0
            if depths[op.result] > most:
                writers.add(op)
    return writers


def _read_first(
    ops: Sequence[Operation], writers: Collection[Operation], bases: Collection[SSAValue], found: Constraints
) -> None:
    """Store each read of an old array that could not be made, or would not be, before the write to it."""
    # For each value that goes into one writer alone: that writer, and whether its elements keep their order.
    feeds: dict[SSAValue, tuple[Operation, bool]] = {}

    def feed_of(user: Operation) -> tuple[Operation, bool] | None:
        if user in writers:
            return user, True
        fed = feeds.get(user.results[0]) if isinstance(user, hlir.TensorOp) else None
        return fed and (fed[0], fed[1] and isinstance(user, hlir.ElementwiseOp | hlir.ReshapeOp))

    def store(value: SSAValue) -> None:
        found.stored.add(value)
        found.alone.add(value)

    for op in reversed(ops):
        if not isinstance(op, hlir.TensorOp) or op in writers:
            continue
        value, fed = op.results[0], None
        ways = [feed_of(use.operation) for use in value.uses]
        ends = {way and way[0] for way in ways}
        is_stored = value in found.stored and not all(isinstance(end, hlir.ScatterOp) for end in ends)
        if len(ends) == 1 and (end := ends.pop()) is not None and not is_stored and value not in bases:
            fed = feeds[value] = end, all(way and way[1] for way in ways)
        for base in (operand for operand in op.operands if operand in bases):
            if fed is not None and fed[0].operands[0] is base:
                if isinstance(patch := fed[0], hlir.UpdateSliceOp) and not _reads_safely(op, patch, fed[1]):
                    store(patch.update)
            elif isinstance(op, hlir.SliceOp | hlir.GatherOp) and op.input is base and _reads_little(op):
                store(value)


def _reads_safely(op: Operation, patch: hlir.UpdateSliceOp, in_order: bool) -> bool:
    """Whether the patch's own kernel can make this read: of other elements, or of the one that it writes."""
    return isinstance(op, hlir.SliceOp) and (
        are_apart(op.window, patch.window) or (in_order and are_same(op.window, patch.window))
    )


def _reads_little(op: hlir.SliceOp | hlir.GatherOp) -> bool:
    source = hlir.type_of(op.input)
    return not is_tiny(source) and 2 * estimate(op.type.size) <= estimate(source.size)
