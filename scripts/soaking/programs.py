"""Programs that are made, called once and dropped. Each has its own source, names, shapes and weights."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx.numpy_helper
import onnx.parser

import cinn_xdsl as cinn

Step = Callable[[int], None]

# Enough to be a weight, and for one that is kept to show.
_WIDTH = 8192

_PYTHON = """
class Layer{number}:
    def __init__(self):
        self.weight = weight

    def __call__(self, x):
        return np.maximum(x, 0) * self.weight

layer = Layer{number}()

def function{number}(x):
    return layer(x) + {number}
"""

_IR = """
!x = !hlir.tensor<f32[{rows}, {width}]>
func.func @main(%x{number}: !x) -> !x {{
  %y = hlir.{op} %x{number} : !x
  func.return %y : !x
}}
"""

_ONNX = """
<ir_version: 10, opset_import: ["": 18]>
g{number} (float[{rows}, {width}] x{number}) => (float[{rows}, {width}] y) {{ y = Mul(x{number}, weight) }}
"""


def _width(number: int) -> int:
    """In no order, since arrays that kept getting larger would look like a leak."""
    return _WIDTH + number * 389 % 1009


def _input(number: int) -> Any:
    return np.ones((2 + number % 7, _width(number)), np.float32)


def _weight(number: int) -> Any:
    return np.full(_width(number), number, np.float32)


def _text(template: str, number: int, **fields: str) -> str:
    rows, width = _input(number).shape
    return template.format(number=number, rows=rows, width=width, **fields)


def _function(number: int, source: str = _PYTHON) -> Any:
    names = {"np": np, "weight": _weight(number), "__name__": f"cell{number}"}
    exec(compile(_text(source, number), f"<cell {number}>", "exec"), names)
    return cinn.jit(names[f"function{number}"])


def _from_python(number: int, folder: Path) -> cinn.Program:
    return _function(number).compile(_input(number))


def _from_ir(number: int, folder: Path, op: str = "neg") -> cinn.Program:
    (path := folder / f"{op}{number}.mlir").write_text(_text(_IR, number, op=op))
    return cinn.compile(path)


def _from_onnx(number: int, folder: Path) -> cinn.Program:
    model = onnx.parser.parse_model(_text(_ONNX, number))
    model.graph.initializer.append(onnx.numpy_helper.from_array(_weight(number), "weight"))
    onnx.save(model, path := folder / f"{number}.onnx")
    return cinn.compile(path)


# Each front end, and the elements of the result of its program number `n`.
_FRONT_ENDS: list[tuple[Callable[[int, Path], cinn.Program], Callable[[int], int]]] = [
    (_from_python, lambda n: 2 * n),
    (_from_ir, lambda n: -1),
    (_from_onnx, lambda n: n),
]


def _checked(program: cinn.Program, number: int) -> cinn.Program:
    _, element = _FRONT_ENDS[number % len(_FRONT_ENDS)]
    np.testing.assert_array_equal(program(x := _input(number)), x * element(number))
    return program


def _made(number: int, folder: Path, counter: str) -> cinn.Program:
    """It must add 1 to that counter."""
    make, _ = _FRONT_ENDS[number % len(_FRONT_ENDS)]
    before = getattr(cinn.stats(), counter)
    program = make(number, folder)
    assert getattr(cinn.stats(), counter) == before + 1, counter
    return _checked(program, number)


def compiled(folder: Path) -> Step:
    return lambda number: _made(number, folder, "plans_built").save(folder / f"{number}.cinn")


def cached(folder: Path) -> Step:
    def step(number: int) -> None:
        _made(number, folder, "cache_hits")

    return step


def loaded(folder: Path) -> Step:
    """Each is pickled too, which reads its IR."""

    def step(number: int) -> None:
        program = _checked(cinn.load(folder / f"{number}.cinn"), number)
        _checked(pickle.loads(pickle.dumps(program)), number)

    return step


def refused(folder: Path) -> Step:
    def step(number: int) -> None:
        try:
            if number % 2:
                _from_ir(number, folder, "unheard_of")
            else:
                _function(number, _PYTHON.replace("+ {number}", "+ x[:, :5]"))(_input(number))
        except cinn.CinnError as error:
            assert str(error)
        else:
            raise AssertionError("the program compiled")

    return step


KINDS = {kind.__name__: kind for kind in (compiled, cached, loaded, refused)}
AFTER_COMPILED = {"cached", "loaded"}
"""These use the files that `compiled` leaves."""
MOST_CACHED = 3000
"""A model has two of the cache's 4,096 entries."""
