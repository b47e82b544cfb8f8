"""What a function reads from outside is never stale."""

import functools
import os
import types
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from frontends.differential import assert_same, check, values
from numpy import exp, zeros

import cinn_xdsl as cinn

X = values(4)
WEIGHTS = np.ones(4, np.float32)
SCALE = 2.0
ACTIVATION = np.tanh


def scaled(x):
    return ACTIVATION(x * WEIGHTS * SCALE)


def follows(function, *changes, args=(X,), target="reference"):
    """After each change, the jitted function still agrees with the plain one."""
    jitted, before = cinn.jit(function, target=target), None
    for change in (lambda: None, *changes):
        change()
        expected = function(*args)
        assert before is None or repr(expected) != before
        for _ in range(2):
            assert_same(jitted(*args), expected)
        before = repr(expected)


@pytest.fixture
def rebind(monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    return lambda name, value: functools.partial(monkeypatch.setitem, globals(), name, value)


def test_globals_of_a_helper(rebind, target):
    follows(
        lambda x: scaled(x) + 1,
        lambda: WEIGHTS.fill(0.5),
        rebind("WEIGHTS", values(4)),
        rebind("WEIGHTS", values(8)[::2]),
        rebind("WEIGHTS", values(2, 4, dtype=np.float64)),
        rebind("SCALE", -0.25),
        rebind("ACTIVATION", np.sin),
        rebind("scaled", lambda x: -x),
        target=target,
    )


def test_a_captured_array_is_a_hidden_input(rebind):
    program = cinn.jit(scaled, target="reference").compile(X)
    assert list(program.inputs) == ["x"]
    assert 'cinn.inputs = ["x", "WEIGHTS"]' in program.ir()
    rebind("WEIGHTS", values(4))()
    assert_same(program(X), scaled(X))
    assert_same(program.run({"x": X}), {"output0": scaled(X)})
    rebind("SCALE", 3.0)()
    with pytest.raises(ValueError, match=r"`SCALE` is no longer 2\.0"):
        program(X)


def test_numbers_that_only_compare_equal(rebind):
    changes = (rebind("SCALE", value) for value in (2, 0.0, -0.0, np.float32(1)))
    follows(lambda i: (i * SCALE, np.copysign(1, SCALE * 1.0) * i), *changes, args=(np.int8([1, 2]),))


def test_closures_and_defaults():
    table, shift, default = values(5), 1, values(4)

    def function(i, bias=default, *, gain=default):
        return table[i] + shift + bias * gain

    def rebind():
        nonlocal table, shift
        table, shift = values(7), 2

    follows(function, lambda: table.fill(3), rebind, lambda: default.fill(2), args=(np.arange(4),))


def test_containers():
    layers, sizes = [{"w": values(4), "gain": 2}], [1, 2]

    def function(x):
        return sum(x * layer["w"] * layer["gain"] for layer in layers) * sum(sizes)

    follows(
        function,
        lambda: layers[0]["w"].fill(1),
        lambda: layers[0].update(gain=3),
        lambda: layers.append({"w": X, "gain": 1}),
        lambda: sizes.append(3),
    )


def test_objects_and_modules():
    module, options = types.ModuleType("settings"), types.SimpleNamespace(gain=2)
    module.table, module.helper = values(4), lambda x: x + 1

    follows(
        lambda x: module.helper(x) * module.table * options.gain + getattr(options, "shift", 0),
        lambda: module.table.fill(2),
        lambda: setattr(module, "helper", np.abs),
        lambda: setattr(options, "gain", 5),
        lambda: setattr(options, "shift", 1),
    )


class Layer:
    GAIN = 2

    def __init__(self):
        self.weight = values(4)

    @property
    def doubled(self):
        return self.weight * 2

    @staticmethod
    def scale():
        return SCALE

    def __call__(self, x):
        return x * self.doubled * self.GAIN + WEIGHTS


class Shifted(Layer):
    def __call__(self, x):
        return super().__call__(x) + self.weight


@pytest.mark.parametrize("kind", [Layer, Shifted])
def test_callable_objects(kind, rebind, monkeypatch):
    layer = kind()
    changes = lambda: layer.weight.fill(3), lambda: monkeypatch.setattr(Layer, "GAIN", 4)
    follows(layer, *changes, lambda: WEIGHTS.fill(7))


def test_what_is_read_through_a_class(rebind, monkeypatch):
    def function(x):
        return Layer()(x) * Layer.scale() + Layer.GAIN

    follows(
        function, rebind("SCALE", 5), lambda: WEIGHTS.fill(7), lambda: monkeypatch.setattr(Layer, "GAIN", 4)
    )


def test_a_subclass_of_dict():
    class Settings(dict):
        pass

    settings = Settings(w=values(4))
    follows(lambda x: x * settings["w"], lambda: settings["w"].fill(2))


def test_partials_decorators_and_jitted_helpers(rebind):
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs) * 2

        return wrapper

    bias = values(4)
    inner = cinn.jit(twice(lambda x, b: scaled(x) + b), target="reference")
    helper = functools.partial(inner, b=bias)
    follows(lambda x: helper(x) - 1, lambda: bias.fill(1), lambda: WEIGHTS.fill(0.1))


def test_imports_recursion_and_records():
    Point = namedtuple("Point", "x y")

    @dataclass
    class Box:
        point: Point

    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    def function(point):
        import numpy
        from numpy import ones

        box = Box(Point(power(point.x, 3), exp(point.y) + zeros(4) + ones(4)))
        return box.point, numpy.arange(5)[(point.x > 0).astype(int)]

    check(function, Point(X, X))


def test_nothing_is_patched_while_tracing():
    seen = types.SimpleNamespace(look=functools.lru_cache(lambda: (np.zeros, type(np.zeros(1)))))
    cinn.jit(lambda x: x + len(seen.look()), target="reference")(X)
    assert seen.look() == (np.zeros, np.ndarray)


@pytest.mark.parametrize(
    ("setup", "use", "change"),
    [
        ("h = collections.deque([np.ones(3)], maxlen=2)", "h[0] * h.maxlen", "h[0][0] = 4"),
        ("p = collections.UserDict(w=np.ones(3))", "p['w']", "p['w'][0] = 4"),
        ("p = collections.ChainMap({'k': 1})", "p['k']", "p['k'] = 4"),
        ("p = {'k': 1.0}; get = p.get", "get('k')", "p['k'] = 4.0"),
        ("w = np.ones(3); dot = w.dot", "dot(x)", "w[0] = 4"),
        ("k = 2", "globals().get('k', 1) * ('k' in globals())", "k = 4"),
        ("", "globals().get('k', 1)", "k = 4"),
        ("class P: pass\np = P(); p.w = np.ones(3)", "copy.deepcopy(p).w", "p.w[0] = 4"),
        ("class P(dict): __getattr__ = dict.__getitem__\np = P(k=1)", "p.k", "p['k'] = 4"),
        ("k = 1\n@np.errstate(all='ignore')\ndef g(): return k", "g()", "k = 4"),
        ("k = 1\n@contextlib.contextmanager\ndef g(): yield k", "g().__enter__()", "k = 4"),
    ],
)
def test_what_a_library_reads_for_the_function_is_not_stale(setup, use, change):
    cell = {"__name__": "__main__", "np": np}
    exec(f"import collections, contextlib, copy\n{setup}\ndef f(x): return x * {use}", cell)
    jitted, x = cinn.jit(cell["f"], target="reference"), np.arange(1.0, 4)
    assert_same(jitted(x), cell["f"](x))
    exec(change, cell)
    assert_same(jitted(x), cell["f"](x))


def test_random_bytes_from_the_system_are_refused():
    with pytest.raises(cinn.CinnError, match="urandom"):
        cinn.jit(lambda x: x + os.urandom(1)[0], target="reference")(np.ones(2))


def test_a_numpy_scalar_is_a_key():
    jitted = cinn.jit(lambda x, k: x * {1: 10, 2: 20}.get(k, 0), target="reference")
    assert [jitted(np.ones(1), np.int64(k))[0] for k in (1, 2, 3)] == [10, 20, 0]


def test_the_guard_on_a_python_integer_passes_over_other_types():
    jitted, x = cinn.jit(lambda x, k: x // k, target="reference"), np.arange(9, dtype=np.int32)
    for k in (2, np.int64(2), 2, 2.5, 2, x + 1):
        assert_same(jitted(x, k), x // k)


def test_the_function_behind_a_jitted_one(rebind):
    jitted = cinn.jit(scaled, target="reference")
    follows(lambda x: jitted.__wrapped__(x) + len(jitted.__name__), rebind("SCALE", 3.0))


def test_a_mapping_proxy():
    table = {"weights": np.ones(4, np.float32), "scale": 2.0}
    proxy = types.MappingProxyType(table)
    get = proxy.get
    follows(
        lambda x: (
            x * proxy["weights"] * get("scale") + len(proxy) * isinstance(proxy, types.MappingProxyType)
        ),
        lambda: table["weights"].fill(3),
        lambda: table.update(scale=-1.0),
        lambda: table.update(more=None),
    )
    check(lambda x, given: x * given["weights"], X, proxy)


def test_an_argument_that_leads_to_another_library_module():
    jitted = cinn.jit(lambda x, owner: x * hasattr(owner.xp, "norm"), target="reference")
    for xp in (np, np.linalg):
        assert_same(jitted(X, types.SimpleNamespace(xp=xp)), X * hasattr(xp, "norm"))


def test_a_numpy_scalar_with_dlpack_stays_a_number():
    class Exporting(np.int64):
        """As every scalar of NumPy 2.6 is."""

        def __dlpack__(self, **options):
            return np.asarray(self).__dlpack__(**options)

        def __repr__(self):
            """That of NumPy 2.0.0 crashes on a subclass."""
            return str(int(self))

    jitted, x = cinn.jit(lambda x, axis: x.sum(axis), target="reference"), np.arange(6).reshape(2, 3)
    assert [jitted(x, Exporting(axis)).tolist() for axis in (0, 1)] == [[3, 5, 7], [3, 12]]
