"""Calls jitted functions with streams of changing shapes, and compares results and errors with NumPy's.

`python tests/changing_shapes.py FIRST LAST [TARGET]` runs the seeds from FIRST up to LAST.
"""

import copy
import math
import random
import sys
import warnings

import numpy as np
from frontends.differential import assert_same, eager, lines, values

import cinn_xdsl as cinn

# `x` and `y` are vectors, `a` and `b` matrices, and `k` is a Python int.
CORPUS = lines("""
    x + y
    x * y[:, None], x.sum() + y.sum()
    x[1:] - y, x[:-1] * y
    x[::2] + y
    np.concatenate([x, x]) + y
    np.concatenate([x, y]) * np.concatenate([y, x])
    x[:3] + y[:3]
    x[:1] + y, x[-1] * y
    x + np.ones(3)
    x @ y, x.max(), y.argmin()
    a + b
    a + b.T, a + a.T
    a @ b
    a * x, a.T * y
    a @ x + y
    a.ravel() + x
    a.reshape(-1, 2), x.reshape(len(x), -1)
    x.reshape(a.shape)
    a.squeeze(), x.squeeze()
    np.stack([x, y]), np.vstack([a, x])
    np.einsum("ij,jk,k->i", a, b, x)
    np.where(a > 0, x, y[:, None])
    a - a.mean(0), a / a.max(1, keepdims=True), a.var(ddof=1)
    np.broadcast_to(x, a.shape)
    x / len(x), x * (1.0 / (len(y) - 1))
    x * math.sqrt(a.size) + np.sqrt(len(y)) + math.log(len(x))
    x * (len(x) // len(y)) + len(x) % 3 + len(y) ** 2 + 2 ** len(y) + len(x) ** -0.5
    x.astype(np.int8) + len(x) * 40
    np.arange(len(x) + 1) ** (len(y) - 2), abs(x) ** (1 / len(y))
    x[: len(x) // 2], x[len(y) :], x[: len(y) - 3], x[len(y)]
    np.zeros(len(x) - 2), np.arange(len(y), dtype=float), np.ones(a.shape[::-1])
    len(x), a.shape, a.size / 2, len(x) > 2, -len(y), abs(len(x) - len(y))
    x[: min(len(x), 3)], max(len(x), len(y), 2), min(len(x), 2.5)
    x[: int(0.7 * len(x))], math.ceil(len(y) / 2), round(len(y) / 2)
    x if len(x) > len(y) else y
    x + y if x.shape == y.shape else -x
    x * 2 if len(x) % 2 else x[::2] + x[1::2]
    x if len(x) == 3 or not y.size else y
    sum(a[i] for i in range(len(a)))
    [x * item for item in y]
    [x[i] for i in range(min(len(x), 2))]
    x * np.hanning(len(x)), x * np.prod(a.shape)
    x if np.sqrt(len(x)) > 1.5 else -x
    f"{len(x)} of {y.shape}", {len(x): y}
    np.split(x, 2), np.array_split(y, 3), np.pad(x, 2, "reflect")
    np.sort(x), np.cumsum(a, 1), np.roll(a, 1, 0), np.tile(y, 2)
    np.lib.stride_tricks.sliding_window_view(x, 3).sum(1)
    x[:k], y[-k:], x[k:] * k
    np.zeros(k) + k, np.arange(k + 1)[1:] * np.ones(k)
    x[:k] + y
    x[k : k + 2], x[k], np.roll(y, k)
    x.reshape(k, -1), np.pad(y, k), y.repeat(k)
    x * (len(x) + k), x[: len(x) - k], k < len(y)
    x[: k * 2], [y * i for i in range(k)]
    a.sum(k), x[::k]
    x[np.arange(len(y))], a[np.arange(len(x)), (x > 0).astype(int)]
    (x[y > 0].sum(), a[:, x > 0].sum(1)) if len(x) * len(y) else len(y[y > 0])
    x.__iadd__(y), a.__imul__(x)
    a.__setitem__((slice(1, -1), slice(1, None)), b[2:, :-1]), x.__setitem__(slice(k), y[:1])
    x.__setitem__((y if len(y) else x) > 0, k), a.ravel().__setitem__(slice(0, None, 2), 0)
    b.T.__setitem__(-1, y)
    np.linalg.solve(a @ a.T + np.eye(len(a)), x).round(6)
    cinn.fori_loop(0, len(x), lambda i, s: s + x[i] * y, y * 0)
    cinn.fori_loop(1, k, lambda i, s: s[::-1] + i, x), np.zeros(k) + y
    float(x.sum()) / len(y), max(x), sum(y), x.tolist()
""")

_ERRORS = (ValueError, IndexError, TypeError, ZeroDivisionError, OverflowError)


def function_of(text):
    return eval(f"lambda x, y, a, b, k: ({text})", {"np": np, "math": math, "cinn": cinn})


def arguments(rng):
    """Most lengths follow from one, so that they are often equal, or differ by 1, or broadcast."""
    n = rng.choice([0, 1, 2, 3, 4, 5, 6, 8])
    others = [n + 1, max(n - 1, 0), 2 * n, 0, 1, 1, 2, 3, rng.randrange(7)]
    x, y, a0, a1, b0, b1, k = (n if rng.random() < 0.6 else rng.choice(others) for _ in range(7))
    shapes = (x,), (y,), (a0, a1), (b0, b1)
    return *(values(*shape, dtype=float) for shape in shapes), rng.choice([k, k, k, -k])


def check_stream(text, seed, calls, target="reference"):
    function, rng = function_of(text), random.Random(f"{text} {seed}")
    jitted = cinn.jit(function, target=target)
    for _ in range(calls):
        args = arguments(rng)
        where = f"`{text}` with seed {seed}, at {[getattr(arg, 'shape', arg) for arg in args]}"
        try:
            copies = copy.deepcopy(args)
            expected = eager(function, *copies), copies
        except _ERRORS as error:
            expected = error
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* has been compiled")
                found = jitted(*args), args
        except _ERRORS as error:
            kinds = [kind for kind in _ERRORS if isinstance(expected, kind)]
            assert kinds and all(isinstance(error, kind) for kind in kinds), f"{where}: {error!r}"
        else:
            assert_same(found, expected, where)


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        for text in CORPUS:
            check_stream(text, seed, 25, *sys.argv[3:])
