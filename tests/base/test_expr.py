"""Index expressions agree with Python's integers."""

import itertools
import pickle
import random

import numpy as np
import pytest
from expressions import random_expression
from xdsl.context import Context
from xdsl.parser import Parser

from cinn_xdsl.base.expr import Expr, flatten, maximum, minimum, unflatten
from cinn_xdsl.dialects import syntax

A, B, N = map(Expr.of, "abn")


def cases(count=400):
    """Each is an expression, its Python source, and some values of the symbols."""
    generator = random.Random(0)
    for _ in range(count):
        points = [
            {"a": generator.randint(-9, 20), "b": generator.randint(-9, 20), "n": generator.randint(1, 7)}
            for _ in range(8)
        ]
        yield *random_expression(generator, "abn", 3, divisors="n"), points


def test_arithmetic_agrees_with_python():
    for value, source, points in cases():
        for point in points:
            assert value.evaluate(point) == eval(source, dict(point)), (source, value, point)


def test_text_parses_back_to_the_same_expression():
    for value, _, _ in cases():
        assert syntax.parse_expr(Parser(Context(), str(value))) == value
        assert syntax.parse_condition(Parser(Context(), syntax.format_condition(value))) == value


def test_pickling_keeps_the_calls():
    for value, _, points in cases(50):
        copy = pickle.loads(pickle.dumps(value))
        assert (copy, hash(copy), copy.evaluate(points[0])) == (value, hash(value), value.evaluate(points[0]))


def test_substituting_commutes_with_evaluating():
    for (value, _, points), (inner, _, _) in itertools.pairwise(cases(200)):
        replaced = value.substitute({"a": inner})
        for point in points:
            assert replaced.evaluate(point) == value.evaluate({**point, "a": inner.evaluate(point)})
            assert value.substitute(point) == value.evaluate(point)


def test_decompositions_add_up():
    for value, _, _ in cases():
        for divisor in (Expr.of(4), N * 2, N + 1):
            quotient, rest = value.split_multiples(divisor)
            assert quotient * divisor + rest == value
            exact = value.exact_div(divisor)
            assert exact is None or exact * divisor == value
        if parts := value.linear_in("a"):
            assert parts[0] * A + parts[1] == value and "a" not in parts[0].symbols | parts[1].symbols


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((A + B) * (A - B), A * A - B * B),
        ((A * 8 + B) // 4, A * 2 + B // 4),
        ((A * N + B) % N, B % N),
        (A // 4 // 2, A // 8),
        (A % 8 % 4, A % 4),
        (minimum(A, minimum(B, A + 1)), minimum(B, A)),
        (maximum(A + 2, A), A + 2),
        ((N * N - 1).exact_div(N + 1), N - 1),
    ],
    ids=str,
)
def test_equal_values_have_one_form(first, second):
    assert first == second and hash(first) == hash(second)


def test_a_divisor_of_zero_acts_as_one():
    assert [value.evaluate({"a": 7, "n": 0}) for value in (A // N, A % N)] == [7, 0]


def test_flatten_and_unflatten_are_row_major():
    shape, sizes = [Expr.of(2), N, Expr.of(5)], (2, 3, 5)
    index = unflatten(A, shape)
    for offset in range(30):
        point = {"a": offset, "n": 3}
        assert tuple(position.evaluate(point) for position in index) == np.unravel_index(offset, sizes)
        assert flatten(index, shape).evaluate(point) == offset
