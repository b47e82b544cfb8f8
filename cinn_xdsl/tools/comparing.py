"""Compares two results of one program, for `cinn-run --check` and for the tests of a pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.attributes import ArrayType
from cinn_xdsl.dialects.contents import defined_values

# Wide enough for reordered sums and a few math functions in a row, each within 4 ulp.
_TOLERANCES = {DType.bf16: 4e-2, DType.f16: 5e-3, DType.f32: 1e-4, DType.f64: 1e-11}


@dataclass(frozen=True)
class Difference:
    """How many elements differ, and the first of them."""

    count: int
    index: list[int]
    actual: Any
    expected: Any


def tolerance_for(module: ModuleOp) -> float:
    """That of the narrowest float in the program, since its rounding reaches the wider ones."""
    types = (value.type for op in module.walk() for value in defined_values(op))
    dtypes = {type.dtype for type in types if isinstance(type, ArrayType)}
    dtypes.update(loop.dtype_of(op.result) for op in module.walk() if isinstance(op, loop.CastOp))
    return max((_TOLERANCES.get(dtype, 0.0) for dtype in dtypes), default=0.0)


def difference(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> Difference | None:
    """Floats may be off by `tolerance` times their own size plus the typical one."""
    if not (wrong := differing(actual, expected, tolerance)).any():
        return None
    index = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    return Difference(int(wrong.sum()), list(index), actual[index], expected[index])


def differing(actual: NDArray[Any], expected: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    if DType.of(expected.dtype).kind != "f":
        return np.asarray(actual != expected)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.abs(expected[np.isfinite(expected)])
    # Where terms cancel, the error is in proportion to the terms, which the other elements hint at.
    typical = float((finite / finite.size).sum())
    return np.asarray(~np.isclose(actual, expected, tolerance, tolerance * typical, equal_nan=True))
