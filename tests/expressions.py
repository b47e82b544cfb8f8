"""Random index expressions, each with the Python source that computes the same integer."""

from cinn_xdsl.base.expr import Expr, maximum, minimum


def random_expression(generator, symbols, depth, divisors=()):
    """`divisors` are symbols that are at least 1."""
    if depth == 0 or generator.random() < 0.15:
        leaf = generator.choice([*symbols, *symbols, generator.randint(-4, 9)])
        return Expr.of(leaf), f"({leaf})"
    a, left = random_expression(generator, symbols, depth - 1, divisors)
    b, right = random_expression(generator, symbols, depth - 1, divisors)
    size = generator.choice([1, 2, 3, 4, 6, 8])
    divisor, by = Expr.of(size), str(size)
    if divisors and generator.random() < 0.4:
        symbol, shift = generator.choice(divisors), generator.choice([0, 0, 1])
        divisor, by = divisor * symbol + shift, f"({size} * {symbol} + {shift})"
    make, text = generator.choice(
        [
            (lambda: a + b, f"{left} + {right}"),
            (lambda: a - b, f"{left} - {right}"),
            (lambda: a * b, f"{left} * {right}"),
            (lambda: a * divisor + b, f"{left} * {by} + {right}"),
            (lambda: a // divisor, f"{left} // {by}"),
            (lambda: a % divisor, f"{left} % {by}"),
            (lambda: a.ceil_div(divisor), f"-(-{left} // {by})"),
            (lambda: a // divisor * divisor + a % divisor, left),
            (lambda: minimum(a, b), f"min({left}, {right})"),
            (lambda: maximum(a, b), f"max({left}, {right})"),
        ]
    )
    return make(), f"({text})"
