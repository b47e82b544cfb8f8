"""How NumPy lays out a new array. It mostly follows the operands, so `x.T + 1` is in Fortran's order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.dispatch import Route, stand_ins
from cinn_xdsl.frontends.tracer.memory import SERIALS
from cinn_xdsl.frontends.tracer.strides import Layout

# By name, which serves a function and a method alike. The order of any other result is unknown.
_IN_C_ORDER = {
    *("zeros", "ones", "empty", "full", "eye", "identity", "tri", "indices", "meshgrid"),
    *("take", "repeat", "dot", "argsort", "argmin", "argmax", "ascontiguousarray"),
}
_LIKE_THE_FIRST = {"array", "asarray", "asanyarray", "copy", "astype", "sort", "roll"}
_LIKE_THE_FIRST |= {f"{fill}_like" for fill in ("zeros", "ones", "empty", "full")}
_LIKE_ALL = {"where", "clip", "__pow__", "diff", "cumsum", "cumprod", "accumulate"}
_IN_C_ORDER_IF_ALL_ARE = {
    *("sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "reduce", "round", "outer", "matmul"),
    *("concatenate", "stack", "hstack", "vstack", "pad", "tile", "triu", "tril"),
}
_ORDERS = ("C", "F", "A", "K")
_SETTING_THEIR_OWN = {"__getitem__", "reshape", "ravel"}


def with_orders(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    start, result = next(SERIALS), route(function, args, kwargs)
    for array in result if type(result) in (tuple, list) else (result,):
        is_new = type(array) is Array and array.ndim > 1 and array.memory.serial > start
        if is_new and (name := getattr(function, "__name__", "")) not in _SETTING_THEIR_OWN:
            array.lay_out(_layout(array, function, name, args, kwargs))
    return result


def _layout(result: Array, function: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Layout:
    named = [each for each in (*args, kwargs.get("order")) if type(each) is str and each.upper() in _ORDERS]
    is_c = name in _IN_C_ORDER or function is np.ndarray.copy
    letter = named[0].upper() if named else "F" if function is np.asfortranarray else "C" if is_c else "K"
    if letter in "CF" or sum(extent != 1 for extent in result.type.shape) < 2:
        return Layout(strides.dense(result.type.shape, range(result.ndim)[:: -1 if letter == "F" else 1]))
    operands = [each for each in stand_ins((args, kwargs)) if type(each) is Array and each.ndim > 1]
    if name in _LIKE_THE_FIRST:
        # A list of arrays, or another shape, gives C's order.
        operands = operands[:1] if operands and args and operands[0] is args[0] else []
    is_elementwise = name in _LIKE_ALL or (isinstance(function, np.ufunc) and function.signature is None)
    is_listed = is_elementwise or name in _LIKE_THE_FIRST or name in _IN_C_ORDER_IF_ALL_ARE
    if not is_listed or any(type(each) is np.ndarray and not each.flags.c_contiguous for each in args):
        return strides.UNKNOWN
    sizes = [_sizes(operand) for operand in operands]
    known = [each for each in sizes if each is not None]
    order: Sequence[int] | None = None
    if len(known) < len(sizes) or letter == "A":
        return strides.UNKNOWN
    if all(_descends(each, operand, is_elementwise) for each, operand in zip(known, operands)):
        order = range(result.ndim)
    elif is_elementwise and all(operand.ndim <= result.ndim for operand in operands):
        order = _iteration_order([[0] * (result.ndim - len(each)) + each for each in known])
    elif name in _LIKE_THE_FIRST and operands[0].ndim == result.ndim:
        order = sorted(range(result.ndim), key=lambda axis: -known[0][axis])
    if order is None:
        return strides.UNKNOWN
    inputs = frozenset().union(*(operand.layout.inputs for operand in operands))
    return Layout(strides.dense(result.type.shape, order), inputs)


def _sizes(array: Array) -> list[int] | None:
    steps = array.layout.strides
    return None if steps is None else strides.magnitudes(steps, array.type.shape)


def _descends(sizes: Sequence[int], array: Array, ignore_broadcasts: bool) -> bool:
    kept = [size for size, n in zip(sizes, array.type.shape) if size or not (ignore_broadcasts or n == 1)]
    return kept == sorted(kept, reverse=True)


def is_in_c_order(array: Array) -> bool:
    """Whether its strides fall from the first axis to the last. There may be gaps."""
    return array.ndim < 2 or ((sizes := _sizes(array)) is not None and _descends(sizes, array, False))


def _iteration_order(operands: Sequence[Sequence[int]]) -> list[int]:
    """From the slowest axis. One axis moves inside another only if all operands that span both agree."""
    inner_first: list[int] = []
    for axis in reversed(range(len(operands[0]))):
        place = len(inner_first)
        for at, other in reversed(list(enumerate(inner_first))):
            if votes := [sizes[axis] < sizes[other] for sizes in operands if sizes[axis] and sizes[other]]:
                if not all(votes):
                    break
                place = at
        inner_first.insert(place, axis)
    return inner_first[::-1]
