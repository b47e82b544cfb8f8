"""Visits the values that another is computed from, with no recursion."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

_T = TypeVar("_T")


def behind(
    root: SSAValue, done: Container[SSAValue], is_leaf: Callable[[SSAValue], bool]
) -> Iterator[tuple[SSAValue, Sequence[SSAValue]]]:
    """It and the values behind it, short of those `done`. Each comes with its operands, and after them."""
    pending: list[tuple[SSAValue, Sequence[SSAValue] | None]] = [(root, None)]
    seen = set()
    while pending:
        value, operands = pending.pop()
        if operands is not None:
            yield value, operands
        elif value not in done and value not in seen:
            seen.add(value)
            op = value.owner
            operands = tuple(op.operands) if isinstance(op, Operation) and not is_leaf(value) else ()
            pending += [(value, operands), *((operand, None) for operand in operands)]


def bottom_up(
    root: SSAValue,
    results: dict[SSAValue, _T],
    compute: Callable[[SSAValue, list[_T]], _T],
    is_leaf: Callable[[SSAValue], bool],
) -> _T:
    """`compute` on each value behind `root` that is not in `results`, and on the results for its operands."""
    for value, operands in behind(root, results, is_leaf):
        results[value] = compute(value, [results[operand] for operand in operands])
    return results[root]
