"""Where fusion starts: each op folds into its consumer, unless there is a reason to weigh that first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.contractions import is_prologue, is_tiled, stored_values
from cinn_xdsl.analysis.fusion.partition import MAX_MEMBERS
from cinn_xdsl.analysis.fusion.stages import WORTH_KEEPING, cost_of
from cinn_xdsl.dialects import hlir

MAX_RESHAPES = 4
"""Each reshape that a transposition follows can double the length of an index expression."""
# A cut leaves a few small groups beside it, and the kernel needs room to take those in.
_MAX_FOLDED = MAX_MEMBERS * 5 // 6
_REPEATING = hlir.BroadcastOp, hlir.GatherOp, hlir.WindowsOp


@dataclass(frozen=True)
class _Use:
    """How a root reaches a value. Two equal uses need it at the same index."""

    root: SSAValue
    last_view: tuple[Operation, int] | None = None
    views: int = 0
    """Tells apart the paths of index ops that end in the same one."""
    reshapes: int = 0
    broadcast: bool = False


def roots_among(ops: Sequence[hlir.TensorOp], results: Collection[SSAValue]) -> list[SSAValue]:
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
    for op in reversed(_by_subtree(ops)):
        value = op.results[0]
        reaching, computes = uses.pop(value, set()), cost_of(op) > 0
        if value in results or any(
            isinstance(op, hlir.FoldOp)
            or value in stored
            or (is_tiled(use.root.owner) and not is_prologue(op))
            or (reshapes(op) and use.reshapes >= MAX_RESHAPES)
            or (computes and (len(reaching) > 1 or sizes[use.root] >= _MAX_FOLDED))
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
                    use.reshapes + reshapes(op),
                    repeats,
                )
                uses[operand].add(use if isinstance(op, hlir.ElementwiseOp) else through)
    return [op.results[0] for op in ops if op.results[0] in sizes]


def _by_subtree(ops: Sequence[hlir.TensorOp]) -> list[hlir.TensorOp]:
    """Each op straight after the ops behind it, the deepest first. Few values cross a cut in that order."""
    depths: dict[SSAValue, int] = {}
    waiting: dict[SSAValue, hlir.TensorOp] = {op.results[0]: op for op in ops}
    for value, op in waiting.items():
        depths[value] = 1 + max((depths.get(operand, 0) for operand in op.operands), default=0)
    ordered: list[hlir.TensorOp] = []
    stack: list[SSAValue | hlir.TensorOp] = list(waiting)
    while stack:
        if isinstance(top := stack.pop(), hlir.TensorOp):
            ordered.append(top)
        elif top in waiting:
            op = waiting.pop(top)
            stack += op, *sorted(op.operands, key=lambda operand: depths.get(operand, 0))
    return ordered


def reshapes(op: Operation) -> bool:
    if not isinstance(op, hlir.ReshapeOp):
        return False
    return [n for n in op.source.shape if n != 1] != [n for n in op.type.shape if n != 1]
