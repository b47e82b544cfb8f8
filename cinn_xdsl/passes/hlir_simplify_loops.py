"""Leaves a loop carrying only distinct values that change and are needed, so that it copies none of them.

    carrying(a, b, c) { yield f(a, b), b, g(c) }    becomes    carrying(a) reading(b) { yield f(a, b) }

if nothing uses the last `c`. A value that is the same as another, or as an invariant, from the second
iteration on is not carried either. For that, the first iteration runs apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.transforms.dead_code_elimination import is_trivially_dead, would_be_trivially_dead

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr, minimum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import ExprAttr
from cinn_xdsl.dialects.hlir.loops import has_movable_loops, ops_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.retyping import adopt_tensor_types, substitute_symbols
from cinn_xdsl.frontends.builder import Builder, splat_of
from cinn_xdsl.passes.base import Rewriter
from cinn_xdsl.passes.rebuilding import drop_unused_invariants, read_within, recarried

# Copying fewer bytes than this in each iteration is not worth a second version of the body.
_WORTH_PEELING = 4096


@dataclass(frozen=True)
class HlirSimplifyLoops(ModulePass):
    """Drop what a loop carries in vain, and loops of no iteration or of one."""

    name = "hlir-simplify-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = entry_function(op).body.block
        if has_movable_loops(block):
            adopt_tensor_types(op)
            while _simplify_within(block):
                pass


def _simplify_within(block: Block) -> bool:
    """Gives whether a loop changed, which may allow more."""
    changed, is_body = False, isinstance(block.parent_op(), hlir.LoopOp)
    for op in reversed(list(block.ops)):
        if (is_body or isinstance(op, hlir.LoopOp)) and is_trivially_dead(op):
            block.erase_op(op)
        elif isinstance(op, hlir.LoopOp):
            changed |= _simplify_within(op.body.block)
            drop_unused_invariants(op)
            changed |= _unroll(op) or _carry_less(op) or _peel(op)
    return changed


def _unroll(op: hlir.LoopOp) -> bool:
    if not isinstance(op, hlir.ForOp) or (count := op.count.data.const) is None or count > 1:
        return False
    results, rewriter = list(op.carried), Rewriter(op)
    if count == 1:
        _substitute(op, ZERO)
        values: dict[SSAValue, SSAValue] = dict(zip(op.body.block.args, op.inputs))
        rewriter.insert([inner.clone(values) for inner in list(op.body.ops)[:-1]])
        results = [values[value] for value in op.yielded]
    rewriter.replace(op, [], results)
    return True


def _substitute(op: hlir.ForOp, value: Expr) -> None:
    for inner in op.body.ops:
        substitute_symbols(inner, {op.variable.data: value})


def _changeable(op: hlir.LoopOp) -> range:
    """The positions of the carried values, but for the flag of a while loop."""
    return range(isinstance(op, hlir.WhileOp), len(op.carried))


def _carry_less(op: hlir.LoopOp) -> bool:
    arguments, nexts = op.body.block.args[: len(op.carried)], list(op.yielded)
    outside: dict[SSAValue, SSAValue] = dict(zip(op.body.block.args[len(arguments) :], op.invariants))
    twins: dict[tuple[SSAValue, SSAValue], int] = {}
    stand_ins: dict[int, SSAValue] = {}
    for at in _changeable(op):
        first = op.carried[at]
        if nexts[at] is arguments[at] or outside.get(nexts[at]) is first:
            stand_ins[at] = read_within(op, first)
            op.results[at].replace_all_uses_with(first)
        elif (twin := twins.setdefault((first, nexts[at]), at)) != at:
            stand_ins[at] = arguments[twin]
            op.results[at].replace_all_uses_with(op.results[twin])
    for at, value in stand_ins.items():
        arguments[at].replace_all_uses_with(value)
    needed = _needed(op)
    kept = [at for at in range(len(arguments)) if arguments[at] in needed]
    if len(kept) < len(arguments):
        _keep(op, kept)
    return len(kept) < len(arguments)


def _needed(op: hlir.LoopOp) -> set[SSAValue]:
    """The values of the body that a result in use, the flag or an op with effects depends on."""
    *body, _ = op.body.block.ops
    nexts = dict[SSAValue, SSAValue](zip(op.body.block.args, op.yielded))
    waiting: list[SSAValue] = [a for a, result in zip(op.body.block.args, op.results) if result.uses]
    waiting += op.body.block.args[: isinstance(op, hlir.WhileOp)]
    waiting += (value for inner in body if not would_be_trivially_dead(inner) for value in inner.operands)
    needed: set[SSAValue] = set()
    while waiting:
        if (value := waiting.pop()) not in needed:
            needed.add(value)
            waiting += value.owner.operands if isinstance(value.owner, Operation) else ()
            waiting += [nexts[value]] if value in nexts else ()
    return needed


def _keep(op: hlir.LoopOp, kept: list[int]) -> None:
    sides = op.carried, op.body.block.args, op.yielded
    new = recarried(op, *([side[at] for at in kept] for side in sides))
    for inner in reversed(list(new.body.block.ops)):
        if is_trivially_dead(inner):
            new.body.block.erase_op(inner)
    results = dict(zip(kept, new.results))
    Rewriter(op).replace(op, [], [results.get(at) for at in range(len(op.results))])


def _peel(op: hlir.LoopOp) -> bool:
    """After the first iteration, the rest starts with values that `_carry_less` can tell are the same."""
    invariants = dict[SSAValue, SSAValue](zip(op.body.block.args[len(op.carried) :], op.invariants))
    nexts = list(op.yielded)
    repeats = [at for at in _changeable(op) if nexts[at] in invariants or nexts.index(nexts[at]) != at]
    if all(estimate(hlir.type_of(nexts[at]).bytes) < _WORTH_PEELING for at in repeats) or _is_peeled(op):
        return False
    if any(isinstance(inner, hlir.FusionOp) for inner in ops_within(op.body.block)):
        return False
    rewriter = Rewriter(op)
    once, ran = _first_iteration(op, rewriter)
    firsts = list(once)
    for at in repeats:
        firsts[at] = invariants.get(nexts[at], once[nexts.index(nexts[at])])
    op.operands = [*firsts, *op.invariants]
    if isinstance(op, hlir.ForOp):
        _substitute(op, Expr.of(op.variable.data) + 1)
        op.count = ExprAttr(op.count.data - 1)
    # With no iteration at all, a value that now starts as another must end as it began.
    assert op.next_op is not None
    b = Builder(Rewriter(op.next_op).insert)
    for at in repeats:
        result = op.results[at]
        uses = list(result.uses)
        chosen = b.emit(hlir.SelectOp(b.broadcast(ran, hlir.type_of(result).shape), result, once[at]))
        for use in uses:
            use.operation.operands[use.index] = chosen
    return True


def _is_peeled(op: hlir.LoopOp) -> bool:
    """Whether it is plain that it has one iteration at most."""
    if isinstance(op, hlir.ForOp):
        return Ranges().holds(1 - op.count.data)
    return splat_of(op.yielded[0]) is not None


def _first_iteration(op: hlir.LoopOp, rewriter: Rewriter) -> tuple[Sequence[SSAValue], SSAValue]:
    """The carried values after a copy of the loop that stops there, and whether that ran."""
    once, b = rewriter.insert(op.clone()), Builder(rewriter.insert)
    if isinstance(once, hlir.ForOp):
        once.count = ExprAttr(minimum(count := once.count.data, 1))
        return once.results, b.apply(hlir.GreaterOp, b.emit(hlir.ExtentOp(count)), 0)
    block = once.body.block
    assert block.last_op is not None
    stop = Builder(Rewriter(block.last_op).insert).constant(False, DType.bool, ())
    arguments = [None, *block.args[: len(once.carried)]]
    stopping = recarried(once, [op.carried[0], *op.carried], arguments, [stop, *once.yielded])
    Rewriter(once).erase(once)
    return stopping.results[1:], op.carried[0]
