"""What the ops that compute tensors have in common."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray
from xdsl.irdl import traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.dialects.hlir.types import TensorType, type_of
from cinn_xdsl.dialects.operation import Op

Array: TypeAlias = NDArray[Any]
Symbols: TypeAlias = Mapping[str, int]


def around(array: Array, axis: int) -> Array:
    """With one axis before that one, and one after. NumPy cannot sort or index an array of every rank."""
    shape = array.shape
    return array.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


class UnfusedOp(Op, ABC):
    """An op that becomes kernels of its own, or holds some, and never joins a fusion."""

    @property
    def description(self) -> str:
        """What `explain()` calls it."""
        return self.name


class PureOp(Op, ABC):
    """A pure op with one tensor as its result."""

    traits = traits_def(Pure())

    @property
    def type(self) -> TensorType:
        return type_of(self.results[0])

    @abstractmethod
    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        """The op's meaning, in NumPy. The result may be a view of an operand."""

    def concrete_shape(self, symbols: Symbols) -> tuple[int, ...]:
        return tuple(extent.evaluate(symbols) for extent in self.type.shape)

    def expect_result(self, expected: TensorType) -> None:
        if self.type != expected:
            raise VerifyException(f"{self.name} gives {expected.brief} here, not {self.type.brief}")

    def expect_axes(self, axes: Sequence[int], of: TensorType) -> None:
        if len(set(axes)) != len(axes) or not all(0 <= axis < of.rank for axis in axes):
            note = "; axes count from 0, and are never negative" if min(axes) < 0 else ""
            raise VerifyException(
                f"{self.name} needs distinct axes of {of.brief}, but got {list(axes)}{note}"
            )


class TensorOp(PureOp, ABC):
    """A pure op that may be part of a fusion."""
