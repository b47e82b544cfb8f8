"""How the edge cases are judged, and made larger."""

import numpy as np
from edge_cases import CASES
from execution.compare import REDUCTION_ULPS, as_tuple, assert_close, assert_identical, eager, in_float64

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

TILINGS = [
    (name, axis)
    for name, (_, arrays) in CASES.items()
    if name not in ALREADY_LONG
    for axis in (0, -1)[: arrays[0].ndim]
]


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
