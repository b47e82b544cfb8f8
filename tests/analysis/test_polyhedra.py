"""isl's points and loops, against counting every point."""

import random
from itertools import product

import pytest

from cinn_xdsl.analysis.polyhedra import sets
from cinn_xdsl.analysis.polyhedra.points import find_point
from cinn_xdsl.analysis.polyhedra.scanning import loop_bounds, range_of
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, maximum, minimum

i, j, k, n = map(Expr.of, "ijkn")
BOX = [i + 2, 6 - i, j + 2, 6 - j]
POINTS = [{"i": a, "j": b} for a, b in product(range(-2, 7), repeat=2)]


def random_conditions(seed):
    generator = random.Random(seed)

    def affine():
        return sum(term * generator.randint(-2, 2) for term in (i, j, n)) + generator.randint(-3, 6)

    forms = [
        affine,
        affine,
        lambda: minimum(affine(), affine()) - i,
        lambda: j - maximum(affine(), affine()),
        lambda: affine() // 3 - j,
        lambda: n // 2 - generator.choice([i, j, 1]),
    ]
    return [*BOX, *(generator.choice(forms)() for _ in range(generator.randint(1, 3)))]


def points_of(conditions, size):
    return [p for p in POINTS if all(c.evaluate({**p, "n": size}) >= 0 for c in conditions)]


def visited_by(bounds, size):
    points = [{"n": size}]
    for name, (start, extent) in zip("ij", bounds):
        points = [{**p, name: start.evaluate(p) + step} for p in points for step in range(extent.evaluate(p))]
    return [{"i": p["i"], "j": p["j"]} for p in points]


def test_loops_visit_just_the_points_in_order():
    for seed in range(150):
        conditions = random_conditions(seed)
        bounds = loop_bounds("ij", conditions)
        for size in (0, 1, 2, 5):
            assert visited_by(bounds, size) == points_of(conditions, size), (conditions, bounds, size)


def test_the_point_is_the_least():
    for seed in range(150):
        conditions = [*random_conditions(seed), 4 - n]
        every = [{"n": size, **p} for size in range(5) for p in points_of(conditions[:-1], size)]
        point = find_point(conditions, "ij")
        assert (point and point.values) == (every[0] if every else None)


def test_a_triangle_by_columns():
    assert loop_bounds("ji", [i, n - 1 - i, j, i - j]) == [(0, n), (j, n - j)]


def test_hidden_variables_are_projected_out():
    assert loop_bounds("i", [j, 3 - j, i - j - k * 4, j + k * 4 - i], hidden="j") == [(k * 4, 4)]


@pytest.mark.parametrize("condition", [-(i % 3), i * j - 4, maximum(i - 4, -i)])
def test_no_plain_nest_visits_these(condition):
    assert loop_bounds("ij", [*BOX, condition]) is None


def test_a_product_is_confirmed_with_numbers_for_the_sizes():
    point = find_point([i, 3 - i, n * i - 5], "i")
    assert point.is_certain and point.values["n"] * point.values["i"] >= 5


def test_what_is_not_affine_stays_in_doubt():
    assert not find_point([i, 3 - i, i * i - 10], "i").is_certain


def test_the_range_of_a_tile_with_its_halo():
    low, high = range_of(k * 4 + i + j - 1, "ij", [i, minimum(4, n - k * 4) - 1 - i, j, 2 - j])
    assert (low, high) == (k * 4 - 1, minimum(k * 4 + 4, n))


def test_isl_gives_up_in_time(monkeypatch):
    monkeypatch.setattr(sets, "_MAX_OPERATIONS", 10)
    with pytest.raises(ScheduleError, match=r"^these loops are too intricate to analyse\nskew, split"):
        find_point(random_conditions(0), "ij")
