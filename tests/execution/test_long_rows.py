"""Folds down long rows, which take several rows in each pass."""

import numpy as np
import pytest
from execution.compare import MACHINES, assert_identical, compile_for, eager, small_integers
from execution.guard_pages import against_the_fence

import cinn_xdsl as cinn

FOLDS = {
    "product": lambda v, x: v @ x + 1,
    "sum and maximum": lambda v, x: (x.sum(axis=0), x.max(axis=0)),
    "minimum upwards": lambda v, x: x[::-1].min(axis=0),
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("fold", FOLDS)
@pytest.mark.parametrize("shape", [(9, 130_001), (259, 4099), (530, 2048)])
def test_ragged_groups_of_rows_stay_in_bounds(machine, fold, shape):
    v, x = (against_the_fence(small_integers(size), 0) for size in (shape[:1], shape))
    assert_identical(compile_for(machine, FOLDS[fold], v, x)(v, x), eager(FOLDS[fold], v, x))


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int8, np.int32])
def test_any_number_of_rows(dtype):
    def fold(x):
        return x.sum(axis=0)

    program = cinn.jit(fold).compile(cinn.Spec(("rows", 9001), dtype))
    assert "sched.reorder" in program.ir("sched")
    for rows in (0, 1, 7, 8, 9, 257, 300):
        x = against_the_fence(small_integers((rows, 9001), dtype), 0)
        assert_identical(program(x), fold(x))
