"""Compares a jitted function with the same function under NumPy."""

import warnings

import ml_dtypes
import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType

DTYPES = [dtype.numpy for dtype in DType]
bfloat16 = ml_dtypes.bfloat16


def values(*shape, dtype=np.float32):
    """Distinct small numbers of both signs."""
    size = int(np.prod(shape))
    numbers = np.random.default_rng(size).permutation(size) - size // 3
    return (numbers / 4 if DType.of(dtype).kind == "f" else numbers).astype(dtype).reshape(shape)


def eager(function, *args, **kwargs):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **kwargs)


def assert_same(found, expected, where="result", rtol=0):
    """Equal in structure, type, dtype and shape, and in value within rounding, or `rtol` of the largest."""
    assert type(found) is type(expected), where
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}[{key!r}]", rtol)
    elif isinstance(expected, tuple | list):
        assert_same(dict(enumerate(found)), dict(enumerate(expected)), where, rtol)
    elif isinstance(expected, np.ndarray | np.generic | float):
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), where
        if DType.of(expected.dtype).kind == "f":
            limits = ml_dtypes.finfo(expected.dtype)
            largest = np.abs(expected.astype(float))[np.isfinite(expected)].max(initial=0)
            rtol, atol = 8 * float(limits.eps), 4 * float(limits.smallest_subnormal) + rtol * largest
            np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol, atol, err_msg=where)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=where)
    else:
        assert found == expected, where


def check(function, *args, target="reference", **kwargs):
    jitted = cinn.jit(function, target=target)
    jitted.trace(*args, **kwargs).verify()
    assert_same(jitted(*args, **kwargs), eager(function, *args, **kwargs))


def check_or_same_error(function, *args):
    """Where NumPy raises, we raise a `CinnError` of the same built-in class."""
    try:
        eager(function, *args)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        with pytest.raises(cinn.CinnError) as caught:
            cinn.jit(function, target="reference")(*args)
        for kind in (TypeError, ValueError, IndexError, OverflowError, np.exceptions.AxisError):
            assert isinstance(caught.value, kind) or not isinstance(error, kind), caught.value
    else:
        check(function, *args)


def together(functions):
    """One function that calls them all, so that they share a compile."""
    return lambda *args: {name: function(*args) for name, function in functions.items()}


def from_source(parameters, expressions):
    """Functions from the text of their bodies, which also names them in a failure."""
    names = {"np": np, "bfloat16": bfloat16}
    return {text: eval(f"lambda {parameters}: ({text})", names) for text in expressions}


def lines(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]


def from_statements(parameters, statements):
    names = {"np": np}
    exec(f"def function({parameters}):\n    {statements}", names)
    return names["function"]


def check_with_writes(function, make_arguments, target="reference"):
    """The arguments must end as NumPy leaves them, too."""
    ours, theirs = make_arguments(), make_arguments()
    assert_same(cinn.jit(function, target=target)(*ours), eager(function, *theirs))
    assert_same(ours, theirs, "arguments")
