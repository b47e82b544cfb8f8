"""The functions that call a function of the user's on each row or element. It is traced once, for all."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.batching import batched, without_effects
from cinn_xdsl.frontends.tracer.context import builder, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import OUTSIDE, SHAPE_ONLY, adopted, call, expect_default, implements
from cinn_xdsl.frontends.tracer.functions.pieces import constant_of, operand, python_number
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes, is_sequence

SHAPE_ONLY.add(np.vectorize)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    b, a = builder(), as_array(arr)
    moved = b.moveaxis(a.value, axis := normal_axis(axis, a.ndim), -1)
    *others, length = shape_of(moved)
    b.require([n - 1 for n in others], "np.apply_along_axis needs at least one row")

    def on_row(row: SSAValue) -> list[SSAValue]:
        given = Array(row, owner="a row of np.apply_along_axis")
        with without_effects("np.apply_along_axis", func1d):
            return [as_array(func1d(given, *args, **kwargs)).value]

    (results,) = batched("np.apply_along_axis", on_row, [b.reshape(moved, [product(others), length])])
    added = shape_of(results)[1:]
    stacked, places = b.reshape(results, [*others, *added]), range(axis, axis + len(added))
    return Array(b.moveaxis(stacked, range(len(others), len(others) + len(added)), places))


@implements(np.apply_over_axes)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    a = operand(a)
    for axis in (normal_axis(each, a.ndim) for each in as_axes(axes if is_sequence(axes) else [axes])):
        result = func(a, axis)
        if a.ndim - result.ndim not in (0, 1):
            raise CinnValueError("the function of np.apply_over_axes may drop only its own axis")
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a


@implements(np.vectorize)
def vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    doc: Any = None,
    excluded: Any = None,
    cache: Any = False,
    signature: Any = None,
) -> Callable[..., Any]:
    if pyfunc is None:
        return partial(vectorize, otypes=otypes, excluded=excluded, signature=signature)
    return partial(_vectorized, np.vectorize(pyfunc, otypes, "", excluded, signature=signature))


def _vectorized(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    b, given = current().locate(), dict[Any, Any](enumerate(args)) | kwargs
    arrays = {key: as_array(value) for key, value in given.items() if key not in real.excluded}

    def called(function: Callable[..., Any], items: Any) -> Any:
        each = given | dict(zip(arrays, items))
        return function(*map(each.get, range(len(args))), **{key: each[key] for key in kwargs})

    constants = list(map(constant_of, arrays.values()))
    if all(constant is not None for constant in constants):
        return adopted(called(real, constants))
    expect_default("signature", real.signature, None)
    shape = b.broadcast_shapes(*(array.type.shape for array in arrays.values()))
    if real.otypes is None:
        b.require([n - 1 for n in shape], "np.vectorize needs `otypes` for an empty array")

    def results_for(items: Any) -> list[Any]:
        with without_effects("np.vectorize", real.pyfunc):
            results = called(real.pyfunc, items)
        arrays = [
            operand(call(np.asarray, x)) for x in (results if isinstance(results, tuple) else [results])
        ]
        if any(array.ndim for array in arrays):
            raise refusal("the function of np.vectorize must give numbers, and not arrays", OUTSIDE)
        return arrays

    def on_elements(*items: SSAValue) -> list[SSAValue]:
        """NumPy finds the dtypes by a call on its own scalars, but computes on Python's numbers."""
        dtypes = real.otypes or [each.dtype for each in results_for([Array(x, scalar=True) for x in items])]
        numbers = [python_number(item, "an element") for item in items]
        return [operand(result, dtype).value for result, dtype in zip(results_for(numbers), dtypes)]

    flat = [b.ravel(b.broadcast(array.value, shape)) for array in arrays.values()]
    results = [Array(b.reshape(value, shape)) for value in batched("np.vectorize", on_elements, flat)]
    return results[0] if len(results) == 1 else tuple(results)
