import numpy as np
import pytest
from edge_cases import CASES
from execution.compare import (
    HOST,
    REDUCTION_ULPS,
    as_tuple,
    assert_close,
    assert_identical,
    compile_for,
    eager,
    in_float64,
)

import cinn_xdsl as cinn

# These round differently from NumPy, which is itself the less accurate in some. The rest have its bits.
ULPS_FROM_FLOAT64 = {
    "subnormals": 4,
    "masked softmax rows": 8,
    "variance of large values": 8,
    "variance across blocks": REDUCTION_ULPS,
}
# The exponential must overflow as it does in float32.
JUDGED_IN_FLOAT32 = {"log does not cancel exp", "recomputed values round alike"}
# Tiling the first is wasteful, and the sum of the second would overflow.
ALREADY_LONG = {"long sums do not stall", "half sums do not stall"}

SIZES = {"vectors": 2 * 4 * 64 + 1, "tasks": 4 * HOST.min_bytes_per_task + 1}


def assert_right(name, found, arrays):
    function = CASES[name][0]
    expected = eager(function, *arrays)
    assert [a.dtype for a in as_tuple(found)] == [a.dtype for a in expected]
    if name in ULPS_FROM_FLOAT64:
        assert_close(found, in_float64(function, *arrays), ULPS_FROM_FLOAT64[name])
    elif name in JUDGED_IN_FLOAT32:
        assert_close(found, expected, ulps=8)
    else:
        assert_identical(found, expected)
    assert not any(np.shares_memory(result, array) for result in as_tuple(found) for array in arrays)


def tiled(array, axis, size):
    """An odd number of copies along `axis`, and at least `size` elements unless it is empty."""
    copies = max(-(-size // max(array.size, 1)), 3) | 1
    return np.tile(array, [copies if a == axis % array.ndim else 1 for a in range(array.ndim)])


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_as_given(name, target):
    function, arrays = CASES[name]
    assert_right(name, cinn.jit(function, target=target)(*arrays), arrays)


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        (name, axis)
        for name, (_, arrays) in CASES.items()
        if name not in ALREADY_LONG
        for axis in (0, -1)[: arrays[0].ndim]
    ],
)
@pytest.mark.parametrize("past", SIZES)
def test_tiled(name, axis, past):
    function, arrays = CASES[name]
    arrays = [tiled(array, axis, SIZES[past]) for array in arrays]
    assert_right(name, cinn.jit(function)(*arrays), arrays)


@pytest.mark.parametrize("machine", ["avx2", "sse"])
@pytest.mark.parametrize("name", CASES)
def test_on_narrower_machines(name, machine):
    function, arrays = CASES[name]
    if name not in ALREADY_LONG:
        arrays = [tiled(array, -1, SIZES["vectors"]) for array in arrays]
    assert_right(name, compile_for(machine, function, *arrays)(*arrays), arrays)
