"""Calls of code that is compiled once. Each gets new objects, so a reference that is kept costs memory."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

import cinn_xdsl as cinn

Step = Callable[[int], None]


def affine(x: Any, scale: Any) -> Any:
    y = x * scale
    return y + 1, y.sum()


def check(function: Callable[..., Any], x: Any, number: int) -> None:
    """`x` holds ones."""
    y, total = function(x, scale := float(number % 1000))
    assert (y.shape, y.item(-1), total) == (x.shape, scale + 1, scale * x.size)


def numbers(folder: Path) -> Step:
    function = cinn.jit(lambda a, b: a * b + 1)

    def step(number: int) -> None:
        assert function(number, 0.5) == number * 0.5 + 1

    return step


def arrays(folder: Path) -> Step:
    """One result in sixteen is large enough for the pools of memory and of threads."""
    function = cinn.jit(affine)
    return lambda number: check(function, np.ones(8 if number % 16 else 1 << 17), number)


def shapes(folder: Path) -> Step:
    """Up to a million different ones, and results of many sizes."""
    function = cinn.jit(lambda x, y: (x * 2, y.sum()))

    def step(number: int) -> None:
        rows, columns = 2 + number * 7919 % 20011, 2 + number % 53
        doubled, total = function(np.ones(rows), np.ones(columns))
        assert (len(doubled), doubled[-1], total) == (rows, 2, columns)

    return step


def awkward(folder: Path) -> Step:
    """The slow ways in: keywords, strides, transposes and the other byte order."""
    function = cinn.jit(affine)
    makers = [lambda: np.ones((4, 12))[:, ::2], lambda: np.ones((6, 4)).T, lambda: np.ones((4, 6), ">f8")]
    return lambda number: check(lambda x, s: function(x, scale=s), makers[number % 3](), number)


def _calls_of(program: cinn.Program) -> Step:
    def by_name(x: Any, scale: float) -> Any:
        return program.run({"x": x, "scale": np.float64(scale)}).values()

    return lambda number: check(program if number % 4 else by_name, np.ones(2 + number % 100), number)


def _compiled() -> cinn.Program:
    return cinn.jit(affine).compile(cinn.Spec(("n",), np.float64), cinn.Spec((), np.float64))


def program(folder: Path) -> Step:
    return _calls_of(_compiled())


def saved(folder: Path) -> Step:
    _compiled().save(folder / "calls.cinn")
    return _calls_of(cinn.load(folder / "calls.cinn"))


def foreign(folder: Path) -> Step:
    """A model with one op in ONNX Runtime."""
    header = '<ir_version: 10, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(f"{header} g (float[n] x) => (float[n] y) {{ t = Abs(x) y = Neg(t) }}")
    compiled = cinn.compile(model, deny=["Abs"])

    def step(number: int) -> None:
        assert compiled(np.full(1 + number % 500, number % 1000, np.float32))[-1] == -(number % 1000)

    return step


def raising(folder: Path) -> Step:
    """A kernel that fails when its results are already allocated, a wrong dtype and a wrong rank."""
    function = cinn.jit(lambda x, at: x[at] * 2)
    compiled = function.compile(np.ones(5), np.zeros(3, np.int64))
    mistakes = [
        (IndexError, lambda: function(np.ones(5), np.full(3, 5))),
        (TypeError, lambda: compiled(np.ones(5, np.int8), np.zeros(3, np.int64))),
        (cinn.CinnError, lambda: compiled(np.ones((5, 1)), np.zeros(3, np.int64))),
    ]

    def step(number: int) -> None:
        expected, mistake = mistakes[number % len(mistakes)]
        try:
            mistake()
        except expected as error:
            assert str(error)
        else:
            raise AssertionError("the call did not raise")

    return step


def threads(folder: Path) -> Step:
    """Eight at a time, which end after a hundred calls."""
    call = arrays(folder)

    def step(number: int) -> None:
        if number % 100 == 0:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(call, range(number, number + 100)))

    return step


KINDS = {
    kind.__name__: kind
    for kind in (numbers, arrays, shapes, awkward, program, saved, foreign, raising, threads)
}
