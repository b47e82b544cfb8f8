"""The everyday library against NumPy: in each dtype, on NaN and empty arrays, and with symbolic extents.

`python tests/frontends/test_library.py [TARGET [TEXT]]` tries every case on the expressions with that text.
"""

import ast
import math
import re
import sys
import traceback

import numpy as np
import pytest
from frontends.differential import assert_same, eager, lines
from scipy import special, stats
from scipy.spatial import distance

import cinn_xdsl as cinn

# `x` and `y` are (n, m), `v` is (n,), `w` is (m,), and `s` is a Python float.
ANY_SIZE = """
    np.eye(len(x)), np.eye(*x.shape, 1, int), np.identity(len(v), bool), np.tri(*x.shape, k=-1)
    np.eye(2, k=-1), np.linspace(0, s, len(x)), np.linspace(v, 3, 4, False, axis=1)
    np.linspace(s, 9, 5, dtype=int, retstep=True), np.linspace(1, 1, 3, retstep=True)
    np.linspace(0, 1, 1, retstep=True), np.logspace(0, s, len(v), base=2)
    np.logspace(0, 1, 3, base=v, axis=1), np.meshgrid(v, w)
    np.meshgrid(v, w, [1, 2], indexing="ij", sparse=True), np.mgrid[: len(v), 1 : len(w) + 3 : 2]
    np.ogrid[0:s:3j, : len(v)], np.mgrid[0:1:4j], np.mgrid[: len(v)], np.indices(x.shape)
    np.indices((2, len(v)), "f", True), np.fromfunction(lambda i, j: i * s + j, x.shape)
    np.arange(0, 30, 0.1), np.arange(1, 99, 0.3, "f"), np.arange(300, dtype="h")
    np.ix_(np.argsort(v * 0, stable=True), [True, False]), np.triu(x), np.tril(x, -1), np.triu(v, 1)
    np.tril(np.stack([x, y]), 2), np.diag(v), np.diag(v, -2), np.diag(x, 1), x.diagonal(-1)
    np.stack([x, y]).diagonal(0, 2, 0), np.diagflat(x[:2], 1), x.trace(), np.trace(x, 1, dtype="d")
    la.trace(x[None]), la.diagonal(x[None], offset=9), la.matrix_transpose(x), np.diff(x), np.diff(x, 2, 0)
    np.diff(v, prepend=0), np.diff(x, append=y), np.diff(x, 0), np.ediff1d(x), np.ediff1d(v, v[:2], w)
    np.trapezoid(x), np.trapezoid(x, v, axis=0), np.trapezoid(x, y), np.trapezoid(v, dx=s), np.gradient(x)
    np.gradient(v, s), np.gradient(x, 2, np.arange(len(w)) ** 2), np.gradient(x, s, axis=1)
    np.gradient(x, np.arange(len(v)) ** 2, np.arange(len(w)), edge_order=2), np.gradient(v, s, edge_order=2)
    np.convolve(v, w), np.convolve(v, w, "same"), np.convolve(w, v, "valid"), np.convolve(v, [1, 2], "same")
    np.correlate(v, w), np.correlate(v, w, "same"), np.correlate(w, v, "same")
    np.correlate([1, 2], v, "full"), np.convolve(np.tile(v, 9), np.arange(20), "same")
    np.correlate(np.tile(v, 9), np.tile(w, 9), "same"), np.polyval([1, 2, 3], x)
    np.polyval(np.resize(v, 3), s), np.vander(v), np.vander(v, 3, True), np.searchsorted(np.sort(v), x)
    np.sort(v).searchsorted(x, "right"), np.searchsorted([0, 1, 1, 3], s)
    np.searchsorted(v, w, sorter=np.argsort(v)), np.digitize(x, [-1, 0, 2]), np.digitize(x, [2, 1, 1], True)
    np.digitize(x, np.sort(np.nan_to_num(v))), np.digitize(s, np.nan_to_num(v[:2])), np.isin(x, v)
    np.isin(x, [0, 1], invert=True), np.interp(x, np.arange(len(v)), v)
    np.interp(s, [0, 1, 3], [1, 5, 2], -1, s), np.interp(x, [1], [2])
    np.interp(x, [0.5, 0.25, 2], [1, 2, 4], period=1.125), np.isin(np.tile(x, 2), np.tile(v, 20))
    np.isin(2, v), np.histogram(x, 4), np.histogram(x, [-1, 0, 0.5, 2], weights=1 * (y > 0))
    np.histogram(v, 3, (0, s), density=True), np.histogram_bin_edges(v, 2)
    np.bincount(x.argmax(1), minlength=len(w)), np.bincount(v > 0, v, 2)
    np.bincount(np.digitize(w, [-np.inf, 1]) - 1, None, 2)
    np.bincount(np.clip(np.arange(len(v)), 0, 2), minlength=3), np.bincount(np.arange(len(v)) % 3, None, 4)
    np.unravel_index(x.argmax(), x.shape), np.unravel_index(np.arange(len(v)), (2, 3, 2), "F")
    np.ravel_multi_index((np.arange(len(v)), 1), (3, 2), "wrap"), np.ravel_multi_index((v > 0, 1), x.shape)
    np.ravel_multi_index([np.arange(len(v)), -1], (2, 3), ("clip", "wrap"), "F"), np.isclose(x, y, 0.5)
    np.isclose(x, x, equal_nan=True), np.isclose(s, 1.5), np.isclose(x, 1, atol=s), np.allclose(x, x)
    np.allclose(x, y), np.array_equal(x, x, True), np.array_equal(x, v), np.array_equiv(x, w)
    np.select([x > 1, y > 0], [x, 2], s), np.select([s > 0], [w]), np.choose(x > 0, [y, 2])
    (v > 0).choose(1, v), np.choose(np.arange(len(w)), x, mode="clip")
    np.choose(np.arange(len(v)), [3, 4], mode="wrap")
    np.piecewise(x, [x < 0, x > 1], [lambda t: t * t, 1, np.abs]), np.piecewise(v, v > 0, [2])
    np.compress(v > 0, x, 0).sum(0), np.nan_to_num(x), np.nan_to_num(x, nan=s, posinf=2, neginf=y)
    np.sinc(x / 3), np.isposinf(x), np.isneginf(x), np.fix(x), x.imag, np.imag(x.sum()), np.isreal(x)
    np.iscomplex(x), np.angle(x), np.angle(x, True), np.real_if_close(x), np.nan_to_num(x.sum())
    np.nan_to_num(x.copy(), False), np.nansum(x), np.nansum(x, 0, "d", keepdims=True, initial=1)
    np.nanprod(x, 1), np.nancumsum(x), np.nancumprod(x, 0), np.nanmin(x, 0), np.nanmax(x)
    np.nanmax(x, 1, initial=1, where=y > 0), np.nanargmin(x), np.nanargmax(x, 1, keepdims=True)
    np.nanmean(x, 0), np.nanmean(x, where=w > 0), np.nanvar(x, 1), np.nanstd(x, 0, ddof=2)
    np.nanvar(x, mean=np.nanmean(x)), x.var(0, mean=x.mean(0)[None]), np.median(x), np.median(x, 0)
    np.median(x[:3], 0, keepdims=True), np.nanmedian(x[:, :4], 1), np.nanmedian(x), np.median(x[:2, :3])
    np.ptp(x, 0), np.ptp(x), np.average(x), np.average(x, 0, returned=True), np.average(x, weights=abs(y) + 1)
    np.average(x, 1, np.arange(len(w)) + 1, True, keepdims=True), np.average(x, 0, np.isfinite(v) * 1)
    np.cov(x), np.cov(v, v * 2, bias=True), np.cov(x, rowvar=False, ddof=0), np.cov(v)
    np.cov(x, fweights=np.arange(len(w)) + 1, aweights=np.arange(len(w)) + s), np.corrcoef(x), np.corrcoef(v)
    la.norm(x), la.norm(x, axis=1, keepdims=True), la.norm(v, 1), la.norm(v, np.inf), la.norm(x, 3, 0)
    la.norm(v, 0), la.norm(v, -np.inf), la.norm(x, 1), la.norm(x, -np.inf, (1, 0), True), la.norm(x, "fro")
    la.vector_norm(x, ord=s), la.vector_norm(x[None], axis=(0, 2), keepdims=True)
    la.matrix_norm(x[None], ord=1), la.norm(np.isfinite(x), 2), la.norm(np.isfinite(x), "nuc"), np.kron(x, w)
    np.kron(2, v), la.outer(v, w), np.cross(np.resize(x, (2, 3)), [1, 2, 3])
    la.cross(np.resize(x, (3, 2)), np.resize(y, (3, 1)), axis=0)
    la.multi_dot([v > 0, 1 * (x > 0), y.T > 0, x > 1]), la.multi_dot([v, x, w])
    la.matrix_power(np.diag(v), 5), la.matrix_power(np.diag(v), 0), la.matrix_power(np.eye(len(v)) * s, -2)
    np.append(x, v), np.append(x, y, 1), np.append(v, 1), np.delete(x, 1, 1), np.delete(v, v.argmax())
    np.insert(v, 1, s), np.insert(x, -1, w, 0), np.insert(x, 0, v, 1), np.insert(v, v.argmin(), w)
    np.resize(x, (2, 5)), np.insert(x, [1], y, 1), np.dstack([x, y]), np.atleast_3d(v, x, s)
    np.block([[x, y], [w, w]]), np.block([v, 1]), np.r_[v, 0, w], np.r_[:3, s], np.r_[0:1:3j, v], np.c_[v, v]
    np.c_[x, v], np.r_["0,2", w, x], np.r_["1,2,0", v, x], np.hsplit(x, [1]), np.vsplit(x, [1, 2])
    np.dsplit(x[None], [1]), np.hsplit(v, 1), np.broadcast_arrays(x, w, 1), np.rollaxis(x[None], 2)
    np.rollaxis(x[None], 0, 3), np.rollaxis(x[None], 0, -1), np.rot90(x), np.rot90(x, 2)
    np.rot90(x[None], -1, (2, 0)), np.fft.fftshift(x), np.fft.ifftshift(x, 1), np.fft.fftfreq(len(v) + 1, s)
    np.fft.rfftfreq(len(v) + 1), np.pad(x, 1, "maximum"), np.pad(x, (2, 1), "mean"), np.pad(x, 1, "minimum")
    np.pad(x, 2, "linear_ramp", end_values=s), np.pad(x, 1, "reflect", reflect_type="odd")
    np.pad(v, 1, "median"), np.fmin.reduce(x), np.fmax.accumulate(x, 1), np.logical_xor.reduce(x, None)
    np.logical_xor.accumulate(x), np.logaddexp.reduce(x, 1), np.hypot.reduce(np.resize(x, 21))
    np.bitwise_or.reduce(np.resize(x, (19, 2))), np.subtract.reduce(np.resize(x, 4))
    np.subtract.accumulate(np.resize(x, (2, 3)), 1), np.gcd.reduce(x[:1]), np.maximum.reduce([x, y, x])
    np.logical_and.reduce((x > 0, y > 0)), np.exp([s, x.sum()]), np.add([v, v], 1)
    np.apply_along_axis(np.sort, 0, x), np.apply_along_axis(lambda r, k: r @ w * k, 1, x, s)
    np.apply_along_axis(lambda r: np.outer(r[::-1], v)[:2].T, 0, x), np.apply_along_axis(lambda r: 1, 1, x)
    np.apply_along_axis(lambda r: np.pad(np.cumsum(r), 1)[r.argmax()], 1, x)
    np.apply_over_axes(np.sum, x, [1]), np.apply_along_axis(np.convolve, 1, x, np.ones(20))
    np.apply_along_axis(lambda r: x @ r, 1, y), np.vectorize(lambda a, b: a / 2 + b)(x, w)
    np.vectorize(math.atan, [float])(v), VECTORIZED(x, k=2), special.erf(x), special.erfc(x * 4)
    special.ndtr(x * 4), special.expit(x), special.log_expit(x * 9), special.logit(special.expit(x))
    special.xlogy(x, y), special.xlog1py(x, y), special.entr(x), special.erf(s), special.softmax(x, 1)
    special.softmax(x), special.log_softmax(x, 0), special.logsumexp(x), special.softplus(x)
    special.logsumexp(x, 1, keepdims=True), special.logsumexp(x, 0, abs(y) + 1), special.expm1(x)
    special.cbrt(x), stats.norm.cdf(x), stats.norm.pdf(x, 1, s), stats.norm(w, scale=y).sf(x)
    stats.norm.logpdf(s, scale=2), distance.cdist(x, y[1:]), distance.cdist(x, y, "sqeuclidean")
    distance.cdist(x, y, metric="cityblock")
"""

FIXED_SIZE = """
    x[np.triu_indices_from(x, 1)], np.tril_indices_from(x, k=-1), np.diag_indices_from(np.diag(v))
    np.iterable(v), np.delete(x, [0, -1], 0), np.delete(v, np.s_[::2]), np.delete(v, [])
    np.insert(v, [0, 0, 2], [7, 8, 9]), np.insert(x, np.s_[:2], 5, 1), np.polyval(v, w)
    np.mgrid[0:s:0.25, :2], np.r_[0:s:0.5], np.bincount([1, 3])
    np.vectorize(lambda a: 1 if a > 1 else s)(np.arange(3)), np.histogram(np.arange(9), "auto")
    np.eye(3, k=s), np.diff(x.sum()), np.diag(x[None]), np.trace(v), np.gradient(x, 1, 2, 3)
    np.convolve(x, v), la.norm(v, "fro"), np.select([x], [y]), np.choose(np.arange(3), [1, s])
    np.unravel_index(np.int8(s) + 99, (2, 2)), np.delete(v, 9), np.insert(v, 9, 0), np.block([[x], y])
    np.vsplit(v, 1), np.rot90(v), np.cross(x, v), la.matrix_power(v, 2), np.average(x, weights=v[:1])
    np.average(x, 0, v * 0), np.searchsorted(x, 1), np.interp(x, v, [1]), np.histogram(x, 0)
    np.pad(x, 1, "no"), np.subtract.reduce(x, None), np.linspace(0, s, -1), np.bincount((v > 0) - 2, None, 9)
    np.nansum(x.sum()), np.median(x.sum()), np.nanmax(x.sum()), la.norm(x.sum())
    np.piecewise(s, s > 0, [2, 3])
"""

NAMES = {
    "np": np,
    "la": np.linalg,
    "math": math,
    "special": special,
    "stats": stats,
    "distance": distance,
    "POLYNOMIAL": np.polynomial.Polynomial([1, 2]),
    "VECTORIZED": np.vectorize(lambda a, k: (a * k, a > k), excluded={"k"}),
}
ERRORS = TypeError, ValueError, IndexError, ZeroDivisionError, OverflowError


def expressions(text):
    trees = (ast.parse(f"{line},", mode="eval").body for line in lines(text))
    return [ast.unparse(item) for tree in trees for item in tree.elts]


def arguments(dtype, n, m, odd=False):
    """Small numbers with ties. `odd` ones have NaN and infinities."""
    rng, arrays = np.random.default_rng(n + 8 * m), []
    for shape in ((n, m), (n, m), n, m):
        array = rng.integers(-3 * (np.dtype(dtype).kind in "if"), 2 if dtype == "?" else 8, shape)
        array = array / 4 if np.dtype(dtype).kind == "f" else array
        if odd:
            array = np.where(
                rng.random(shape) < 0.3, rng.choice([np.nan, np.nan, np.inf, -np.inf], shape), array
            )
        arrays.append(array.astype(dtype))
    return *arrays, 1.5


def compare(program, function, given):
    """The same results, or an error of the same class."""
    try:
        expected = eager(function, *given)
    except ERRORS as error:
        with pytest.raises(cinn.CinnError) as caught:
            program(*given)
        assert isinstance(caught.value, next(kind for kind in ERRORS if isinstance(error, kind))), (
            caught.value
        )
    else:
        rounding = float(np.finfo(np.result_type(given[0].dtype, np.float16)).eps)
        assert_same(program(*given), expected, rtol=8 * rounding if given[0].dtype.kind == "f" else 1e-14)


def is_comparable(text, n, m):
    """On so few elements, NumPy raises by accident or changes the rank or dtype of these."""
    fussy = r"np\.(gradient|cov|corrcoef|average|piecewise|choose|bincount|ravel_multi)|logsumexp|multi_dot"
    return min(n, m) > 2 or not re.search(fussy, text)


def function_of(text):
    return eval(f"lambda x, y, v, w, s: ({text})", NAMES)


def check_fixed(text, cases, target="reference"):
    function = function_of(text)
    for case in (case for case in cases if is_comparable(text, *case[1:3])):
        compare(cinn.jit(function, target=target), function, arguments(*case))


def check_symbolic(text, sizes, target="reference"):
    function, specs = (
        function_of(text),
        (cinn.Spec(tuple(axes), np.float64) for axes in ("nm", "nm", "n", "m")),
    )
    program = cinn.jit(function, target=target).compile(*specs, 1.5)
    for size in (size for size in sizes if is_comparable(text, *size[:2])):
        compare(program, function, arguments("d", *size))


SYMBOLIC = [text for text in expressions(ANY_SIZE) if not re.search("bitwise|gcd", text)]


@pytest.mark.parametrize("text", expressions(ANY_SIZE + FIXED_SIZE))
def test_fixed_shapes(text):
    check_fixed(text, [("i", 3, 4)] if text in SYMBOLIC else [("i", 3, 4), ("f", 5, 4, True)])


@pytest.mark.parametrize("text", SYMBOLIC)
def test_symbolic_shapes(text):
    eager(function_of(text), *arguments("d", 4, 3))
    check_symbolic(text, [(4, 3), (3, 6, True), (0, 2)])


def test_compiled(target):
    text = """
        np.searchsorted(np.sort(v), x), np.interp(x, [0, 1, 3], w[:3]), np.nanmax(x, 0), np.nanstd(x, 1)
        np.median(x, 1), np.triu(x), np.diag(x), np.convolve(v, w, "same"), special.ndtr(x), la.norm(x)
        np.linspace(0, s, 7), np.histogram(x, [0, 1, 2]), np.apply_along_axis(np.cumsum, 0, x)
    """
    check_fixed(", ".join(lines(text)), [("f", 5, 4, True)], target)


@pytest.mark.parametrize("text", ["np.linspace(-s, 7.3, 1001)", "np.linspace(0.1, 2, 77, False, dtype='f')"])
def test_a_range_has_numpys_bits_and_no_table(text, target):
    function, given = function_of(f"{text}, np.arange(0.1, 99, 0.07), np.eye(99)"), arguments("d", 1, 1)
    program = cinn.jit(function, target=target).compile(*given)
    assert [a.tobytes() for a in program(*given)] == [a.tobytes() for a in function(*given)]
    assert len(program.ir("hlir")) < 8000 and "weight" not in program.ir("hlir")


@pytest.mark.parametrize("dtype", "fd")
def test_the_tails_are_accurate(dtype):
    def tails(x):
        near_half = 0.5 + x / 1000
        logs = special.log_expit(x), special.logit(near_half), special.logsumexp(np.stack([x, 0 * x]), 0)
        return special.erfc(x / 2), special.ndtr(x), special.expit(x), *logs

    x = np.linspace(-36, 36, 1001, dtype=dtype)
    for found, expected in zip(cinn.jit(tails)(x), tails(x)):
        # SciPy's own erfc is less accurate than ours.
        np.testing.assert_allclose(found, expected, {"f": 1e-6, "d": 2e-13}[dtype], np.finfo(dtype).tiny)


def test_a_function_of_rows_in_a_loop():
    def step(_, x):
        return np.apply_along_axis(np.cumsum, 0, x)

    found = cinn.jit(lambda x: cinn.fori_loop(0, 2, step, x), target="reference")(np.eye(3))
    assert_same(found, step(1, step(0, np.eye(3))))


def test_views_stay_views():
    def function(a):
        b = a + 0
        np.rot90(b)[0] = 7
        np.hsplit(b, [1])[1][0] += 1
        np.atleast_3d(b)[1] *= 2
        diagonal, copy = np.diag(b), np.append(b, [])
        b += 1
        return b, diagonal, copy

    assert_same(cinn.jit(function, target="reference")(np.eye(3)), function(np.eye(3)))
    with pytest.raises(ValueError, match="read-only"):
        cinn.jit(lambda a: np.diag(a).fill(0)).trace(np.eye(3))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("np.bincount(v, minlength=9)", "the shape of its result depends on the values"),
        ("np.bincount(x.argmax(1), minlength=3)", "the shape of its result depends on the values"),
        ("np.repeat(v, v)", "the shape of its result depends on its values"),
        ("np.histogram(v, 'auto')", "the shape of its result depends on the values"),
        ("np.delete(v, w)", "positions that are the same in every call"),
        ("1 if np.allclose(x, y) else 2", "cannot branch on the value of an array"),
        ("np.vectorize(lambda a: 1 if a > 0 else 2)(v)", "cannot branch on the value of an array"),
        ("np.apply_along_axis(lambda r: 1 if r[0] else 2, 0, np.eye(2))", "cannot branch on the value"),
        ("np.apply_along_axis(lambda r: v.fill(1), 0, x)", "cannot write to an array that it did not make"),
        (
            "(lambda seen: np.apply_along_axis(lambda r: seen.append(r) or 1, 0, x))([])",
            "cannot change a variable",
        ),
        ("POLYNOMIAL(v)", "`POLYNOMIAL` is a Polynomial"),
        ("np.apply_along_axis(np.percentile, 0, x, 5)", "cannot use numpy.percentile"),
    ],
)
def test_refusal(text, cause):
    with pytest.raises(cinn.CinnError) as caught:
        cinn.jit(function_of(text)).trace(*arguments("i", 3, 4))
    assert cause in caught.value.message and caught.value.hint


if __name__ == "__main__":
    target, wanted = [*sys.argv[1:], *("reference", "")[len(sys.argv) - 1 :]]
    fixed = [(dtype, 5, 4) for dtype in "?Bilefd"] + [(dtype, 4, 7, True) for dtype in "fd"]
    fixed += [("d", 0, 3), ("d", 3, 0), ("d", 1, 1), ("d", 2, 2), ("d", 9, 8, True)]
    sizes = [(n, m, odd) for n in range(6) for m in (0, 1, 2, 3, 6) for odd in (False, True)]
    for text in (text for text in expressions(ANY_SIZE + FIXED_SIZE) if wanted in text):
        trials = [(check_fixed, [case]) for case in (fixed if target == "reference" else fixed[7:8])]
        for check, cases in trials + [(check_symbolic, sizes)] * (text in SYMBOLIC):
            try:
                check(text, cases, target)
            except (Exception, pytest.fail.Exception) as error:
                given = [f.f_locals.get("size") for f, _ in traceback.walk_tb(error.__traceback__)]
                print(
                    text, next(filter(None, given), cases[0]), " ".join(repr(error).split())[:200], flush=True
                )
