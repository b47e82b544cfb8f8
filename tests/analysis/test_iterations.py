"""A condition on every iteration becomes one on the sizes."""

import itertools

import pytest

from cinn_xdsl.analysis.iterations import in_every_iteration
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr, maximum, minimum

n, m, t, u = map(Expr.of, "nmtu")
NESTS = [
    {"t": m, "u": n - 2},
    {"t": m, "u": t},
    {"t": m - 1, "u": 5 - t * 2},
    {"t": Expr.of(6), "u": Expr.of(2)},
]
EXACT = [n - 1 - t, t - 1, n - t * 2 - u, u - t + 3, n - t // 2, minimum(t - 1, n - u), maximum(-n, 3 - t)]
SOUND = [n - t * u, n - t % 4, n - t * t + t * 3, maximum(t - 3, n - u), (n - 3) * t + 2, u * (m - t) - 1]


@pytest.mark.parametrize("counts", NESTS, ids=str)
def test_it_agrees_with_trying_every_iteration(counts):
    for condition in EXACT + SOUND:
        required = in_every_iteration(condition, counts, Ranges())
        for sizes in ({"n": a, "m": b} for a, b in itertools.product(range(7), repeat=2)):
            outer = ({**sizes, "t": i} for i in range(counts["t"].evaluate(sizes)))
            points = ({**point, "u": j} for point in outer for j in range(counts["u"].evaluate(point)))
            holds = all(condition.evaluate(point) >= 0 for point in points)
            passes = required.evaluate(sizes) >= 0
            assert passes == holds if condition in EXACT else passes <= holds, (condition, required, sizes)
