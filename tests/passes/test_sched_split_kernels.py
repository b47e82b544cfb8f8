"""DSL modules that nobody schedules come out as few kernels, parallel and right."""

import gpus
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import cinn_xdsl as cinn
from cinn_xdsl import lang

SIZES = {"m": 131, "n": 263, "c": 5, "h": 59, "w": 67}


def matmul_relu(A, B):
    r = lang.reduce_axis("r", A.shape[1])
    C = lang.compute("C", (A.shape[0], B.shape[1]), lambda i, j: lang.sum(A[i, r] * B[r, j], r))
    return lang.compute("D", C.shape, lambda i, j: lang.maximum(C[i, j], 0))


def softmax(X):
    r = lang.reduce_axis("r", X.shape[1])
    M = lang.compute("M", X.shape[0], lambda i: lang.max(X[i, r], r))
    E = lang.compute("E", X.shape, lambda i, j: lang.exp(X[i, j] - M[i]))
    S = lang.compute("S", X.shape[0], lambda i: lang.sum(E[i, r], r))
    return lang.compute("Y", X.shape, lambda i, j: E[i, j] / S[i])


def centred_columns(X):
    r = lang.reduce_axis("r", X.shape[0])
    return lang.compute("Y", X.shape, lambda i, j: X[i, j] - lang.sum(X[r, j], r) / X.shape[0])


def blur(X):
    m, n = X.shape
    H = lang.compute("H", (m, n - 2), lambda i, j: (X[i, j] + X[i, j + 1] + X[i, j + 2]) / 3)
    return lang.compute("Y", (m - 2, n - 2), lambda i, j: (H[i, j] + H[i + 1, j] + H[i + 2, j]) / 3)


def convolution(X, K):
    c, h, w = X.shape

    def pad(z, y, x):
        return lang.where((y >= 1) & (y <= h) & (x >= 1) & (x <= w), X[z, y - 1, x - 1], 0)

    P = lang.compute("P", (c, h + 2, w + 2), pad)
    z, a, b = lang.reduce_axis("z", c), lang.reduce_axis("a", 3), lang.reduce_axis("b", 3)
    return lang.compute("Y", X.shape, lambda o, y, x: lang.sum(P[z, y + a, x + b] * K[o, z, a, b], (z, a, b)))


def upper_sums(X):
    r = lang.reduce_axis("r", X.shape[1])
    return lang.compute("Y", X.shape[0], lambda i: lang.sum(X[i, r], r, where=r > i))


def convolved(x, k):
    windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    return np.einsum("zyxab,ozab->oyx", windows, k)


CASES = {
    matmul_relu: (["mn", "nw"], 1, lambda a, b: np.maximum(a @ b, 0)),
    softmax: (["nm"], 1, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    centred_columns: (["nn"], 2, lambda x: x - x.mean(0)),
    blur: (["mn"], 1, lambda x: sliding_window_view(x, (3, 3)).mean((2, 3))),
    convolution: (["chw", ("c", "c", 3, 3)], 2, convolved),
    upper_sums: (["nn"], 1, lambda x: np.triu(x, 1).sum(1)),
}


@pytest.mark.parametrize(("target", "symbols"), [("cpu", ""), ("cpu", "mnh"), (gpus.TARGET, "")])
@pytest.mark.parametrize("define", CASES)
def test_stages_are_grouped_and_scheduled(define, target, symbols):
    shapes, kernels, reference = CASES[define]
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal([SIZES.get(e, e) for e in shape], np.float32) for shape in shapes]
    known = {name: size for name, size in SIZES.items() if name not in symbols}
    inputs = [lang.placeholder(name, [known.get(e, e) for e in shape]) for name, shape in zip("AB", shapes)]
    program = cinn.compile(lang.lower(inputs, [define(*inputs)]), target=target)
    expected = reference(*(array.astype(np.float64) for array in arrays))
    np.testing.assert_allclose(program(*arrays), expected, rtol=1e-4, atol=1e-4 * expected.std())
    main_script = program.ir("sched").split("sched.kernel")[-1]
    assert len(program.kernels) == kernels and "sched.parallel" in main_script
    assert ("sched.vectorize" if target == "cpu" else "sched.bind") in main_script


def test_a_reduction_that_leaves_an_empty_loop_raises_nothing():
    X, ids = lang.placeholder("X", ("m", 4)), lang.placeholder("ids", 3, np.int64)
    r = lang.reduce_axis("r", 3)
    Y = lang.compute("Y", X.shape, lambda i, j: lang.sum(X[lang.checked(ids[r]), j], r))
    program, x = cinn.compile(lang.lower([X, ids], [Y])), np.ones((2, 4), np.float32)
    assert len(program.kernels) == 2
    np.testing.assert_array_equal(program(x, np.array([0, 1, -1])), 3 * x)
    assert program(x[:0], np.array([5, 5, 5])).shape == (0, 4)


def test_a_stage_whose_reader_never_chooses_it():
    X, r = lang.placeholder("X", (4, 4)), lang.reduce_axis("r", 4)
    S = lang.compute("S", 4, lambda i: lang.sum(X[i, r], r))
    Y = lang.compute("Y", 3, lambda i: lang.where(i < 0, S[i - 5], X[i, i]))
    np.testing.assert_array_equal(cinn.compile(lang.lower([X], [Y]))(np.eye(4, dtype=np.float32)), [1, 1, 1])


@pytest.mark.parametrize("target", ["cpu", gpus.TARGET])
def test_an_output_that_feeds_a_stage_stays_in_one_launch(target):
    X, r = lang.placeholder("X", ("m", "n")), lang.reduce_axis("r", "n")
    S = lang.compute("S", X.shape, lambda i, j: lang.sum(X[i, r] * X[i, j], r))
    T = lang.compute("T", "m", lambda i: lang.sum(S[i, r], r))
    program = cinn.compile(lang.lower([X], [S, T]), target=target)
    x = np.arange(15, dtype=np.float32).reshape(3, 5)
    np.testing.assert_array_equal(program(x)[0], x * x.sum(1, keepdims=True))
    np.testing.assert_array_equal(program(x)[1], x.sum(1) ** 2)
    assert len(program.kernels) == 1
