"""`x[mask]`, where it is reduced or assigned back."""

import numpy as np
import pytest
from frontends.differential import (
    assert_same,
    check,
    check_with_writes,
    eager,
    from_source,
    from_statements,
    lines,
    together,
    values,
)
from scipy.special import erf, logsumexp

import cinn_xdsl as cinn

REDUCED = """
    x[x > 0].sum(), x[x > 0].prod(), x[x > 0].mean(), x[x > 0].std(ddof=1), np.var(x[x > 0])
    x[x > 0].min(), np.max(x[x < 0]), np.ptp(x[x > 0]), x[x > 99].max(initial=-5)
    x[x > 0].argmin(), np.argmax(x[x < 1]), np.where(x > 0, np.inf, 0)[x > 0].argmin()
    (x[x > 0] > 1).any(), np.all(x[x > 0] > 0), np.count_nonzero(x[x < 1])
    x[x > 99].sum(), x[x > 99].mean(), x[x > 99].all()
    x[m].mean(axis=0), x[m].sum(0, keepdims=True), x[m].max(axis=0), x[m].sum(axis=(0, 1))
    x[m].sum(axis=1).max(), x[m].argmax(-1).sum(), x[m].T.mean(axis=1)
    x[:, m[:3]].sum(axis=1), x[..., m[:3]].min(-1), x[m, 1].sum(), x[m, 1:].sum(0), x[m, k].sum()
    x[None, :, None][0, :, :, m[:3]].sum(0), x[m, None].sum(0)
    x[m][:, 0].sum(), x[m][..., None].sum(0), x[x > 0][x[x > 0] < 2].sum()
    x[m][:, [2, 0]].sum(0), x[m].T[[[0], [1]]].sum(-1), x[m][:, k].sum(), x[m][:, None][..., [1]].sum(0)
    ((x[m] - x[m].mean(0)) ** 2).sum(), (x[m] * v[m][:, None]).sum(0), (v[m] * v[m]).sum()
    np.log(x[x > 0]).sum(), np.where(x[m] > 0, x[m], 1).sum(), np.clip(x[m], 0, 1).astype(int).sum()
    (2 ** j[j >= 0]).sum(), j[j > 0].mean(), j[j < 3].max(), m[j > 0].sum()
    v[m] @ v[m], np.dot(v[m], x[m]), (x[m] @ x[0]).sum(), x[m].T @ x[m], (x[0] @ x[m].T).max()
    np.average(x[m]), np.linalg.norm(x[x > 0]), np.linalg.norm(x[m], axis=1).sum()
    np.average(v[m], weights=j[m] + 10)
    np.median(x[x > 0]), np.median(x[m], axis=0), np.percentile(v[m], [25, 50]), np.median(np.log(x)[m])
    np.nanmean(np.log(x)[m]), np.nanmax(np.log(x)[m]), np.nansum(j[m])
    np.inner(v[m], v[m]), np.vdot(v[m], j[m]), np.add.reduce(x[m]), np.maximum.reduce(x[m], 1).min()
    x[m].ravel().sum(), x[:, m[:3]].flatten().argmax(), x[x > 0].reshape(-1).min(), np.ravel(v[m]).sum()
    np.histogram(v[m], 3, (-1, 1)), np.histogram(x[m], [-1, 0, 9], density=True)
    np.cov(x[m].T) + 9, np.cov(v[m], j[m], ddof=0), np.cov(x[m], rowvar=False) + 9, np.cov(v[m])
    np.corrcoef(v[m], j[m]) + 9, np.corrcoef(x[m], rowvar=False) + 9
    len(x[m]), x[m].shape, x[x > 0].size, x[m].ndim, x[m].dtype == x.dtype, x[m].sum() / len(x[m])
    v[j[(j >= 0) & (j < 5)]].sum(), x[j[j < 5], 0].sum(), x[m, j[m] % 3].sum(), x[j[j < 5]].sum(0)
    x[np.nonzero(x > 0)].sum(), x[np.where(m)].sum(0), x[np.where(m)[0], 0].sum(), v[np.nonzero(m[:3])].sum()
    np.flatnonzero(x > 0).sum(), np.nonzero(x > 0)[1].max(), np.extract(x > 0, x).sum()
    x[True].sum(0), x[x.sum() > 99].sum(0), x[0, 0][x[0, 0] > -99].sum()
    x[np.arange(5) % 2 == 0], x[[True, False, True, False, False], [0, 1]], np.sort(v[np.arange(5) > 1])
    x[:3][~np.eye(3, dtype=bool)].reshape(3, 2)
    np.where(~m)[0][0], v[m][-1], x[m][k], x.T[:, m][1:, -2], x[x > -99][j[0]], x[m][1, [2, 0]], v[m][0, ...]
    v[: j[0] + 1].sum(), v[j[4] :].max(), v[-j[1] : j[2]].mean(), len(v[j[0] :: 2]), x[j[0] :, k][0]
    v[max(j[0] - 2, 0) : min(j[0] + 2, len(v))].mean(), v[max(np.int64(k) - 1, 0) :]
    x[None][0, :, j[0] :].sum(1), x[: m.sum(), 1] @ v[: m.sum()], v[j[1] :].sum(), v[j[0] : j[0] + 2]
"""

ASSIGNED = """
    x[x < 0] = 0
    x[m] = x[0]; x[:, m[:3]] = v[:, None]; x[m, 1] = k; x[m] = [[1, 2, 3]]
    x[x > 0] = np.sqrt(x[x > 0]); x[m] *= v[m][:, None]; v[~m] -= x[~m, 0]
    j[m] = x[m, 0] * 2; j[j > 99] = j[j > 99] // 0
    t = x[m]; t *= 2; t[:, 0] = 5; x[m] = t
    t = x[m]; t += 1
    v[m] = np.interp(v[m], [0, 1], [2, 3]); x[x > 0] = np.polyval([1, 2], x[x > 0]); m[m] = np.isin(j[m], [1])
    j[m] = np.searchsorted([0, 1], v[m]) + np.digitize(v[m], [0]); v[m] = np.select([v[m] > 0], [j[m]], 2)
    x[m] = np.column_stack([v[m], x[m, :2]]); x[~m] = np.stack([v[~m]] * 3, -1)
    x[m] += np.stack([v[m]] * 3).T
    v[m] = np.cumsum(v[m]); x[m] = x[m].cumprod(0); x[~m] = x[~m].cumsum(1)
    t = x[m, :][:, [2, 0, 1]]; x += 1; x[m, :] = t
    t = v[m]; t[t > 0] = 9; v[m] = t
    t = x[m]; old = m.copy(); m[:] = ~m; x[old] = t + 1
    v[m] = [7, 8, 9]; x[m] = x[:3] * 2; x[:, m[:3]] = np.arange(2); v[v > 99] = []
    x[np.where(x > 0)] = 1; v[np.nonzero(m)[0]] += 1
    (i,) = np.nonzero(m); i -= 1; v[i] = 5
    v[j[j < 5]] = x[j < 5, 0]; x[m, j[m] % 3] += 1; x[j[j > 99]] = 0
    np.add.at(v, j[j < 5], 1); np.maximum.at(x, j[j < 5], x[j < 5] + 1); np.add.at(v, m, [1, 2, 3])
    t = np.zeros(()); t[t == 0] = 3; x[True] = t; x[False] = 1
    t = v[np.arange(5) > 1]; t[0] = 1; v[:3] = t
    t = x[m]; t[0] = 5; row = t[-1]; row += 1; x[m] = t
    v[m] = np.cumsum(v[m]); x[m] = x[m].cumprod(0); x[m] = x[m].cumsum(axis=1); j[m] = m[m].cumsum()
    v[m] = np.interp(v[m], [0, 1], [2, 5]) + np.polyval([1, 2], v[m]); j[m] = np.searchsorted([0, 1], j[m])
    v[j[0] :] = 0; v[: j[4]] += 1; x[1, j[2] :] = 2; x[: j[0], None, 1] *= 2; np.add.at(j, np.s_[j[4] :], 1)
    t = x[j[4] :].T; t *= 2; t[0] = 1; x += 1; t[:, 0] -= t.sum(); copy = t + 0; copy += 1
    a = x[:3]; a[:, j[0]] = a[j[0]]; a[j[2], : j[2]] = a[: j[2], j[2]]; v[j[0] : j[0] + 3] = v[:3]
"""

MISTAKES = """
    return x[x > 99].max()
    return x[x > 99].argmin()
    return x[m[:3]].sum()
    return v[j[m] + 9].sum()
    v[j[m] + 9] = 0
    v[m] = [1, 2]
    x[m] = [1, 2]
    x[x > 0] = x
    return v[m][3]
    return v[m][-4]
    v[j[0] :] = [1, 2]
    return v[j[0] : 1.5].sum()
"""


def inputs():
    mask = np.array([True, False, True, True, False])
    return values(5, 3, dtype=np.float64), values(5, dtype=np.float64), mask, np.array([1, 70, -1, 1, -2]), 2


@pytest.mark.parametrize("text", lines(REDUCED))
def test_reduced(text):
    check(from_source("x, v, m, j, k", [text])[text], *inputs())


@pytest.mark.parametrize("statement", lines(ASSIGNED))
def test_assigned(statement):
    check_with_writes(from_statements("x, v, m, j, k", statement), inputs)


def test_as_kernels():
    check(together(from_source("x, v, m, j, k", lines(REDUCED)[1:12:5])), *inputs(), target="cpu")
    functions = [from_statements("x, v, m, j, k", lines(ASSIGNED)[at]) for at in (2, -7, -4)]
    check_with_writes(lambda *args: [function(*args) for function in functions], inputs, "cpu")


@pytest.mark.parametrize("statement", lines(MISTAKES))
def test_mistakes(statement):
    function = from_statements("x, v, m, j, k", statement)
    with pytest.raises((TypeError, ValueError, IndexError)):
        function(*inputs())
    with pytest.raises(cinn.CinnError):
        cinn.jit(function, target="reference")(*inputs())


def test_scipy():
    check(lambda x: (logsumexp(x[x > 0]), erf(x[x > 0]).sum()), values(4, 3))


def test_an_empty_selection_has_no_maximum(target):
    largest = cinn.jit(lambda x: x[x > 0].max(), target=target)
    assert largest(np.array([-1.0, 2.0])) == 2
    with pytest.raises(ValueError, match=r"test_masks.py:\d+: error: max has no value"):
        largest(np.array([-1.0, -2.0]))


def test_symbolic_lengths():
    def function(x):
        x = x.copy()
        x[x < 0] = -x[x < 0]
        return x, x[x[:, 0] > 1].mean(axis=0), len(x[x > 1])

    program = cinn.jit(function).compile(cinn.Spec(("n", 3), np.float32))
    for rows in (0, 1, 7):
        assert_same(program(values(rows, 3)), eager(function, values(rows, 3)))


@pytest.mark.parametrize(
    "text",
    lines("""
        x[m]
        np.sort(v[m]).sum()
        np.polyval(np.ones((2, 5)), v[m]).sum()
        x[m][:2]
        v[j[0] :]
        (v[m][:, None] - v[m]).sum()
        (v[m] + np.arange(3)).sum()
        [row for row in x[m]]
        np.concatenate([v[m], v]).sum()
        x[m].sum() if len(x[m]) else 0
    """),
)
def test_what_needs_the_length_is_refused(text):
    with pytest.raises(cinn.CinnError, match=r"length of x\[mask\]") as caught:
        cinn.jit(from_source("x, v, m, j, k", [text])[text]).trace(*inputs())
    assert caught.value.place.line == 1
    assert caught.value.hint
