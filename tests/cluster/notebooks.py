"""Code in a `__main__` that no other process has."""

import sys
import textwrap
import types
from contextlib import contextmanager

import numpy as np
import pytest

import cinn_xdsl as cinn

CELLS = """
import enum, functools, types, typing
from dataclasses import dataclass
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes import Rewriter, rewrite_pass

WEIGHTS, SCALE, xp = np.arange(4.0), 2.0, np

def helper(x):
    return xp.abs(x) * WEIGHTS * SCALE

@jit
def decorated(x, shift=1.0):
    return helper(x) + shift

@jit(static=("depth",))
def recursive(x, depth=2):
    return decorated(x) if depth == 0 else recursive(x + 1, depth - 1)

def make(offset):
    return jit(lambda x: helper(x) + offset)

@dataclass(frozen=True)
class Settings:
    gain: float

class Model:
    def __init__(self):
        self.bias = np.ones(4)

    def hidden(self, x):
        return helper(x) + self.bias

    @jit
    def forward(self, x):
        return self.hidden(x) - helper(x) / 2

    __call__ = hidden

class Pair(typing.NamedTuple):
    first: float

    def scaled(self, x):
        return helper(x) * self.first

class Mode(enum.Enum):
    ON = 1

    def gain(self):
        return SCALE * WEIGHTS

@rewrite_pass("cluster-drop-negation")
def drop_negation(op: hlir.NegOp, rewriter: Rewriter) -> None:
    rewriter.replace(op, [], [op.operands[0]])

SETTINGS, PAIR, MODES, MODEL = Settings(3.0), Pair(3.0), [Mode.ON], Model()
TABLE = types.MappingProxyType({"helper": helper})
GET = dict(TABLE).get

FUNCTIONS = {
    "decorated": decorated,
    "recursive": recursive,
    "closure": make(np.ones(4)),
    "method": MODEL.forward,
    "bound": jit(MODEL.hidden),
    "callable": jit(MODEL),
    "partial": jit(functools.partial(decorated, shift=3.0)),
    "dataclass": jit(lambda x: helper(x) * SETTINGS.gain),
    "named tuple": jit(lambda x: PAIR.scaled(x)),
    "enum": jit(lambda x: x * MODES[0].gain()),
    "mapping proxy": jit(lambda x: TABLE["helper"](x)),
    "library method": jit(lambda x: GET("helper")(x)),
    "pass": jit(lambda x: -helper(x), passes=[drop_negation]),
}
"""


def expected(x, weights=(0, 1, 2, 3), scale=2):
    """The result of each of `FUNCTIONS`."""
    h = np.abs(x) * weights * scale
    return {
        "decorated": h + 1,
        "recursive": np.abs(x + 2) * weights * scale + 1,
        "closure": h + 1,
        "method": h / 2 + 1,
        "bound": h + 1,
        "callable": h + 1,
        "partial": h + 3,
        "dataclass": h * 3,
        "named tuple": h * 3,
        "enum": x * weights * scale,
        "mapping proxy": h,
        "library method": h,
        "pass": h,
    }


def run(source, target="reference"):
    """The module that the source fills."""
    main = types.ModuleType("__main__")
    vars(main).update(np=np, cinn=cinn, jit=lambda *f, **options: cinn.jit(*f, target=target, **options))
    with current(main):
        exec(compile(textwrap.dedent(source), "notebook.py", "exec"), vars(main))
    return main


@contextmanager
def current(main):
    """Within it, the module is `__main__`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", main)
        yield main
