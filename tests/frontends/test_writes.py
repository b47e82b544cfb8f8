"""Writes, and the views that see them."""

import numpy as np
import pytest
from frontends.differential import (
    check,
    check_or_same_error,
    check_with_writes,
    from_statements,
    lines,
    values,
)

import cinn_xdsl as cinn


def aliases_see_the_write(x):
    t = x * 2
    alias, row, flipped, (left, _), copy, element = t, t[0], t.T[::-1], np.split(t, 2), t.copy(), t[0, 0]
    t += 1
    t *= row
    return alias, row, flipped, left, copy, element


def only_some_functions_give_a_view(x):
    t, i = x + 1, np.int64(1) * (x.sum() != 0.1)
    views = np.asarray(t), np.float32(t), t.astype(t.dtype, copy=False), t.real, t[i], t[i, i, ...]
    copies = +t, np.pad(t, 0), np.roll(t, 0), np.concatenate([t]), np.tile(t, 1), t[i, i], t[[0]], t.flatten()
    t += 1
    return views, copies


def the_dtype_stays(x):
    t = np.zeros(x.shape, np.float32)
    t += x.astype(np.float64) / 3
    t **= 2
    np.exp(-t, out=t)
    return t


def scalars_are_rebound(x):
    total = first = x.sum()
    total += x
    return total, first


def the_only_view_is_written(x):
    t = (x + 1).reshape(-1)
    t -= 2
    return t


@pytest.mark.parametrize(
    "function",
    [
        aliases_see_the_write,
        only_some_functions_give_a_view,
        the_dtype_stays,
        scalars_are_rebound,
        the_only_view_is_written,
    ],
)
def test_results(function, target):
    check(function, values(2, 3), target=target)


@pytest.mark.parametrize(
    "make", [lambda x: x.astype(int), lambda x: x[0] + 1, lambda x: np.broadcast_to(x + 1, x.shape)]
)
def test_numpys_errors(make):
    def function(x):
        t = make(x)
        t += x
        return t

    with pytest.raises((TypeError, ValueError)):
        function(values(2, 3))
    check_or_same_error(function, values(2, 3))


STATEMENTS = """
    x[1:, ::2] = y[:-1, ::2] * 2
    x[:] = x[::-1]
    x[1:] += x[:-1]
    x[...] = x.T
    x[0] = [1, 2, 3, 4]; x[1] = y[:1]
    x[0, 0] = y[1, 1]
    x[0], x[1] = x[1], x[0]
    x[[0, 1]] = x[[1, 0]]
    x[k] += 1; x[k, -k] = 7; x[:, k][1:] = 3
    x[i] += 1
    x[i, i] = y[0, :3]
    x[i[:, None], i] = 0.5
    x[None, ..., i] = y[:, :3]
    i[:] = y[0, :3] * 3
    i[0] = 2.9; i[1:] = True
    i[:] = [0.5, k, -1.5]
    x[()] = 1; x[2:2] = 5; x[[]] = 5
    for row in x: row -= row.mean()
    for half in np.split(x, 2, axis=1): half *= half[0].copy()
    np.einsum("ii->i", x)[:] = 9
    np.add.at(x, i, y[:3]); np.subtract.at(x, (i, i), 1); np.multiply.at(x, (0, i), 2)
    np.maximum.at(x, i, y[:3]); np.minimum.at(x[0], i, y[0, :3])
    np.negative.at(x, x > 0); np.divide.at(x, np.s_[1:], 2); np.power.at(x, y > 0, 2)
    t = np.zeros(4, bool); np.logical_or.at(t, i, i > 0); x[t] = 0
    t = np.zeros(4, np.int8); np.maximum.at(t, i, i); np.add.at(t, i, 200); x[0] = t
    np.add(x, y, x); np.multiply(x, 2, out=(y,))
    np.divmod(x, 2, out=(x, y))
    np.sum(y, axis=0, out=x[0]); y.max(1, x[1]); np.mean(y, 1, None, x[2]); np.std(y, 0, out=x[3])
    np.sum(np.full((2, 4), 100, np.int8), 0, out=x[0]); np.argmax(y[:3], 1, out=i)
    np.dot(y, y, out=x); np.matmul(x, y, out=y)
    np.take(y, i, 0, x[:3]); np.concatenate([x[2:], x[:2]], out=y)
    np.clip(x, 0, 1, out=x); y.clip(-1, 1, y); np.round(y, out=x); np.cumsum(x, 0, out=x)
    np.einsum("ij,kj", y, y, out=x); np.stack([x[0], x[1]], out=y[2:])
    np.copyto(x, y[0], where=y > 0); np.copyto(i, 2); y.fill(k)
    np.put(x, i, [1, 2]); y.put([20, -30], 5, mode="wrap"); np.put(y.T, 99, 1, "clip")
    np.put_along_axis(x, np.argmax(y, 1)[:, None], 0, 1); np.put_along_axis(x, i, 3, None)
    np.put_along_axis(x[:1], i[:, None], y[:3, :1], 1)
    np.putmask(x, y > 0, y); np.putmask(y, x > 0, [1, 2, 3]); np.place(x.T, y > 1, [4, 5])
    np.fill_diagonal(x, np.inf); np.fill_diagonal(y[:, :3], i); np.fill_diagonal(y[:, :1], 7, wrap=True)
    np.fill_diagonal(x[:2].reshape(2, 2, 2), k)
    x.flat[::5] = 0; y.T.flat[i] = [1, 2]; x.flat[3] = y.flat[2]; x[1].flat = y.flat[2:4]
    t = x.ravel(); t[::2] = t[:8]; t[1:9] = t[::2]; np.copyto(t[3:13:2], t[4:9]); t[1:] = t[:-1]
    x[2] = x[:, 3]; x[:, 1] = x[:1]; x[k] = x[:, 3]; y[1] = y[:, 2]; y[:, k] = y[3]; y[0] = y[0, ::-1]
    x.sort(); y[::2].sort(0)
    t = y.T + 1; t.reshape(-1)[0] = 9; t.T.reshape(-1)[1] = 8; t.ravel("F")[2] = 7; x[:] = t
    t = np.zeros((4, 4), order="F"); t.ravel()[0] = 1; np.asfortranarray(t)[1] = 2; x[:] = t
    t = y.T.copy(); t.ravel()[0] = 1; x[:] = t; t = np.copy(y.T); t.ravel()[0] = 1; x += t
    x[:, ::2].reshape(-1)[1] = 5; x[:, :2].reshape(-1)[1] = 6; x[0, ::2].ravel()[1] = 7
"""

MISTAKES = """
    x[4] = 1
    x[i + 3] = 1
    x[i, i + 3] = 1
    np.add.at(x, i - 9, 1)
    x[0] = y
    x[0, 0] = y[0]
    x[i] = y
    x[0.5] = 1
    x[0, 0, 0] = 1
    x[i, i[:2]] = 1
    i[0] = 2**70
    i[0] = np.nan
    i += 0.5
    np.zeros(3, np.uint8)[0] = 256
    x.sum()[...] = 1
    np.broadcast_to(x, (2, 4, 4))[0] = 1
    np.lib.stride_tricks.sliding_window_view(x, 2, 0)[0] = 1
    np.sum(y, 0, out=x)
    np.exp(x, out=1.0)
    np.copyto(i, x[0, :3])
    x.fill([1, 2])
    np.fill_diagonal(i, 0)
    np.putmask(x, i > 0, 1)
    np.place(x, y > 0, [])
"""


def inputs():
    return values(4, 4), values(4, 4).T[::-1] + 0.5, np.array([1, -1, 1]), 2


@pytest.mark.parametrize("statement", lines(STATEMENTS))
def test_statements(statement):
    check_with_writes(from_statements("x, y, i, k", statement), inputs)


@pytest.mark.parametrize("statement", lines(MISTAKES))
def test_mistakes(statement):
    function = from_statements("x, y, i, k", statement)
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as expected:
        function(*inputs())
    with pytest.raises(cinn.CinnError) as caught:
        cinn.jit(function, target="reference")(*inputs())
    assert isinstance(
        caught.value, next(kind for kind in expected.type.__mro__ if kind.__module__ == "builtins")
    )


def test_the_statements_as_kernels(target):
    functions = [from_statements("x, y, i, k", statement) for statement in lines(STATEMENTS)[:22:3]]
    check_with_writes(lambda *args: [function(*args) for function in functions], inputs, target)


def test_a_write_that_depends_on_an_unknown_order_is_refused_only_if_it_shows():
    def function(x, look):
        t = np.einsum("ij,kj", x, x)
        flat = t.reshape(-1)
        flat[0] = 1
        return t if look == "base" else flat

    check(function, values(2, 3), "flat")
    with pytest.raises(cinn.CinnError, match=r"(?s)how NumPy lays out.*flat\[0\] = 1.*\.copy\(\)"):
        cinn.jit(function).trace(values(2, 3), "base")


def test_a_view_that_numpy_made_stops_writes():
    def function(x):
        t = np.ones(4)
        view = np.trim_zeros(t)
        t += 1
        return view

    with pytest.raises(cinn.CinnError, match="cannot write"):
        cinn.jit(function).trace(values(2))


@pytest.mark.parametrize(
    "statement",
    ["a[j, 1:-1] += 1", "a.T[j, ::-2] = j", "a[1:, :-1][None, ::-1][0, [j, 2, j], 3:] = [[1], [2], [3]]"],
)
def test_a_computed_position_in_a_view_touches_only_its_lines(statement):
    function = from_statements("a, j", statement)
    for j in (4, -2):
        check_with_writes(function, lambda j=j: (values(12, 13), j))
    module = cinn.jit(function).trace(values(12, 13), 4)
    assert [op.input for op in module.walk() if op.name == "hlir.scatter"] == [module.ops.first.args[0]]
    with pytest.raises(IndexError):
        cinn.jit(function, target="reference")(values(12, 13), 13 if ".T" in statement else 12)
