"""The memory that views share, and what a write through a view makes of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.expr import ONE, ZERO, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.tracer.context import current, refusal
from cinn_xdsl.frontends.tracer.user_code import user_place

IndexMap: TypeAlias = Callable[[SSAValue], SSAValue]
"""Makes the view ops that take one array's elements to another's."""

COPY_FIRST = "write to a copy of it, made with .copy()"

SERIALS = count()

_MAY_BE_A_VIEW = (
    "this array may share memory with one that was changed in place: "
    "that depends on how NumPy lays out an earlier result",
    "call .copy() on the array before you reshape it",
)


@dataclass(eq=False)
class Base:
    """Each write gives it a new version."""

    version: SSAValue | None
    """`None` once a write may or may not have reached it."""
    owner: str | None = None
    """What it is, if no write to it can be traced."""
    input: SSAValue | None = None
    """Set for an array of the caller's, to which the last version is written back."""
    is_swapped: bool = False
    """Whether the caller keeps it in the other byte order. Asking for a native dtype then makes a copy."""
    rivals: list[Base] = field(default_factory=list)
    """Those that may be the same memory in NumPy."""
    relies_on: set[SSAValue] = field(default_factory=set)
    """The inputs whose strides decided which arrays share it. Only a write can show that."""
    doubt: tuple[str, str] = _MAY_BE_A_VIEW
    """The error and the hint for a read without a version."""
    lost_at: Place | None = None
    """The write that left it without a version."""
    serial: int = field(default_factory=SERIALS.__next__)

    def read(self) -> SSAValue:
        if self.version is None:
            error = refusal(*self.doubt)
            if not current().is_running:
                error.place = self.lost_at
            raise error
        return self.version

    def store(self, value: SSAValue) -> None:
        if self.owner is not None:
            raise refusal(f"cannot write to {self.owner}", COPY_FIRST)
        trace, doubtful = current(), [self]
        while doubtful:
            base = doubtful.pop()
            trace.on_write(base)
            if base.input is not None:
                trace.written[base.input] = base.read
            trace.relied_on |= base.relies_on
            doubtful += base.rivals
            base.lost_at = None if base is self else user_place()
            base.version, base.rivals, base.relies_on = None, [], set()
        self.version = value

    def may_be(self, other: Base) -> None:
        """A write to either leaves the other unknown."""
        self.rivals.append(other)
        other.rivals.append(self)
        other.owner = self.owner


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


def written_through(b: Builder, root: SSAValue, view: SSAValue, update: SSAValue) -> SSAValue:
    """`root`, with the elements that `view` has of it replaced by `update`.

    It undoes the view's ops from the last. Slices, transpositions and axes of one element only move the place
    of the update, so any number of them make one `hlir.update_slice`.
    """
    if (ops := ops_between(root, view)) is None:
        raise refusal("cannot write through this kind of view", COPY_FIRST)
    starts, steps = _whole(update)
    for op in reversed(ops):
        if isinstance(op, hlir.SliceOp):
            starts, steps = (
                list(op.source_index(tuple(starts))),
                [s * t for s, t in zip(steps, op.steps.data)],
            )
        elif isinstance(op, hlir.TransposeOp):
            back = [op.axes.data.index(axis) for axis in range(len(starts))]
            update, starts, steps = (
                b.transpose(update, back),
                [starts[a] for a in back],
                [steps[a] for a in back],
            )
        elif (sources := _same_axes(op, shape_of(update))) is not None:
            places = [
                (ZERO, 1, ONE) if a is None else (starts[a], steps[a], shape_of(update)[a]) for a in sources
            ]
            starts, steps = [place[0] for place in places], [place[1] for place in places]
            update = b.reshape(update, [place[2] for place in places])
        else:
            update = _undone(b, op, b.update_slice(op.results[0], update, starts, steps))
            starts, steps = _whole(update)
    return b.update_slice(root, update, starts, steps)


def _whole(value: SSAValue) -> tuple[list[Expr], list[int]]:
    rank = len(shape_of(value))
    return [ZERO] * rank, [1] * rank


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
        spread = op.indices.owner
        indices = spread.input if isinstance(spread, hlir.BroadcastOp) else op.indices
        return b.scatter(op.input, indices, result, op.axis.data)
    raise refusal("cannot write through this kind of view", COPY_FIRST)
