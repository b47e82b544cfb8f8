"""Cells as a scientist runs them: they have no source file, and each defines a function `f` of a vector."""

import warnings

import numpy as np
import pytest
from frontends.differential import assert_same

import cinn_xdsl as cinn

FIRST_CELL = """
import abc, collections, copy, dataclasses, enum, functools, importlib, math, random, sys, types, typing
from dataclasses import dataclass, field, replace
import numpy as np
import cinn_xdsl as cinn
T = np.arange(4.0)
"""

WORKING = """
class Grid:
    TABLE = T
    def __init__(self, n): self.u, self._k = np.zeros(n), 2
    @property
    def k(self): return self._k
    @k.setter
    def k(self, k): self._k = k
    @functools.cached_property
    def total(self): return float(self.u.sum())
    @classmethod
    def like(cls, x): return cls(len(x))
    @staticmethod
    def look(i): return Grid.TABLE[i]
    def __len__(self): return len(self.u)
    def __add__(self, other):
        result = type(self)(len(self))
        result.u[:] = self.u + other.u
        return result
class Filled(Grid):
    def __init__(self, n):
        super().__init__(n)
        self.u[1:] = 1
    def step(self, x): self.u[1:] += x[1:] * self.k
def f(x):
    a = Filled.like(x)
    a.k = 3
    a.step(x)
    b = a + copy.copy(a)
    kinds = isinstance(a, Grid), type(b) is Filled, issubclass(Filled, Grid)
    return b.u, a.total, Grid.look(x.argmax()), kinds

@dataclass
class Body:
    x: np.ndarray
    mass: float = 1.0
    notes: list = field(default_factory=list)
    def __post_init__(self): self.moment = self.x * self.mass
SUN = Body(T, 5.0)
def f(x):
    match Body(x, 2.0):
        case Body(x=y) as body:
            return y, vars(replace(SUN, x=x)), dataclasses.asdict(body), Body(1) == Body(1)

class Base:
    def go(self, x): return x + T
def f(x):
    class Local(Base):
        def go(self, x): return super().go(x) * 2
    class Deeper(Local):
        def go(self, x): return super().go(x) - float(x[0])
    return Deeper().go(x), isinstance(Deeper(), Local), isinstance(Base(), Local)

class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self, x): ...
class Square(Shape):
    def area(self, x): return x * x * T
ONE = Square()
f = lambda x: (Square().area(x), isinstance(ONE, Shape), isinstance(3, Shape), {Square: 1}[type(ONE)])

class Point(typing.NamedTuple):
    at: np.ndarray
    def moved(self): return self.at + T
class Mode(enum.Enum):
    DOUBLE = 2
    def apply(self, x): return x * self.value
f = lambda x: (Point(x).moved(), Mode.DOUBLE.apply(x), Mode(2))

@functools.cache
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
@functools.lru_cache
def noise(n): return np.random.rand(n)
class Window:
    @functools.lru_cache
    def weights(self, scale): return np.arange(4) * scale
HELD = Window()
f = lambda x: x * fibonacci(80) + noise(len(x))[x.argmax()] + HELD.weights(2) + Window().weights(scale=3)

from numpy.random import default_rng
def f(x):
    rng = default_rng(3)
    first = rng.normal(size=x.shape) + rng.integers(9) + np.random.RandomState(1).rand(4)
    return x + first + random.Random(2).random() + np.random.Generator(np.random.PCG64(5)).random()

from numpy import *
from math import floor
def f(x):
    out = zeros(len(x))
    out[1:] = exp(x[1:]) * pi
    return sum(out), max(out), abs(out), float64(2) * out[:, newaxis], floor(x[0]), T * x

@cinn.jit(static=("n",))
def power(x, n): return x if n == 1 else x * power(x, n - 1)
class Model:
    weights = T
    @cinn.jit
    def forward(self, x): return x * self.weights
    @classmethod
    @cinn.jit
    def shifted(cls, x): return x + cls.weights
MODEL = Model()
f = lambda x: (power(x, 3), power(x, n=2), MODEL.forward(x), Model().forward(x), Model.shifted(x))
"""

RANDOM = """
class Net:
    def __init__(self): self.w = np.random.rand(4)
f = lambda x: x + Net().w

class Net(list):
    def __init__(self): self.w = np.random.default_rng().random(4)
f = lambda x: x + Net().w

@dataclass
class Net:
    w: np.ndarray = field(default_factory=lambda: np.random.rand(4))
f = lambda x: x + Net().w

f = lambda x: x + np.random.default_rng().normal()

RNG = np.random.default_rng(0)
f = lambda x: x + np.random.default_rng(RNG).normal()

draw = functools.partial(np.random.default_rng(0).normal, 0, 1)
f = lambda x: x + draw()

def f(x):
    from numpy.random import rand
    return x + rand()

f = lambda x: x + importlib.import_module("numpy.random").rand()

jitter = np.vectorize(lambda v: v + np.random.rand())
f = lambda x: x + jitter(np.arange(4))

@functools.singledispatch
def jitter(v): return v + np.random.default_rng().random()
f = lambda x: x + jitter(1.0)
"""

X = np.array([1.5, -2, 3, 0.25])


def run(cell):
    names = {"__name__": "__main__"}
    exec(compile(FIRST_CELL + cell, "<cell>", "exec"), names)
    return names, cinn.jit(names["f"], target="reference")


def cells(text):
    return [pytest.param(cell, id=f"cell{at}") for at, cell in enumerate(text.strip().split("\n\n"))]


@pytest.mark.parametrize("cell", cells(WORKING))
def test_it_gives_numpys_result(cell, monkeypatch):
    names, jitted = run(cell)
    for x in (X, -X):
        found = jitted(x)
        with monkeypatch.context() as patch:
            # The helpers that are jitted run as plain NumPy.
            patch.setattr("cinn_xdsl.api.jit.jitted.is_tracing", lambda: True)
            assert_same(found, names["f"](x))
        names["T"] += 1


@pytest.mark.parametrize("cell", cells(RANDOM))
def test_random_numbers_are_never_frozen(cell):
    with pytest.raises(
        cinn.CinnError, match=r"(?s)<cell>:\d+: .*every call would get the same.*pass them in"
    ):
        run(cell)[1](X)


def test_a_cache_is_asked_at_every_call():
    names, jitted = run("noise = functools.cache(lambda: np.random.rand(4))\nf = lambda x: x + noise()")
    first = jitted(X)
    names["noise"].cache_clear()
    assert (jitted(X) != first).all()
    assert_same(jitted(X), names["f"](X))


def test_a_class_cannot_be_changed():
    names, jitted = run(
        "class Net:\n count = 0\n def __init__(self): Net.count += 1\nf = lambda x: Net() and x"
    )
    with pytest.raises(cinn.CinnError, match=r"cannot change `Net\.count`"):
        jitted(X)
    assert names["Net"].count == 0


def test_new_objects_are_results():
    box = "class Box:\n def __init__(self, x): self.x = x\n"
    names, jitted = run(box + "f = lambda x: (Box(x + 1), types.SimpleNamespace(x=-x))")
    for found, expected in zip(jitted(X), names["f"](X)):
        assert type(found) is type(expected)
        assert_same(vars(found), vars(expected))


@pytest.mark.parametrize(
    "use",
    [
        "np.asarray(items) * 2, items * x[:, None], np.sum(items), len(items), isinstance(items, list)",
        "items[3] * x, items + [1], sum(items)",
        "np.array(items), items",
        "np.array(items, np.int8)",
    ],
)
def test_long_lists_of_numbers(use):
    names, jitted = run(f"f = lambda x, items: ({use})")
    for items in (list(range(20)), [0.5] * 21, [1, 2.5] * 10, [1, 2], []) if "3" not in use else [[0.5] * 20]:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert_same(jitted(X, items), names["f"](X, items))


def test_a_long_list_is_one_input():
    assert list(cinn.jit(np.sqrt, target="reference").compile([1.0] * 5000).inputs.values()) == [
        cinn.Spec(5000, float)
    ]
