"""Lays out buffers in one arena, for every value of the symbols in their sizes.

A size is a number of some unit: 64 bytes if it is static, or `64 * batch * length`. Buffers of one unit are
packed by those numbers, as static ones are. Those whose lifetimes chain together make a run, and runs that
are never live together share a slot of the arena, whose size is the greatest of theirs.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.planning.hazards import Span
from cinn_xdsl.analysis.planning.packing import Block, extent, pack
from cinn_xdsl.base.expr import ONE, ZERO, Expr, maximum

ALIGNMENT = 64
# From here on, rounding the factor of a symbolic size up to the alignment wastes at most a sixteenth.
_ROUNDED_FACTOR = 16 * ALIGNMENT


class Lifetime(NamedTuple):
    bytes: Expr
    first: int
    last: int


class Placement(NamedTuple):
    offset: Expr
    span: Span
    """The same place, in terms that show which others it may overlap."""


@dataclass(eq=False)
class _Slot:
    counts: dict[Expr, int] = field(default_factory=dict)
    """The most that it holds of each unit."""
    estimate: int = 0
    last: int = -1


class _Run(NamedTuple):
    unit: Expr
    blocks: dict[int, Block]
    """By the buffer's position, and in the order of birth."""


def lay_out(buffers: Sequence[Lifetime]) -> list[Placement]:
    slots: list[_Slot] = []
    spans: dict[int, Span] = {}
    for unit, members in sorted(_runs(buffers), key=lambda run: next(iter(run.blocks.values())).first):
        blocks = list(members.values())
        offsets = pack(blocks)
        count = extent(blocks, offsets)
        size = estimate(unit) * count
        if not (free := [slot for slot in slots if slot.last < blocks[0].first]):
            slots.append(_Slot())
        # A slot that has held this unit grows by what can be told now. For any other, it is a guess.
        slot = min(free or slots[-1:], key=lambda slot: (unit not in slot.counts, abs(slot.estimate - size)))
        slot.counts[unit] = max(count, slot.counts.get(unit, 0))
        slot.estimate, slot.last = max(size, slot.estimate), max(block.last for block in blocks)
        for number, block, offset in zip(members, blocks, offsets):
            spans[number] = Span(slot, offset, offset + block.size, unit)
    bases, end = dict[object, Expr](), ZERO
    for slot in slots:
        bases[slot] = end
        end += maximum(*(unit * count for unit, count in slot.counts.items()))
    offset_of = cache(lambda slot, unit, start: bases[slot] + unit * start)
    ordered = (spans[number] for number in range(len(buffers)))
    return [Placement(offset_of(span.memory, span.unit, span.start), span) for span in ordered]


def _runs(buffers: Sequence[Lifetime]) -> Iterator[_Run]:
    in_units = cache(_in_units)
    by_unit: dict[Expr, dict[int, Block]] = defaultdict(dict)
    for number, (size, first, last) in sorted(enumerate(buffers), key=lambda pair: pair[1].first):
        count, unit = in_units(size)
        by_unit[unit][number] = Block(count, first, last)
    for unit, blocks in by_unit.items():
        run, end = dict[int, Block](), -1
        for number, block in blocks.items():
            if run and block.first > end:
                yield _Run(unit, run)
                run = {}
            run[number], end = block, max(end, block.last)
        yield _Run(unit, run)


def _in_units(size: Expr) -> tuple[int, Expr]:
    """A number and an aligned unit, whose product is at least `size`."""
    if size.const is not None:
        return -(-max(size.const, 0) // ALIGNMENT), ONE * ALIGNMENT
    factor = math.gcd(*(coefficient for _, coefficient in size.terms))
    if factor % ALIGNMENT and factor < _ROUNDED_FACTOR:
        return 1, size.ceil_div(ALIGNMENT) * ALIGNMENT
    return -(-factor // ALIGNMENT), size // factor * ALIGNMENT
