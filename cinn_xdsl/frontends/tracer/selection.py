"""The stand-in for `x[mask]`, or for `x[:i]`, whose length depends on data.

It keeps every element, and the mask beside them. `functions/masks.py` has what can be done with that.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import replaced
from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, current, refusal
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.protocols import ArrayLike


class Selection(ArrayLike):
    """Its axis `axis` stands for as many axes of `full` as the mask has."""

    __slots__ = ("_positions", "axis", "full", "gathered", "mask")
    is_scalar = False

    def __init__(self, full: Array, mask: SSAValue, axis: int = 0, along: int | None = None) -> None:
        self.full, self.mask, self.axis = full, mask, axis
        self._positions = None if along is None else (along, full.value)
        self.gathered: Array | None = None
        """Once something has needed just the selected elements, it stands for these."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    @property
    def position_along(self) -> int | None:
        """For a result of `np.nonzero` that has not been changed: the mask's axis along which it counts."""
        return self._positions[0] if self._positions and self._positions[1] is self.full.value else None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.full.dtype

    @property
    def ndim(self) -> int:
        return self.full.ndim - len(shape_of(self.mask)) + 1

    @property
    def length(self) -> Any:
        return self.shape[0]

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.gathered is not None:
            return self.gathered.shape
        whole, b = self.full.shape, current().locate()
        count = Number.of_data(
            int, b.reduce(hlir.SumOp, b.cast(self.mask, DType.i64)), "the length of x[mask]"
        )
        return (*whole[: self.axis], count, *whole[self.axis + len(shape_of(self.mask)) :])

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<traced selection from {self.full.type.brief}>"

    def __str__(self) -> str:
        return str(self.gather())

    def flat_view(self) -> Array:
        """All the elements, with one axis for those of the mask."""
        b, shape, end = builder(), self.full.type.shape, self.axis + len(shape_of(self.mask))
        merged = (*shape[: self.axis], product(shape[self.axis : end]), *shape[end:])
        return self.full.viewed(lambda value: b.reshape(value, merged))

    def flat_mask(self) -> Array:
        """It broadcasts against `flat_view`."""
        b = builder()
        return Array(b.expand_dims(b.ravel(self.mask), range(1, self.ndim - self.axis)))

    def of_flat(self, flat: Array, axis: int) -> Selection:
        """The same selection from an array whose `axis` is like that of `flat_view`."""
        b, shape = builder(), replaced(flat.type.shape, axis, *shape_of(self.mask))
        return Selection(flat.viewed(lambda value: b.reshape(value, shape)), self.mask, axis)

    def gather(self) -> Array:
        """Just the selected elements, which only a mask that is the same in every call can give."""
        if self.gathered is None:
            if (mask := current().evaluate(self.mask)) is None:
                error = refusal(
                    "the length of x[mask] depends on the mask's values, as that of x[:i] does on i, so it "
                    "can only be combined with selections by the same mask, reduced, or assigned back",
                    "use np.where(mask, x, fill), which keeps the shape, or select outside the function",
                )
                if isinstance(made := self.mask.owner, Operation) and not current().is_running:
                    error.place = place_of(made)
                raise error
            b = builder()
            taken = b.take(self.flat_view().value, b.constant(np.flatnonzero(mask), DType.i64), self.axis)
            self.gathered = Array(taken)
            self.gathered.lay_out(strides.UNKNOWN)
            self.full.memory.may_be(self.gathered.memory)
            current().after_body.append(lambda: setattr(self, "gathered", None))
        return self.gathered

    def concrete(self) -> Any | None:
        return self.gather().concrete()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.gather().__array__(dtype)

    def __bool__(self) -> bool:
        return bool(self.gather())

    def __iter__(self) -> Any:
        return iter(self.gather())


def same_value(first: SSAValue, second: SSAValue) -> bool:
    """Whether the same ops make both from the same values, as the masks of `y[x > 0] = x[x > 0]`."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        one, other = a.owner, b.owner
        if not isinstance(one, hlir.PureOp) or not isinstance(other, type(one)) or a.type != b.type:
            return False
        if one.properties != other.properties or len(one.operands) != len(other.operands):
            return False
        pending += zip(one.operands, other.operands)
    return True
