"""NumPy's other functions, its methods and indexing: results and errors, against NumPy."""

import numpy as np
import pytest
from frontends.differential import (
    DTYPES,
    check,
    check_or_same_error,
    from_source,
    lines,
    together,
    values,
)

import cinn_xdsl as cinn

# x is f32[2, 3, 4], v is f32[4], and i is i64[2, 3] with values from -2 to 1.
ARGUMENTS = values(2, 3, 4), values(4), np.array([[0, -1, 1], [1, -2, 0]])

GROUPS = {
    "elementwise": """
        np.where(x > 0, x, 0), np.where(x, v, 2.5), np.where(v > 0, 1, 2), np.where(v[0] > 0, v[1], v[2])
        x.clip(-1, 1), x.clip(max=v), np.clip(x, 2, 1), np.clip(x, min=0), np.clip(x, None, None)
        np.clip(i.astype(np.uint8), -5, 300), np.clip(i, -0.5, 0.5)
        x.astype(int), x.astype("f2"), x.astype(bool), np.astype(i, np.float32), x.astype(x.dtype)
        x.round(), x.round(1), np.round(x * 10, -1), np.around(i * 7, -1), i.round(2), round(v[0], 1)
        np.float64(x), np.int8(v[0]), np.float32(0.1) * x, bfloat16(x), x.real, x.conj()
    """,
    "reductions": """
        x.sum(), x.sum(1), np.sum(x, (0, -1), keepdims=True), x.sum(()), x.sum(dtype=np.float64)
        v.prod(), np.prod(x, 0), (x > 0).sum(), (x > 0).sum(0, bool), i.astype(np.uint8).sum(1)
        x.mean(), i.mean(0), np.mean(x, (0, 1), np.float64, keepdims=True), (x > 0).mean(-1)
        x.var(), x.var(1, ddof=1), np.std(x, (0, 2), keepdims=True), i.std(), np.var(x, correction=1)
        x.var(0, ddof=2), x.var(-1, ddof=0.5), x.var(()), x.std(-1, ddof=-1)
        x.min(), np.max(x, 1), np.amin(x, (2, 0), keepdims=True), x.max(keepdims=True), (x > 0).max(0)
        x.any(), np.all(x, 1), (x > 3).any((0, 1), keepdims=True), np.count_nonzero(i, 1)
        x.argmax(), x.argmin(1), np.argmax(x, -1, keepdims=True), x.argmin(keepdims=True)
        v[0].sum(), v[0].max(0), v[0].argmax(), v[0].mean(), v[0].var(), x[:, :0].sum(1), x[:0].max(1)
    """,
    "where and initial": """
        x.sum(1, initial=2), v.prod(initial=v[0]), x.max(1, initial=0), np.min(i, initial=-7.5)
        x[:0].max(initial=-np.inf), x[:, :0].min((0, 1), keepdims=True, initial=3), v[0].max(initial=9)
        x.sum(where=x > 0), x.prod(0, where=v > 0), x.max(2, where=x < 0, initial=-9)
        np.all(x > 0, 1, where=x > -1), (x < 0).any(where=False), (x > 9).sum(0, bool, initial=True)
        v.sum(where=[1, 0, 0, 1]), v.sum(where=v[0] > 0)
        x.mean(0, where=x > 0), i.mean(where=i != 0), x.var(2, where=x > 0), x.std(1, ddof=1, where=x > 0)
        np.log(x).mean(where=x > 0), np.log(x).var((0, 2), keepdims=True, where=x > 0)
        np.divide(1, x, out=np.zeros_like(x), where=x != 0), np.add(v, 1, out=x * 2, where=v > 0)
        np.power(i, i, out=np.full_like(i, 7), where=i >= 0), np.sqrt(x, out=-x.astype(float), where=x > 0)
    """,
    "methods of ufuncs": """
        np.add.reduce(x), np.multiply.reduce(i, 1), np.maximum.reduce(x, None), np.minimum.reduce(x, (0, 2))
        np.logical_and.reduce(x, -1, keepdims=True), np.logical_or.reduce(i), np.add.reduce(i > 0, initial=2)
        np.subtract.outer(v, v), np.multiply.outer(i, v), np.less.outer(v, [0, 1]), np.add.outer(v, 2.5)
    """,
    "views": """
        x.reshape(6, 4), x.reshape((4, -1)), np.reshape(x, -1), x.reshape(4, 6, order="F")
        x.ravel(), x.T.ravel(), x.flatten("F"), v[0].ravel(), v[:1].reshape(()), v[0].reshape(())
        x.T, x.mT, x.transpose(1, 0, 2), x.transpose((2, 0, 1)), x.transpose(), np.transpose(x, [-1, 0, 1])
        x.swapaxes(0, -1), np.moveaxis(x, 0, -1), np.moveaxis(x, (0, 1), (2, 0))
        x[:1].squeeze(), x[:1, :1].squeeze(1), v[:1].squeeze(), np.expand_dims(x, (0, -1))
        np.broadcast_to(v, (3, 4)), np.atleast_2d(v), np.atleast_1d(v[0], v)
        np.flip(x), np.flip(x, 1), np.flip(x, (0, 2)), np.fliplr(x), np.flipud(v)
        np.split(x, 2, -1), np.split(x, [1, -1, 9], 2), np.array_split(x, 3, 2), np.array_split(v, 6)
        x.shape, x.ndim, x.size, len(x), x.dtype, x.nbytes, np.shape(x), np.ndim(v), np.size(x, 1)
        np.result_type(x, 1.0), np.result_type(x, i), np.isscalar(v[0]), np.isscalar(v)
        isinstance(x, np.ndarray), isinstance(v[0], np.float32), type(x) is np.ndarray
        x.dtype == np.float32, x.dtype.type is np.float32, np.issubdtype(x.dtype, np.floating)
        np.finfo(np.float32).eps * x, x.dtype.type(2) * x, [row for row in i], sum(x)
    """,
    "indexing": """
        x[0], x[-1, 2], x[1, 2, 3], x[1, 2, 3, ...], x[()], x[...], x[np.int32(1)], v[0][None]
        x[:, 1:], x[::-1, ::2, 3:0:-2], x[..., -9:9], x[:, 2:1], x[None, ..., None, 1], x[:, -9::-1]
        x[i], x[:, i], x[..., i], x[[1, 0]], x[:, []], v[i.astype(np.int8)], x[i[0, 0]], v[i[0, 1]]
        x[0, :, i], x[i, :, 0], x[:, 0, i], x[None, 1, i], x[0, None, i], x[:, i, ..., 1]
        x[i, i], x[:, i, i[0]], x[i, :, i], x[np.arange(2), i[:, 0]], x[i, 1, i]
        np.array([10, 20, 30])[i], np.linspace(0, 1, 5)[i], np.eye(3)[i]
        np.take(x, i), x.take(i, 1), np.take(x, 2, -1), v.take([0, 3]), v.take(1)
        v.take(i * 5, mode="wrap"), v.take(i * 5, mode="clip")
        np.take_along_axis(x, i[..., None], 2), np.take_along_axis(x, i[:1, :, None], 0)
        np.take_along_axis(x, i[0], None), np.take_along_axis(x[:1], i[..., None], -1)
    """,
    "arranging": """
        np.concatenate([x, x[:, :1]], 1), np.concatenate((v, i[0])), np.concatenate([x, v], None)
        np.concatenate(x), np.concatenate([v, [1, 2]]), np.concatenate([v[:0], v], dtype=float)
        np.stack([x, -x], -1), np.stack([v[0], v[1]]), np.hstack([v, 1]), np.hstack([i, i])
        np.vstack([v, x[0]]), np.column_stack([v, x[0].T])
        np.roll(x, 1), np.roll(x, -5, 2), np.roll(x, (1, 2), (0, 1)), np.roll(x, 1, (0, 0)), np.roll(v[:0], 1)
        x.repeat(2), np.repeat(x, 3, 1), np.repeat(v, [1, 0, 2, 3]), x.repeat(0, 0), v[0].repeat(2)
        np.tile(v, 2), np.tile(v, (2, 1, 3)), np.tile(x, (2, 1)), np.tile(v, 0)
    """,
    "padding": """
        np.pad(x, 1), np.pad(v, (2, 0), constant_values=7), np.pad(i, ((1, 0), (0, 2)), constant_values=1.5)
        np.pad(i, 1, constant_values=((1, 2), (3, 4))), np.pad(v, 1, constant_values=v[0]), np.pad(v, 0)
        [np.pad(x[0], ((1, 2), (0, 3)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
        [np.pad(v, (9, 11), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
        np.pad(v[:1], 2, "reflect"), np.pad(i, [[1], [2]])
    """,
    "creation": """
        np.zeros(3), np.ones((2, 4), np.int8) + v, np.full((2, 4), v), np.full(2, 7), np.full(2, 2.5, int)
        np.zeros_like(x), np.ones_like(i, float), np.full_like(v, 0.1), np.full_like(v, v[0], shape=(2,))
        np.arange(4) * v, np.arange(9, 1, -3), np.arange(0, 1, 0.3), np.arange(3, dtype="f4"), np.arange(0)
        np.asarray(x), np.array(x, float), np.array([v, v * 2]), np.array([[v[0], 1], [2, v[1]]]), x.copy()
        np.array(v[0]), np.array(v, ndmin=3), np.ascontiguousarray(x.T), np.empty_like(x).shape
        np.cumsum(np.arange(4)) * v, np.tril(np.ones((4, 4))) * v, [v * k for k in np.arange(2)]
        v * np.sqrt(2), v * np.prod(x.shape), v * np.linalg.norm([3, 4]), v if np.ones(2).all() else x
    """,
}

MISTAKES = """
    x + i
    x.sum(3)
    x.sum((0, 0))
    x.sum(1.0)
    x.argmax((0, 1))
    x.sum(axes=1)
    np.roll(x, 1, dim=0)
    x.sum(where=x)
    v.sum(where=x > 0)
    x.sum(initial=v)
    x.max(where=x > 0)
    i.max(initial=-np.inf)
    np.add(v, 1, out=v * 2, where=x > 0)
    x[:0].max()
    x[:, :0].argmin(1)
    x.reshape(5, -1)
    x.reshape(-1, -1)
    x.reshape(25)
    x[:0].reshape(0, -1)
    x.transpose(0, 1)
    x.transpose(0, 1, 1)
    x.squeeze(0)
    x.swapaxes(0, 3)
    np.moveaxis(x, (0, 1), 0)
    np.expand_dims(x, 5)
    np.broadcast_to(x, (3, 4))
    np.broadcast_to(v, (-1, 4))
    x[2]
    x[0, 0, -5]
    x[0, 0, 0, 0]
    x[..., ...]
    x[::0]
    x[1.0]
    x[v]
    x[:1.5]
    x[i, i.T]
    x[i * 5]
    x[i, i * 5]
    v.take(v)
    v.take(i, mode="no")
    np.take_along_axis(x, i, 0)
    np.take_along_axis(x, x, 0)
    np.concatenate([x, v])
    np.concatenate([x, x.T])
    np.concatenate([v[0], v[1]])
    np.concatenate([v, v], dtype=int)
    np.stack([v, v[1:]])
    np.split(x, 2, 1)
    np.array_split(x, 0)
    np.repeat(v, -1)
    np.repeat(v, [1, 2])
    np.tile(v, -1)
    np.pad(v, -1)
    np.pad(v, 1.5)
    np.pad(v, (1, 2, 3))
    np.pad(v[:0], 1, "edge")
    np.pad(v, 1, "edge", constant_values=1)
    np.zeros(-1)
    np.full(3, v)
    np.where(x > 0, x)
    x.astype(int, casting="safe")
    x.astype("no such dtype")
    len(v[0])
    i.astype(np.int8) + 200
"""


@pytest.mark.parametrize("group", GROUPS)
def test_results(group, target):
    check(together(from_source("x, v, i", lines(GROUPS[group]))), *ARGUMENTS, target=target)


@pytest.mark.parametrize("mistake", lines(MISTAKES))
def test_errors_have_numpys_class(mistake):
    (function,) = from_source("x, v, i", [mistake]).values()
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)):
        function(*ARGUMENTS)
    check_or_same_error(function, *ARGUMENTS)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, target):
    expressions = """
        x.sum(0), x.prod(0), x.mean(1), x.var(0), x.std(0), x.min(), x.max(0), x.any(0), x.all(), x.argmax(1)
        x.sum(0, initial=1, where=x > 0), x.max(1, initial=1, where=x > 0), x.mean(where=x > 0)
        x.round(), np.pad(x, 1), np.concatenate([x, x.T[:2, :1].repeat(3, 1)]), np.full_like(x, 1)
    """
    check(together(from_source("x", lines(expressions))), values(2, 3, dtype=dtype), target=target)


@pytest.mark.parametrize("decimals", [22, 23, 25, 105, -25, -200])
def test_round_scales_by_numpys_power_of_ten(decimals, target):
    x = np.linspace(1, 1000, 50) * 10.0**-decimals
    found = cinn.jit(lambda x: np.round(x, decimals), target=target)(x)
    np.testing.assert_array_equal(found, np.round(x, decimals))
