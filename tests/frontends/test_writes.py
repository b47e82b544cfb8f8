"""In-place operators on the function's own arrays."""

import numpy as np
import pytest
from frontends.differential import check, check_or_same_error, values


def aliases_see_the_write(x):
    t = x * 2
    alias, row, flipped, (left, _), copy, element = t, t[0], t.T[::-1], np.split(t, 2), t.copy(), t[0, 0]
    t += 1
    t *= row
    return alias, row, flipped, left, copy, element


def only_some_functions_give_a_view(x):
    t, i = x + 1, np.int64(1) * (x.sum() != 0.1)
    views = np.asarray(t), np.float32(t), t.astype(t.dtype, copy=False), t.real, t[i], t[i, i, ...]
    copies = +t, np.pad(t, 0), np.roll(t, 0), np.concatenate([t]), np.tile(t, 1), t[i, i], t[[0]], t.flatten()
    t += 1
    return views, copies


def the_dtype_stays(x):
    t = np.zeros(x.shape, np.float32)
    t += x.astype(np.float64) / 3
    t **= 2
    np.exp(-t, out=t)
    return t


def scalars_are_rebound(x):
    total = first = x.sum()
    total += x
    return total, first


def the_only_view_is_written(x):
    t = (x + 1).reshape(-1)
    t -= 2
    return t


@pytest.mark.parametrize(
    "function",
    [
        aliases_see_the_write,
        only_some_functions_give_a_view,
        the_dtype_stays,
        scalars_are_rebound,
        the_only_view_is_written,
    ],
)
def test_results(function, target):
    check(function, values(2, 3), target=target)


@pytest.mark.parametrize(
    "make", [lambda x: x.astype(int), lambda x: x[0] + 1, lambda x: np.broadcast_to(x + 1, x.shape)]
)
def test_numpys_errors(make):
    def function(x):
        t = make(x)
        t += x
        return t

    with pytest.raises((TypeError, ValueError)):
        function(values(2, 3))
    check_or_same_error(function, values(2, 3))
