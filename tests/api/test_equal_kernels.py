"""Equal layers compile once, and still have their own names in reports and errors."""

import inspect

import numpy as np
import pytest

import cinn_xdsl as cinn

X = np.random.default_rng(0).standard_normal((40, 40)).astype(np.float32)


def layers(x):
    for _ in range(6):
        x = np.tanh((x[:, :, None] * x[None]).sum(axis=1)) / 4
    return x


@pytest.mark.parametrize("target", ["cpu", "c", "cuda-sim"])
def test_layers_compile_once(target):
    before = cinn.stats().kernels_compiled
    program = cinn.jit(layers, target=target).compile(cinn.Spec(X.shape, X.dtype))
    compiled = cinn.stats().kernels_compiled - before
    assert compiled == program.ir("loop").count("loop.kernel") < len(program.kernels)
    assert len({kernel.name for kernel in program.kernels}) == len(program.kernels)
    np.testing.assert_allclose(program(X), layers(X), rtol=1e-3, atol=1e-5)


def test_reports_name_each_launch():
    def twice(x):
        y = np.tanh((x[:, :, None] * x[None]).sum(axis=1))
        return np.tanh((y[:, :, None] * y[None]).sum(axis=1))

    program, line = cinn.jit(twice).compile(X), inspect.getsourcelines(twice)[1]
    assert program.ir("sched").count("sched.kernel") == 1
    table = program.explain()
    sources = [(row[0], row[table.columns.index("source")]) for row in table.rows]
    assert sources == [(f"kernel{n}", f"test_equal_kernels.py:{line + 1 + n}") for n in range(2)]
    assert [row[0] for row in program.profile(X).rows] == ["kernel0", "kernel1", "total"]


def test_an_error_names_its_own_line():
    def lookups(x, y, i, j):
        a = x[i].sum(axis=0)
        b = y[j].sum(axis=0)
        return a, b

    good, bad, line = np.arange(5), np.arange(5) + 38, inspect.getsourcelines(lookups)[1]
    program = cinn.jit(lookups).compile(X, X, good, good)
    for indices, offset in (((bad, good), 1), ((good, bad), 2)):
        with pytest.raises(IndexError) as raised:
            program(X, X, *indices)
        assert raised.value.place.line == line + offset
