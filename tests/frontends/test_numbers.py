"""Python numbers are run-time values, until Python needs them."""

import math

import numpy as np
import pytest
from frontends.differential import assert_same, eager, values

import cinn_xdsl as cinn

X = values(2, 3)


def versions(function, numbers, target="reference", x=X, **options):
    """Check a call with each number, and count the programs that served them."""
    jitted = cinn.jit(function, target=target, **options)
    for number in [*numbers, *numbers]:
        assert_same(jitted(x, number), eager(function, x, number))
    return len({jitted.compile(x, number) for number in numbers})


@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        (lambda x, a: x * a, [0.1, -2.0, math.inf]),
        (lambda x, a: x * (1 - a) / math.sqrt(a) + abs(-a) ** 1.5 + a // 2, [0.1, 2.5, 9.0]),
        (lambda x, t: x / (1 - 0.9**t) + t % 3 + (t << 1) + t / 2, [1, 2, 1000]),
        (lambda x, a: (a * np.float32(2) * x, np.float32(2) * a, np.sqrt(a), a + 1), [1.0, 4.0]),
        (lambda x, i: (x[i], x[:, i], x[i, i]), [0, 1, -2]),
        (lambda x, flag: np.where(flag, x, 0), [True, False]),
        (lambda x, a: x * a, [np.float64(2), np.float64(3)]),
        (lambda x, p: abs(x) ** p, [1.5, 3.0]),
        (lambda x, a: x * int(a) + math.floor(a) + round(a) + math.ceil(a), [1.5, 2.5, -3.5]),
        (lambda x, a: x * max(a, 1e-3) if isinstance(a, float) and type(a) is float else x, [1.0, 2.0]),
    ],
)
def test_one_program_serves_every_value(function, numbers, target):
    assert versions(function, numbers, target) == 1


@pytest.mark.parametrize(
    ("function", "numbers", "count"),
    [
        (lambda x, a: x * a, [1, 2, 1.0, True, np.float64(1), 2**70], 5),
        (lambda x, axis: x.sum(axis), [0, 1, None], 3),
        (lambda x, axis: x.sum(axis), [np.int64(0), np.int64(1)], 2),
        (lambda x, n: x[:, : n + 1].reshape(-1) * n, [0, 1], 2),
        (lambda x, n: sum(x * k for k in range(n)), [1, 3], 2),
        (lambda x, a: x * a if a > 0 else x, [1.0, 2.0, -1.0, -2.0], 2),
        (lambda x, a: x * a if a else x, [1.0, 2.0, 0.0], 2),
        (lambda x, a: x * a if a > 0 else x, [np.float32(1), np.float32(-1)], 2),
        (lambda x, flag: x if flag is True else -x, [True, False], 2),
        (lambda x, a: x * round(a, 1), [1.55, 2.55], 2),
        (lambda x, n: x * (n * n), [2, 3, 2**40], 2),
        (lambda x, p: abs(x) ** p, [0.5, 2.0, 1.5, 2.5], 3),
        (lambda x, mode: {"up": x, "down": -x}[mode], ["up", "down"], 2),
    ],
)
def test_a_guard_keeps_what_python_needed(function, numbers, count, target):
    assert versions(function, numbers, target) == count


def test_static_arguments():
    assert versions(lambda x, a: x * a, [0.0, -0.0, 1.0], static=("a",)) == 3
    masks = [np.array([True, False]), np.array([False, False])]
    assert versions(lambda x, mask: x if mask.any() else -x, masks, static="mask") == 2


@pytest.mark.parametrize(
    ("function", "good", "bad", "error"),
    [
        (lambda x, a: x * (1 / a), 2.0, 0.0, ZeroDivisionError),
        (lambda x, a: x * math.log(a), 2.0, -1.0, ValueError),
        (lambda x, n: x.astype(np.int8) + n, 100, 200, OverflowError),
        (lambda x, n: x.astype(int) ** n, 3, -3, ValueError),
        (lambda x, i: x[i], 1, 2, IndexError),
    ],
)
def test_a_later_value_raises_as_in_python(function, good, bad, error, target):
    jitted = cinn.jit(function, target=target)
    assert_same(jitted(X, good), function(X, good))
    for call in (function, jitted):
        with pytest.raises(error):
            call(X, bad)


def test_a_long_chain_of_arithmetic():
    def clock(x, step):
        time = 0.0
        for _ in range(300):
            time += step
        return x * time if time > 1 else x

    assert versions(clock, [0.5, 0.25, 1e-6]) == 2
