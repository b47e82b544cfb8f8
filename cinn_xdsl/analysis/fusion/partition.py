"""A division of ops into groups, each a future kernel.

A group is named by its roots, the values that it alone computes. Its members are all the ops behind those
roots, as far back as other groups' roots. So an op that is no root is recomputed by each group that needs it.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.fusion.contractions import check_members, is_tiled
from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.plan import Plan
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.dialects import hlir

# Trying to recompute a value plans each of its readers again.
_MAX_RECOMPUTING_READERS = 8
MAX_TRIED_SINGLY = 12
"""A kernel with more stored operands than this is planned with all of them at once, not again for each."""
MAX_MEMBERS = 2400
"""Schedules and LLVM take more than linear time on larger kernels. Real formulas have a few hundred ops."""


@dataclass(eq=False)
class Group:
    roots: list[SSAValue]
    members: list[hlir.TensorOp]
    inputs: list[SSAValue]
    outputs: list[SSAValue] = field(default_factory=list)

    @cached_property
    def plan(self) -> Plan:
        check_members(self.members)
        plan = Plan(self.members, self.outputs)
        if plan.tiled and not plan.is_plain and self.roots != [plan.tiled.results[0]]:
            raise Unfusable(f"the epilogue of {plan.tiled.name} stores only whole rows of its result")
        return plan

    @cached_property
    def is_tiled(self) -> bool:
        return any(map(is_tiled, self.members))


def _cost(groups: Iterable[Group]) -> float:
    """Infinite if one of them cannot be a kernel."""
    try:
        return sum(group.plan.cost for group in groups)
    except Unfusable:
        return math.inf


class Partition:
    def __init__(
        self, ops: Sequence[hlir.TensorOp], results: Iterable[SSAValue], roots: Sequence[Sequence[SSAValue]]
    ) -> None:
        self.position: dict[Operation, int] = {op: position for position, op in enumerate(ops)}
        self.results = set(results)
        self.owner: dict[SSAValue, Group] = {}
        self.readers: dict[SSAValue, dict[Group, None]] = defaultdict(dict)
        self.reasons: dict[SSAValue, str] = {}
        """Why a root goes through memory."""
        self._roots = {root for values in roots for root in values}
        self.replace([], self._draft(roots, []))

    def __contains__(self, group: Group) -> bool:
        return self.owner.get(group.roots[0]) is group

    def order(self, value: SSAValue) -> int:
        assert isinstance(value.owner, Operation)
        return self.position[value.owner]

    def producers(self, group: Group) -> list[Group]:
        """The groups that `group` reads, the latest first."""
        read = sorted((value for value in group.inputs if value in self.owner), key=self.order, reverse=True)
        return list(dict.fromkeys(self.owner[value] for value in read))

    def consumers(self, group: Group) -> list[Group]:
        return list(dict.fromkeys(reader for value in group.outputs for reader in self.readers[value]))

    def ordered(self) -> list[Group]:
        """Every group after those that it reads, and otherwise in the order of the source."""
        groups = {self.order(group.roots[0]): group for group in self.owner.values()}
        waiting = {group: len(self.producers(group)) for group in groups.values()}
        ready = sorted(key for key, group in groups.items() if not waiting[group])
        result: list[Group] = []
        while ready:
            result.append(groups[heapq.heappop(ready)])
            for consumer in self.consumers(result[-1]):
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    heapq.heappush(ready, self.order(consumer.roots[0]))
        assert len(result) == len(groups), "the groups form a cycle"
        return result

    def merged(self, groups: Sequence[Group]) -> Group:
        """Them as one group, which is not yet part of the partition."""
        return self._draft([[root for group in groups for root in group.roots]], groups)[0]

    def cut(self, group: Group, early: Collection[SSAValue]) -> list[Group] | None:
        """Make two groups of one. The first computes `early`, and the roots that they need."""
        needed = set(early)
        for op in reversed(group.members):
            if op.results[0] in needed:
                needed.update(op.operands)
        first = list(dict.fromkeys([*early, *(root for root in group.roots if root in needed)]))
        second = [root for root in group.roots if root not in needed]
        if not first or not second or any(self.owner.get(value, group) is not group for value in first):
            return None
        added = set(first) - self._roots
        self._roots |= added
        pieces = self._draft([first, second], [group])
        if _cost(pieces) == math.inf:
            # A piece factorises its loops anew, and may find no way to read a reduction in order.
            self._roots -= added
            return None
        self.replace([group], pieces)
        return pieces

    def recompute_where_cheaper(self, allowed: Callable[[Plan], bool] = lambda plan: True) -> None:
        """Let its readers compute a root themselves, wherever that costs less than storing it."""
        tried: set[SSAValue] = set()

        def is_open(root: SSAValue) -> bool:
            return root not in tried and self._may_recompute(root)

        for root in sorted(self.owner, key=self.order, reverse=True):
            if is_open(root):
                beside = max((list(filter(is_open, group.inputs)) for group in self.readers[root]), key=len)
                roots = beside if len(beside) > MAX_TRIED_SINGLY else [root]
                tried.update(roots)
                self._recompute_if_cheaper(dict.fromkeys(roots), allowed)

    def _may_recompute(self, root: SSAValue) -> bool:
        if root in self.results or root not in self.owner or isinstance(root.owner, hlir.FoldOp):
            return False
        readers = self.readers[root]
        is_few = 0 < len(readers) <= _MAX_RECOMPUTING_READERS
        return is_few and not any(group.is_tiled for group in (self.owner[root], *readers))

    def _recompute_if_cheaper(self, roots: Collection[SSAValue], allowed: Callable[[Plan], bool]) -> None:
        old = list(dict.fromkeys(g for root in roots for g in (self.owner[root], *self.readers[root])))
        self._roots.difference_update(roots)
        new = self._draft([[value for value in group.roots if value not in roots] for group in old], old)
        fits = all(len(group.members) <= MAX_MEMBERS for group in new)
        if fits and _cost(new) < _cost(old) and all(allowed(group.plan) for group in new):
            self.replace(old, new)
        else:
            self._roots.update(roots)

    def replace(self, old: Sequence[Group], new: Sequence[Group]) -> None:
        for group in old:
            for root in group.roots:
                del self.owner[root]
            for value in group.inputs:
                del self.readers[value][group]
        for group in new:
            self.owner.update(dict.fromkeys(group.roots, group))
            for value in group.inputs:
                self.readers[value][group] = None

    def _draft(self, roots: Sequence[Sequence[SSAValue]], instead_of: Sequence[Group]) -> list[Group]:
        groups = [self._behind(values) for values in roots if values]
        read, gone = {value for group in groups for value in group.inputs}, set(instead_of)
        for group in groups:
            group.outputs = [
                root
                for root in group.roots
                if root in self.results
                or root in read
                or any(reader not in gone for reader in self.readers[root])
            ]
        return groups

    def _behind(self, roots: Sequence[SSAValue]) -> Group:
        own = set(roots)
        members: dict[Operation, hlir.TensorOp] = {}
        stack = list(roots)
        while stack:
            op = (value := stack.pop()).owner
            inside = op in self.position and (value in own or value not in self._roots)
            if inside and isinstance(op, hlir.TensorOp) and op not in members:
                members[op] = op
                stack += op.operands
        ordered = sorted(members.values(), key=self.position.__getitem__)
        inputs = (operand for op in ordered for operand in op.operands if operand.owner not in members)
        return Group(sorted(roots, key=self.order), ordered, list(dict.fromkeys(inputs)))
