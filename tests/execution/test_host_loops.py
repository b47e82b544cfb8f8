"""Loops of the host function repeat launches, on a CPU, in C and in the CUDA simulator."""

import itertools

import gpus
import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.analysis.host_loops import largest
from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.runtime.cuda import sequence

on_each_target = pytest.mark.parametrize("target", ["cpu", "c", gpus.TARGET])

WAVEFRONT = """
!grid = !loop.buffer<i64[n, m]>
loop.kernel @copy(%x: !grid, %y: !grid) blocks [i < n * m] {
  %v = loop.load %x[i] : i64
  loop.store %v, %y[i]
}
loop.kernel @diagonal(%y: !grid) blocks [k < min(t, n - 1) - max(t - m + 1, 0) + 1] {
  %row = loop.index (k + max(t - m + 1, 0)) : i64
  loop.let i = %row
  loop.if [i >= 0, i < n, t - i >= 0, t - i < m] {
    %up = loop.load %y[(i - 1) * m + t - i] where [i >= 1] : i64
    %left = loop.load %y[i * m + t - i - 1] where [t - i >= 1] : i64
    %own = loop.load %y[i * m + t - i] : i64
    %both = arith.addi %up, %left : i64
    %sum = arith.addi %both, %own : i64
    loop.store %sum, %y[i * m + t - i]
  }
}
func.func @main(%x: !grid) -> !grid {
  %work = loop.alloc scratch : !grid
  loop.launch @copy(%x, %work)
  loop.for t in 0 to n + m - 1 {
    loop.launch @diagonal(%work)
  }
  %y = loop.alloc output : !grid
  loop.launch @copy(%work, %y)
  func.return %y : !grid
}"""

# Each launch stirs its variables into the result, so any other order or count shows.
NESTED = """
!row = !loop.buffer<i64[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : i64
  loop.store %v, %y[i]
}
loop.kernel @outer(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : i64
  %t = loop.index (t * 7) : i64
  %w = arith.xori %v, %t : i64
  loop.store %w, %y[i]
}
loop.kernel @inner(%y: !row) blocks [a < 2 - u, b < min(n floordiv 2, 4 - t)] {
  %v = loop.load %y[b * 2 + a] : i64
  %k = loop.index (t * 2 + u * 4 + 3) : i64
  %w = arith.muli %v, %k : i64
  loop.store %w, %y[b * 2 + a]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %other = loop.alloc scratch : !row
  loop.launch @copy(%x, %y)
  loop.for t in 1 to n - 1 {
    loop.buckets {
      loop.launch @copy(%y, %other) when [t < 2]
      loop.launch @outer(%y, %other)
    }
    loop.for u in 0 to t + 1 {
      loop.launch @inner(%other) when [t + u >= 2]
    }
    loop.launch @outer(%other, %y) when [t mod 3 >= 1]
  }
  loop.for t in 0 to 2 {
    loop.launch @outer(%y, %other)
    loop.launch @copy(%other, %y)
  }
  func.return %y : !row
}"""

# In step t, each of the first t + 1 rows adds its sum to its result, from chunks in several blocks.
FOLDS = """
!rows = !loop.buffer<f32[n, 4]>
!sums = !loop.buffer<f32[n]>
loop.kernel @fold(%x: !rows, %y: !sums, %partials: !rows) blocks [i < t + 1, c < 4] {
  %v = loop.load %x[i * 4 + c] : f32
  loop.store %v, %partials[i * 4 + c]
  %sum = loop.grid_reduce add %partials[i * 4 + k] over [k < 4] : f32
  %old = loop.load %y[i] where [i < t] : f32
  %new = arith.addf %old, %sum : f32
  loop.store %new, %y[i]
}
func.func @main(%x: !rows) -> !sums {
  %y = loop.alloc output : !sums
  %partials = loop.alloc scratch : !rows
  loop.for t in 0 to n {
    loop.launch @fold(%x, %y, %partials)
  }
  func.return %y : !sums
}"""


def compiled(text, target):
    return cinn.compile(parse_module(text, "test.mlir"), target=target)


def nested(x):
    y, n = x.copy(), len(x)
    for t in range(1, n - 1):
        other = y ^ (0 if t < 2 else t * 7)
        for u in range(t + 1):
            for a, b in itertools.product(range(2 - u), range(min(n // 2, 4 - t))):
                other[b * 2 + a] *= t * 2 + u * 4 + 3 if t + u >= 2 else 1
        y = other ^ (t * 7) if t % 3 else y
    return y ^ 7


@on_each_target
def test_wavefront(target):
    program = compiled(WAVEFRONT, target)
    for shape in [(0, 0), (0, 3), (1, 1), (5, 9), (9, 4), (9, 4)]:
        x = np.random.default_rng(0).integers(-9, 9, shape)
        expected = np.pad(x, ((1, 0), (1, 0)))
        for i, j in np.ndindex(shape):
            expected[i + 1, j + 1] += expected[i, j + 1] + expected[i + 1, j]
        np.testing.assert_array_equal(program(x), expected[1:, 1:])


@on_each_target
def test_nested_loops_with_buckets_and_negative_extents(target):
    program = compiled(NESTED, target)
    for n in [0, 1, 2, 3, 9, 9]:
        x = np.arange(n) * 5 + 1
        np.testing.assert_array_equal(program(x), nested(x))


def test_more_launches_than_a_sequence_remembers(monkeypatch):
    monkeypatch.setattr(sequence, "_REMEMBERED_LAUNCHES", 8)
    program, x = compiled(NESTED, gpus.TARGET), np.arange(8)
    for _ in range(2):
        np.testing.assert_array_equal(program(x), nested(x))
    assert len(program.profile(x).rows) == 7


@on_each_target
def test_iterations_share_semaphores(target):
    program, x = compiled(FOLDS, target), np.arange(28, dtype=np.float32).reshape(7, 4)
    for _ in range(2):
        np.testing.assert_array_equal(program(x), x.sum(1) * np.arange(7, 0, -1))


@on_each_target
def test_reports_have_a_row_for_each_launch_op(target):
    program = compiled(NESTED, target)
    assert [k.name for k in program.kernels] == ["copy", "copy", "inner", "outer", "outer", "copy"]
    assert program.explain().rows[2][1].startswith("for t in 1 to n - 1\nfor u in 0 to t + 1\n")
    times = [float(row[1]) for row in program.profile(np.arange(6)).rows]
    assert min(times) > 0
    assert times[-1] == pytest.approx(sum(times[:-1]), abs=0.1)
    assert [float(row[1]) for row in program.profile(np.arange(2)).rows[1:4]] == [0, 0, 0]


def test_largest_bounds_every_iteration():
    n, t, u = map(Expr.of, "ntu")
    nest = [loop.ForOp("t", Expr.of(1), n), loop.ForOp("u", ZERO, t + 2)]
    assert largest(t + 1, nest) == n
    values = [n - t, t * u - u * u, (u - t) * (t - 3), minimum(t, 4) - maximum(u - 2, 0), u % t, 9 - t // 2]
    for value, size in itertools.product([*values, (5 - u) // t], range(2, 8)):
        points = ({"n": size, "t": i, "u": j} for i in range(1, size) for j in range(i + 2))
        assert max(map(value.evaluate, points)) <= largest(value, nest).evaluate({"n": size})
