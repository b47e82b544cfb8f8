"""Assignments to slices, against NumPy."""

import numpy as np
import pytest
import random_updates
from execution.work import calls
from modules import build, parse

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes.pipelines import run_pipeline

TARGETS = ["reference", "cpu", "c", "cuda-sim"]

WINDOWS = """
!x = !hlir.tensor<f32[n, 37]>
func.func @main(%x: !x, %u: !hlir.tensor<f32[k, 12]>, %v: !hlir.tensor<f32[1, 37]>) -> (!x, !x, !x, !x) {
  %inner = hlir.update_slice %x, %u from [1, 20] step [1, 1] : !x, !hlir.tensor<f32[k, 12]> -> !x
  %spread = hlir.update_slice %x, %u from [0, 2] step [2, 3] : !x, !hlir.tensor<f32[k, 12]> -> !x
  %back = hlir.update_slice %x, %u from [n - 1, 30] step [-1, -2] : !x, !hlir.tensor<f32[k, 12]> -> !x
  %row = hlir.update_slice %inner, %v from [n - 2, 36] step [5, -1] : !x, !hlir.tensor<f32[1, 37]> -> !x
  func.return %inner, %spread, %back, %row : !x, !x, !x, !x
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_windows_of_any_step_and_size(target):
    program, rng = cinn.compile(parse(WINDOWS), target=target), np.random.default_rng(0)
    for n, k in [(9, 4), (2, 0), (2, 1), (40, 20)]:
        x, u, v = (rng.standard_normal(shape, np.float32) for shape in [(n, 37), (k, 12), (1, 37)])
        inner, spread, back, before = (x.copy() for _ in range(4))
        inner[1 : 1 + k, 20:32] = spread[: 2 * k : 2, 2::3] = back[::-1, 30:6:-2][:k] = u
        (row := inner.copy())[-2, ::-1] = v[0]
        for found, expected in zip((*program(x, u, v), x), (inner, spread, back, row, before)):
            np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match=r"the slice leaves axis 0 of f32\[n, 37\]"):
        program(x, np.zeros((21, 12), np.float32), v)


def leapfrog(a, b):
    force = a * 3
    a += b
    b -= force


def swap(a, b):
    a[:], b[:] = b.copy(), a.copy()


def swap_rows(a, b):
    a[0], a[1] = a[1].copy(), a[0].copy()


def boundaries(a, b):
    a[:, -1] = a[:, -2]
    a[0] = a[1] + b[0]
    a.T[0] = 0


def interleave(a, b):
    a[:, :-1:2] += a[:, 1::2]


def histogram(a, b):
    np.add.at(a, (b[0] % 7, b[1] % 5), b[2])


def recurrence(a, b):
    for i in range(1, len(a)):
        a[i] = a[i - 1] ^ b[i]


def smooth(a, b):
    a[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]
    a[0] = a[1]


def reverse(a, b):
    a[:] = a[::-1]


IN_PLACE = [leapfrog, swap, swap_rows, boundaries, interleave, histogram, recurrence]


def kernels_after_checking(function, target):
    ours = list(np.random.default_rng(0).integers(-99, 99, (2, 150, 301)))
    theirs, jitted = [array.copy() for array in ours], cinn.jit(function, target=target)
    for _ in range(2):
        jitted(*ours)
        function(*theirs)
        np.testing.assert_equal(ours, theirs)
    return [kernel.name for kernel in jitted.compile(*ours).kernels]


@pytest.mark.parametrize("function", [*IN_PLACE, smooth, reverse])
def test_an_argument_is_copied_only_where_elements_would_cross(function):
    assert kernels_after_checking(function, "cpu").count("copy") == (function not in IN_PLACE)


@pytest.mark.parametrize("target", ["c", "cuda-sim"])
@pytest.mark.parametrize("function", [leapfrog, boundaries, histogram])
def test_other_targets_write_arguments(function, target):
    kernels_after_checking(function, target)


def test_a_transposed_argument_is_written():
    @cinn.jit
    def function(a):
        a[0] += 1
        return a

    a, expected = np.zeros((150, 301)).T, np.zeros((301, 150))
    expected[0] = 1
    assert function(a) is a
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_call_that_raises_writes_nothing(target):
    @cinn.jit(target=target)
    def function(a, b, i, j):
        b += 1
        np.add.at(a, i, b[j])

    a, b, good, bad = np.zeros(500), np.zeros(500), np.array([1, -1]), np.array([1, 500])
    for indices in [(bad, good), (good, bad)]:
        with pytest.raises(IndexError):
            function(a, b, *indices)
        assert not a.any() and not b.any()
    function(a, b, good, good)
    assert a.sum() == a[good].sum() == 2 and b.all()


@pytest.mark.parametrize("size", [200, 5000])
def test_a_long_chain_is_simplified_and_fused_in_linear_time(size):
    def work(count):
        def chain(b, x):
            for step in range(count):
                read = b.emit(hlir.SliceOp(x, [step * step % size], [1], [1]))
                x = b.emit(hlir.UpdateSliceOp(x, b.apply(hlir.NegOp, read), [step**3 % size], [1]))
            return x

        module = build(chain, np.zeros(size, np.float32))
        return calls(lambda: run_pipeline(module, until="fused"))

    assert work(120) < 2.4 * work(60)


@pytest.mark.parametrize(("target", "seeds"), [("cpu", range(12)), ("c", [12]), ("cuda-sim", [13])])
def test_random_chains(target, seeds):
    for seed in seeds:
        random_updates.check(seed, target)


def test_a_stencil_of_any_size_is_one_pass():
    def smooth(u):
        v = u * 2
        v[1:-1] = v[2:] + v[:-2]
        return v

    program = cinn.jit(smooth).compile(cinn.Spec(("n",), np.float64))
    assert len(program.kernels) == 1
    for n in (0, 1, 2, 3, 70):
        np.testing.assert_array_equal(program(np.arange(float(n))), smooth(np.arange(float(n))))
