"""Computes, during a trace, the values that are the same in every call. It visits each op once."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of
from cinn_xdsl.frontends.walking import behind, bottom_up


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
        return bottom_up(value, self._needs, self._needs_of, _is_given)

    def symbols(self, value: SSAValue) -> set[str]:
        ops = (each.owner for each, _ in behind(value, self._elements, _is_given))
        return {symbol for op in ops if isinstance(op, Operation) for symbol in symbols_of(op)}

    def elements(self, value: SSAValue, of_input: Callable[[SSAValue], NDArray[Any]]) -> NDArray[Any]:
        """Of a value that needs no array and no symbol."""

        def compute(each: SSAValue, operands: list[NDArray[Any]]) -> NDArray[Any]:
            return op.reference(operands, {}) if isinstance(op := each.owner, hlir.PureOp) else of_input(each)

        with np.errstate(all="ignore"):
            return bottom_up(value, self._elements, compute, _is_given)

    def _needs_of(self, value: SSAValue, operands: list[Needs]) -> Needs:
        if not isinstance(op := value.owner, Operation):
            return Needs.GUARDS if self._can_fix(value) else Needs.ARRAYS
        if not isinstance(op, hlir.PureOp):
            return Needs.ARRAYS
        found = max(operands, default=Needs.NOTHING)
        if found is not Needs.ARRAYS and (symbols := symbols_of(op)):
            return Needs.GUARDS if all(map(self._can_fix, symbols)) else Needs.ARRAYS
        return found


def _is_given(value: SSAValue) -> bool:
    return not isinstance(value.owner, hlir.PureOp)
