"""Derive the constants of the math functions, and write cinn_xdsl/backends/elements/constants.py.

Each polynomial minimises the relative error of the function that uses it, by Remez's exchange on a grid.
Its coefficients are rounded one at a time from the lowest, and the rest refitted to make up for it.
"""

from __future__ import annotations

import itertools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

mp.mp.prec = 250

OUTPUT = Path(__file__).parent.parent / "cinn_xdsl/backends/elements/constants.py"
PRECISION = {"f32": 24, "f64": 53}
GRID_POINTS = 400

Function = Callable[[mp.mpf], mp.mpf]
Interval = tuple[mp.mpf, mp.mpf]


@dataclass(frozen=True)
class Fit:
    """A polynomial P that approximates `target`. An error in P, times `weight`, is a relative error."""

    form: str
    target: Function
    weight: Function
    interval: Interval
    terms: int


def fits(form: str, target: Function, weight: Function, interval: Interval, **terms: int) -> dict[str, Fit]:
    """One fit for each dtype, with the number of terms given for it."""
    return {dtype: Fit(form, target, weight, interval, count) for dtype, count in terms.items()}


def odd(name: str, function: Function, limit: mp.mpf, **terms: int) -> dict[str, Fit]:
    return fits(
        f"{name}(x) = x + x**3 * P(x**2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2),
        **terms,
    )


def lifted_sine(dtype: str, terms: int) -> dict[str, Fit]:
    """The peak is raised by one ulp and clamped at run time, so that the cosine of a tiny angle is 1."""

    def sine(x: mp.mpf) -> mp.mpf:
        return mp.sin(x) + mp.ldexp((2 * x / mp.pi) ** (2 * terms + 1), -PRECISION[dtype])

    # Rounding in the reduction can leave its remainder a little beyond a quarter turn.
    return odd("sin", sine, mp.pi / 2 * mp.mpf("1.01"), **{dtype: terms})


def erf_exponent(dtype: str, limit: int, terms: int) -> dict[str, Fit]:
    # The floor under the weight holds the fit close enough at the limit for the result to be exactly 1.
    floor = mp.ldexp(4, -PRECISION[dtype])
    return fits(
        "-log(erfc(x)) = x + x * P(x)",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * (mp.erfc(x) + floor) / mp.erf(x),
        (0, limit),
        **{dtype: terms},
    )


def erfc_factor(dtype: str, centre: int, limit: float, terms: int) -> dict[str, Fit]:
    def factor(q: mp.mpf) -> mp.mpf:
        x = centre * (1 + q) / (1 - q)
        return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)

    return fits(
        "erfc(x) * exp(x**2) * (1 + 2 * x) = 1 + P((x - c) / (x + c))",
        lambda q: factor(q) - 1,
        lambda q: 1 / factor(q),
        (-1, mp.mpf(limit - centre) / (limit + centre)),
        **{dtype: terms},
    )


def log_series(z: mp.mpf) -> mp.mpf:
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


HALF_LN2 = mp.ln2 / 2 * mp.mpf("1.001")
EXP_INTERVAL = (-HALF_LN2, HALF_LN2)
LOG_INTERVAL = (0, (3 - 2 * mp.sqrt(2)) ** 2)

FITS = {
    "EXP": fits(
        "exp(x) = 1 + x * P(x)",
        lambda x: mp.expm1(x) / x,
        lambda x: x / mp.exp(x),
        EXP_INTERVAL,
        f32=5,
        f64=11,
    ),
    "EXP2": fits(
        "2**x = 1 + x * P(x)", lambda x: (2**x - 1) / x, lambda x: x / 2**x, (-0.5, 0.5), f32=5, f64=11
    ),
    "EXPM1": fits(
        "expm1(x) = x + x**2 * P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        EXP_INTERVAL,
        f32=5,
        f64=11,
    ),
    "LOG": fits(
        "2 * atanh(s) = 2 * s + s**3 * P(s**2)",
        lambda z: (log_series(z) - 2) / z,
        lambda z: z / log_series(z),
        LOG_INTERVAL,
        f32=3,
        f64=7,
    ),
    "LOG_TAIL": fits(
        "2 * atanh(s) = 2 * s + 2/3 * s**3 + s**5 * P(s**2)",
        lambda z: (log_series(z) - 2 - 2 * z / 3) / z**2,
        lambda z: z**2 / log_series(z),
        LOG_INTERVAL,
        f64=8,
    ),
    "SIN": lifted_sine("f32", 4) | lifted_sine("f64", 8),
    "TAN": odd("tan", mp.tan, mp.pi / 4, f32=6, f64=14),
    "ARCSIN": odd("arcsin", mp.asin, mp.mpf(0.5), f32=5, f64=12),
    "ARCTAN": odd("arctan", mp.atan, mp.mpf(1), f32=8, f64=20),
    "SINH": odd("sinh", mp.sinh, mp.mpf(1), f32=3, f64=7),
    "TANH": odd("tanh", mp.tanh, HALF_LN2 / 2, f32=2, f64=6),
    "ERF": erf_exponent("f32", limit=4, terms=8) | erf_exponent("f64", limit=6, terms=23),
    "ERFC": erfc_factor("f32", 2, 10.25, terms=10) | erfc_factor("f64", 4, 27.5, terms=22),
}


def remez(grid: list[mp.mpf], targets: list[mp.mpf], weights: list[mp.mpf], terms: int) -> list[mp.mpf]:
    """The coefficients that minimise the largest weighted error on the grid."""
    nodes = [(2 * i + 1) * len(grid) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(200):
        # The error at the nodes alternates in sign, and its size is the last unknown.
        rows = [[grid[i] ** k for k in range(terms)] + [(-1) ** n / weights[i]] for n, i in enumerate(nodes)]
        *coefficients, level = mp.lu_solve(rows, [targets[i] for i in nodes])
        errors = [w * (mp.polyval(coefficients[::-1], x) - y) for x, y, w in zip(grid, targets, weights)]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return list(coefficients)
        large = (i for i, size in enumerate(sizes) if size > (1 - 1e-12) * abs(level))
        runs = itertools.groupby(large, key=[error > 0 for error in errors].__getitem__)
        nodes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    raise ArithmeticError("the exchange did not converge")


def solve(fit: Fit, dtype: str) -> tuple[list[float], float]:
    """The rounded coefficients, and the base-2 logarithm of the relative error that they leave."""
    low, high = fit.interval
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets, weights = [fit.target(x) for x in grid], [abs(fit.weight(x)) for x in grid]
    rounded = []
    for terms in range(fit.terms, 0, -1):
        lowest = remez(grid, targets, weights, terms)[0]
        with mp.workprec(PRECISION[dtype]):
            rounded.append(float(+lowest))
        targets = [(y - rounded[-1]) / x for x, y in zip(grid, targets)]
        weights = [w * abs(x) for x, w in zip(grid, weights)]
    return rounded, float(mp.log(max(abs(y) * w for y, w in zip(targets, weights)), 2))


def source() -> str:
    lines = [
        '"""The constants of the math functions. scripts/fit_constants.py writes this file.',
        "",
        "A polynomial P lists its coefficients from the constant term up.",
        '"""',
        "from fractions import Fraction",
        "",
        "from cinn_xdsl.base.dtypes import DType",
        "",
    ]
    with mp.workprec(1400):
        for name, value in {"PI": mp.pi, "LN2": mp.ln2, "LN10": mp.ln10}.items():
            lines.append(f"{name} = Fraction({int(value * 2**192):#x}, 2**192)")
        words = ", ".join(f"{int(2 ** (64 * i) / (2 * mp.pi)) % 2**64:#018x}" for i in range(20))
    lines += ["", "# 1 / (2 * pi) in words of 64 bits, of which the first lies before the point."]
    lines.append(f"TURNS_PER_RADIAN = ({words})")
    for name, by_dtype in FITS.items():
        lines += ["", f"# {by_dtype['f64'].form}", f"{name} = {{"]
        for dtype, fit in by_dtype.items():
            coefficients, error = solve(fit, dtype)
            low, high = (f"{float(end):.4g}" for end in fit.interval)
            lines.append(f"    # P is fitted on [{low}, {high}], to a relative error of 2**{error:.1f}")
            lines.append(f"    DType.{dtype}: {tuple(coefficients)},")
        lines.append("}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(source())
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", str(OUTPUT)], check=True)
