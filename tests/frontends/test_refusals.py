"""What cannot be traced is refused with the user's line, the cause and a way out."""

import inspect
import math
import random
import time
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
from frontends.differential import values
from numpy.random import rand

import cinn_xdsl as cinn
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function

X = values(3, 3)
TABLE = values(3)
RNG = np.random.default_rng(0)
STATE = SimpleNamespace(calls=0)
CALLS = 0


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.unique(TABLE), "np.unique is not supported"),
        (lambda x: np.linalg.eig(x), "np.linalg.eig is not supported"),
        (lambda x: np.where(x), "depends on the mask's values"),
        (lambda x: np.matmul(x, x, axes=[(0, 1)] * 3), "the argument `axes` of np.matmul"),
        (lambda x: x.ravel("K"), "`order='K'` is not supported"),
        (lambda x: x.strides, "ndarray.strides is not supported"),
        (lambda x: x if x.sum() > 0 else -x, "cannot branch on the value of an array"),
        (lambda x: math.gamma(x.sum()), "into a Python float"),
        (lambda x: np.zeros(x.argmax()), "cannot take a shape, axis or count from an array"),
        (lambda x: x[x > 0], "depends on the mask's values"),
        (lambda x: x[x > 0] + x[x < 0], "depends on the mask's values"),
        (lambda x: np.divide.at(x, [0, 0], 2), "np.divide.at of int64 into float32 is not supported"),
        (lambda x: x.sum(0, out=np.zeros(3, int)), "its `out` of int64 is not supported"),
        (lambda x: np.concatenate([x[1:], x[:1]], out=x), "a view of the same array as an operand"),
        (lambda x: np.fill_diagonal(x, x[0]), "one element at a time"),
        (lambda x: x.__setitem__(x[0].argmax(), x[:, 1]), "may overlap the vector"),
        (lambda x: setattr(x, "shape", (9,)), "cannot set the shape"),
        (lambda x: x.view(np.int32), "as another dtype"),
        (lambda x: x + np.random.rand(), "cannot use np.random"),
        (lambda x: x + rand(), "the same values"),
        (lambda x: x + RNG.normal(), "cannot use `RNG`"),
        (lambda x: x + random.random(), "cannot use random"),
        (lambda x: x + time.time(), "cannot use time"),
        (lambda x: x * 1j, "dtype complex128 is not supported"),
        (lambda x: x.astype(object), "dtype object is not supported"),
        (lambda x: x + np.ma.masked_array([1, 2, 3]), "is a MaskedArray"),
        (lambda x: setattr(STATE, "calls", 1), "cannot change `STATE.calls`"),
        (lambda x: {1, 2}, "cannot return a set"),
    ],
)
def test_refusal(function, cause):
    with pytest.raises(cinn.CinnError) as caught:
        cinn.jit(function).trace(X)
    error = caught.value
    assert cause in error.message
    assert (error.place.file, error.place.line) == (__file__, function.__code__.co_firstlineno)
    assert error.hint


@pytest.mark.parametrize(
    "array", [X.astype(complex), X.astype(object), np.ma.masked_array(X), np.array(["a"])]
)
def test_unsupported_arguments(array, target):
    jitted = cinn.jit(lambda x: x + 1, target=target)
    jitted(X)
    with pytest.raises(TypeError, match="not supported"):
        jitted(array)


def test_side_effects_are_refused():
    log, count = [], 0

    def appends(x):
        log.append(1)
        return x

    def counts(x):
        nonlocal count
        count += 1
        return x

    def counts_globally(x):
        global CALLS
        CALLS += 1
        return x

    for function, name in ((appends, "log"), (counts, "count"), (counts_globally, "CALLS")):
        with pytest.raises(cinn.CinnError, match=f"cannot change `{name}`"):
            cinn.jit(function).trace(X)
    assert (log, count, CALLS) == ([], 0, 0)


def test_random_numbers_in_a_static_method():
    class Noise:
        @staticmethod
        def add(x):
            return x + np.random.rand()

    with pytest.raises(cinn.CinnError, match=r"cannot use np\.random"):
        cinn.jit(lambda x: Noise.add(x)).trace(X)


def test_the_caller_of_a_library_function_may_use_random_numbers_and_the_time():
    x = X + random.random() + time.time() % 1
    np.testing.assert_array_equal(cinn.jit(np.negative)(x), -x)


def test_catching_a_refusal_does_not_change_the_path():
    def function(x):
        try:
            return np.unique(x)
        except Exception:
            return x

    with pytest.raises(cinn.CinnError, match=r"(?s)np.unique is not supported.*return np.unique\(x\)"):
        cinn.jit(function).trace(X)


def helper(x):
    return x.reshape(2, -1)


def test_an_error_shows_the_users_frames():
    with pytest.raises(ValueError, match=r"return x.reshape\(2, -1\)") as caught:
        cinn.jit(lambda x: helper(x) + 1)(X)
    frames = traceback.extract_tb(caught.tb)
    assert [frame.name for frame in frames[-2:]] == ["<lambda>", "helper"]
    assert sum(frame.filename != __file__ for frame in frames) <= 2
    assert caught.value.__context__ is None


def test_the_users_own_error_passes_through():
    def function(x):
        raise KeyError(x.shape)

    with pytest.raises(KeyError, match="3, 3"):
        cinn.jit(function)(X)


def test_every_op_has_the_users_line():
    def function(x):
        y = helper(x)
        return np.exp(y)

    *ops, _ = entry_function(cinn.jit(function).trace(values(4))).body.block.ops
    lines = inspect.getsource(helper), inspect.getsource(function)
    assert [op.name for op in ops] == ["hlir.reshape", "hlir.exp"]
    assert [place_of(op).excerpt()[0] for op in ops] == [text.splitlines()[-1] for text in lines]
