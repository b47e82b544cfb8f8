"""The fast entry of a function with foreign ops serves only the calls that its version fits."""

import numpy as np
import pytest
from frontends.differential import assert_same, values

import cinn_xdsl as cinn


def solved(a, b, scale):
    x = np.linalg.solve(a + 9 * np.eye(len(a), dtype=a.dtype), b[: len(a)])
    return (x * scale).round(2), np.linalg.det(a).round(1) * 0


def test_calls_of_many_kinds():
    jitted, a, b = cinn.jit(solved), values(3, 3), values(8)
    calls = [(a, b, 2), (a.T, b, 2), (a, b, 0.5), (a, b, np.float64(2)), (a.astype(float), b, 2)]
    calls += [(values(4, 4), b, 2), (values(5, 5), b[:6], 2), (values(1, 1), b, 2), (a, b, 2**70)]
    for call in calls * 2:
        assert_same(jitted(*call), solved(*call))
    with pytest.raises(ValueError):
        jitted(values(5, 5), b[:4], 2)
