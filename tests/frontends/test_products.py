"""Products, einsums, running totals, sorts and windows under `jit`, against NumPy."""

import itertools

import numpy as np
import pytest
from frontends.differential import (
    DTYPES,
    assert_same,
    bfloat16,
    check,
    check_or_same_error,
    eager,
    from_source,
    lines,
    together,
    values,
)

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir

V, M, T = values(4), values(3, 4), values(2, 4, 3)

CALLS = from_source(
    "v, m, t",
    lines(
        """
        v @ v, m @ v, v @ t, m @ t, t @ m, m.T @ m, t[:, None] @ t.mT, m @ [1, 2, 3, 4], np.ones((2, 3)) @ m
        np.matmul(m, t, dtype=float), np.linalg.matmul(m, v), m[:, :0] @ t[:, :0], m[:0] @ v
        np.matmul(m, v, out=np.zeros(3)), (m + 0).__imatmul__(t[0] @ m)
        np.dot(v, v), m.dot(v), np.dot(m, t), np.dot(t, m), np.dot(t.mT, t), np.dot(v, t)
        np.dot(m[:, :0], v[:0])
        np.dot(m, 2), np.dot(2.0, v), np.dot(v[0], v[1]), np.dot(m.astype(np.int8), 100)
        np.inner(v, v), np.inner(m, t.mT), np.inner(m, 3), np.vdot(m, m.T), np.vdot(v[0], 2), np.outer(m, v)
        np.tensordot(m.T, t.T, 0), np.tensordot(m, t[0], 1), np.tensordot(t, m.T), np.tensordot(m, m)
        np.tensordot(m, t, (1, -2)), np.tensordot(m, t, ([1, 0], [1, 2])), np.linalg.tensordot(v, v, axes=1)
        np.vecdot(v, v), np.vecdot(m, v), np.vecdot(t, m.T, axis=-2), np.vecdot(v, m.T, axis=0)
        np.matvec(m, v), np.matvec(t, m[:2, :3]), np.matvec(m, m), np.vecmat(v, t), np.vecmat(m[:2], t)
        np.einsum("ij,bjk->bik", m, t), np.einsum("ij, ...jk", m, t), np.einsum("i,i", v, v)
        np.einsum("ba", m)
        np.einsum("ii", m[:, :3]), np.einsum("ii->i", m[:, :3]), np.einsum("i...i", t[..., :2])
        np.einsum("", v[0])
        np.einsum("aB,c", m, v), np.einsum(",i", 2, v), np.einsum("ij,ij->j", m[:1], m)
        np.einsum("ij,j", m, v[:1])
        np.einsum(m, [0, 1], t, [..., 1, 30]), np.einsum(m, [27, 1], [1, 27])
        np.einsum(m, [27, 1], v, [1], [])
        np.einsum("ij,bjk,kl,l", m, t, m, v, optimize=True), np.einsum("ij,j", m, v, optimize="greedy")
        np.einsum("ij->i", m, dtype=float), np.einsum("ij->ji", m, dtype=float), np.einsum("i->", v)
        np.einsum("i,i", v, v, dtype=np.int16, casting="unsafe"), np.einsum("i,j->", v > 0, v > 9)
        np.cumsum(m), m.cumsum(0), np.cumsum(t, -2, np.int8), v.cumprod(), np.cumsum(v[0]), np.cumsum(v[0], 0)
        np.cumulative_sum(v), np.cumulative_prod(m, axis=1, include_initial=True), np.cumsum(m[:0], 0)
        np.maximum.accumulate(m), np.minimum.accumulate(m, 1), np.logical_or.accumulate(v)
        np.add.accumulate(v)
        np.sort(t), np.sort(t, 0, "stable"), np.sort(m, None), np.sort(m[:, :0]), np.sort(v[0], None)
        np.argsort(t, 1), m.argsort(None), np.argsort(m > 0, stable=True), np.argsort(v[0]), v[np.argsort(-v)]
        (lambda y: (y.sort(0), y)[1])(m + 1), v[: np.cumsum(np.arange(3))[-1]]
        np.lib.stride_tricks.sliding_window_view(v, 2), np.lib.stride_tricks.sliding_window_view(m, (2, 4))
        np.lib.stride_tricks.sliding_window_view(t, (2, 2, 3), (1, -2, 2)).sum(-1)
        np.lib.stride_tricks.sliding_window_view(m, 0, 0)
        """
    ),
)

MISTAKES = from_source(
    "v, m, t",
    """
    m @ m; v @ 2; v[0] @ v; t @ np.ones((3, 3, 2)); np.matmul(m, v, dtype=int)
    np.matmul(m, v, out=np.zeros(4))
    np.matmul(v, v, out=np.zeros((), int)); (m + 0).__imatmul__(v); m[:, :1] @ m
    np.dot(m, m); np.dot(m[:, :1], v); np.inner(m, t); np.vdot(m, v); np.vdot(v, v[:1]); np.vecdot(v[:1], m)
    np.vecdot(v, v, axis=1); np.vecdot(v[0], v); np.matvec(v, v); np.vecmat(v, v); np.matvec(t, v)
    np.tensordot(m, m, 1); np.tensordot(m, m, ([0], [0, 1])); np.tensordot(m, m, (2, 0))
    np.tensordot(v, v, 3)
    np.einsum("ij,jk", m, m); np.einsum("i", m); np.einsum("ijk", m); np.einsum("i,i", v); np.einsum("ii", m)
    np.einsum("i->ii", v); np.einsum("i->j", v); np.einsum("...i->i", m); np.einsum("..i", m)
    np.einsum("1", v)
    np.einsum("i->i->i", v); np.einsum("...i...", m); np.einsum(v, [52]); np.einsum(v, 0); np.einsum(v)
    np.einsum("ii", m[:1]); np.einsum("i,i", v, v, dtype=int); np.einsum("...,...", m, t)
    np.cumsum(m, 2); np.cumsum(m, (0, 1)); np.cumulative_sum(m); np.add.accumulate(v[0])
    np.add.accumulate(m, None)
    np.sort(v[0]); np.sort(m, 2); np.sort(v, kind="best"); np.sort(v, order="a"); np.argsort(m, -3)
    np.lib.stride_tricks.sliding_window_view(v, 5); np.lib.stride_tricks.sliding_window_view(v, -1)
    np.lib.stride_tricks.sliding_window_view(m, 2); np.lib.stride_tricks.sliding_window_view(m, 2, 2)
    np.lib.stride_tricks.sliding_window_view(v + 1, 2).__iadd__(1)
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)


@pytest.mark.parametrize("text", CALLS)
def test_calls(text):
    check(CALLS[text], V, M, T)


def test_calls_compiled():
    check(together(CALLS), V, M, T, target="cpu")


@pytest.mark.parametrize("text", MISTAKES)
def test_mistakes(text):
    with pytest.raises((TypeError, ValueError, IndexError)):
        eager(MISTAKES[text], V, M, T)
    check_or_same_error(MISTAKES[text], V, M, T)


def test_promotion():
    def products(a, b):
        return a @ b, np.dot(a, b), np.einsum("ij,j", a, b), np.vecdot(a, b), a.cumsum(1), np.cumprod(b)

    for first, second in itertools.product([dtype for dtype in DTYPES if dtype != bfloat16], repeat=2):
        check(products, values(2, 3, dtype=first), values(3, dtype=second))


def test_an_einsum_that_sums_nothing_is_a_view():
    def function(m):
        y = m + 0
        view, sums = np.einsum("ij->ji", y), np.einsum("ij->j", y)
        y += 1
        return view, sums

    check(function, M)


def random_einsum(seed):
    random = np.random.default_rng(seed)
    extents, batch = (
        dict(zip("abcDE", random.choice([0, 1, 2, 3, 4], 5, p=[0.04, 0.12, 0.28, 0.28, 0.28]))),
        [2, 3],
    )
    terms, arrays = [], []
    for _ in range(random.integers(1, 5)):
        labels = list(random.choice(list(extents), random.integers(0, 4)))
        stretched = {label for label in extents if random.random() < 0.1}
        shape = [1 if label in stretched else extents[label] for label in labels]
        if random.random() < 0.3:
            at = random.integers(len(labels) + 1)
            labels[at:at], shape[at:at] = (
                ["..."],
                [random.choice([n, 1]) for n in batch[random.integers(3) :]],
            )
        terms.append("".join(labels))
        arrays.append(random.integers(-3, 4, shape).astype([np.float64, np.int32, bool][seed % 3]))
    subscripts = ",".join(terms)
    if random.random() < 0.7:
        kept = [label for label in extents if label in subscripts and random.random() < 0.5]
        subscripts += "->" + "".join(random.permutation([*kept, "..."]))
    return subscripts, arrays


@pytest.mark.parametrize(("target", "count"), [("reference", 600), ("cpu", 30)])
def test_random_einsums(target, count):
    for subscripts, arrays in map(random_einsum, range(count)):
        found = cinn.jit(lambda s, *xs: np.einsum(s, *xs), target=target, static=("s",))(subscripts, *arrays)
        assert_same(found, np.einsum(subscripts, *arrays), subscripts)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_an_einsum_of_narrow_floats_rounds_once(dtype):
    def function(a, b):
        return np.einsum("i,i,i->i", a, a, b), np.einsum("ij,jk,k", a[:, None] + a, a[:, None] + a, b)

    a, b = np.array([300, 301, 700], dtype), np.array([1e-3, -1e-3, 1e-4], dtype)
    for narrow in function, lambda a, b: (np.einsum("i,j->j", a * a.dtype.type(90), b),):
        for found in cinn.jit(narrow)(a, b):
            assert found.dtype == dtype and np.isfinite(found).all()
    exact = np.einsum("i,i,i->i", *(x.astype(float) for x in (a, a, b)))
    assert cinn.jit(function)(a, b)[0].tolist() == exact.astype(dtype).tolist()


def test_an_einsum_over_an_empty_axis_is_zero_whatever_the_other_operands_hold():
    def function(a, v):
        return np.einsum("ij,k->k", a, v), np.einsum("ij,j", a, v[:1]), np.einsum("ij,kj,k->i", a, a, v)

    v = np.array([np.inf, 1, np.nan])
    check(function, np.ones((3, 0)), v, target="cpu")
    program = cinn.jit(function).compile(cinn.Spec((3, "n"), float), v)
    for a in np.ones((3, 0)), np.ones((3, 2)):
        assert_same(program(a, v), function(a, v))


def test_an_einsum_takes_the_cheap_order():
    big, v = np.ones((50, 50)), np.ones(50)
    module = cinn.jit(lambda a, b, c, v: np.einsum("ij,jk,kl,l", a, b, c, v)).trace(big, big, big, v)
    assert [op.type.size for op in module.walk() if isinstance(op, hlir.MatmulOp)] == [50, 50, 50]


def test_symbolic_extents():
    def function(a, b):
        products = a @ b, np.dot(b.T, b), np.einsum("ik,kj,lk->jil", a, b, a), np.einsum("ii", a @ a.T)
        windows = np.lib.stride_tricks.sliding_window_view(b, 2, 1)
        return *products, np.vdot(a, a), a.cumsum(), np.argsort(a, 0), windows

    program = cinn.jit(function, target="reference").compile(
        cinn.Spec(("m", "k"), float), cinn.Spec(("k", "n"), float)
    )
    for m, k, n in [(3, 4, 5), (1, 1, 2), (0, 2, 2), (2, 0, 3), (40, 3, 2)]:
        a, b = values(m, k, dtype=float), values(k, n, dtype=float)
        assert_same(program(a, b), function(a, b))
    with pytest.raises(ValueError, match="a window of 2 does not fit axis 1"):
        program(a, b[:, :1])
