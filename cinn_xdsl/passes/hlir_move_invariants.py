"""Puts what is the same in every iteration of a loop on the cheaper side of its body.

Constants, views and what is as cheap go in, where they fold and fuse. Work that is worth storing goes out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead, would_be_trivially_dead

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.contractions import is_prologue, is_tiled
from cinn_xdsl.analysis.fusion.stages import WORTH_KEEPING, cost_of
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of
from cinn_xdsl.dialects.hlir.loops import counts_around, has_movable_loops, ops_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.passes.rebuilding import drop_unused_invariants, read_within

_FUSING = (
    hlir.ConstantOp,
    hlir.IotaOp,
    hlir.ExtentOp,
    hlir.ViewOp,
    hlir.ElementwiseOp,
    hlir.PadOp,
    hlir.ConcatOp,
)
# Whatever their operands hold, these do not raise. Nor does a power, unless it is of integers.
_HARMLESS = *_FUSING, hlir.ReduceOp, hlir.ContractionOp, hlir.ScanOp, hlir.SortingOp, hlir.UpdateSliceOp
# An array that is smaller than another by this factor costs next to nothing beside it.
_FAR_LESS = 8
# A large table of pairs, made from vectors, would come from main memory. Much arithmetic is faster.
_CACHED_BYTES, _WORTH_KEEPING_IN_MEMORY = 4 << 20, 4 * WORTH_KEEPING


@dataclass(frozen=True)
class HlirMoveInvariants(ModulePass):
    """Sink cheap invariants into the bodies of loops, and hoist costly ones out."""

    name = "hlir-move-invariants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = entry_function(op).body.block
        # Once there are fusions, it is settled what is stored.
        if not has_movable_loops(block) or any(
            isinstance(inner, hlir.FusionOp) for inner in ops_within(block)
        ):
            return
        adopt_tensor_types(op)
        loops = [inner for inner in ops_within(block) if isinstance(inner, hlir.LoopOp)]
        for each in loops:
            _sink(each)
        for each in reversed(loops):
            _hoist(each)
        _erase_dead(block)


class _Price(NamedTuple):
    """Of computing a value from stored ones, wherever it is used."""

    instructions: int
    reads: Mapping[SSAValue, int]
    """The bytes of each stored value."""

    def is_below_that_of_reading(self, value: SSAValue) -> bool:
        size, read = _bytes(value), sum(self.reads.values())
        outgrows_cache = size > _CACHED_BYTES and read * _FAR_LESS <= size
        limit = _WORTH_KEEPING_IN_MEMORY if outgrows_cache else WORTH_KEEPING
        return self.instructions < limit and read <= size + size // _FAR_LESS


def _bytes(value: SSAValue) -> int:
    return estimate(hlir.type_of(value).bytes)


def _price(op: Operation, prices: Mapping[SSAValue, _Price]) -> _Price | None:
    """`None` if its result is best stored. So are the operands that `prices` lacks."""
    if not isinstance(op, _FUSING) or not _is_harmless(op):
        return None
    operands = [prices.get(value, _Price(0, {value: _bytes(value)})) for value in dict.fromkeys(op.operands)]
    reads = {value: size for each in operands for value, size in each.reads.items()}
    price = _Price(cost_of(op) + sum(each.instructions for each in operands), reads)
    if isinstance(op, hlir.ViewOp):
        share = min(_bytes(op.result) / max(_bytes(op.input), 1), 1)
        return price._replace(reads={value: int(size * share) for value, size in reads.items()})
    return price if price.is_below_that_of_reading(op.results[0]) else None


def _is_harmless(op: Operation) -> bool:
    return isinstance(op, _HARMLESS) and not (isinstance(op, hlir.PowOp) and op.type.dtype.kind == "i")


def _sink(loop: hlir.LoopOp) -> None:
    """Arithmetic goes in only if it reads far less than it gives, as a mask of positions does."""
    outer, body = loop.parent, loop.body.block
    assert outer is not None and body.first_op is not None
    prices: dict[SSAValue, _Price] = {}
    for op in _cone(loop):
        if (price := _price(op, prices)) is None:
            continue
        if isinstance(op, hlir.SliceOp):
            # All of a value that is computed would have to be stored.
            sinks = op.input in prices or isinstance(op.input.owner, Block | hlir.UnfusedOp)
        else:
            sinks = isinstance(op, hlir.ViewOp) or sum(price.reads.values()) * _FAR_LESS <= _bytes(
                op.results[0]
            )
        if sinks:
            prices[op.results[0]] = price
    inner: dict[SSAValue, SSAValue] = {}
    start = InsertPoint.before(body.first_op)
    for op in _cone(loop, prices):
        inner.update({value: read_within(loop, value) for value in op.operands if value not in prices})
        Rewriter.insert_op(op.clone(inner), start)
    for value, argument in zip(loop.invariants, body.args[len(loop.carried) :]):
        if value in prices:
            argument.replace_all_uses_with(inner[value])
    drop_unused_invariants(loop)


def _cone(loop: hlir.LoopOp, within: Mapping[SSAValue, object] | None = None) -> list[Operation]:
    """The ops that may fuse and that lead to the invariants, in order. Their results are all `within`."""
    wanted = {value for value in loop.invariants if isinstance(value.owner, Operation)}
    found: list[Operation] = []
    op: Operation | None = loop
    while wanted and op is not None and (op := op.prev_op) is not None:
        if (
            isinstance(op, _FUSING)
            and op.results[0] in wanted
            and (within is None or op.results[0] in within)
        ):
            found.append(op)
            wanted.update(value for value in op.operands if isinstance(value.owner, Operation))
        wanted.difference_update(op.results)
    return found[::-1]


def _hoist(loop: hlir.LoopOp) -> None:
    body = loop.body.block
    outside: dict[SSAValue, SSAValue] = dict(zip(body.args[len(loop.carried) :], loop.invariants))
    prices: dict[SSAValue, _Price] = {}
    for op in list(body.ops)[:-1]:
        if not all(value in outside for value in op.operands) or not _may_run_before(op, loop):
            continue
        # The copies of cheap ops that no hoisted op turns out to need are erased afterwards.
        Rewriter.insert_op(op.clone(outside), InsertPoint.before(loop))
        if isinstance(op, _FUSING) and (price := _price(op, prices)) and not _is_stored_anyway(op):
            prices[op.results[0]] = price
            continue
        for result in op.results:
            argument = read_within(loop, outside[result])
            outside[argument] = outside[result]
            result.replace_all_uses_with(argument)
    _erase_dead(body)
    drop_unused_invariants(loop)


def _may_run_before(op: Operation, loop: hlir.LoopOp) -> bool:
    """What may raise, or is in range only if the loop runs, moves only out of one that certainly does."""
    counts = counts_around(loop)
    used = {symbol for inner in op.walk() for symbol in symbols_of(inner)}
    # A foreign op may give a symbol its value, which only the body can use.
    is_fixed = not would_be_trivially_dead(op) or isinstance(op, hlir.ForeignOp)
    if is_fixed or (isinstance(loop, hlir.ForOp) and loop.variable.data in used):
        return False
    if _is_harmless(op) and used.isdisjoint(counts):
        return True
    return isinstance(loop, hlir.ForOp) and Ranges().loops(counts.items()).holds(loop.count.data - 1)


def _is_stored_anyway(op: hlir.TensorOp) -> bool:
    """Whether a user would have it written to memory in each iteration. A table is there already."""
    if isinstance(op, hlir.ConstantOp) and op.splat is None:
        return False
    return any(
        (isinstance(use.operation, hlir.UnfusedOp) and not isinstance(use.operation, hlir.LoopOp))
        or (isinstance(use.operation, hlir.LoopOp) and use.index >= len(use.operation.carried))
        or (is_tiled(use.operation) and not is_prologue(op))
        for use in op.results[0].uses
    )


def _erase_dead(block: Block) -> None:
    for op in reversed(list(block.ops)):
        if is_trivially_dead(op):
            block.erase_op(op)
