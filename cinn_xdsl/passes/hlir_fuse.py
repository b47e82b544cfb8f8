"""Groups ops into future kernels, by iteration space and by cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.constants import is_table
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.barriers import levels_of
from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.partition import MAX_TRIED_SINGLY, Group, Partition
from cinn_xdsl.analysis.fusion.patches import constraints_of
from cinn_xdsl.analysis.fusion.roots import MAX_RESHAPES, reshapes, roots_among
from cinn_xdsl.analysis.overwriting import homes_of
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import blocks_within, ops_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.passes.outlining import dissolve, replace_by_fusions, restore_order

# Each merge plans the whole group again. These keep compile time linear.
_MAX_MERGED_MEMBERS = 400
# Small groups form first, and then merge whole, so that a large one is not planned again for every root.
_MAX_ROOTS_BY_ROUND = (8, 48)
_MAX_SIBLINGS_TRIED = 4
# With more kernels than this downstream of a group, one of them is taken to lie between it and another.
_MAX_SEARCHED = 256
# A kernel has a loop for each piece of a concat. With many more, every element would compute all the pieces.
_MAX_PIECES = 64
# A vector that starts in a piece of unknown length may reach all the later ones, so its loop has them too.
_MAX_SYMBOLIC_PIECES = 6
_TOO_LARGE = "one kernel would be too large to compile quickly"
_IN_PLACE = "apart, they let an array be updated in place"


@dataclass(frozen=True)
class HlirFuse(ModulePass):
    """Fuse all that is legal and pays, into `hlir.fusion` regions."""

    name = "hlir-fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = entry_function(op).body.block
        if all(inner.dialect_name() in ("hlir", "func") for inner in ops_within(block)):
            for each in blocks_within(block):
                _fuse(each)


def _fuse(block: Block) -> None:
    assert block.last_op is not None
    if not _loose_ops(block) and not _borrowed_results(block.last_op):
        return
    for fusion in [inner for inner in block.ops if isinstance(inner, hlir.FusionOp)]:
        dissolve(fusion)
    _copy_borrowed_results(block)
    alone = dict.fromkeys(_divide_long_concats(block), _TOO_LARGE)
    ops, levels = _loose_ops(block), levels_of(block)
    calls = [inner for inner in block.ops if isinstance(inner, hlir.UnfusedOp)]
    results = {value for user in (*calls, block.last_op) for value in user.operands}
    if ops:
        in_place = constraints_of(list(block.ops), results, homes_of(block).values())
        results.update(in_place.stored, alone)
        alone |= dict.fromkeys(in_place.alone, _IN_PLACE)
        partition = Partition(ops, results, [[root] for root in roots_among(ops, results)])
        _merge_in_rounds(partition, levels, alone, _Merger.merge_producers)
        partition.recompute_where_cheaper()
        _merge_in_rounds(partition, levels, alone, _Merger.merge_siblings)
        for call in calls:
            reason = f"reads the result of {call.description}, which never fuses"
            partition.reasons.update(dict.fromkeys(call.results, reason))
        replace_by_fusions(ops, partition)
        if calls:
            restore_order(block)


def _loose_ops(block: Block) -> list[hlir.TensorOp]:
    return [op for op in block.ops if isinstance(op, hlir.TensorOp) and not is_table(op)]


def _borrowed_results(terminator: Operation) -> list[tuple[int, SSAValue]]:
    """A loop may yield any value, since its buffers are only swapped."""
    first: dict[SSAValue, int] = {}
    return [
        (position, value)
        for position, value in enumerate(terminator.operands if isinstance(terminator, ReturnOp) else ())
        if isinstance(value.owner, Block)
        or is_table(value.owner)
        or first.setdefault(value, position) != position
    ]


def _copy_borrowed_results(block: Block) -> None:
    """A result is never an input, a table or another result, so a kernel must write each one."""
    terminator = block.last_op
    assert terminator is not None
    for position, value in _borrowed_results(terminator):
        copy = hlir.ReshapeOp(value, hlir.type_of(value).shape)
        copy.location = terminator.location
        block.insert_op_before(copy, terminator)
        terminator.operands[position] = copy.result


def _divide_long_concats(block: Block) -> Iterator[SSAValue]:
    """Join the pieces of each in parts, and then the parts. Gives the parts."""
    for op in [op for op in block.ops if isinstance(op, hlir.ConcatOp)]:
        symbolic = sum(hlir.type_of(piece).shape[op.axis.data].const is None for piece in op.inputs)
        most = _MAX_SYMBOLIC_PIECES if symbolic > _MAX_SYMBOLIC_PIECES else _MAX_PIECES
        while (count := len(pieces := op.inputs)) > most:
            number = -(-count // most)
            parts = [
                hlir.ConcatOp(pieces[count * at // number : count * (at + 1) // number], op.axis.data)
                for at in range(number)
            ]
            for part in parts:
                part.location = op.location
                block.insert_op_before(part, op)
                yield part.result
            op.operands = [part.result for part in parts]


def _merge_in_rounds(
    partition: Partition,
    levels: Mapping[Operation, int],
    alone: Mapping[SSAValue, str],
    merge: Callable[[_Merger], None],
) -> None:
    for max_roots in _MAX_ROOTS_BY_ROUND:
        merge(merger := _Merger(partition, levels, alone, max_roots))
        if not merger.held_back:
            return


class _Merger:
    """Visits the groups in order, and merges each with those before it."""

    def __init__(
        self,
        partition: Partition,
        levels: Mapping[Operation, int],
        alone: Mapping[SSAValue, str],
        max_roots: int,
    ) -> None:
        self.partition = partition
        self.levels = levels
        self.alone = alone
        """The values that are all that their kernel gives, and why."""
        self.max_roots = max_roots
        self.held_back = False
        """Whether a merge was refused for having more than `max_roots`."""
        self.visited: set[Group] = set()

    def merge_producers(self) -> None:
        self.partition.reasons.clear()
        for group in self.partition.ordered():
            self.visited.add(group)
            producers = self.partition.producers(group)
            if len(producers) > MAX_TRIED_SINGLY:
                # Each try plans the group again, so all that fit go first, and then only a few singly.
                with suppress(Unfusable):
                    group = self._merge(self._that_fit(producers, group), group)
                    producers = [producer for producer in producers if producer in self.partition]
            for tries, producer in enumerate(producers):
                try:
                    if tries >= MAX_TRIED_SINGLY:
                        raise Unfusable(_TOO_LARGE)
                    group = self._merge([producer], group)
                except Unfusable as reason:
                    for value in producer.outputs:
                        if group in self.partition.readers[value]:
                            assert isinstance(value.owner, Operation)
                            self.partition.reasons[value] = f"reads a stored {value.owner.name}: {reason}"

    def _that_fit(self, producers: Sequence[Group], group: Group) -> list[Group]:
        roots, members, found = len(group.roots), len(group.members), []
        for producer in producers:
            roots, members = roots + len(producer.roots), members + len(producer.members)
            self.held_back |= roots > self.max_roots
            if roots > self.max_roots or members > _MAX_MERGED_MEMBERS:
                break
            found.append(producer)
        return found

    def merge_siblings(self) -> None:
        """Merge groups that read the same value, or whose largest values have the same shape."""
        recent: dict[object, list[SSAValue]] = defaultdict(list)
        for group in self.partition.ordered():
            self.visited.add(group)
            if group.is_tiled or self._why_alone(group):
                continue
            values = sorted([*group.inputs, *group.outputs], key=lambda v: -estimate(hlir.type_of(v).size))
            keys: list[object] = [*values, hlir.type_of(values[0]).shape]
            roots = (root for key in keys for root in reversed(recent[key][-_MAX_SIBLINGS_TRIED:]))
            for sibling in list(dict.fromkeys(self.partition.owner[root] for root in roots))[
                :_MAX_SIBLINGS_TRIED
            ]:
                try:
                    group = self._merge([sibling], group, share_a_pass=True)
                except Unfusable:
                    continue
            for key in keys:
                recent[key].append(group.roots[-1])

    def _merge(self, earlier: Sequence[Group], last: Group, share_a_pass: bool = False) -> Group:
        parts = [*earlier, last]
        if len({self.levels.get(part.members[-1]) for part in parts}) > 1:
            raise Unfusable("it is needed before an op that never fuses, and this kernel runs after that")
        for reason in filter(None, map(self._why_alone, earlier)):
            raise Unfusable(reason)
        too_many_roots = sum(len(part.roots) for part in parts) > self.max_roots
        self.held_back |= too_many_roots
        if too_many_roots or sum(len(part.members) for part in parts) > _MAX_MERGED_MEMBERS:
            raise Unfusable(_TOO_LARGE)
        if self._has_detour(parts):
            raise Unfusable("another kernel must run between the two")
        merged = self.partition.merged(parts)
        if (why := self._why_alone(last)) and merged.outputs != last.outputs:
            raise Unfusable(why)
        if sum(map(reshapes, merged.members)) > 2 * MAX_RESHAPES:
            raise Unfusable("the index arithmetic of so many reshapes would grow too long")
        if merged.plan.cost > sum(part.plan.cost for part in parts):
            raise Unfusable("computing it again would cost more than storing it")
        if share_a_pass and merged.plan.passes > max(part.plan.passes for part in parts):
            raise Unfusable("they would not share a pass over the data")
        self.partition.replace(parts, [merged])
        self.visited.add(merged)
        return merged

    def _why_alone(self, group: Group) -> str | None:
        return next((self.alone[root] for root in group.roots if root in self.alone), None)

    def _has_detour(self, parts: Sequence[Group]) -> bool:
        """Whether one depends on another through a third group. No unvisited group feeds a visited one."""
        stack = [group for part in parts for group in self.partition.consumers(part) if group not in parts]
        seen: set[Group] = set()
        while stack:
            if (group := stack.pop()) in parts:
                return True
            if group in self.visited and group not in seen and (later := self.partition.consumers(group)):
                seen.add(group)
                stack += later
                if len(seen) > _MAX_SEARCHED:
                    return True
        return False
