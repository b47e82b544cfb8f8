"""Functions of NumPy and SciPy that run in their own library, between compiled code."""

import re
import subprocess
import sys

import numpy as np
import pytest
import scipy
from frontends.differential import assert_same, eager, lines

import cinn_xdsl as cinn
from cinn_xdsl.base.numpy_calls import DATA, function_named

# `a` is symmetric and positive definite, of shape (n, n). `r` is (n, m), and `v` and `w` are (n,).
ANY_SIZE = """
    la.solve(a, v), la.solve(a, r), la.solve(np.stack([a, a]), r), la.inv(a), la.det(a), la.slogdet(a)
    la.cholesky(a), la.eigh(a), la.eigvalsh(a, "U"), la.pinv(r, w[0] / 1e9), la.matrix_rank(r), la.cond(a)
    la.qr(r), la.qr(r, "complete"), la.qr(r, mode="r"), la.qr(r, "raw"), la.lstsq(r, v, rcond=None)[::2]
    la.svd(r), la.svd(r, False).Vh, la.svd(r.astype("f"), compute_uv=False), la.svdvals(r), la.lstsq(a, r)[3]
    np.percentile(r, 30), np.quantile(r, [0.2, 0.7], 1, keepdims=True), np.nanpercentile(r, w[:1] * 9, axis=0)
    np.nanquantile(r, 0.5, method="nearest"), np.percentile(r.astype("f"), 5, overwrite_input=True), r
    np.partition(v, len(v) // 2), np.argpartition(r, 1, None), np.lexsort((v, w > 0.5)), np.i0(r)
    np.unwrap(9 * r), np.polyfit(v, r, 2, cov=True), np.polyadd(v, [1, 2]), np.polysub(v, w)
    np.geomspace(w, 9, 4, axis=1), P.polynomial.polyval(v, r), P.chebyshev.chebval(v, [1, 2])
    P.legendre.legval(r, w), P.laguerre.lagval(v, w), P.hermite.hermval(v, a, tensor=False)
    P.hermite_e.hermeval(2.0, w), np.subtract.reduce(r), np.subtract.accumulate(r, 1)
    np.add.reduceat(r, [0, 2, 1]), np.power.reduce(w, 0)
    np.subtract.reduce(r, 1, np.float32, keepdims=True, initial=w[0], where=r > 0), sp.gammaln(w), sp.jv(2, r)
    sp.beta(w[:, None], a), sp.airy(v), sp.digamma(w.astype("f")), sp.beta.outer(w, w), sp.zeta(2 + w)
    sp.polygamma(1, w), sp.comb(9, np.arange(len(v))), sp.perm(9 * w, 2), sp.factorial(w)
    sp.spherical_jn(1, w), sp.spherical_yn(0, w), sp.spherical_in(1, w), sp.spherical_kn(1, w)
    sp.multigammaln(w + 2, 2), sl.solve(a, v, overwrite_b=True), sl.inv(a.T.copy(), True), sl.det(a)
    sl.pinv(r), sl.pinvh(a), sl.cho_solve(sl.cho_factor(a, True), v), sl.lu_solve(sl.lu_factor(a), r)
    sl.lstsq(r, v)[0], sl.solve_triangular(sl.cholesky(a, lower=True), v, lower=True), sl.expm(a), sl.cosm(a)
    sl.sinm(a), sl.eigh(a, subset_by_index=[0, 1]), sl.eigvalsh(a), sl.svd(r, full_matrices=False)
    sl.svdvals(r), sl.solve_banded((1, 1), np.stack([w, w + 3, w]), v)
    sl.solveh_banded(np.stack([w, w + 3]), r), sl.solve_continuous_lyapunov(a, a), nd.gaussian_filter(r, w[0])
    nd.convolve(r, np.ones((3, 3)), mode="wrap"), nd.median_filter(r, 3), nd.label(r > 0)
    nd.correlate(r, a[:2, :2]), nd.convolve1d(r, [1, 2]), nd.correlate1d(v, w[:3])
    nd.sobel(r, output=np.float32), nd.gaussian_filter1d(r, 1), nd.gaussian_laplace(r, 1)
    nd.gaussian_gradient_magnitude(r, [1, 2]), nd.laplace(r), nd.uniform_filter(r), nd.uniform_filter1d(r, 2)
    nd.prewitt(r), nd.spline_filter(r), nd.shift(r, (0.5, w[0])), nd.minimum_filter(r, 2)
    nd.maximum_filter(r, footprint=np.eye(2)), nd.minimum_filter1d(r, 2), nd.maximum_filter1d(r, 2)
    nd.rank_filter(r, 1, 2), nd.percentile_filter(r, 20, 2), nd.grey_erosion(r, 2), nd.grey_dilation(r, 2)
    nd.grey_opening(r, 2), nd.grey_closing(r, 2), nd.map_coordinates(r, [w, w], order=1)
    nd.binary_erosion(r > 0), nd.binary_dilation(r > 0), nd.binary_opening(r > 0), nd.binary_closing(r > 0)
    nd.binary_fill_holes(r > 0), scipy.spatial.distance_matrix(r, r), di.cdist(r, r[1:], "minkowski", p=3)
    di.pdist(r), di.euclidean(v, w), di.sqeuclidean(v, w), di.cosine(v, w), di.cityblock(v, w)
    di.chebyshev(v, w), sg.convolve(v, w), sg.correlate(v, w[:3], "valid")
    sg.convolve2d(r, a[:2, :2], "same", "symm"), sg.correlate2d(r, r), sg.fftconvolve(r, r[:, :2], axes=1)
    sg.oaconvolve(v, w, "same"), sg.medfilt(v), sg.lfilter([1, 2], [1, w[0]], r)
    sg.lfilter(*sg.butter(1, 0.2), v, zi=w[:1]), sg.filtfilt([1, 2], 1, v, padlen=2)
    sg.sosfilt(sg.butter(2, 0.2, output="sos"), v)
    sg.sosfiltfilt(sg.butter(2, 0.2, output="sos"), v, padlen=2), sg.savgol_filter(v, 7, 2), sg.medfilt2d(r)
    sg.wiener(v), sg.detrend(r), sg.sawtooth(r), sg.square(v), scipy.fft.dct(r)
    scipy.fft.idct(r, n=3, axis=0), scipy.fft.dst(v), scipy.fft.idst(v, norm="ortho")
    si.trapezoid(r, v, axis=0), si.simpson(v, dx=w[0]), si.cumulative_trapezoid(r)
    si.cumulative_simpson(v, initial=0), st.zscore(r), st.rankdata(r), st.skew(r), st.kurtosis(r, 1)
    st.sem(v), st.gmean(w), st.hmean(w), st.iqr(r), st.entropy(w, w[::-1]), st.t.cdf(r, 3)
    st.gamma(2, scale=w).pdf(w), st.poisson.pmf(2, w), FROZEN.ppf(w)
"""

FIXED_SIZE = """
    r.argpartition(2, 0), [(copy := v.copy()).partition(3), copy]
    np.packbits(r > 0), np.unpackbits(abs(r * 9).astype("B"), 1), np.polyder(v), np.polyint(v)
    np.fft.irfft(v), np.fft.hfft(v), np.fft.irfft2(r), np.fft.irfftn(r), np.histogram2d(v, w, 3)
    np.histogramdd(r[:, :2], (2, 3), weights=w), la.tensorsolve(a, v), la.tensorinv(a, 1)
    P.polynomial.polyval2d(v, w, a), P.polynomial.polyvander(v, 2), P.polynomial.polyfit(v, w, 2)
    P.chebyshev.chebvander(v, 2), P.chebyshev.chebfit(v, w, 1), P.legendre.legvander(v, 2)
    P.legendre.legfit(v, w, 1), scipy.fft.irfft(v), scipy.fft.dctn(r), scipy.fft.idctn(r), scipy.fft.dstn(r)
    scipy.fft.idstn(r), sl.khatri_rao(r, r), sl.lu(r), sl.qr(r), sl.rq(r), sl.polar(r), sl.norm(r)
    sl.solve_toeplitz(a[0], v), sl.solve_sylvester(a, a, a), sl.solve_discrete_lyapunov(a / 99, a)
    sl.toeplitz(v), sl.eigh_tridiagonal(v, w[1:]), sl.eigvalsh_tridiagonal(v, w[1:]), sl.hankel(v, w)
    sl.circulant(v), sl.block_diag(a, r, 1), nd.distance_transform_edt(r > 0), nd.zoom(r, 1.5)
    nd.rotate(r, 30), nd.affine_transform(r, a[:2, :2] / 9), sg.resample(v, 5), sg.resample_poly(v, 2, 3)
    sg.welch(v, nperseg=4), sg.decimate(np.tile(v, 5), 2), sg.periodogram(v), di.squareform(di.pdist(r))
    st.moment(r, 3), st.trim_mean(v, 0.2), st.median_abs_deviation(r), st.multivariate_normal.pdf(r.T, v, a)
    st.multivariate_normal(v, a).logpdf(w)
"""

NAMES = {
    "np": np,
    "scipy": scipy,
    "la": np.linalg,
    "P": np.polynomial,
    "sp": scipy.special,
    "sl": scipy.linalg,
    "nd": scipy.ndimage,
    "sg": scipy.signal,
    "si": scipy.integrate,
    "st": scipy.stats,
    "di": scipy.spatial.distance,
    "FROZEN": scipy.stats.beta(2, 3),
}


def arguments(n, m):
    rng = np.random.default_rng(n)
    r = rng.normal(size=(n, m))
    return r @ r.T + n * np.eye(n), r, rng.normal(size=n), rng.uniform(0.1, 0.9, n)


def function_of(text):
    return eval(f"lambda a, r, v, w: ({text})", NAMES)


def assert_as_numpy(program, function, *sizes):
    given = arguments(*sizes)
    found = program(*given)
    assert_same(given, arguments(*sizes), "the arguments")
    # SciPy's LAPACK rounds by the alignment and the order of its operands.
    assert_same(found, eager(function, *given), rtol=1e-11)


@pytest.mark.parametrize("text", lines(ANY_SIZE))
def test_one_program_for_every_size(text):
    function = function_of(text)
    specs = [cinn.Spec(shape, np.float64) for shape in (("n", "n"), ("n", "m"), ("n",), ("n",))]
    program = cinn.jit(function, target="reference").compile(*specs)
    assert program.foreign
    for sizes in ((7, 9), (8, 3)):
        assert_as_numpy(program, function, *sizes)


@pytest.mark.parametrize("text", lines(FIXED_SIZE))
def test_a_function_with_no_rule_for_its_shape(text):
    function = function_of(text)
    assert_as_numpy(cinn.jit(function, target="reference"), function, 7, 5)


def test_every_listed_function_exists_and_is_tested():
    tested = set(re.findall(r"\.(\w+)\(", ANY_SIZE + FIXED_SIZE)) | {
        "median",
        "nanmedian",
        "pad",
        "logsumexp",
    }
    assert [name for name in DATA if not function_named(name) or name.split(".")[-1] not in tested] == []


def ridge(x, y, penalty):
    return np.tanh(np.linalg.solve(x.T @ x + penalty * x[:3], x.T @ y))


def test_a_foreign_op_runs_between_kernels_and_survives_printing(tmp_path):
    _, x, y, _ = arguments(7, 3)
    program = cinn.jit(ridge).compile(x, y, 0.5)
    assert program.foreign == ["numpy.linalg.solve"]
    assert re.search(r"foreign.*numpy.linalg.solve.*test_foreign.py", str(program.explain()))
    np.testing.assert_allclose(program(x, y, 2.0), ridge(x, y, 2.0))
    (path := tmp_path / "ridge.mlir").write_text(program.ir("hlir"))
    np.testing.assert_allclose(cinn.compile(path, target="reference")(x, y, 2.0), ridge(x, y, 2.0))


def test_constants_are_folded():
    program = cinn.jit(lambda v: np.linalg.inv(np.array([[2.0]])) * v, target="reference").compile(np.ones(1))
    assert not program.foreign and program(np.ones(1)) == 0.5


def test_an_exact_count_is_made_while_tracing():
    jitted = cinn.jit(lambda v, n: v * scipy.special.comb(n, 2, exact=True), target="reference")
    assert [jitted(np.ones(1), n) for n in (4, 5)] == [6, 10]


def test_a_number_stays_an_input():
    program = cinn.jit(lambda v, q: np.percentile(v, q), target="reference").compile(np.ones(3, "f"), 1.0)
    assert_same(program(np.float32([1, 2, 3]), 75.0), np.float32(2.5))


def test_errors_keep_their_class_and_get_the_line():
    def is_definite(a):
        np.linalg.cholesky(a)
        return True

    jitted = cinn.jit(is_definite, target="reference")
    assert jitted(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)not positive definite.*cholesky\(a\)"):
        jitted(-np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        jitted(np.ones((2, 3)))


def test_a_result_never_shares_an_arguments_memory():
    x = np.ones(3)
    assert not np.shares_memory(cinn.jit(lambda x: np.polyder(x, 0), target="reference")(x), x)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("np.unique(v)", "np.unique is not supported: the shape of its result depends on the values"),
        ("la.eig(a)", "whether its result is complex"),
        ("np.fft.rfft(v)", "it gives complex numbers"),
        ("sp.hankel1(1, v)", "complex128"),
        ("la.lstsq(r, v)[1] * 2", "the shape of result 1 of np.linalg.lstsq depends on values"),
        ("la.lstsq(r, v)", "the shape of result 1 of np.linalg.lstsq depends on values"),
        ("np.polyfit(v, w, 1, full=True)", "the argument `full`"),
        ("nd.zoom(r, w[0])", "may depend on the values of this array"),
        ("nd.sobel(r, output=np.zeros_like(r))", "the argument `output`"),
        ("di.cdist(r, r, lambda x, y: 1)", "cannot pass a function"),
        ("sg.find_peaks(v)", "the shape of its result"),
        ("st.ttest_ind(v, w)", "scipy.stats.ttest_ind is not supported"),
        ("scipy.interpolate.CubicSpline(w, v)", "code that needs its elements"),
        ("v + st.norm.rvs()", "the same values"),
        ("v + st.norm(0, 1).rvs(size=7)", "the same values"),
        ("v + FROZEN.rvs()", "the same values"),
    ],
)
def test_refusal(text, cause):
    with pytest.raises(cinn.CinnError) as caught:
        cinn.jit(function_of(text)).trace(*arguments(7, 5))
    assert cause in caught.value.message
    assert caught.value.place.file == "<string>" and caught.value.hint


@pytest.mark.parametrize(
    ("name", "call", "cause"),
    [
        ("os.getcwd", "{}", "cannot call os.getcwd"),
        ("numpy.load", "{}", "cannot call numpy.load"),
        ("numpy.add.at", "{}", "cannot call numpy.add.at"),
        ("numpy.linalg.inv.__call__", "{}", "cannot call"),
        ("numpy.linalg.inv", "{'args': [{'array': 1}]}", "is no argument"),
        ("numpy.linalg.inv", "[", "JSONDecodeError"),
        ("numpy.linalg.det", "{'args': [{'array': 0}]}", r"is float64\[\], but should be float64\[30, 30\]"),
        ("numpy.exp", "{'args': [{'array': 0}, {'array': 0}]}", "read-only"),
    ],
)
def test_bad_ir(name, call, cause, tmp_path):
    text = f"""
        func.func @main(%x: !hlir.tensor<f64[30, 30]>) -> !hlir.tensor<f64[30, 30]> {{
          %y = hlir.foreign "numpy" "{name}"(%x) call "{call}" : !hlir.tensor<f64[30, 30]>
          func.return %y : !hlir.tensor<f64[30, 30]>
        }}"""
    (path := tmp_path / "bad.mlir").write_text(text)
    with pytest.raises(cinn.CinnError, match=cause):
        cinn.compile(path, target="reference")(np.eye(30))


def test_scipy_is_not_imported():
    code = "cinn.jit(np.linalg.inv, target='reference')(np.eye(2)); assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys, numpy as np, cinn_xdsl as cinn; {code}"], check=True)
