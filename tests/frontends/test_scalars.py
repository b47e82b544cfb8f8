"""Python's numbers, builtins and text, where they meet an array's elements."""

import math
import sys

import numpy as np
import pytest
from frontends.differential import assert_same, check, eager, lines, together

import cinn_xdsl as cinn

X = np.array([1.5, -2, 3, 0.25])

WORKING = """
    float(x.sum()), int(x.max()), x.min().item(), bool(x[0] > 0), x.argmax().item(), x.item(1), x.tolist()
    x / math.sqrt(float((x * x).sum())) + math.exp(x[0]) + math.atan2(x[0], 2) + math.pow(x[0], 2)
    round(x[0]), math.floor(x[1]), math.ceil(float(x[3])), math.isnan(x[0]), math.isfinite(x[0])
    x.astype("f") * float(x.sum()), x.astype("b") + int(x[2]), divmod(int(x[2]), 2), int(x[2]) / 2
    x[int(x.argmax())], x[x.argmin().item()], x[max(x.argmax() - 1, 0)], 1 / len(x[x > 0])
    max(x[0], x[1]), min(x), max(x), abs(x[1]), sum(x), sum(x > 0), sum(v for v in x), max(float(x[0]), 0.0)
    max(x[0], 2.0), max(x[2], 2.0), max(x[0], 0), [min(max(v, 0.0), 1.0) for v in x]
    0.5 / max(x.max(), 1e-8), max(x[0], 2.0) * max(x[1], 1.0), -max(x[0], 1.0) ** 2, max(x[0], 2.0) > 1
    x.astype("f") / max(x.astype("f").sum(), 1e-8), np.sqrt(max(x[1], 0.0)), math.sqrt(max(x[1], 0))
    np.where(x > 0, max(x[1], 0), x), np.clip(x, 0, max(x[0], 1.0)), np.array([max(x[0], 0.0), 1.0])
    np.zeros(2, dtype=float), x.astype(int), type(1.0) is float, float("inf"), int("11", 2), float, np.float32
    f"{x.sum():.2f} and {x[:2]!r}", str(int(x[2])), {"w0": 1, "w1": 2}[f"w{np.arange(2)[1]}"]
"""


def function_of(text):
    return eval(f"lambda x: ({text})", {"np": np, "math": math, "cinn": cinn})


def test_numbers_from_arrays(target):
    function = together({text: function_of(text) for text in lines(WORKING)})
    jitted = cinn.jit(function, target=target)
    for x in (X, -X, X[::-1] * 2):
        assert_same(jitted(x), eager(function, x))


@pytest.mark.parametrize("x", [[np.nan, 1, 2], [1, np.nan, 2], [2, 1, np.nan]])
def test_min_and_max_treat_nan_as_python_does(x):
    check(lambda x: (max(x), min(x), max(*x), min(x[1], 0.0)), np.array(x))


@pytest.mark.parametrize(
    ("text", "bad", "error"),
    [
        ("1 / float(x[0])", 0, ZeroDivisionError),
        ("float(x[0]) ** -1", 0, ZeroDivisionError),
        ("math.sqrt(x[0])", -1, ValueError),
        ("math.log(x[0])", 0, ValueError),
        ("math.exp(x[0])", 1000, OverflowError),
        ("int(x[0])", np.nan, ValueError),
        ("int(x[0])", np.inf, OverflowError),
        ("x.astype('b') + int(x[0])", 200, OverflowError),
    ],
)
def test_pythons_errors(text, bad, error, target):
    function = function_of(text)
    jitted = cinn.jit(function, target=target)
    assert_same(jitted(X), function(X))
    for call in (function, jitted):
        with pytest.raises(error):
            eager(call, np.full(4, bad, float))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x if float(x[0]) > 0 else -x", "cannot branch on the value of an array"),
        ("x[: int(x[2])]", "the length of x"),
        ("bool(x[0]) is True", "cannot use `is True`"),
        ("x.astype('f') / max(x[0], 1e-8)", "gives float64 or a Python float depends on values"),
        ("max(x[0], x.argmax())", "depends on values"),
        ("x * len(str(x))", "can only be printed or returned"),
        ("x * (f'{x[0]:.1f}' == '1.0')", "can only be printed or returned"),
        ("x * len(np.str_(x))", "can only be printed or returned"),
        ("x * len(repr(float(x[0])))", "can only be printed or returned"),
        ("cinn.fori_loop(0, 3, lambda i, y: print(y) or y, x)", "cannot print in a loop's body"),
        ("'%f' % x[0]", "into a Python float"),
        ("float(x[1]) ** 0.5", "would be a complex number"),
        ("int(x[2]) ** 50", "does not fit in 64 bits"),
    ],
)
def test_what_would_differ_is_an_error(text, cause):
    with pytest.raises(cinn.CinnError, match=cause) as caught:
        cinn.jit(function_of(text), target="reference")(X)
    assert caught.value.place.line == 1


def test_an_assertion_on_values_is_refused():
    def function(x):
        assert x.min() > 0
        return x

    with pytest.raises(cinn.CinnError, match=r"(?s)cannot branch.*assert x.min\(\) > 0"):
        cinn.jit(function)(abs(X))


def test_every_call_prints_its_own_values(capsys, target):
    def function(x, step):
        y = x + 1
        print("step", step, x.shape, [x[0], y], sep="|")
        y *= 2
        print(f"{y.mean():.3f}", y, end="!", file=sys.stderr)
        return y

    jitted = cinn.jit(function, target=target)
    for step, x in enumerate((X, -X, X[:3].copy(), X[:2].copy())):
        expected = function(x, step), tuple(capsys.readouterr())
        assert_same((jitted(x, step), tuple(capsys.readouterr())), expected)


def test_a_trace_that_fails_has_printed(capsys):
    with pytest.raises(ValueError, match="cannot reshape"):
        cinn.jit(lambda x: print(x.shape) or x.reshape(3))(X)
    assert capsys.readouterr().out == "(4,)\n"
