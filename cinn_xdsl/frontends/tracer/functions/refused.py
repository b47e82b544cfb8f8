"""Why a function can neither be compiled nor run in NumPy, and what to do instead."""

from __future__ import annotations

from cinn_xdsl.frontends.tracer.dispatch import REASONS

SHAPE = "the shape of its result depends on the values of an array"
DTYPE = "whether its result is complex depends on the values of an array"
COMPLEX = "it gives complex numbers"
MEMORY = "a traced array has no memory to look at"
PYTHON = "it turns an array into Python's own values"

_OUTSIDE = "call it outside the jitted function"
_MASK = "keep the shape with np.where(mask, a, fill), or call it outside the jitted function"


def _refuse(module: str, names: str, cause: str, hint: str = _OUTSIDE) -> None:
    REASONS.update((f"{module}.{name}", (cause, hint)) for name in names.split())


_refuse("numpy", "argwhere", SHAPE, _MASK)
_refuse("numpy", "setdiff1d intersect1d", SHAPE, f"make a mask with np.isin, or {_OUTSIDE}")
_refuse("numpy", "unique unique_all unique_counts unique_inverse unique_values union1d setxor1d", SHAPE)
_refuse("numpy", "trim_zeros polydiv", SHAPE)
_refuse("numpy", "polymul", SHAPE, "use np.convolve, which keeps leading zeros")
_refuse("numpy", "roots poly", DTYPE)
_refuse("numpy", "sort_complex", COMPLEX, "use np.sort")
_refuse("numpy", "array2string array_repr array_str", PYTHON)
_refuse("numpy", "frombuffer from_dlpack", MEMORY)
_refuse("numpy", "asmatrix bmat", "np.matrix is not supported", "use arrays, with `@` and np.block")
_refuse("numpy.linalg", "eig eigvals", DTYPE, f"use eigh or eigvalsh for a symmetric matrix, or {_OUTSIDE}")
_refuse(
    "numpy.lib.scimath", "sqrt log log2 logn log10 power arccos arcsin arctanh", DTYPE, "use NumPy's ufunc"
)
_refuse("numpy.lib.stride_tricks", "as_strided", MEMORY, "use sliding_window_view")
for _module in ("numpy.fft", "scipy.fft"):
    _refuse(_module, "fft ifft fft2 ifft2 fftn ifftn rfft rfft2 rfftn ihfft", COMPLEX)
_refuse("scipy.linalg", "eig eigvals", COMPLEX, f"use eigh or eigvalsh for a symmetric matrix, or {_OUTSIDE}")
_refuse("scipy.linalg", "sqrtm logm", DTYPE)
_refuse("scipy.linalg", "orth null_space", SHAPE, f"use svd, or {_OUTSIDE}")
_refuse("scipy.signal", "find_peaks argrelmax argrelmin argrelextrema", SHAPE, _MASK)
_refuse("scipy.signal", "hilbert", COMPLEX)
_refuse("ndarray", "tobytes tofile dump dumps getfield setfield setflags resize", MEMORY)
