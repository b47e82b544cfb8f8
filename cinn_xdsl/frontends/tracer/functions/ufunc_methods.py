"""`reduce` and `accumulate` for the ufuncs that have no op for them, and every `reduceat`.

Along a short axis they are the ufunc's own calls, in NumPy's order. An associative ufunc folds a long one in
halves. NumPy runs the rest.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from cinn_xdsl.frontends.builder.axes import normal_axes, normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS, expect_default, implements
from cinn_xdsl.frontends.tracer.functions.foreign import Data, run_in_numpy
from cinn_xdsl.frontends.tracer.functions.foreign_functions import reduced
from cinn_xdsl.frontends.tracer.functions.pieces import operand
from cinn_xdsl.frontends.tracer.functions.special import logsumexp
from cinn_xdsl.frontends.tracer.library_names import public_name
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes

_SHORT_AXIS = 8
_ASSOCIATIVE = np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.gcd, np.hypot, np.logaddexp2


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    expect_default("out", out, None)
    a, axis = as_array(array), as_axes(axis)
    if initial is None and where is True and (result := _folded(ufunc, a, axis, dtype)) is not None:
        return Array(builder().reshape(result.value, reduced(a.type.shape, axis, keepdims)), scalar=True)
    options = {"axis": axis, "dtype": dtype, "keepdims": bool(keepdims)}
    options |= {} if initial is None else {"initial": Data(initial)}
    options |= {} if where is True else {"where": Data(where)}
    shape = a.type.shape
    name = f"{public_name(ufunc)}.reduce"
    return run_in_numpy(name, [Data(a)], options, lambda: [shape and reduced(shape, axis, keepdims)])


def _loop_type(method: Callable[..., Any], a: Array, **options: Any) -> np.dtype[Any]:
    """NumPy raises if the ufunc cannot take such axes."""
    return np.asarray(method(np.ones((1,) * a.ndim, a.dtype), **options)).dtype


def _folded(ufunc: np.ufunc, a: Array, axis: Any, dtype: Any) -> Any | None:
    if not a.ndim or not _is_compiled(ufunc):
        return None
    b, dtype = builder(), _loop_type(ufunc.reduce, a, axis=axis, dtype=dtype)
    axes = normal_axes(axis, a.ndim)
    moved = b.moveaxis(operand(a, dtype).value, axes, range(len(axes)))
    rows: Any = Array(b.reshape(moved, [length := b.count(a.value, axes), *reduced(a.type.shape, axes)]))
    if ufunc is np.logical_xor:
        return np.count_nonzero(rows, 0) % 2 == 1
    if ufunc is np.logaddexp:
        return logsumexp(rows.astype(rows.type.dtype.accumulator.numpy), 0).astype(dtype)
    if not length.const or (length.const > _SHORT_AXIS and ufunc not in _ASSOCIATIVE):
        return None
    while (size := len(rows)) > _SHORT_AXIS:
        rows = np.concatenate(
            [ufunc(rows[: size // 2], rows[size - size // 2 :]), rows[size // 2 : size - size // 2]]
        )
    # These two drop the sign of a single element.
    return functools.reduce(ufunc, abs(rows) if ufunc in (np.hypot, np.gcd) else rows)


def _is_compiled(ufunc: np.ufunc) -> bool:
    return ufunc in IMPLEMENTATIONS


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: None = None) -> Any:
    expect_default("out", out, None)
    a, options = as_array(array), {"axis": axis, "dtype": dtype}
    rows = operand(a, _loop_type(ufunc.accumulate, a, **options))
    axis = normal_axis(axis or 0, a.ndim)
    if ufunc is np.logical_xor:
        return np.cumsum(rows, axis) % 2 == 1
    if _is_compiled(ufunc) and 0 < (a.type.shape[axis].const or 0) <= _SHORT_AXIS:
        return np.stack(list(itertools.accumulate(np.moveaxis(rows, axis, 0), ufunc)), axis)
    return run_in_numpy(f"{public_name(ufunc)}.accumulate", [Data(a)], options, lambda: [a.type.shape])


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: None = None
) -> Any:
    expect_default("out", out, None)
    a, starts = as_array(array), as_array(indices, None if isinstance(indices, np.ndarray) else int)
    return run_in_numpy(
        f"{public_name(ufunc)}.reduceat",
        [Data(a), Data(starts)],
        {"axis": axis, "dtype": dtype},
        lambda: [replaced(a.type.shape, normal_axis(axis, a.ndim), starts.type.size)],
    )
