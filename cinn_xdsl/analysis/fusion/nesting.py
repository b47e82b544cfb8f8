"""Arranges stages in a tree of loops, so that as much work as possible shares each pass over the data."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.stages import Stage
from cinn_xdsl.analysis.fusion.variables import Index
from cinn_xdsl.base import memos
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir

# Work or storage below this share of the largest does not decide a loop order.
NEGLIGIBLE = 1 / 16


@dataclass(eq=False)
class Nest:
    variable: str
    children: list[Nest | Stage]


def stages_in(nodes: Iterable[Nest | Stage]) -> Iterator[Stage]:
    for node in nodes:
        yield from stages_in(node.children) if isinstance(node, Nest) else [node]


class Nester:
    """Looks for a cheap tree. Any is right, since a value that leaves a loop is kept in an array."""

    def __init__(self, stages: Sequence[Stage], extents: Mapping[str, Expr]) -> None:
        self._sizes = {name: max(estimate(extent), 1) for name, extent in extents.items()}
        self.distance = self._distances(stages)
        """For each variable, the mean logarithm of its stride in memory: 0 where it is contiguous."""

    def points(self, variables: Iterable[str]) -> int:
        return math.prod(map(self._sizes.__getitem__, variables))

    def arrange(self, stages: Sequence[Stage], bound: frozenset[str] = frozenset()) -> list[Nest | Stage]:
        """`stages` within the loops over `bound`."""
        nodes: list[Nest | Stage] = []
        pending = dict.fromkeys(stages)
        while True:
            for stage in list(pending):
                if stage.variables == bound and not any(read in pending for read in stage.reads):
                    nodes.append(pending.pop(stage) or stage)
            if not pending:
                return nodes
            candidates = sorted({name for stage in pending for name in stage.variables - bound})
            options = [(name, *self._loop_over(name, pending)) for name in candidates]
            name, inside, before = max(
                options, key=lambda option: self._merit(option[0], option[1], pending, bound)
            )
            nodes += [*self.arrange(before, bound), Nest(name, self.arrange(inside, bound | {name}))]
            for stage in [*before, *inside]:
                del pending[stage]

    @staticmethod
    def _loop_over(name: str, pending: Mapping[Stage, None]) -> tuple[list[Stage], list[Stage]]:
        """The stages that one loop over `name` can hold, and those that must run before it."""
        inside: dict[Stage, None] = {}
        apart: dict[Stage, None] = {}
        for stage in pending:
            waits = [read for read in stage.reads if read in pending and read not in apart]
            if name not in stage.variables:
                apart.update({} if waits else {stage: None})
            elif all(read in inside and name in read.spatial for read in waits):
                inside[stage] = None
        # A value that nothing in this loop reads is better computed in the loop that does read it.
        useful = _with_reads([stage for stage in inside if not stage.is_temporary], inside) or list(inside)
        return useful, _with_reads([read for stage in useful for read in stage.reads if read in apart], apart)

    def _merit(
        self, name: str, inside: Sequence[Stage], pending: Iterable[Stage], bound: frozenset[str]
    ) -> tuple[float, ...]:
        largest = max(self.points(stage.variables) for stage in pending)
        sizes = [self.points(stage.variables) for stage in inside]
        work = sum(size for size in sizes if size > largest * NEGLIGIBLE)
        leaving = (
            stage for stage in inside if stage.spatial - bound and not set(stage.readers) <= set(inside)
        )
        kept = sum(self.points(stage.spatial | bound) for stage in leaving)
        return bool(inside), work, kept == 0, -kept * (kept > largest * NEGLIGIBLE), self.distance[name]

    def _distances(self, stages: Sequence[Stage]) -> dict[str, float]:
        weights: dict[str, float] = defaultdict(float)
        totals: dict[str, float] = defaultdict(float)
        for stage in stages:
            # A scattered store costs more than a scattered load.
            accesses = [(instance, 1) for instance in stage.body if instance.op is None]
            for instance, importance in accesses + [(stage.instance, 2)] * (stage.output is not None):
                names = {name for position in instance.index for name in position.symbols} & stage.variables
                type = hlir.type_of(instance.value)
                weight = importance * self.points(names) * type.dtype.bytes
                for name in names:
                    weights[name] += weight
                    totals[name] += weight * math.log2(_stride(instance.index, type.shape, name))
        return {name: totals[name] / weights[name] if weights[name] else math.inf for name in self._sizes}


def _with_reads(roots: Iterable[Stage], among: Mapping[Stage, None]) -> list[Stage]:
    """`roots` and what they read, directly or not, within `among` and in its order."""
    needed = set(roots)
    for stage in reversed(list(among)):
        if stage in needed:
            needed.update(stage.reads)
    return [stage for stage in among if stage in needed]


@memos.while_building
def _stride(index: Index, shape: Index, name: str) -> int:
    stride, step = 0, 1
    for position, extent in zip(reversed(index), reversed(shape)):
        slope = position.stride(name)
        stride += step * (1 if slope is None else abs(estimate(slope)))
        step *= estimate(extent)
    return max(stride, 1)
