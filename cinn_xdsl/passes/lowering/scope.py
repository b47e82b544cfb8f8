"""Where lowered ops go, and what is known there."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from xdsl.ir import Block, Operation

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects import loop

_Op = TypeVar("_Op", bound=Operation)


@dataclass(frozen=True)
class Scope:
    block: Block
    ranges: Ranges
    values: dict[str, Expr] = field(default_factory=dict)
    """The variables of loops that have become a constant or the lane."""
    lanes: int = 1
    mask: tuple[Expr, ...] = ()
    """The conditions under which a lane is an iteration of its loop. Lane 0 always is."""
    once: tuple[Expr, ...] = ()
    """Where several tasks run one statement, the conditions that pick the task that stores its outputs."""
    guards: tuple[Expr, ...] = ()
    """The conditions under which a GPU thread is in an iteration of its loops, that no `if` tests yet."""
    copies: int = 1
    """How many times the loops around have been copied."""
    on_gpu: bool = False

    def add(self, op: _Op, source: Operation) -> _Op:
        op.location = source.location
        self.block.add_op(op)
        return op

    def inside(self, op: Operation) -> Scope:
        return replace(self, block=op.regions[0].block)

    def only_if(self, conditions: Sequence[Expr], source: Operation) -> Scope:
        return self.inside(self.add(loop.IfOp(conditions=conditions), source)) if conditions else self

    def guarded(self, source: Operation) -> Scope:
        """Where only the threads that pass the guards come."""
        return replace(self.only_if(self.guards, source), guards=())

    def binding(self, name: str, value: Expr) -> Scope:
        return replace(self, values={**self.values, name: value})

    def within(self, name: str, low: ExprLike, high: ExprLike | None) -> Scope:
        return replace(self, ranges=self.ranges.within(name, low, high))

    def expr(self, value: Expr) -> Expr:
        return self.ranges.simplify(value.substitute(self.values))

    def undecided(self, conditions: Iterable[Expr]) -> tuple[Expr, ...] | None:
        """The conditions that are not always true here, or `None` if one of them never is."""
        remaining: list[Expr] = []
        for condition in map(self.expr, conditions):
            if (verdict := self.ranges.decide(condition)) is False:
                return None
            if verdict is None:
                remaining.append(condition)
        return tuple(remaining)
