"""The functions that `base/numpy_calls.py` lists, with the rules that give the shapes of their results."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from cinn_xdsl.base.expr import ONE, ZERO, Expr, maximum, minimum, product
from cinn_xdsl.base.numpy_calls import DATA, bind, function_named
from cinn_xdsl.frontends.builder.axes import Shape, as_shape, normal_axes, normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import FOREIGN, NOT_GIVEN, OUTSIDE, fold
from cinn_xdsl.frontends.tracer.functions.foreign import Data, run_in_numpy
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.library_names import shown
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes

Rule: TypeAlias = Callable[[SimpleNamespace], Sequence[Shape]]
"""Takes the arguments by name, with their defaults. `first` is the shape of the first of the data."""

RULES: dict[str, Rule] = {}

# With another value of these, the type of a result depends on the data.
_ONLY = {
    "subset_by_value": None,
    "full": False,
    "exact": False,
    "select": "a",
}
_WITHHELD = {"numpy.linalg.lstsq": (1,), "scipy.linalg.lstsq": (1,)}


def call_listed(name: str, /, *args: Any, **kwargs: Any) -> Any:
    function, data = function_named(name), DATA[name]
    assert function is not None
    if (bound := bind(function, args, kwargs)) is None:
        return run_in_numpy(name, [*map(Data, args[: len(data)]), *args[len(data) :]], kwargs, None)
    given = bound.arguments
    for key, value in given.items():
        message = f"the argument `{key}` of {shown(name)} is not supported"
        if key in ("out", "output", "distances", "indices") and isinstance(value, np.ndarray):
            raise refusal(message, "assign the result instead: `out[...] = result`")
        if key in _ONLY and value != _ONLY[key]:
            return fold(function, args, kwargs, message, OUTSIDE)
    call = SimpleNamespace(**{key: p.default for key, p in bound.signature.parameters.items()} | given)

    def shapes() -> Sequence[Shape]:
        first = getattr(call, data[0])
        call.first = _shape(first[0] if "_and_" in data[0] else first)
        return [tuple(map(builder().ranges.simplify, as_shape(shape))) for shape in RULES[name](call)]

    for key in given.keys() & data:
        is_many = bound.signature.parameters[key].kind.name == "VAR_POSITIONAL"
        given[key] = tuple(map(Data, given[key])) if is_many else Data(given[key])
    withheld = _WITHHELD.get(name, ())
    return run_in_numpy(name, bound.args, bound.kwargs, shapes if name in RULES else None, withheld=withheld)


FOREIGN.update(dict.fromkeys(DATA, call_listed))


def _partition_in_place(name: str, a: Array, kth: Any, axis: Any = -1, **kwargs: Any) -> None:
    a.write(as_array(call_listed("numpy.partition", a, kth, operator.index(axis), **kwargs)).value)


FOREIGN["ndarray.partition"] = _partition_in_place
FOREIGN["ndarray.argpartition"] = lambda _, *args, **kwargs: call_listed(
    "numpy.argpartition", *args, **kwargs
)


def _rule(module: str, names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update((f"{module}.{name}", rule) for name in names.split())
        return rule

    return register


def _shape(value: Any) -> Shape:
    return () if value is None else as_array(value).type.shape


def _common(*shapes: Shape) -> Shape:
    return builder().broadcast_shapes(*shapes)


def reduced(shape: Shape, axis: Any, keepdims: Any = False) -> Shape:
    axes, keeps = normal_axes(as_axes(axis), len(shape)), keepdims is not NOT_GIVEN and bool(keepdims)
    return tuple(ONE if at in axes else n for at, n in enumerate(shape) if keeps or at not in axes)


def _same(c: SimpleNamespace) -> list[Shape]:
    """Each result has the shape of the first argument."""
    return [c.first, ()]


for _module, _names in {
    "numpy": "i0 unwrap",
    "numpy.linalg": "inv cholesky",
    "scipy.linalg": "inv cholesky cho_factor pinvh expm cosm sinm solve_continuous_lyapunov",
    "scipy.signal": "medfilt medfilt2d wiener detrend savgol_filter sawtooth square",
    "scipy.special": "factorial multigammaln",
    "scipy.stats": "zscore",
}.items():
    _rule(_module, _names)(_same)

_RESHAPING = ("zoom", "rotate", "map_coordinates", "affine_transform", "distance_transform_edt")
RULES.update({n: _same for n in DATA if n.startswith("scipy.ndimage.") and not n.endswith(_RESHAPING)})
_rule("scipy.ndimage", "map_coordinates")(lambda c: [_shape(c.coordinates)[1:]])

_rule("numpy", "median nanmedian")(lambda c: [reduced(c.first, c.axis, c.keepdims)])
_rule("numpy", "percentile quantile nanpercentile nanquantile")(
    lambda c: [_shape(c.q) + reduced(c.first, c.axis, c.keepdims)]
)
_rule("numpy", "partition argpartition")(lambda c: [(product(c.first),) if c.axis is None else c.first])
_rule("numpy", "lexsort")(lambda c: [c.first[1:]])
_rule("numpy", "polyadd polysub")(lambda c: [(maximum(product(c.first), product(_shape(c.a2))),)])


@_rule("numpy", "polyfit")
def _polyfit(c: SimpleNamespace) -> list[Shape]:
    terms, columns = as_extent(c.deg) + 1, _shape(c.y)[1:]
    return [(terms, *columns), (terms, terms, *columns)]


@_rule("numpy", "geomspace")
def _geomspace(c: SimpleNamespace) -> list[Shape]:
    shape = _common(c.first, _shape(c.stop))
    at = normal_axis(c.axis, len(shape) + 1)
    return [(*shape[:at], as_extent(c.num), *shape[at:])]


def _series(c: SimpleNamespace) -> list[Shape]:
    columns = _shape(c.c)[1:]
    return [columns + c.first if c.tensor else _common(columns, c.first)]


RULES.update({n: _series for n in DATA if n.startswith("numpy.polynomial.") and n.endswith("val")})

_rule("numpy.linalg", "det slogdet cond")(lambda c: [c.first[:-2]] * 2)
_rule("numpy.linalg", "matrix_rank")(lambda c: [c.first[:-2]])
_rule("numpy.linalg", "eigh eigvalsh")(lambda c: [c.first[:-1], c.first])
_rule("scipy.linalg", "det")(lambda c: [c.first[:-2]])
_rule("scipy.linalg", "lu_factor")(lambda c: [c.first, (*c.first[:-2], minimum(*c.first[-2:]))])


def _pseudo_inverse(c: SimpleNamespace) -> list[Shape]:
    *batch, rows, columns = c.first
    return [(*batch, columns, rows), tuple(batch)]


def _solution(c: SimpleNamespace) -> list[Shape]:
    b = _shape(c.b)
    return [(*c.first[:-2], *b) if len(b) == 1 else (*_common(c.first[:-2], b[:-2]), *b[-2:])]


def _least_squares(c: SimpleNamespace) -> list[Shape]:
    return [(c.first[-1], *_shape(c.b)[1:]), (), (), (minimum(*c.first),)]


def _singular(c: SimpleNamespace) -> list[Shape]:
    *batch, rows, columns = c.first
    rank = minimum(rows, columns)
    if not getattr(c, "compute_uv", False):
        return [(*batch, rank)]
    left, right = (rows, columns) if c.full_matrices else (rank, rank)
    return [(*batch, rows, left), (*batch, rank), (*batch, right, columns)]


for _module in ("numpy.linalg", "scipy.linalg"):
    _rule(_module, "pinv")(_pseudo_inverse)
    _rule(_module, "solve")(_solution)
    _rule(_module, "lstsq")(_least_squares)
    _rule(_module, "svd svdvals")(_singular)
_rule("scipy.linalg", "solve_triangular cho_solve lu_solve solve_banded solveh_banded")(_solution)


@_rule("numpy.linalg", "qr")
def _qr(c: SimpleNamespace) -> list[Shape]:
    *batch, rows, columns = c.first
    inner = rows if c.mode == "complete" else minimum(rows, columns)
    if c.mode == "raw":
        return [(*batch, columns, rows), (*batch, inner)]
    return [(*batch, rows, inner), (*batch, inner, columns)][c.mode == "r" :]


@_rule("scipy.linalg", "eigh eigvalsh")
def _some_eigenvalues(c: SimpleNamespace) -> list[Shape]:
    first, last = (ZERO, c.first[-1] - 1) if c.subset_by_index is None else map(as_extent, c.subset_by_index)
    return [(*c.first[:-2], last - first + 1), (*c.first[:-1], last - first + 1)]


@_rule("scipy.signal", "convolve correlate convolve2d correlate2d")
def _convolution(c: SimpleNamespace) -> list[Shape]:
    return [tuple(convolved(n, m, c.mode) for n, m in zip(c.first, _shape(c.in2)))]


def convolved(first: Expr, second: Expr, mode: str) -> Expr:
    valid = maximum(first - second, second - first) + 1
    return {"full": first + second - 1, "same": first, "valid": valid}[mode]


@_rule("scipy.signal", "fftconvolve oaconvolve")
def _convolution_along_axes(c: SimpleNamespace) -> list[Shape]:
    axes, pairs = normal_axes(as_axes(c.axes), len(c.first)), list(enumerate(zip(c.first, _shape(c.in2))))
    mode = c.mode
    return [
        tuple(
            convolved(n, m, mode) if at in axes or mode == "same" else maximum(n, m) for at, (n, m) in pairs
        )
    ]


@_rule("scipy.signal", "lfilter filtfilt sosfilt sosfiltfilt")
def _filtered(c: SimpleNamespace) -> list[Shape]:
    return [_shape(c.x), _shape(getattr(c, "zi", None))]


@_rule("scipy.fft", "dct idct dst idst")
def _transformed(c: SimpleNamespace) -> list[Shape]:
    return [c.first if c.n is None else replaced(c.first, normal_axis(c.axis, len(c.first)), as_extent(c.n))]


@_rule("scipy.integrate", "trapezoid simpson")
def _integral(c: SimpleNamespace) -> list[Shape]:
    return [reduced(c.first, c.axis)]


@_rule("scipy.integrate", "cumulative_trapezoid cumulative_simpson")
def _running_integral(c: SimpleNamespace) -> list[Shape]:
    axis = normal_axis(c.axis, len(c.first))
    return [replaced(c.first, axis, c.first[axis] - int(c.initial is None))]


_rule("scipy.spatial.distance", "cdist")(lambda c: [(c.first[0], _shape(c.XB)[0])])
_rule("scipy.spatial.distance", "pdist")(lambda c: [(c.first[0] * (c.first[0] - 1) // 2,)])
_rule("scipy.spatial.distance", "euclidean sqeuclidean cosine cityblock chebyshev")(lambda c: [c.first[:-1]])
_rule("scipy.spatial", "distance_matrix")(lambda c: [(c.first[0], _shape(c.y)[0])])

_rule("scipy.special", "zeta")(lambda c: [_common(c.first, _shape(c.q))])
_rule("scipy.special", "polygamma")(lambda c: [_common(c.first, _shape(c.x))])
_rule("scipy.special", "comb perm")(lambda c: [_common(c.first, _shape(c.k))])
_rule("scipy.special", "spherical_jn spherical_yn spherical_in spherical_kn")(
    lambda c: [_common(c.first, _shape(c.z))]
)
_rule("scipy.special", "logsumexp")(
    lambda c: [reduced(_common(c.first, _shape(c.b)) or (ONE,), c.axis, c.keepdims)] * 2
)
_rule("scipy.stats", "skew kurtosis sem gmean hmean iqr")(lambda c: [reduced(c.first, c.axis, c.keepdims)])
_rule("scipy.stats", "entropy")(lambda c: [reduced(_common(c.first, _shape(c.qk)), c.axis, c.keepdims)])
_rule("scipy.stats", "rankdata")(lambda c: [(product(c.first),) if c.axis is None else c.first])
