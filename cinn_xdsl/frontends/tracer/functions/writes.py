"""The functions that write to an array that they are given, and the `out` of all but the ufuncs."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import minimum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import Route, call, implements, name_of, version_of
from cinn_xdsl.frontends.tracer.functions.indexing import assigned, fitted
from cinn_xdsl.frontends.tracer.operands import as_array, as_mask, as_operand, as_value, probe


def with_out(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make the call without `out`, and write its result there."""
    ours = version_of(function)
    at, takes_dtype = _place_of_out(ours if ours and _place_of_out(ours)[0] else function)
    out = args[at] if at is not None and at < len(args) else kwargs.get("out")
    is_ufunc = isinstance(function, np.ufunc) or function is np.ndarray.__pow__
    if out is None or (ours is not None and (is_ufunc or function.__name__ == "outer")):
        return route(function, args, kwargs)
    args = tuple(None if position == at else value for position, value in enumerate(args))
    args, kwargs = args[:-1] if at == len(args) - 1 else args, {k: v for k, v in kwargs.items() if k != "out"}
    outs = [None if each is None else _destination(each) for each in (out if type(out) is tuple else [out])]
    result = route(function, args, kwargs)
    if len(outs) > 1:
        return tuple(each if to is None else _delivered(function, each, to) for each, to in zip(result, outs))
    if outs[0] is None:
        return result
    is_open = takes_dtype and at is not None and kwargs.get("dtype") is None and not is_ufunc
    if is_open and outs[0].dtype != result.dtype and (len(args) < at or args[at - 1] is None):
        # NumPy then computes in a dtype that holds the output's too.
        wide = np.result_type(result.dtype, outs[0].dtype)
        if function.__name__ in ("sum", "prod", "cumsum", "cumprod", "mean", "reduce", "accumulate"):
            result = route(function, *_with_dtype(args, kwargs, at - 1, wide))
    return _delivered(function, result, outs[0])


def _with_dtype(args: Any, kwargs: Any, at: int, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if at < len(args):
        return (*args[:at], dtype, *args[at + 1 :]), kwargs
    return args, kwargs | {"dtype": dtype}


@cache
def _place_of_out(function: Callable[..., Any]) -> tuple[int | None, bool]:
    """Its position, if it has one, and whether `dtype` comes just before it."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None, False
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (at := names.index("out"), names[at - 1] == "dtype") if "out" in names else (None, False)


def _destination(given: Any) -> Array:
    if not isinstance(given, np.ndarray):
        raise CinnTypeError(f"can only write to an array, not to a {given.__class__.__name__}")
    array = as_array(given)
    array.expect_writable()
    return array


def _delivered(function: Callable[..., Any], result: Any, out: Array) -> Array:
    b, result = builder(), as_array(result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        message = f"{name_of(function)} gives {result.dtype}, and its `out` of {out.dtype} is not supported"
        raise refusal(message, "assign the result instead: `out[...] = result`", CinnTypeError)
    value, shape = as_value(result, out.type.dtype), out.type.shape
    message = f"the result has the shape {describe(shape_of(value))}, but `out` has {describe(shape)}"
    stretches = isinstance(function, np.ufunc) or function.__name__ == "clip"
    out.write(b.broadcast(value, shape) if stretches else b.conform(value, shape, message))
    return out


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst, src, mask = _destination(dst), as_operand(src), as_mask(where)
    np.copyto(probe(dst), probe(src), casting=casting)
    value = fitted(as_value(src, dst.type.dtype), dst.type.shape)
    dst.write(value if mask is None else builder().select(fitted(mask, dst.type.shape), value, dst.value))


@implements(np.ndarray.fill)
def fill(a: Array, value: Any) -> None:
    if (given := assigned(value, a.dtype)).ndim:
        raise CinnValueError(f"cannot fill an array with one of shape {describe(given.type.shape)}")
    a[...] = given


def _raveled(a: Array) -> Array:
    """A view whatever the strides, which only `a.flat` can be."""
    return a.viewed(lambda value: builder().ravel(value))


def _repeated(values: Any, dtype: np.dtype[Any], turns: SSAValue) -> SSAValue | None:
    """The values that these turns get, if they start again when they run out. `None` if there are none."""
    b = builder()
    flat = b.ravel(assigned(values, dtype).value)
    if (count := shape_of(flat)[0]) == 0:
        return None
    if count == 1:
        return b.broadcast(b.reshape(flat, ()), shape_of(turns))
    if isinstance(turns.owner, hlir.IotaOp) and shape_of(turns) == (count,):
        return flat
    return b.take(flat, b.apply(hlir.ModOp, turns, b.extent(count)), 0)


@implements(np.put, np.ndarray.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    b, flat = builder(), _raveled(_destination(a))
    index = as_array(ind, None if isinstance(ind, Array | np.ndarray) else int).flatten()
    if mode != "raise":
        index = call(np.take, Array(b.iota(flat.type.size)), index, mode=mode)
    elif index.dtype.kind == "f":
        raise CinnTypeError(f"np.put needs indices that are integers, not {index.dtype}")
    if (values := _repeated(v, flat.dtype, b.iota(index.type.size))) is not None:
        flat[index.astype(np.int64)] = Array(values)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    b, a, index = builder(), _destination(arr), as_array(indices)
    if axis is None:
        a, axis = _raveled(a), 0
    if index.dtype.kind not in "iu":
        raise CinnIndexError(f"np.put_along_axis needs indices that are integers, not {index.dtype}")
    if index.ndim != a.ndim:
        raise CinnValueError(f"the indices need the array's {a.ndim} axes, but have {index.ndim}")
    axis = normal_axis(operator.index(axis), a.ndim)
    if all(n in (1, m) for at, (n, m) in enumerate(zip(index.type.shape, a.type.shape)) if at != axis):
        shape = tuple(index.type.shape[at] if at == axis else n for at, n in enumerate(a.type.shape))
        a.write(b.scatter(a.value, index.value, fitted(assigned(values, a.dtype).value, shape), axis))
        return
    places = [Array(b.expand_dims(b.iota(n), range(1, a.ndim - at))) for at, n in enumerate(a.type.shape)]
    a[(*places[:axis], index, *places[axis + 1 :])] = values


def _define_masked_write(function: Callable[..., Any], *, in_turn: bool) -> None:
    @implements(function)
    def write(a: Any, /, mask: Any, values: Any = None, *, vals: Any = None) -> None:
        b, flat = builder(), _raveled(_destination(a))
        given, chosen = values if vals is None else vals, b.ravel(as_value(as_array(mask), DType.bool))
        chosen = b.conform(chosen, flat.type.shape, "the mask and the array must have the same size")
        if isinstance(given, np.ndarray):
            np.empty(0, given.dtype).astype(flat.dtype, casting="safe")
        turns = b.iota(flat.type.size)
        if in_turn:
            turns = b.scan(hlir.SumOp, b.cast(chosen, DType.i64), 0, exclusive=True)
        if (spread := _repeated(given, flat.dtype, turns)) is not None:
            flat.write(b.select(chosen, spread, flat.value))
        elif in_turn:
            flat.write(b.check(flat.value, b.apply(hlir.NotOp, chosen), "there are no values to place"))


_define_masked_write(np.putmask, in_turn=False)
_define_masked_write(np.place, in_turn=True)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    b, a = builder(), _destination(a)
    if a.ndim < 2:
        raise CinnValueError("np.fill_diagonal needs an array of at least two dimensions")
    shape = a.type.shape
    for extent in shape[1:] if a.ndim > 2 else ():
        b.agree(shape[0], extent, f"the axes of the shape {describe(shape)} must all be equal")
    if wrap:
        Flat(a)[:: int(a.shape[1]) + 1] = val
        return
    count = b.ranges.simplify(minimum(*shape))
    if (values := _repeated(val, a.dtype, b.iota(count))) is None:
        return
    if assigned(val, a.dtype).type.size != 1:
        a[(Array(b.iota(count)),) * a.ndim] = Array(values)
        return
    # As a choice between two values, it fuses with what makes the array and what reads it.
    first, *others = (Array(b.expand_dims(b.iota(n), range(1, a.ndim - at))) for at, n in enumerate(shape))
    on_diagonal = first == others[0]
    for other in others[1:]:
        on_diagonal = on_diagonal & (first == other)
    a.write(b.select(on_diagonal.value, b.reshape(assigned(val, a.dtype).value, ()), a.value))


@implements(np.flatiter)
class Flat:
    """`a.flat`."""

    def __init__(self, array: Array) -> None:
        self._flat = _raveled(array)

    def __len__(self) -> int:
        return len(self._flat)

    def __iter__(self) -> Iterator[Array]:
        return iter(self._flat)

    def __getitem__(self, key: Any) -> Any:
        return self._flat[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        if not isinstance(target := self._flat[key], Array) or not target.ndim:
            self._flat[key] = values
        elif (spread := _repeated(values, target.dtype, builder().iota(target.type.size))) is not None:
            self._flat[key] = Array(builder().reshape(spread, target.type.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._flat.__array__(dtype)
