"""The functions that write to an array that they are given."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import reduce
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
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import call, implements
from cinn_xdsl.frontends.tracer.functions.indexing import assigned, fitted
from cinn_xdsl.frontends.tracer.functions.outs import destination
from cinn_xdsl.frontends.tracer.operands import as_array, as_mask, as_operand, as_value, probe
from cinn_xdsl.frontends.tracer.overlaps import as_copied, expect_apart


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst, src, mask = destination(dst), as_operand(src), as_mask(where)
    np.copyto(probe(dst), probe(src), casting=casting)
    value = fitted(as_value(src, dst.type.dtype), dst.type.shape)
    if mask is None:
        value = as_copied(dst, src, value)
    elif dst.ndim == 1 and as_copied(dst, src, value) is not value:
        expect_apart(dst, src)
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
    b, flat = builder(), _raveled(destination(a))
    index = as_array(ind, None if isinstance(ind, Array | np.ndarray) else int).flatten()
    if mode != "raise":
        index = call(np.take, Array(b.iota(flat.type.size)), index, mode=mode)
    elif index.dtype.kind == "f":
        raise CinnTypeError(f"np.put needs indices that are integers, not {index.dtype}")
    if (values := _repeated(v, flat.dtype, b.iota(index.type.size))) is not None:
        flat[index.astype(np.int64)] = Array(values)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    b, a, index = builder(), destination(arr), as_array(indices)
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
        b, flat = builder(), _raveled(destination(a))
        given, chosen = values if vals is None else vals, b.ravel(as_value(as_array(mask), DType.bool))
        chosen = b.conform(chosen, flat.type.shape, "the mask and the array must have the same size")
        if isinstance(given, np.ndarray):
            np.empty(0, given.dtype).astype(flat.dtype, casting="safe")
        turns = b.iota(flat.type.size)
        if in_turn:
            expect_apart(flat, given)
            turns = b.scan(hlir.SumOp, b.cast(chosen, DType.i64), 0, exclusive=True)
        if (spread := _repeated(given, flat.dtype, turns)) is not None:
            flat.write(b.select(chosen, spread, flat.value))
        elif in_turn:
            flat.write(b.check(flat.value, b.apply(hlir.NotOp, chosen), "there are no values to place"))


_define_masked_write(np.putmask, in_turn=False)
_define_masked_write(np.place, in_turn=True)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    b, a = builder(), destination(a)
    if a.ndim < 2:
        raise CinnValueError("np.fill_diagonal needs an array of at least two dimensions")
    expect_apart(a, val)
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
    on_diagonal = reduce(operator.and_, (call(np.equal, first, other) for other in others))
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
        expect_apart(self._flat, values)
        if not isinstance(target := self._flat[key], Array) or not target.ndim:
            self._flat[key] = values
        elif (spread := _repeated(values, target.dtype, builder().iota(target.type.size))) is not None:
            self._flat[key] = Array(builder().reshape(spread, target.type.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._flat.__array__(dtype)
