"""The methods of the ufuncs that have no compiled `reduce` or `accumulate`, and every `reduceat`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinn_xdsl.frontends.builder.axes import normal_axis, replaced
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.functions.foreign import Data, run_in_numpy
from cinn_xdsl.frontends.tracer.functions.foreign_functions import reduced
from cinn_xdsl.frontends.tracer.library_names import public_name
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes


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
    options = {"axis": axis, "dtype": dtype, "keepdims": bool(keepdims)}
    options |= {} if initial is None else {"initial": Data(initial)}
    options |= {} if where is True else {"where": Data(where)}
    shape = a.type.shape
    name = f"{public_name(ufunc)}.reduce"
    return run_in_numpy(name, [Data(a)], options, lambda: [shape and reduced(shape, axis, keepdims)])


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: None = None) -> Any:
    expect_default("out", out, None)
    a, options = as_array(array), {"axis": axis, "dtype": dtype}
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
