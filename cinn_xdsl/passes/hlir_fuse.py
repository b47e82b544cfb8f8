"""Groups ops into future kernels, by iteration space and by cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.constants import is_table
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.barriers import levels_of
from cinn_xdsl.analysis.fusion.contractions import is_prologue, is_tiled, stored_values
from cinn_xdsl.analysis.fusion.instances import Unfusable
from cinn_xdsl.analysis.fusion.partition import Group, Partition
from cinn_xdsl.analysis.fusion.patches import constraints_of
from cinn_xdsl.analysis.fusion.stages import WORTH_KEEPING, cost_of
from cinn_xdsl.analysis.overwriting import homes_of
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import blocks_within, ops_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.passes.outlining import dissolve, replace_by_fusions, restore_order

# Each merge plans the whole group again, and LLVM is slow on huge loops. These keep compile time linear.
_MAX_MEMBERS = 400
# Small groups form first, and then merge whole, so that a large one is not planned again for every root.
_MAX_ROOTS_BY_ROUND = (8, 48)
_MAX_SIBLINGS_TRIED = 4
# Each reshape that a transposition follows can double the length of an index expression.
_MAX_RESHAPES = 4
_REPEATING = hlir.BroadcastOp, hlir.GatherOp, hlir.WindowsOp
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
    ops, levels = _loose_ops(block), levels_of(block)
    calls = [inner for inner in block.ops if isinstance(inner, hlir.UnfusedOp)]
    results = {value for user in (*calls, block.last_op) for value in user.operands}
    if ops:
        in_place = constraints_of(list(block.ops), results, homes_of(block).values())
        results |= in_place.stored
        partition = Partition(ops, results, [[root] for root in _roots(ops, results)])
        _merge_in_rounds(partition, levels, in_place.alone, _Merger.merge_producers)
        partition.recompute_where_cheaper()
        _merge_in_rounds(partition, levels, in_place.alone, _Merger.merge_siblings)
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


@dataclass(frozen=True)
class _Use:
    """How a root reaches a value. Two equal uses need it at the same index."""

    root: SSAValue
    last_view: tuple[Operation, int] | None = None
    views: int = 0
    """Tells apart the paths of index ops that end in the same one."""
    reshapes: int = 0
    broadcast: bool = False


def _roots(ops: Sequence[hlir.TensorOp], results: Collection[SSAValue]) -> list[SSAValue]:
    """The values that cannot simply fold into their one consumer. Each starts as a group of its own."""
    costs: dict[SSAValue, int] = defaultdict(int)
    for op in ops:
        if not isinstance(op, hlir.FoldOp):
            costs[op.results[0]] = min(
                cost_of(op) + sum(costs[operand] for operand in op.operands), WORTH_KEEPING
            )
    uses: dict[SSAValue, set[_Use]] = defaultdict(set)
    paths: dict[_Use, int] = {}
    sizes: dict[SSAValue, int] = {}
    stored = stored_values(ops)
    for op in reversed(ops):
        value = op.results[0]
        reaching, computes = uses.pop(value, set()), cost_of(op) > 0
        if value in results or any(
            isinstance(op, hlir.FoldOp)
            or value in stored
            or (is_tiled(use.root.owner) and not is_prologue(op))
            or (_reshapes(op) and use.reshapes >= _MAX_RESHAPES)
            or (computes and (len(reaching) > 1 or sizes[use.root] >= _MAX_MEMBERS))
            or (computes and use.broadcast and costs[value] >= WORTH_KEEPING)
            for use in reaching
        ):
            reaching, sizes[value] = {_Use(value)}, 0
        for use in reaching:
            sizes[use.root] += 1
            for position, operand in enumerate(op.operands):
                grows = estimate(op.type.size) > estimate(hlir.type_of(operand).size)
                repeats = use.broadcast or (grows and isinstance(op, _REPEATING))
                through = _Use(
                    use.root,
                    (op, position),
                    paths.setdefault(use, len(paths)),
                    use.reshapes + _reshapes(op),
                    repeats,
                )
                uses[operand].add(use if isinstance(op, hlir.ElementwiseOp) else through)
    return list(sizes)[::-1]


def _reshapes(op: Operation) -> bool:
    if not isinstance(op, hlir.ReshapeOp):
        return False
    return [n for n in op.source.shape if n != 1] != [n for n in op.type.shape if n != 1]


def _merge_in_rounds(
    partition: Partition,
    levels: Mapping[Operation, int],
    alone: Collection[SSAValue],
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
        alone: Collection[SSAValue],
        max_roots: int,
    ) -> None:
        self.partition = partition
        self.levels = levels
        self.alone = alone
        self.max_roots = max_roots
        self.held_back = False
        """Whether a merge was refused for having more than `max_roots`."""
        self.visited: set[Group] = set()

    def merge_producers(self) -> None:
        self.partition.reasons.clear()
        for group in self.partition.ordered():
            self.visited.add(group)
            for producer in self.partition.producers(group):
                try:
                    group = self._merge(producer, group)
                except Unfusable as reason:
                    for value in set(producer.outputs) & set(group.inputs):
                        assert isinstance(value.owner, Operation)
                        self.partition.reasons[value] = f"reads a stored {value.owner.name}: {reason}"

    def merge_siblings(self) -> None:
        """Merge groups that read the same value, or whose largest values have the same shape."""
        recent: dict[object, list[SSAValue]] = defaultdict(list)
        for group in self.partition.ordered():
            self.visited.add(group)
            if group.is_tiled or self._is_alone(group):
                continue
            values = sorted([*group.inputs, *group.outputs], key=lambda v: -estimate(hlir.type_of(v).size))
            keys: list[object] = [*values, hlir.type_of(values[0]).shape]
            roots = (root for key in keys for root in reversed(recent[key][-_MAX_SIBLINGS_TRIED:]))
            for sibling in list(dict.fromkeys(self.partition.owner[root] for root in roots))[
                :_MAX_SIBLINGS_TRIED
            ]:
                try:
                    group = self._merge(sibling, group, share_a_pass=True)
                except Unfusable:
                    continue
            for key in keys:
                recent[key].append(group.roots[-1])

    def _merge(self, first: Group, second: Group, share_a_pass: bool = False) -> Group:
        if self.levels.get(first.members[-1]) != self.levels.get(second.members[-1]):
            raise Unfusable("it is needed before an op that never fuses, and this kernel runs after that")
        if self._is_alone(first):
            raise Unfusable(_IN_PLACE)
        too_many_roots = len(first.roots) + len(second.roots) > self.max_roots
        self.held_back |= too_many_roots
        if too_many_roots or len(first.members) + len(second.members) > _MAX_MEMBERS:
            raise Unfusable("one kernel would be too large to compile quickly")
        if self._has_detour(first, second) or self._has_detour(second, first):
            raise Unfusable("another kernel must run between the two")
        merged = self.partition.merged(first, second)
        if self._is_alone(second) and merged.outputs != second.outputs:
            raise Unfusable(_IN_PLACE)
        if sum(map(_reshapes, merged.members)) > 2 * _MAX_RESHAPES:
            raise Unfusable("the index arithmetic of so many reshapes would grow too long")
        if merged.plan.cost > first.plan.cost + second.plan.cost:
            raise Unfusable("computing it again would cost more than storing it")
        if share_a_pass and merged.plan.passes > max(first.plan.passes, second.plan.passes):
            raise Unfusable("they would not share a pass over the data")
        self.partition.replace([first, second], [merged])
        self.visited.add(merged)
        return merged

    def _is_alone(self, group: Group) -> bool:
        return any(root in self.alone for root in group.roots)

    def _has_detour(self, start: Group, end: Group) -> bool:
        """Whether `end` depends on `start` through a third group. No unvisited group feeds a visited one."""
        stack = [group for group in self.partition.consumers(start) if group is not end]
        seen: set[Group] = set()
        while stack:
            if (group := stack.pop()) is end:
                return True
            if group in self.visited and group not in seen:
                seen.add(group)
                stack += self.partition.consumers(group)
        return False
