"""Finds the Python loops that tracing unrolled, so that the rest of the compiler sees one iteration.

    %u1 = f(%u0, %x[0], 0.1)
    %u2 = f(%u1, %x[1], 0.2)      becomes      %u1000 = hlir.for t < 1000 carrying(%u = %u0) {
    ...                                          hlir.yield f(%u, %x[t], table[t])
    %u1000 = f(%u999, ...)                     }

The same ops run on the same values. The pass looks only at the ops, so it needs no help from a front end.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import whole_extents
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.rolling.building import roll
from cinn_xdsl.passes.rolling.finding import MIN_COUNT, loops_in
from cinn_xdsl.passes.rolling.listing import Listing
from cinn_xdsl.passes.rolling.tables import Tables


@dataclass(frozen=True)
class HlirRollLoops(ModulePass):
    """Make an hlir.for of each long run of ops that repeat."""

    name = "hlir-roll-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, FuncOp) and function.body.blocks:
                roll_loops(function)


def roll_loops(function: FuncOp) -> None:
    block, tables = function.body.block, Tables()
    found = (result for op in block.ops if type(op) is hlir.ForeignOp for result in op.results)
    if _roll_within(block, whole_extents([*block.args, *found]), tables):
        _drop_weaker_requirements(block)
    tables.look_up()


def _roll_within(block: Block, symbols: Collection[str], tables: Tables) -> bool:
    """Outer loops come first, so that an inner one is rolled once. Returns whether any was found."""
    found, again = False, len(block.ops) > MIN_COUNT
    while again:
        listing = Listing(block, tables)
        loops = loops_in(listing)
        for loop in reversed(loops):
            inner = (
                op for outer in listing.ops[loop.start : loop.start + loop.period] for op in outer.walk()
            )
            taken = [*symbols, *(op.variable.data for op in inner if isinstance(op, hlir.ForOp))]
            roll(listing, loop, Names(taken).fresh("t"))
        found |= bool(loops)
        # A loop over what another has collected only shows now.
        again = any(loop.collected for loop in loops)
    for op in block.ops:
        if isinstance(op, hlir.LoopOp):
            own = [op.variable.data] if isinstance(op, hlir.ForOp) else []
            found |= _roll_within(op.body.block, [*symbols, *own], tables)
    return found


def _drop_weaker_requirements(block: Block) -> None:
    """Of `n > 0`, `n > 1` and so on from one line, as for `x[t]`, the last is enough."""
    strongest: dict[Hashable, list[int]] = {}
    for op in reversed(list(block.ops)):
        if isinstance(op, hlir.RequireOp):
            terms = [dict(condition.terms) for condition in op.conditions.data]
            margins = [each.pop((), 0) for each in terms]
            key = op.location, op.error, *(tuple(each.items()) for each in terms)
            later = strongest.setdefault(key, margins)
            if later is not margins and all(a <= b for a, b in zip(later, margins)):
                block.erase_op(op)
