"""Compiles functions for a chosen machine, and compares their results with NumPy's."""

import warnings
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from random_graphs import CRAMPED

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.runtime import engine

HOST = Target.host()
# An accumulator takes this many additions. Each may be off by half an ulp of a sum that is, on average, half
# of the last.
REDUCTION_ULPS = HOST.max_additions // 4
MACHINES = {
    "host": HOST,
    "cramped": replace(HOST, **CRAMPED),
    "avx2": Target(),
    "sse": Target(cpu="x86-64", features="", vector_bytes=16),
}


def runnable(machine):
    """The target of that name. Skips the test if this CPU cannot run its code."""
    try:
        engine.require_runnable(MACHINES[machine])
    except cinn.CinnError as error:
        pytest.skip(str(error))
    return MACHINES[machine]


def compile_for(machine, function, *args):
    module = cinn.jit(function).trace(*args)
    set_target(module, runnable(machine))
    return cinn.compile(module)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def is_float(array):
    return DType.of(array.dtype).kind == "f"


def eager(function, *args):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return as_tuple(function(*args))


def in_float64(function, *args):
    return eager(function, *(a.astype(np.float64) if is_float(a) else a for a in args))


def small_integers(shape, dtype=np.float32, seed=0):
    """Values with many ties, whose sums are exact in any order."""
    values = np.random.default_rng(seed).integers(-4, 5, shape)
    return values > 0 if np.dtype(dtype) == bool else values.astype(dtype)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def assert_identical(found, expected, where=""):
    """The same dtypes, shapes and values, and the same signs of zero. Any NaN equals any other."""
    for index, (a, b) in enumerate(zip(as_tuple(found), as_tuple(expected), strict=True)):
        a, b, message = np.asarray(a), np.asarray(b), f"result {index} {where}"
        assert (a.dtype, a.shape) == (b.dtype, b.shape), message
        if a.tobytes() == b.tobytes():
            continue
        if is_float(b):
            a, b = a.astype(np.float64), b.astype(np.float64)
            np.testing.assert_array_equal(np.signbit(a[b == 0]), np.signbit(b[b == 0]), f"sign of {message}")
        np.testing.assert_array_equal(a, b, message)


def assert_close(found, expected, ulps, scale=0.0, where=""):
    """Within `ulps` roundings of each value's size plus `scale`, the size of what cancelled in it."""
    for index, (a, b) in enumerate(zip(as_tuple(found), as_tuple(expected), strict=True)):
        a, b, message = np.asarray(a), np.asarray(b), f"result {index} {where}"
        assert a.shape == b.shape, message
        if is_float(a):
            bound = ulps * float(ml_dtypes.finfo(a.dtype).eps)
            np.testing.assert_allclose(a.astype(np.float64), b, bound, bound * scale, err_msg=message)
        else:
            np.testing.assert_array_equal(a, b, message)


def signature_of(program):
    return program._executable.signature
