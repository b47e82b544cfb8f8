"""The Compute DSL computes what NumPy does, in the form that schedules rely on."""

import math
import subprocess
import sys

import gpus
import ml_dtypes
import numpy as np
import pytest
import random_formulas

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import stage_of
from cinn_xdsl.dialects.reading import parse_module

RNG = np.random.default_rng(0)
X = RNG.integers(-9, 10, (7, 11)).astype(np.float32)
V = X[0]
IDS = np.array([0, -1, 3, 12, 2], np.int32)


def run(define, *arrays, symbolic=False, **options):
    """`define` takes a placeholder for each array, and gives the outputs."""
    inputs = [
        lang.placeholder(f"x{at}", [f"n{e}" if symbolic else e for e in array.shape], array.dtype)
        for at, array in enumerate(arrays)
    ]
    return cinn.compile(lang.lower(inputs, define(*inputs), **options))(*arrays)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def nests(module):
    """The loops around each block."""
    blocks = loops.blocks_in(module.ops.first)
    return {block.label: [loop.var for loop in loops.loops_around(block)] for block in blocks}


def test_the_form_of_a_module():
    A, B = lang.placeholder("A", ("m", 5)), lang.placeholder("B", (5, "r"))
    r, q = lang.reduce_axis("r", 5), lang.reduce_axis("q", 1, "r")
    C = lang.compute("C", ("m", "r"), lambda i, j: lang.sum(A[i, r] * B[r, j], r) + 1)
    D = lang.compute("D", ("m",), lambda i: lang.sum(C[i, q] - lang.max(C[i, q], q), q))
    E = lang.compute("E", ("m",), lambda row: D[row] * 2)
    module = lang.lower([A, B], [E, C])
    assert nests(module) == {
        "C": ["i", "j", "r1"],
        "C.result": ["i", "j"],
        "D.max": ["i1", "q"],
        "D.sum": ["i1", "q1"],
        "D": ["i1"],
        "E": ["row"],
    }
    assert stage_of(module) == "fused" and "cinn.target" not in module.attributes
    assert "%D = sched.alloc : !loop.buffer<f32[m]>" in str(module) and "from (1)" in str(module)
    assert {place_of(op).file for op in module.body.walk()} == {__file__}
    assert str(parse_module(str(module), "text")) == str(module)
    results = cinn.compile(module).run({"A": X[:, :5], "B": X[:5]})
    product = X[:, :5] @ X[:5] + 1
    assert_same(results["C"], product)
    assert_same(results["E"], 2 * (product[:, 1:] - product[:, 1:].max(1, keepdims=True)).sum(1))


FUNCTIONS = {
    "weak numbers": lambda x, y: x * 2 + 0.5,
    "mixed": lambda x, y: x * y - y // 3 + y % 4,
    "numpy scalar": lambda x, y: np.float64(2) * x,
    "ufuncs": lambda x, y: np.floor(np.exp(np.minimum(x, 2))) + np.isnan(x) + np.abs(y),
    "logic": lambda x, y: ~(x > 0) & (y != 1) | (x == y) ^ (y <= 2),
    "where": lambda x, y: np.where(y, x, 1.5),
    "clip": lambda x, y: np.clip(x, 1, None) + np.round(y / 2),
    "two results": lambda x, y: divmod(x, 3)[0] + np.modf(x / 4)[0],
    "cast": lambda x, y: x.astype(np.int16) << 1,
}


@pytest.mark.parametrize("dtypes", [("f4", "i4"), ("f2", "u1"), ("i1", "u8"), (ml_dtypes.bfloat16, "f4")])
def test_elementwise_functions_promote_as_in_numpy(dtypes):
    x, y = V.astype(dtypes[0]), np.abs(X[1]).astype(dtypes[1])

    def define(A, B):
        return [
            lang.compute(f"y{at}", A.shape, lambda i, f=f: f(A[i], B[i]))
            for at, f in enumerate(FUNCTIONS.values())
        ]

    for actual, function in zip(run(define, x, y), FUNCTIONS.values(), strict=True):
        assert_same(actual, function(x, y))


def test_the_functions_of_lang():
    names = "abs", "ceil", "cos", "exp", "floor", "log", "sin", "sqrt", "tanh"
    x = np.linspace(0.1, 3, 11, dtype=np.float32)

    def define(A):
        each = [lang.compute(name, 11, lambda i, name=name: getattr(lang, name)(A[i])) for name in names]
        return [*each, lang.compute("rest", 11, lambda i: lang.erf(A[i]) + lang.power(A[i], 1.5))]

    *results, rest = run(define, x)
    np.testing.assert_allclose(results, [getattr(np, name)(x) for name in names], rtol=1e-6)
    np.testing.assert_allclose(rest, np.vectorize(math.erf)(x) + x**1.5, rtol=1e-6)


@pytest.mark.parametrize("symbolic", [False, True])
def test_indices_and_sizes_are_python_integers(symbolic):
    def define(A):
        (n,) = A.shape
        return [
            lang.compute("scaled", n, lambda i: A[i] * (i / n) + i),
            lang.compute("signs", n, lambda i: (i - 5) // -3 + (i - 5) % -3 + (i - 5) // 3 + i**2 + 2**i),
            lang.compute("moved", 2 * n - 1, lambda i: A[i // 2] + A[(i + 3) % n] + A[abs(n - 1 - i)]),
        ]

    scaled, signs, moved = run(define, V, symbolic=symbolic)
    i, k = np.arange(11), np.arange(21)
    assert_same(scaled, np.array([V[j] * (j / 11) + j for j in range(11)]))
    assert_same(signs, (i - 5) // -3 + (i - 5) % -3 + (i - 5) // 3 + i**2 + 2**i)
    assert_same(moved, V[k // 2] + V[(k + 3) % 11] + V[abs(10 - k)])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, bool])
def test_reductions(dtype):
    names, x = ("sum", "prod", "min", "max", "any", "all", "argmin", "argmax"), (X % 3).astype(dtype)

    def define(A):
        p, q = lang.reduce_axis("p", 7), lang.reduce_axis("q", 11)
        for name in names:
            reduce = getattr(lang, name)
            yield lang.compute(f"row_{name}", 7, lambda i, reduce=reduce: reduce(A[i, q], q))
            yield lang.compute(f"whole_{name}", (), lambda reduce=reduce: reduce(A[p, q], (p, q)))

    expected = [np.asarray(getattr(x, name)(axis)) for name in names for axis in (1, None)]
    for actual, wanted in zip(run(define, x), expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_accumulate_in_f32(dtype):
    r = lang.reduce_axis("r", 8192)
    total = run(lambda A: lang.compute("S", (), lambda: lang.sum(A[r], r)), np.ones(8192, dtype))
    assert_same(total, np.asarray(8192, dtype))


def test_positions_with_no_winner_or_no_elements():
    x = np.array([-np.inf, -np.inf, -np.inf, -np.inf, np.nan, 2], np.float32)
    r = lang.reduce_axis("r", 6)

    def define(A):
        masks = {
            "after": lambda i: r > i,
            "odd": lambda i: (r % 2 == 1) & (r < i),
            "data": lambda i: A[r] > i,
        }
        return [
            lang.compute(name, 6, lambda i, mask=mask: lang.argmax(A[r], r, where=mask(i)))
            for name, mask in masks.items()
        ]

    assert_same(run(define, x), np.array([[4, 4, 4, 4, 5, -1], [-1, -1, 1, 1, 1, 1], [5, 5, -1, -1, -1, -1]]))


@pytest.mark.parametrize("symbolic", [False, True])
def test_triangles_visit_only_their_points(symbolic):
    A = lang.placeholder("A", ["n" if symbolic else 7] * 2)
    p, q = lang.reduce_axis("p", A.shape[0]), lang.reduce_axis("q", A.shape[0])
    above = lang.reduce_axis("above", p + 1, A.shape[0])
    outputs = [
        lang.compute("prefix", A.shape, lambda i, j: lang.sum(A[i, q], q, where=q <= j)),
        lang.compute("upper", (), lambda: lang.sum(A[p, above], (above, p))),
        lang.compute("corner", (), lambda: lang.sum(A[p + q, q], (p, q), where=p + q < A.shape[0])),
        lang.compute(
            "below", A.shape, lambda i, j: A[i - j - 1, j], where=lambda i, j: j < i, otherwise=lambda i, j: j
        ),
    ]
    module, x = lang.lower([A], outputs), X[:, :7]
    assert "where" not in str(module) and nests(module)["below.otherwise"] == ["i1", "j2"]
    i, j = np.indices(x.shape)
    prefix, upper, corner, below = cinn.compile(module)(x)
    assert_same(prefix, x.cumsum(1))
    assert (upper, corner) == (np.triu(x, 1).sum(), np.tril(x).sum())
    assert_same(below, np.where(np.tri(7, k=-1), x[i - j - 1, j], j.astype(np.float32)))


@pytest.mark.parametrize("symbolic", [False, True])
def test_where_guards_its_branches(symbolic):
    def define(A):
        (n,) = A.shape
        return [
            lang.compute("padded", n + 4, lambda i: lang.where((i < 2) | (i >= n + 2), -1, A[i - 2])),
            lang.compute("joined", 2 * n, lambda i: lang.where(i < n, A[i], -A[i - n])),
            lang.compute("mirrored", 2 * n, lambda i: A[lang.where(i < n, i, 2 * n - 1 - i)]),
            lang.compute("quotient", n, lambda i: lang.where(i != 0, A[(n - 1) // i], 0)),
        ]

    padded, joined, mirrored, quotient = run(define, V, symbolic=symbolic)
    assert_same(padded, np.pad(V, 2, constant_values=-1))
    assert_same(joined, np.concatenate([V, -V]))
    assert_same(mirrored, np.concatenate([V, V[::-1]]))
    assert_same(quotient[1:], V[10 // np.arange(1, 11)])


def test_indices_that_are_not_affine():
    def define(A):
        return lang.compute("B", 8, lambda i: A[i * (7 - i) // 2] + A[i ^ 1])

    i = np.arange(8)
    assert_same(run(define, V), V[i * (7 - i) // 2] + V[i ^ 1])


def test_indices_from_data():
    r = lang.reduce_axis("r", 11)

    def define(A, ids):
        return [
            lang.compute(
                "clamped", 5, lambda i: A[lang.clip(ids[i], 0, 10)] + A[ids[i] % 11] + A[ids[i] & 7]
            ),
            lang.compute("guarded", 5, lambda i: lang.where((ids[i] >= 0) & (ids[i] < 11), A[ids[i]], 0)),
            lang.compute(
                "checked", 7, lambda i: lang.where(i < 5, A[lang.checked(ids[i] - 12 * (i == 3))], 0)
            ),
            lang.compute("best", (), lambda: A[lang.argmax(A[r], r)]),
        ]

    clamped, guarded, checked, best = run(define, V, IDS)
    assert_same(clamped, V[IDS.clip(0, 10)] + V[IDS % 11] + V[IDS & 7])
    assert_same(guarded, np.array([V[0], 0, V[3], 0, V[2]], np.float32))
    assert_same(checked, np.pad(V[[0, -1, 3, 0, 2]], (0, 2)))
    assert best == V.max()


def test_symbolic_sizes_may_be_zero():
    A = lang.placeholder("A", ("m", "n"))
    m, n = A.shape
    r = lang.reduce_axis("r", n)
    flat = lang.compute("flat", m * n, lambda i: A[i // n, i % n])
    program = cinn.compile(lang.lower([A], [flat, lang.compute("sums", m, lambda i: lang.sum(A[i, r], r))]))
    for x in (X, X[:0], X[:, :0]):
        assert_same(program(x)[0], x.ravel())
        assert_same(program(x)[1], x.sum(1))


def test_long_chains_and_shared_expressions_stay_linear():
    A = lang.placeholder("A", 8, np.int64)

    def formula(i, x, where):
        for step in range(80):
            x = where(i % (step + 2) > 0, x + x, x - 1) % 1001
        return x

    B = lang.compute("B", 8, lambda i: lang.where(i > 0, formula(i, A[i - 1], lang.where), 0))
    for at in range(1050):
        B = lang.compute(f"B{at}", 8, lambda i, B=B: B[7 - i])
    i = np.arange(8)
    assert_same(cinn.compile(lang.lower([A], [B]))(i), formula(i, i - 1, np.where) * (i > 0))


def test_a_name_can_be_defined_again_for_another_module():
    for factor in (2, 3):
        assert_same(run(lambda A, k=factor: lang.compute("B", 11, lambda i: A[i] * k), V), V * factor)


def test_names_that_end_in_a_number_stay_apart():
    A, B = lang.placeholder("A_1", 3), lang.placeholder("A_2", 3)
    module = lang.lower([A, B], [lang.compute("main", 3, lambda i: A[i] - B[i])])
    assert [argument.name_hint for argument in module.ops.first.args] == ["A_1_", "A_2_", "main"]
    assert_same(cinn.compile(module).run({"A_2": V[:3], "A_1": V[3:6]})["main"], V[3:6] - V[:3])


def test_padding_is_proved_without_isl():
    script = """
import sys
from cinn_xdsl import lang
A = lang.placeholder("A", "n")
n = A.shape[0]
lang.lower([A], [lang.compute("B", n + 2, lambda i: lang.where((i > 0) & (i <= n), A[i - 1], 0))])
assert "islpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("seeds", "target"), [(range(24), "cpu"), (range(40, 46), gpus.TARGET)], ids=str)
def test_random_formulas(seeds, target):
    assert sum(random_formulas.check(seed, target) for seed in seeds) >= 0.8 * len(seeds)
