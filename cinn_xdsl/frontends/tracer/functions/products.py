"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import operator
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axes
from cinn_xdsl.frontends.builder.subscripts import parse_subscripts
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.functions.ufuncs import apply_ufunc, deliver, destinations, loop_of
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes, as_value, element_type, is_sequence

# The letter that each integer of einsum's lists of axes stands for.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _promoted(*operands: Any) -> list[SSAValue]:
    """In these functions a Python number is not weak."""
    arrays = [as_array(operand) for operand in operands]
    common = element_type(np.result_type(*(array.dtype for array in arrays)))
    return [as_value(array, common) for array in arrays]


def _row_dots(a: SSAValue, b: SSAValue) -> SSAValue:
    message = (
        f"the vectors of the shapes {describe(shape_of(a))} and {describe(shape_of(b))} differ in length"
    )
    builder().agree(shape_of(a)[-1], shape_of(b)[-1], message)
    return builder().einsum("...i,...i", a, b)


def _matvec(a: SSAValue, b: SSAValue) -> SSAValue:
    return builder().squeeze(builder().matmul(a, builder().expand_dims(b, -1)), -1)


def _vecmat(a: SSAValue, b: SSAValue) -> SSAValue:
    return builder().squeeze(builder().matmul(builder().expand_dims(a, -2), b), -2)


# The fewest axes of each operand, and the product.
_UFUNCS: dict[str, tuple[tuple[int, int], Callable[[SSAValue, SSAValue], SSAValue]]] = {
    "matmul": ((1, 1), lambda a, b: builder().matmul(a, b)),
    "vecdot": ((1, 1), _row_dots),
    "matvec": ((2, 1), _matvec),
    "vecmat": ((1, 2), _vecmat),
}


def _apply(
    ufunc: np.ufunc, operands: Sequence[Any], out: Any, dtype: Any, casting: Any, axis: Any = -1
) -> Array:
    (ranks, multiply), arrays = _UFUNCS[ufunc.__name__], [as_array(operand) for operand in operands]
    outs = destinations(ufunc, out)
    values = [as_value(*pair) for pair in zip(arrays, loop_of(ufunc, arrays, outs, dtype, casting))]
    for position, (array, rank) in enumerate(zip(arrays, ranks)):
        if array.ndim < rank:
            raise CinnValueError(
                f"operand {position} of {ufunc.__name__} needs at least dimension {rank}, not {array.ndim}",
                hint=None if array.ndim else "use `*` to multiply by a number",
            )
    result = multiply(*(builder().moveaxis(value, operator.index(axis), -1) for value in values))
    if outs[0] is not None:
        shape = outs[0].type.shape
        message = f"the product has the shape {describe(shape_of(result))}, but its output {describe(shape)}"
        result = builder().conform(result, shape, message)
    return deliver(result, outs[0], None)


def _define_ufunc(ufunc: np.ufunc) -> None:
    @implements(ufunc)
    def apply(a: Any, b: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
        return _apply(ufunc, (a, b), out, dtype, casting)


# The last two came with NumPy 2.2.
for _name in ("matmul", "matvec", "vecmat"):
    if hasattr(np, _name):
        _define_ufunc(getattr(np, _name))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(
    a: Any, b: Any, /, out: Any = None, *, axis: Any = -1, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    return _apply(np.vecdot, (a, b), out, dtype, casting, axis)


@implements(np.linalg.matmul)
def linalg_matmul(a: Any, b: Any, /) -> Array:
    return _apply(np.matmul, (a, b), None, None, "same_kind")


def _contract(a: SSAValue, b: SSAValue, of_a: Sequence[int], of_b: Sequence[int]) -> SSAValue:
    """The sum of products over pairs of axes. The other axes of `a` come first, and then those of `b`."""
    build, left, right = builder(), shape_of(a), shape_of(b)
    message = (
        f"the axes {list(of_a)} of {describe(left)} do not match the axes {list(of_b)} of {describe(right)}"
    )
    if len(of_a) != len(of_b):
        raise CinnValueError(message)
    of_a, of_b = normal_axes(of_a, len(left)), normal_axes(of_b, len(right))
    for first, second in zip(of_a, of_b):
        build.agree(left[first], right[second], message)
    rows = [axis for axis in range(len(left)) if axis not in of_a]
    columns = [axis for axis in range(len(right)) if axis not in of_b]

    def matrix(value: SSAValue, *groups: Sequence[int]) -> SSAValue:
        shape = [product(shape_of(value)[axis] for axis in group) for group in groups]
        return build.reshape(build.transpose(value, [axis for group in groups for axis in group]), shape)

    result = build.einsum("ik,kj", matrix(a, rows, of_a), matrix(b, of_b, columns))
    return build.reshape(result, [*(left[axis] for axis in rows), *(right[axis] for axis in columns)])


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any, out: None = None) -> Array:
    expect_default("out", out, None)
    x, y = _promoted(a, b)
    ranks = len(shape_of(x)), len(shape_of(y))
    axes = ([ranks[0] - 1], [max(ranks[1] - 2, 0)]) if all(ranks) else ([], [])
    return Array(_contract(x, y, *axes), scalar=True)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Array:
    x, y = _promoted(a, b)
    axes = [-1] if shape_of(x) and shape_of(y) else []
    return Array(_contract(x, y, axes, axes), scalar=True)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Array:
    return Array(_row_dots(*map(builder().ravel, _promoted(a, b))), scalar=True)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    x, y = (builder().ravel(as_array(operand).value) for operand in (a, b))
    return apply_ufunc(np.multiply, Array(builder().expand_dims(x, 1)), Array(y), out=out)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    if not is_sequence(axes):
        axes = range(-operator.index(axes), 0), range(operator.index(axes))
    if len(pairs := [as_axes(each if is_sequence(each) else [each]) for each in axes]) != 2:
        raise CinnValueError("`axes` is a number, or the axes of each of the two arrays")
    x, y = _promoted(a, b)
    return Array(_contract(x, y, *pairs))


def _spelled(axes: Any) -> str:
    """One of einsum's lists of axes, as letters."""
    if not is_sequence(axes):
        raise CinnTypeError("each operand of this einsum must be followed by a list of its axes")
    numbers = [axis if axis is ... else operator.index(axis) for axis in axes]
    if any(number is not ... and not 0 <= number < len(_LETTERS) for number in numbers):
        raise CinnValueError(f"the axes {numbers} of an einsum must be from 0 to {len(_LETTERS) - 1}")
    return "".join("..." if number is ... else _LETTERS[number] for number in numbers)


@implements(np.einsum)
def einsum(
    *given: Any,
    out: None = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Array:
    """The operands are always contracted in pairs, in our own order, whatever `optimize` says."""
    expect_default("out", out, None)
    if isinstance(given[0], str):
        subscripts, *operands = given
    else:
        operands, subscripts = list(given[:-1:2]), ",".join(map(_spelled, given[1::2]))
        subscripts += f"->{_spelled(given[-1])}" if len(given) % 2 and len(given) > 1 else ""
    if not (arrays := [as_array(operand) for operand in operands]):
        raise CinnValueError("an einsum needs subscripts and at least one operand")
    common = np.result_type(*(array.dtype for array in arrays)) if dtype is None else np.dtype(dtype)
    for array in arrays:
        if not np.can_cast(array.dtype, common, casting):
            raise CinnTypeError(
                f"cannot cast an operand from {array.dtype} to {common} by the rule {casting!r}"
            )
    labels, output = parse_subscripts(subscripts, [array.ndim for array in arrays])
    if len(arrays) == 1 and output and set(output) == set(labels[0]):
        # With nothing to sum, NumPy gives a view, and ignores the dtype.
        return arrays[0].viewed(partial(builder().einsum, subscripts))
    values = (as_value(array, element_type(common)) for array in arrays)
    return Array(builder().einsum(subscripts, *values), scalar=True)
