"""The functions of NumPy and SciPy that an `hlir.foreign` may call. IR can name no others.

Each has no effect, and the dtypes and shapes of its results follow from those of its **data**, and from the
values of its other arguments. Nothing here imports SciPy until one of its functions is named.
"""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnValueError

# Under each module are functions, and then the parameters that are data for all of those.
_TABLE = {
    "numpy": """
        median nanmedian packbits unpackbits (a)
        percentile quantile nanpercentile nanquantile (a q weights)
        partition argpartition (a kth)
        lexsort (keys) i0 (x) unwrap (p discont period) geomspace (start stop)
        pad (array end_values)
        polyfit (x y w) polyadd polysub (a1 a2) polyder (p) polyint (p)
        histogram2d (x y weights range) histogramdd (sample weights range)
    """,
    "numpy.fft": "irfft irfft2 irfftn hfft (a)",
    "numpy.linalg": """
        solve tensorsolve (a b)
        inv tensorinv det slogdet cholesky qr svd eigh eigvalsh (a)
        svdvals cond (x) pinv (a rcond rtol) matrix_rank (A tol rtol) lstsq (a b rcond)
    """,
    "numpy.polynomial.polynomial": "polyval (x c) polyval2d (x y c) polyvander (x) polyfit (x y w)",
    "numpy.polynomial.chebyshev": "chebval (x c) chebvander (x) chebfit (x y w)",
    "numpy.polynomial.legendre": "legval (x c) legvander (x) legfit (x y w)",
    "numpy.polynomial.hermite": "hermval (x c)",
    "numpy.polynomial.hermite_e": "hermeval (x c)",
    "numpy.polynomial.laguerre": "lagval (x c)",
    "scipy.fft": "dct idct dst idst dctn idctn dstn idstn irfft (x)",
    "scipy.integrate": "trapezoid simpson cumulative_trapezoid cumulative_simpson (y x dx)",
    "scipy.linalg": """
        solve solve_triangular eigh eigvalsh khatri_rao (a b)
        inv det cholesky cho_factor lu lu_factor qr rq svd svdvals pinv pinvh polar norm (a)
        expm cosm sinm (A) lstsq (a b cond)
        cho_solve (c_and_lower b) lu_solve (lu_and_piv b) solve_banded solveh_banded (ab b)
        solve_toeplitz (c_or_cr b) solve_sylvester solve_continuous_lyapunov solve_discrete_lyapunov (a b q)
        eigh_tridiagonal eigvalsh_tridiagonal (d e) toeplitz hankel circulant (c r) block_diag (arrs)
    """,
    "scipy.ndimage": """
        convolve correlate convolve1d correlate1d (input weights cval)
        gaussian_filter gaussian_filter1d gaussian_laplace gaussian_gradient_magnitude (input sigma cval)
        uniform_filter uniform_filter1d laplace sobel prewitt spline_filter (input cval)
        median_filter minimum_filter maximum_filter minimum_filter1d maximum_filter1d rank_filter
        percentile_filter grey_erosion grey_dilation grey_opening grey_closing (input footprint cval)
        binary_erosion binary_dilation binary_opening binary_closing binary_fill_holes (input structure mask)
        label (input structure) distance_transform_edt zoom rotate (input)
        shift (input shift) map_coordinates (input coordinates) affine_transform (input matrix offset)
    """,
    "scipy.signal": """
        convolve correlate fftconvolve oaconvolve convolve2d correlate2d (in1 in2)
        lfilter filtfilt (b a x zi) sosfilt sosfiltfilt (sos x zi)
        savgol_filter resample resample_poly decimate (x) welch periodogram (x fs)
        medfilt (volume) medfilt2d (input) wiener (im noise) detrend (data) sawtooth square (t)
    """,
    "scipy.spatial": "distance_matrix (x y)",
    "scipy.spatial.distance": """
        cdist (XA XB) pdist squareform (X) euclidean sqeuclidean cosine cityblock chebyshev (u v w)
    """,
    "scipy.special": """
        logsumexp (a b) zeta (x q) polygamma (n x) comb perm (N k) factorial (n) multigammaln (a)
        spherical_jn spherical_yn spherical_in spherical_kn (n z)
    """,
    "scipy.stats": """
        zscore rankdata skew kurtosis moment sem gmean hmean trim_mean (a)
        iqr median_abs_deviation (x) entropy (pk qk)
        multivariate_normal.pdf multivariate_normal.logpdf (x mean cov)
    """,
}

DATA: dict[str, tuple[str, ...]] = {
    f"{module}.{name}": tuple(data.split())
    for module, text in _TABLE.items()
    for names, data in re.findall(r"([^(]+)\(([^)]+)\)", text)
    for name in names.split()
}
"""The data parameters of each listed function."""

UFUNC_MODULES = ("numpy", "scipy.special")
"""Every ufunc of these may be called, and so may its `UFUNC_METHODS`."""
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer")
DISTRIBUTION_METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
"""Those that may be called on any distribution of one variable in `scipy.stats`."""


class CinnLinAlgError(CinnValueError, np.linalg.LinAlgError):
    """Raised where NumPy raises `LinAlgError`."""


def function_named(name: str) -> Callable[..., Any] | None:
    """The function, if it is one that may be called."""
    modules = [module for module in _TABLE if name.startswith(f"{module}.")]
    if not modules or "._" in name:
        return None
    module = max(modules, key=len)
    first, _, method = name.removeprefix(f"{module}.").partition(".")
    owner: Any = getattr(import_module(module), first, None)
    if isinstance(owner, np.ufunc):
        allowed = method in ("", *UFUNC_METHODS)
    else:
        allowed = name in DATA or (is_distribution(owner) and method in DISTRIBUTION_METHODS)
    return (getattr(owner, method, None) if method else owner) if allowed else None


def is_distribution(value: object) -> bool:
    """Whether it is one of the distributions of one variable that `scipy.stats` names, or a copy of one."""
    stats = sys.modules.get("scipy.stats")
    if stats is None or not isinstance(value, stats.rv_continuous | stats.rv_discrete):
        return False
    return type(getattr(stats, value.name, None)) is type(value)


def bind(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any | None:
    """The arguments by name, unless the function is in C and does not tell. None may let it overwrite."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return None
    bound = signature.bind(*args, **kwargs)
    bound.arguments.update((name, False) for name in list(bound.arguments) if name.startswith("overwrite"))
    return bound
