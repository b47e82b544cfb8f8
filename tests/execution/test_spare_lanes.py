"""The lanes of a vector that are past the end of its loop."""

import numpy as np
import pytest
from execution.compare import assert_identical, runnable, small_integers
from execution.guard_pages import check as check_against_guard_pages

import cinn_xdsl as cinn
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module

PARTLY_WRITTEN = """
sched.kernel @k(%x: !loop.buffer<f32[3, 3]>) -> (%y: !loop.buffer<f32[WIDTH, 3]>) {
  %t = sched.alloc init f32[7.0] : !loop.buffer<f32[3, WIDTH]>
  sched.for i < 3 {
    sched.for j < 3 vector 4 {
      sched.block write {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %t[i, j]
      }
    }
  }
  sched.for p < WIDTH {
    sched.for q < 3 KIND {
      sched.block read {
        %v = sched.load %t[q, p] : f32
        sched.store %v, %y[p, q]
      }
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[3, 3]>) -> !hlir.tensor<f32[WIDTH, 3]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[WIDTH, 3]>
  func.return %y : !hlir.tensor<f32[WIDTH, 3]>
}
"""


@pytest.mark.parametrize(("width", "kind"), [(4, ""), (9, ""), (4, "vector 4")])
def test_the_rest_of_a_row_keeps_its_initial_value(width, kind):
    module = parse_module(PARTLY_WRITTEN.replace("WIDTH", str(width)).replace("KIND", kind))
    x = small_integers((3, 3))
    assert_identical(cinn.compile(module)(x), np.pad(x.T, ((0, width - 3), (0, 0)), constant_values=7))


def padded(x):
    return np.pad(x, 1) + 1


def plus_first_row(x):
    return x + x[0]


@pytest.mark.parametrize(("kernel", "length", "lanes"), [(padded, 6, 24), (plus_first_row, 19, 32)])
def test_a_register_with_no_active_lane_is_not_loaded(kernel, length, lanes):
    """Checking the bounds adds a mask that is not constant to the one that is."""
    schedule = cinn.Schedule(cinn.jit(kernel).trace(cinn.Spec(("n", length), np.float32)))
    rows, row = schedule.loops("output0")
    schedule.parallel(rows)
    schedule.vectorize(row, lanes)
    set_target(module := schedule.module, runnable("avx2"))
    check_against_guard_pages(kernel, cinn.compile(module, opt_level=0), (5, length), np.float32)
