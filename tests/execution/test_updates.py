"""Assignments to slices, against NumPy."""

import numpy as np
import pytest
from modules import parse

import cinn_xdsl as cinn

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
