"""The loops of a host function. Their variables are symbols of the kernels that they launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from xdsl.ir import Operation

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ZERO, Call, Expr, apply, maximum, minimum
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.hlir.loops import counts_around

HostLoop: TypeAlias = loop.ForOp | loop.WhileOp
_Interval = tuple[Expr, Expr]


def nest_around(op: Operation) -> list[HostLoop]:
    """Outermost first."""
    found: list[HostLoop] = []
    around = op.parent_op()
    while isinstance(around, HostLoop | loop.BucketsOp):
        if isinstance(around, HostLoop):
            found.insert(0, around)
        around = around.parent_op()
    return found


def loops_around(op: Operation) -> list[loop.ForOp]:
    """Those of `nest_around` that have a variable."""
    return [around for around in nest_around(op) if isinstance(around, loop.ForOp)]


def variables_around(op: Operation) -> list[str]:
    """At the sched stage or the loop stage."""
    return [*counts_around(op), *(around.variable.data for around in loops_around(op))]


def outermost(op: Operation) -> Operation:
    """The op of the function's own body that `op` is, or is within."""
    while isinstance(around := op.parent_op(), HostLoop | loop.BucketsOp):
        op = around
    return op


def heading_of(op: HostLoop) -> str:
    return (
        f"for {op.variable.data} in {op.start.data} to {op.stop.data}"
        if isinstance(op, loop.ForOp)
        else "while"
    )


def largest(value: Expr, loops: Sequence[loop.ForOp]) -> Expr:
    """An expression without the variables of this nest, which `value` exceeds in no iteration of it."""
    variables: dict[str, _Interval] = {}
    for each in loops:
        start, stop = interval(each.start.data, variables), interval(each.stop.data, variables)
        variables[each.variable.data] = start[0], stop[1] - 1
    return interval(value, variables)[1]


def interval(value: Expr, variables: Mapping[str, _Interval]) -> _Interval:
    """Bounds on `value`, from inclusive bounds on some of its variables."""
    if value.symbols.isdisjoint(variables):
        return value, value
    low = high = ZERO
    for atoms, coefficient in value.terms:
        ends = [_atom_interval(atom, variables) for atom in atoms]
        least, most = ends.pop() if ends else (Expr.of(1), Expr.of(1))
        for factors in ends:
            corners = [end * factor for end in (least, most) for factor in factors]
            least, most = minimum(*corners), maximum(*corners)
        if coefficient < 0:
            least, most = most, least
        low, high = low + least * coefficient, high + most * coefficient
    return low, high


def _atom_interval(atom: str, variables: Mapping[str, _Interval]) -> _Interval:
    whole = Expr({(atom,): 1})
    if not isinstance(atom, Call) or whole.symbols.isdisjoint(variables):
        return variables.get(atom, (whole, whole))
    lows, highs = zip(*(interval(argument, variables) for argument in atom.args))
    if atom.kind == "mod":
        most = maximum(highs[1] - 1, 0)
        return ZERO, minimum(most, highs[0]) if Ranges().holds(lows[0]) else most
    if atom.kind == "floordiv" and atom.args[1].const is None:
        return minimum(lows[0], 0), maximum(highs[0], 0)
    return apply(atom.kind, lows), apply(atom.kind, highs)
