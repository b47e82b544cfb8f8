"""Whatever `Ranges` proves, bounds or simplifies is true at every point of a small space."""

import random

import pytest
from expressions import random_expression

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr, maximum, minimum

I, J, N = map(Expr.of, "ijn")  # noqa: E741

# The extents of i and j, and the conditions on n.
SPACES = {
    "fixed": (Expr.of(5), Expr.of(4), []),
    "symbolic": (N, Expr.of(3), []),
    "square": (N, N, [5 - N]),
    "tiled": (N.ceil_div(4), minimum(4, N - I * 4), []),
    "triangle": (N, I + 1, [N - 2, 6 - N]),
}
each_space = pytest.mark.parametrize("space", SPACES)


def cases(space, count=250):
    rows, columns, conditions = SPACES[space]
    ranges = Ranges().assuming(conditions).loops([("i", rows), ("j", columns)])
    sizes = [n for n in (*range(10), 17) if all(c.evaluate({"n": n}) >= 0 for c in conditions)]
    points = [
        {"n": n, "i": i, "j": j}
        for n in sizes
        for i in range(rows.evaluate({"n": n}))
        for j in range(columns.evaluate({"n": n, "i": i}))
    ]
    generator = random.Random(space)
    for _ in range(count):
        # Only within a loop over n is it known not to be 0.
        value, _ = random_expression(generator, "ijn", 3, divisors="n" if rows.symbols else "")
        yield ranges, value, points


@each_space
def test_proofs_and_bounds_are_sound(space):
    tight = 0
    for ranges, value, points in cases(space):
        found = [value.evaluate(point) for point in points]
        assert not ranges.holds(value - min(found) - 1), value
        assert not ranges.holds(max(found) - 1 - value), value
        assert ranges.decide(value) in (None, *({True} if min(found) >= 0 else {max(found) >= 0} - {True}))
        assert (upper := ranges.upper(value)) is None or upper >= max(found), value
        tight += ranges.holds(value - min(found))
    assert tight > 50, "too little is proved for the test to mean much"


@each_space
def test_simplifying_keeps_every_value(space):
    changed = 0
    for ranges, value, points in cases(space):
        if (simpler := ranges.simplify(value)) != value:
            changed += 1
            for point in points:
                assert simpler.evaluate(point) == value.evaluate(point), (value, simpler, point)
    assert changed > 25


@pytest.mark.parametrize(
    ("value", "simplest"),
    [
        ((I * 3 + J) // 3, I),
        ((I * 3 + J) % 3, J),
        ((I * 3 + J) // 12, I // 4),
        ((-1 - J) // 3, Expr.of(-1)),
        (I // 4 * 4 + I % 4, I),
        (minimum(I, N), I),
        (maximum(N - I, 1), N - I),
    ],
    ids=str,
)
def test_index_arithmetic_simplifies(value, simplest):
    assert Ranges().loops([("i", N), ("j", Expr.of(3))]).simplify(value) == simplest


def test_a_tile_stays_within_its_axis():
    rows, columns, _ = SPACES["tiled"]
    ranges = Ranges().loops([("i", rows), ("j", columns)])
    assert ranges.contains(I * 4 + J, N)
    assert not ranges.contains(I * 4 + J + 1, N)
