"""Computes, during a trace, the values that are the same in every call. It visits each op once."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of


class Needs(IntEnum):
    NOTHING = 0
    GUARDS = 1
    """Scalar arguments or symbols, which a guard can keep fixed."""
    ARRAYS = 2


class Evaluation:
    """`can_fix` says of an input or a symbol whether a guard can keep it fixed."""

    def __init__(self, can_fix: Callable[[SSAValue | str], bool]) -> None:
        self._can_fix = can_fix
        self._needs: dict[SSAValue, Needs] = {}
        self._elements: dict[SSAValue, NDArray[Any]] = {}

    def needs(self, value: SSAValue) -> Needs:
        for each in _behind(value, self._needs):
            op = each.owner
            if not isinstance(op, Operation):
                found = Needs.GUARDS if self._can_fix(each) else Needs.ARRAYS
            elif not isinstance(op, hlir.PureOp):
                found = Needs.ARRAYS
            else:
                found = max((self._needs[operand] for operand in op.operands), default=Needs.NOTHING)
                if found is not Needs.ARRAYS and (symbols := symbols_of(op)):
                    found = Needs.GUARDS if all(map(self._can_fix, symbols)) else Needs.ARRAYS
            self._needs[each] = found
        return self._needs[value]

    def symbols(self, value: SSAValue) -> set[str]:
        ops = (each.owner for each in _behind(value, self._elements))
        return {symbol for op in ops if isinstance(op, Operation) for symbol in symbols_of(op)}

    def elements(self, value: SSAValue, of_input: Callable[[SSAValue], NDArray[Any]]) -> NDArray[Any]:
        """Of a value that needs no array and no symbol."""
        known = self._elements
        with np.errstate(all="ignore"):
            for each in _behind(value, known):
                if isinstance(op := each.owner, hlir.PureOp):
                    known[each] = op.reference([known[operand] for operand in op.operands], {})
                else:
                    known[each] = of_input(each)
        return known[value]


def _behind(value: SSAValue, done: Container[SSAValue]) -> Iterator[SSAValue]:
    """It and the values that it is computed from, each after its own operands, short of those `done`."""
    pending, seen = [(value, False)], set()
    while pending:
        each, is_ready = pending.pop()
        if is_ready:
            yield each
        elif each not in done and each not in seen:
            seen.add(each)
            pending.append((each, True))
            if isinstance(each.owner, hlir.PureOp):
                pending += ((operand, False) for operand in each.owner.operands)
