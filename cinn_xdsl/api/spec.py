"""The type of an argument or a result."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr


class _Formula(str):
    """An extent that the compiler derived from the symbols, such as `n * 2`."""


@dataclass(frozen=True, init=False, repr=False)
class Spec:
    """A shape and a dtype. A string in the shape is a symbol: an extent that each call may choose."""

    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[int | str] | int | str, dtype: Any) -> None:
        extents = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
        object.__setattr__(self, "shape", tuple(map(_checked_extent, extents)))
        object.__setattr__(self, "dtype", DType.of(dtype).numpy)

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype})"


def spec_of(shape: Iterable[Expr], dtype: DType) -> Spec:
    """The spec of a compiled input or output, whose extents may be expressions."""
    return Spec(((e.symbol or _Formula(e)) if e.const is None else e.const for e in shape), dtype)


def _checked_extent(extent: object) -> int | str:
    if isinstance(extent, str):
        if not isinstance(extent, _Formula) and not (extent.isascii() and extent.isidentifier()):
            raise CinnValueError(
                f"a symbolic extent must be an ASCII identifier, such as 'n', not {extent!r}"
            )
        return extent
    if isinstance(extent, bool) or not isinstance(extent, Integral):
        raise CinnTypeError(f"an extent must be an integer or the name of a symbol, not {extent!r}")
    if not 0 <= int(extent) < 2**63:
        raise CinnValueError(
            f"an extent must be from 0 to 2**63 - 1, not {extent}",
            hint="to leave it open, give it a name, such as 'n'",
        )
    return int(extent)
