"""One program, traced with symbolic extents, against NumPy at every small size."""

import itertools
import math

import numpy as np
import pytest
from frontends.differential import assert_same, eager, from_source, lines, together, values

import cinn_xdsl as cinn

MATRIX = cinn.Spec(("n", "m"), np.float32)

ANY_SIZE = """
    x[1:] - x[:-1], x[:, 2:] + x[:, 1:-1] + x[:, :-2], x[1:][1:] - x[2:], x[-3:] * x[:3], x[::-1] + x
    x[::2], x[1::3, ::-2], x[: len(x) // 2], x[len(x) - 1 :], x[: len(x) - 3], x[len(x) - 2 :: -1]
    x.ravel(), x.reshape(x.shape[1], x.shape[0]), x.T[None], np.flip(x), np.array_split(x, 3)
    np.concatenate([-x[:, x.shape[1] // 2 :], x[:, : x.shape[1] // 2]], 1) + x
    np.roll(x, 2, 0), np.roll(x, -1), np.tile(x, (2, 1)), x.repeat(2, 1), np.pad(x, 1), np.stack([x, x], 1)
    x.sum(0), x.mean(1), x.var(0), x * x.shape[0], x * math.sqrt(x.size), x * (len(x) / 2), x + (len(x) > 1)
    np.arange(len(x))[:, None] * x, np.zeros(x.shape), np.ones_like(x), np.arange(1, x.size, 2)
    x.max(1, initial=0), x.min(initial=1, where=x > 0), x.mean(0, where=x > 0), x.var(1, where=x > 0)
    np.tile(x[:, ::2], 2).sum(0), np.tile(x[:, 1:], 2).var(0), np.tile(x[1:], (2, 1)).mean(1)
    x.shape, x.size - 1, x.shape == x.T.T.shape, x if len(x) >= 0 else None
"""

SOME_SIZES = """
    x.max(1), x.argmin(0)
    x[2], x[:, -1], x[len(x) - 1]
    x.reshape(-1, 2)
    x.reshape(len(x), -1)
    x.reshape(3, 2)
    np.split(x, 2, 1)
    [np.pad(x, (3, 1), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
    np.concatenate([x[:, :3], np.ones((1, 3))])
    x[::2].reshape(-1), np.stack([x[::2], x[1::2]])
    x.squeeze(0)
"""


def compiled(function, target):
    jitted = cinn.jit(function, target=target)
    jitted.trace(MATRIX).verify()
    return jitted.compile(MATRIX)


@pytest.mark.parametrize("expression", lines(ANY_SIZE) + lines(SOME_SIZES))
def test_every_size_gives_numpys_result_or_error(expression, target):
    function = eval(f"lambda x: ({expression})", {"np": np, "math": math})
    program, served = compiled(function, target), 0
    for shape in itertools.product(range(6), range(5)):
        x = values(*shape)
        try:
            expected = eager(function, x)
        except (ValueError, IndexError) as error:
            assert expression in SOME_SIZES
            with pytest.raises(type(error)):
                program(x)
        else:
            assert_same(program(x), expected, f"at {shape}")
            served += 1
    assert served


def test_every_slice():
    ends = (None, -4, -1, 0, 1, 3)
    texts = [f"x[{a}:{b}:{step}]" for a in ends for b in ends for step in (1, 2, -1, -3)]
    function = together(from_source("x", texts))
    program = cinn.jit(function, target="reference").compile(cinn.Spec(("n",), np.int32))
    for size in range(7):
        assert_same(program(values(size, dtype=np.int32)), function(values(size, dtype=np.int32)))


def test_different_symbols_do_not_broadcast():
    with pytest.raises(ValueError, match=r"(?s)\(n, m\) and \(m, n\).*give them one name"):
        cinn.jit(lambda x: x + x.T).trace(MATRIX)


def test_a_requirement_names_its_line(target):
    def halves(x):
        return np.split(x, 2)

    with pytest.raises(ValueError, match=r"(?s)test_symbols.py:\d+: error: cannot split.*np.split\(x, 2\)"):
        compiled(halves, target)(values(3, 2))


@pytest.mark.parametrize("expression", ["x if len(x) > 3 else -x", "[r for r in x]", "range(x.shape[0])"])
def test_python_cannot_use_a_symbol(expression):
    (function,) = from_source("x", [expression]).values()
    with pytest.raises(cinn.CinnError, match="depends on the symbolic extent `n`"):
        cinn.jit(function).trace(MATRIX)
